"""Change points in arrays: the search, and the model of a series with trends, cycles and memory."""
