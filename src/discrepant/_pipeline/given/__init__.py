"""Comparing samples beyond their mix of some columns, the covariates."""
