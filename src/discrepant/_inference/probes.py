"""The few rows of each sample in which dependence between neighbours is sought."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arguments import ceil_div

_PROBED_VALUES, _PROBED_ROWS = 2**14, (256, 2048)  # in one series; its rows at least and at most


class Series(NamedTuple):
    """Some rows of one sample, in their order.

    Attributes:
        step: How many rows of the sample each stands for, if they are spread over it and not consecutive.
        cover: The share of the sample, from its start, over which these rows lie.
        strata: Sets of rows whose likeness is already allowed for, such as those with like covariates.
    """

    values: np.ndarray
    step: float = 1.0
    cover: float = 1.0
    strata: np.ndarray | None = None


def probed_views(
    samples: Sequence[Any], width: int, *, heads: Sequence[np.ndarray] = (), sizes: Sequence[int] = ()
) -> list[list[Series]]:
    """Return the first rows of every sample and, if those are not all, rows spread over every sample.

    Args:
        samples: Arrays or tensors [row, column]. Each is a whole sample, or a random part of it in order.
        width: The number of columns to be searched. The more, the fewer rows are taken.
        heads, sizes: The first rows of the whole samples and their numbers of rows, if `samples` are parts.
    """
    most = min(max(_PROBED_VALUES // width, _PROBED_ROWS[0]), _PROBED_ROWS[1])
    sizes = sizes or [len(rows) for rows in samples]
    firsts = [_by_column(rows[:most]) for rows in heads or samples]
    views = [[Series(rows, cover=len(rows) / n) for rows, n in zip(firsts, sizes, strict=True)]]
    if max(sizes) > most:
        views.append([])
        for rows, n in zip(samples, sizes, strict=True):
            stride = ceil_div(len(rows), most)
            views[-1].append(Series(_by_column(rows[::stride]), step=stride * n / len(rows)))
    return views


def _by_column(rows: Any) -> np.ndarray:
    """Return a copy in which each column is contiguous, since the search sorts and sums down columns."""
    return np.array(rows.double().cpu().numpy() if hasattr(rows, "cpu") else rows, np.float64, order="F")
