"""Who computes the block sums. Each module imports its own library, so none is loaded until it is chosen."""
