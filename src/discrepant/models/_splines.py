"""Splines for covariates. A curved effect that is left in two columns would look like an edge."""

import numpy as np
from scipy.special import fdtrc

# A curve too faint to reach this level in any column is too faint to make an edge.
_LEVEL = 0.01
_ROWS_PER_TERM = 10
_FEWEST_KNOTS = 3


def curves(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """[row, term]: what a natural cubic spline adds to a straight line. It is straight beyond the knots."""
    unit = (np.r_[knots, column] - knots[0]) / (knots[-1] - knots[0])
    at, t = unit[: len(knots)], unit[len(knots) :, None]
    cubics = (np.maximum(t - at[:-1], 0) ** 3 - np.maximum(t - 1, 0) ** 3) / (1 - at[:-1])
    return cubics[:, :-1] - cubics[:, -1:]


def knots_if_curved(
    column: np.ndarray, design: np.ndarray, x: np.ndarray, sharing: int, groups: np.ndarray | None
) -> np.ndarray | None:
    """Return knots for a covariate, if by an F test a spline in it explains more of `x` than `design` does.

    `sharing` counts the covariates. `design` has orthonormal columns, one constant. `x` may hold NaN.
    """
    n = len(column)
    # A covariate that belongs to the subject has one observation for each.
    seen = n if groups is None else len(np.unique(np.column_stack([groups, column]), axis=0))
    count = 2 + min(round(seen**0.25), max(seen - design.shape[1], 0) // (_ROWS_PER_TERM * sharing))
    knots = np.unique(np.quantile(column, np.linspace(0.005, 0.995, count), method="nearest"))
    if len(knots) < _FEWEST_KNOTS:
        return None
    terms = curves(column, knots)
    axes, sizes, _ = np.linalg.svd(terms - design @ (design.T @ terms), full_matrices=False)
    axes = axes[:, sizes > 1e-8 * np.linalg.norm(terms)]
    added = axes.shape[1]
    if not added:
        return None
    present = ~np.isnan(x)
    filled = np.where(present, x, np.nanmean(x, axis=0))
    left = (filled - design @ (design.T @ filled)) * present
    explained, freedom = np.square(axes.T @ left).sum(axis=0), n - design.shape[1] - added
    rest = np.maximum(np.square(left).sum(axis=0) - explained, 1e-300)
    pvalues = fdtrc(added, freedom, explained / added / (rest / freedom))
    return knots if pvalues.min() * len(pvalues) < _LEVEL else None
