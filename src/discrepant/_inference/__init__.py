"""From sums to p-values: which rows are exchangeable, the statistic, and its resampled values."""
