"""Gaussian columns that a table shows only in part: through ties, or as shares of a whole. Arrays only."""
