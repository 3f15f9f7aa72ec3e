"""A second test of a finding among weighted rows, since a survey may hold some kinds of row by design."""

import numpy as np

from .base import MarkedRows
from .exact import upper_tail


def weighted_pvalue(sample: int, marked: np.ndarray, eligible: np.ndarray) -> float:
    """Test whether the marked rows are still far more common in `sample`, by Fisher's test on effective rows.

    `marked` and `eligible` are [x or y, power]: the sums of the weights, and of their squares.
    """
    if not eligible.all():
        return 1.0
    shares, sizes = marked[:, 0] / eligible[:, 0], np.ceil(eligible[:, 0] ** 2 / eligible[:, 1])
    here, there = shares[sample], shares[1 - sample]
    if here * (1 - there) <= MarkedRows.odds * there * (1 - here):
        return 1.0
    # A few heavy rows must not count as many.
    worth = marked[sample, 0] ** 2 / marked[sample, 1]
    sizes[sample] = min(sizes[sample], np.ceil(worth / here))
    counts = np.rint(shares * sizes)
    return upper_tail(int(counts[sample]), int(counts.sum()), int(sizes[sample]), int(sizes[1 - sample]))
