"""Ranks as a check needs them: as normal scores, and as intervals of a hidden Gaussian."""

import numpy as np
from scipy.special import ndtri

_DECIMALS = 9  # Undoing an adjustment leaves round-off in values that were tied.


def normal_scores(z: np.ndarray) -> np.ndarray:
    """Return the normal scores of columns that have no ties, scaled to unit spread."""
    scores = ndtri(np.arange(1, len(z) + 1) / (len(z) + 1))
    return (scores / scores.std())[z.argsort(axis=0).argsort(axis=0)]


def rank_bounds(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The interval of the standard normal that each value's rank stands for. A blank may lie anywhere."""
    low, high = np.full(scores.shape, -np.inf), np.full(scores.shape, np.inf)
    for j, column in enumerate(scores.round(_DECIMALS).T):
        present = ~np.isnan(column)
        _, which, counts = np.unique(column[present], return_inverse=True, return_counts=True)
        edges = ndtri(np.r_[0, np.cumsum(counts)] / max(counts.sum(), 1))
        low[present, j], high[present, j] = edges[which], edges[which + 1]
    return low, high
