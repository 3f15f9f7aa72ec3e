"""Rows with like covariates."""

from typing import NamedTuple

import numpy as np

from ..._inference.ranks import centred_ranks
from ..._inference.units import order_of

# The most rows in a stratum, given one number, two, and more. Small strata cost a little power, but with few
# numbers they are narrow enough to isolate a sharp step in the mix.
STRATUM_ROWS = 16, 32, 64
_MOST_SPLITS = 4096
_LEAD_PARTS = 16  # A leading score is cut into so many parts before any number is cut.


class Strata(NamedTuple):
    codes: np.ndarray
    exact: bool  # whether the covariates are constant within each


def crossed(columns: np.ndarray) -> np.ndarray:
    """Return a code for each combination of values in `columns` [row, column]. Missing is a value."""
    codes = np.zeros(len(columns), np.int64)
    for column in columns.T:
        # Asking np.unique for the inverse takes several times the time and the memory.
        levels, several = np.unique(column), codes.any()
        codes *= len(levels)
        codes += levels.searchsorted(column)
        if several:
            codes = np.unique(codes).searchsorted(codes)
    return codes


def _halves(ranks: np.ndarray) -> np.ndarray:
    """Cut near the median of the column that spreads most. Equal values stay together."""
    column = ranks[:, np.ptp(ranks, axis=0).argmax()]
    median = np.partition(column, len(column) // 2)[len(column) // 2]
    below, up_to = column < median, column <= median
    nearer = abs(below.mean() - 0.5) <= abs(up_to.mean() - 0.5)
    return below if nearer and below.any() else up_to


def stratify(
    values: np.ndarray, discrete: np.ndarray, size: int = STRATUM_ROWS[-1], lead: np.ndarray | None = None
) -> Strata:
    """Cross the `discrete` columns of `values`, and halve each cell on the others down to `size` rows.

    `lead` is a function of the values that the strata should hold more nearly constant than any one of them.
    """
    numbers = values[:, ~discrete]
    blanks = np.isnan(numbers)
    codes = crossed(np.c_[values[:, discrete], blanks[:, blanks.any(axis=0)]])
    if not numbers.size:
        return Strata(codes, True)
    size = max(min(size, STRATUM_ROWS[min(numbers.shape[1], 3) - 1]), len(values) // _MOST_SPLITS)
    ranks = np.nan_to_num(centred_ranks(numbers), copy=False)
    if lead is not None:
        ranks = np.c_[ranks, _LEAD_PARTS * centred_ranks(lead[:, None])]
    cells = np.split(order_of(codes), np.cumsum(np.bincount(codes))[:-1])
    count, exact = 0, True
    while cells:
        rows = cells.pop()
        members = ranks.take(rows, axis=0)
        varies = bool((members != members[0]).any())
        if varies and len(rows) > size:
            first = _halves(members)
            cells += [rows.compress(first), rows.compress(~first)]
        else:
            codes[rows], count, exact = count, count + 1, exact and not varies
    return Strata(codes, exact)
