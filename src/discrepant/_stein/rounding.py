"""Undoing rounding. No density produces repeated values, so rounding alone would reject every model."""

import numpy as np

from ..models._domains import Domain

_LEAST_REPEATED = 0.02  # A smaller share of repeats is too few for the test to see.
# Values lie on one grid if this share of them is within this many steps of it; float32 is not exact.
_LEAST_ON_GRID, _GRID_SLACK = 0.9, 0.1
# In standard deviations. A coarser column is discrete, and a density is the wrong model for it.
_COARSEST = 0.35


def _precision(column: np.ndarray) -> np.ndarray:
    """The width of the interval that each value stands for, or 0."""
    values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    if not 2 < len(values) <= (1 - _LEAST_REPEATED) * len(column):
        return np.zeros(len(column))
    gaps = np.diff(values)
    # The commonest gap, within round-off.
    _, kind, popularity = np.unique(np.log(gaps).round(2), return_inverse=True, return_counts=True)
    step = gaps[kind == popularity.argmax()].mean()
    position = (column - values[counts.argmax()]) / step
    if np.mean(np.abs(position - position.round()) < _GRID_SLACK) >= _LEAST_ON_GRID:
        widths = np.full(len(column), step)
    else:
        # With significant digits or mixed precision there is no one grid, so the nearest value decides.
        widths = (np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]) * (counts > 1))[which]
    return np.where(widths <= _COARSEST * column.std(), widths, 0.0)


def unround(z: np.ndarray, domain: Domain, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Spread rounded values evenly over the intervals that they stand for. Also return those columns."""
    widths = np.zeros(z.shape)
    for column, present, out in zip(z.T, ~np.isnan(z.T), widths.T, strict=True):
        out[present] = _precision(column[present])
    widths[:, domain.discrete] = 0  # Counts and the codes of categories are not rounded.
    z = z + widths * rng.uniform(-0.5, 0.5, z.shape)
    return z if domain.kind == "torus" else domain.fold(z), np.flatnonzero(widths.any(axis=0))
