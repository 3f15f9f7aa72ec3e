"""Coordinates for texts, vectors and images. All that is fitted is fitted to pooled rows, without labels."""
