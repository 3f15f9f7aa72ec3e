"""Terminal, JSON and HTML, from result objects alone."""
