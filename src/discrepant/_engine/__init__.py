"""Kernel -> block sums -> resampled quadratic forms. Arrays only: no names and no statistics."""
