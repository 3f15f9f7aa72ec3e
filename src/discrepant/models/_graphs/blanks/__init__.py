"""Blanks in the graphs that have no EM of their own, by multiple imputation."""
