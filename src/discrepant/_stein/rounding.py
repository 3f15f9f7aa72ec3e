"""No density produces repeated values, so the precision of a record alone would reject every model."""

from typing import Any

import numpy as np

_LEAST_REPEATED = 0.02
_LEAST_ON_GRID = 0.9
# In standard deviations. A coarser column is discrete, and a density is the wrong model for it.
_COARSEST = 0.35


def _step(column: np.ndarray) -> float:
    """The spacing of the grid that the values were rounded to, or 0."""
    values, counts = np.unique(column, return_counts=True)
    if not 2 < len(values) <= (1 - _LEAST_REPEATED) * len(column):
        return 0.0
    gaps = np.diff(values)
    # The commonest gap, within round-off.
    _, kind, popularity = np.unique(np.log(gaps).round(2), return_inverse=True, return_counts=True)
    step = float(gaps[kind == popularity.argmax()].mean())
    position = (column - values[counts.argmax()]) / step
    on_grid = np.mean(np.abs(position - position.round()) < 0.1) >= _LEAST_ON_GRID
    return step if on_grid and step <= _COARSEST * column.std() else 0.0


def unround(z: np.ndarray, domain: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Spread rounded values evenly over the intervals that they stand for. Also return those columns."""
    steps = np.array([_step(column) for column in z.T])
    if steps.any():
        z = z + steps * rng.uniform(-0.5, 0.5, z.shape)
        if not domain.periodic:
            z = np.where(
                z < domain.low, 2 * domain.low - z, np.where(z > domain.high, 2 * domain.high - z, z)
            )
    return z, np.flatnonzero(steps)
