"""Two-sample tests."""
