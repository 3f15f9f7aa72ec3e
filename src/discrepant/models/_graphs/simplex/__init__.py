"""A graph for shares of a whole (Scealy and Wood 2023)."""
