"""Densities that are not graphs: your own, a kernel expansion and a network."""
