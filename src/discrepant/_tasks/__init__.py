"""The public functions. Each opens a dataset, picks a contrast, and builds a result and its report."""
