"""Rows that a Gaussian fit sees only in part: blanks, and ranks, which place a value within an interval.

If the model is right, drawing the unseen part from it gives complete rows that follow it. Drawing and
refitting take turns (stochastic EM), since a fit to tied scores understates the correlations.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ..models._graphs.gaussian import GaussianDensity

_SWEEPS = 50  # Enough for the correlation of two binary columns to settle.
_DECIMALS = 9  # Undoing an adjustment leaves round-off in values that were tied.
_LEAST_PROBABILITY = 1e-15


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


def _truncated(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard normal draws between the bounds."""
    # Probabilities near 0 are exact and those near 1 are not, so upper tails are mirrored.
    sign = np.where(low > 0, -1.0, 1.0)
    start, end = ndtr(sign * low), ndtr(sign * high)
    probability = np.clip(
        start + (end - start) * rng.random(len(low)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY
    )
    return np.clip(sign * ndtri(probability), low, high)


def draw_unseen(
    density: GaussianDensity,
    bounds: tuple[np.ndarray, np.ndarray],
    design: np.ndarray | None,
    refit: bool,
    rng: np.random.Generator,
) -> tuple[GaussianDensity, np.ndarray]:
    """Complete rows x that lie within `bounds` before their adjustment for `design`, and their density."""
    low, high = bounds
    offsets = np.zeros(low.shape) if design is None else design @ density.preparation.slopes
    z = density.standardise(np.clip(density.location + offsets, low, high) - offsets)
    unseen = np.flatnonzero((low < high).any(axis=0))
    for _ in range(_SWEEPS):
        least, most = density.standardise(low - offsets), density.standardise(high - offsets)
        for j in unseen:
            couplings = density.couplings[j, :, 0, 0]
            spread = np.abs(couplings[j]) ** -0.5
            mean = z[:, j] + (z @ couplings + density.nodes[j, 0]) * spread**2
            z[:, j] = mean + spread * _truncated(
                (least[:, j] - mean) / spread, (most[:, j] - mean) / spread, rng
            )
        if refit and design is not None:
            explained = design @ np.linalg.lstsq(design - design.mean(axis=0), z, rcond=None)[0]
            z, offsets = z - explained, offsets + explained * density.scale
        if refit:
            density = density.refit(density.in_user_units(z))
    return density, density.in_user_units(z)
