"""From what the user says about the rows to the design that permutes them."""

import numpy as np

from .._arguments import Resampling, ceil_div
from .._errors import InputError
from .._inference.autocorrelation import correlation_times
from .._inference.designs.base import Design
from .._inference.designs.blocks import blocks
from .._inference.designs.grouped import grouped
from .._inference.designs.independent import independent
from .._inference.designs.paired import paired_groups, paired_rows
from .samples import Samples

# A thinned series with a shorter correlation time than this shows only noise.
_THINNED_TIME = 2


def _correlation_times(samples: Samples, sample: int) -> np.ndarray:
    """Per column, from the first rows and, for what is slower than those can show, from a thinned series."""
    head, n_rows = samples.head(sample), samples.sizes[sample]
    times = correlation_times(head)
    if n_rows > len(head):
        values = samples.part(sample).values
        values = values[:: ceil_div(len(values), len(head))]
        thinned = correlation_times(values)
        times = np.where(thinned > _THINNED_TIME, np.maximum(times, thinned * n_rows / len(values)), times)
    return times


def choose_design(
    samples: Samples, resampling: Resampling, rng: np.random.Generator, *, paired: bool, ordered: bool
) -> Design:
    """Decide the units and draw their permutations, or refuse if no outcome could reach alpha."""
    sizes, groups, count = samples.sizes, samples.groups, resampling.n_resamples
    if ordered and (paired or groups):
        raise InputError(
            "ordered cannot be combined with groups or paired. Groups already allow any dependence within a "
            "group, so for several series give groups alone."
        )
    if ordered:
        times = np.max([_correlation_times(samples, sample) for sample in range(len(sizes))], axis=0)
        design = blocks(sizes, times, [column.name for column in samples.columns], resampling, rng)
    elif paired and groups:
        design = paired_groups(groups[0], groups[1], count, rng)
    elif paired:
        design = paired_rows(sizes[0], sizes[1], count, rng)
    elif groups:
        design = grouped(groups, count, rng)
    else:
        design = independent(sizes, count, rng)
    design.require_reach(resampling.alpha)
    return design
