"""From what the user says about the rows to the design that permutes them."""

import numpy as np

from .._arguments import Resampling, ceil_div
from .._inference.autocorrelation import correlation_times
from .._inference.designs.base import Design
from .._inference.designs.choose import choose
from .._table.dataset import Dataset
from .._table.items.known import item_columns, with_item_axes

# A thinned series with a shorter correlation time than this shows only noise.
_THINNED_TIME = 2


def _correlation_times(samples: Dataset, sample: int) -> np.ndarray:
    """Per column, from the first rows and, for what is slower than those can show, from a thinned series."""
    head, n_rows = samples.head(sample), samples.sizes[sample]
    times = with_item_axes(correlation_times, samples.columns, head)
    if n_rows > len(head):
        values = samples.part(sample).values
        values = values[:: ceil_div(len(values), len(head))]
        thinned = with_item_axes(correlation_times, samples.columns, values)
        times = np.where(thinned > _THINNED_TIME, np.maximum(times, thinned * n_rows / len(values)), times)
    return times


def choose_design(
    samples: Dataset, resampling: Resampling, rng: np.random.Generator, *, paired: bool, ordered: bool
) -> Design:
    times = None
    if ordered:
        times = np.max([_correlation_times(samples, sample) for sample in range(len(samples.sizes))], axis=0)
    names = [column.name for column in samples.columns]
    return choose(
        samples.sizes,
        samples.groups,
        times,
        names,
        resampling,
        rng,
        paired=paired,
        fine=bool(item_columns(samples.columns)),
    )
