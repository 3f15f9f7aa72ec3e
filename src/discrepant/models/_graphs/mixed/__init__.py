"""A graph for numbers, booleans and categories together (Lee and Hastie 2015)."""
