"""A graph for overdispersed counts."""
