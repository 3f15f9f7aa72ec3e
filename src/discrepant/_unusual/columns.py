"""The columns that make a row unusual."""

import numpy as np
from scipy.special import ndtr

from ..models._chunks import by_chunks
from ..models._density import Density
from ..models._tails import Tails

_LEVELS = ndtr(np.linspace(-2.5, 2.5, 21))
_MOST_COLUMNS = 3
_ORDINARY = 0.1  # A row with a larger tail probability needs no further change.


def culprits(
    density: Density, tails: Tails, z: np.ndarray, present: np.ndarray, draws: np.ndarray
) -> list[list[int]]:
    """For each row, the few `present` columns whose change would make it ordinary, the weightiest first.

    Each step tries usual values in every column, and keeps the one change that lowers the surprise most.
    """
    d, z, present = len(density.names), z.copy(), present.copy()
    usual = [np.unique(values) for values in np.quantile(draws[:, :d], _LEVELS, axis=0, method="nearest").T]
    found: list[list[int]] = [[] for _ in z]
    left, least = np.arange(len(z)), np.full(len(z), np.inf)
    for _ in range(_MOST_COLUMNS):
        if not len(left):
            break
        before, columns = z[left], np.full(len(left), -1)
        for j, values in enumerate(usual):
            changed = np.repeat(before, len(values), axis=0)
            changed[:, j] = np.tile(values, len(left))
            changed[:, :d] = density.domain.fold(changed[:, :d])
            surprises = by_chunks(density.surprise, changed).reshape(len(left), -1)
            better = np.flatnonzero((surprises.min(axis=1) < least[left]) & present[left, j])
            best = better * len(values) + surprises[better].argmin(axis=1)
            z[left[better]], least[left[better]], columns[better] = changed[best], surprises.flat[best], j
        left, columns = left[columns >= 0], columns[columns >= 0]
        present[left, columns] = False
        for i, j in zip(left.tolist(), columns.tolist(), strict=True):
            found[i].append(j)
        left = left[tails.probability(least[left]) <= _ORDINARY]
    return found
