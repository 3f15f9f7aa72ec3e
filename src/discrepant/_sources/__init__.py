"""Anything that holds rows, as a `Frame` of stored cells. Each file format has a module."""
