"""Mid-ranks, in which tied values share the mean of their ranks."""

import numpy as np


def mid_ranks(counts: np.ndarray) -> np.ndarray:
    """Return each distinct value's mid-rank, from the values' counts in order along the last axis.

    The ranks of n values without ties are 1/2, 3/2 and so on up to n - 1/2.
    """
    return np.cumsum(counts, axis=-1) - counts / 2


def centred_ranks(series: np.ndarray) -> np.ndarray:
    """Return the mid-ranks within each column, scaled to lie between -1/2 and 1/2. NaN stays NaN."""
    # scipy.stats.rankdata would do, but importing it takes longer than a small test.
    ranks = np.full(series.shape[::-1], np.nan)
    for column, out in zip(np.ascontiguousarray(series.T), ranks, strict=True):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        if len(order):
            values = column[order]
            counts = np.diff(np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]])))
            out[order] = np.repeat(mid_ranks(counts) / len(order), counts) - 0.5
    return ranks.T
