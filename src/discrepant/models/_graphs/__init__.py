"""Pairwise densities, in which two columns are independent given the rest unless an edge joins them."""
