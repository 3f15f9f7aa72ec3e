"""From what the user says about the rows to the design that permutes them."""

from dataclasses import replace

import numpy as np

from .._arguments import Resampling, ceil_div
from .._inference.autocorrelation import correlation_times
from .._inference.designs.base import Design
from .._inference.designs.blocks import inferred_blocks
from .._inference.designs.choose import choose
from .._inference.designs.weighted import weighted
from .._table.dataset import Dataset
from .._table.items.known import item_columns, with_item_axes
from .given.covariates import Covariates

# A thinned series with a shorter correlation time than this shows only noise.
_THINNED_TIME = 2


def _correlation_times(dataset: Dataset, sample: int, covariates: Covariates | None) -> np.ndarray:
    """Return each column's correlation time. Drift too slow for the first rows shows in a thinned series."""

    def measure(values: np.ndarray) -> np.ndarray:
        times = with_item_axes(correlation_times, dataset.columns, values)
        return covariates.times_left(values, times) if covariates else times

    head, n_rows = dataset.heads[sample], dataset.sizes[sample]
    times = measure(head)
    if n_rows > len(head):
        values = dataset.part(sample).values
        values = values[:: ceil_div(len(values), len(head))]
        thinned = measure(values)
        times = np.where(thinned > _THINNED_TIME, np.maximum(times, thinned * n_rows / len(values)), times)
    return times


def choose_weighted(dataset: Dataset, resampling: Resampling, rng: np.random.Generator) -> Design:
    """Return the design for weighted rows, whose clusters are the groups or the blocks of a series."""
    dataset.require_no_weighted_items()
    clusters, unit = dataset.groups, "group" if dataset.groups else "row"
    if dataset.roles.ordered or dataset.correlation_time is not None:
        locate = choose_design(dataset, resampling, rng).units.locate
        clusters, unit = [locate(s, np.arange(size)) for s, size in enumerate(dataset.sizes)], "block"
    return weighted(dataset.weights, clusters, unit, resampling.n_resamples, rng)


def choose_design(
    dataset: Dataset, resampling: Resampling, rng: np.random.Generator, covariates: Covariates | None = None
) -> Design:
    if dataset.correlation_time is not None:
        return inferred_blocks(dataset.sizes, dataset.correlation_time, resampling, rng)
    times = None
    if dataset.roles.ordered:
        times = np.max(
            [_correlation_times(dataset, s, covariates) for s in range(len(dataset.sizes))], axis=0
        )
    names = [column.name for column in dataset.columns]
    design = choose(
        dataset.sizes,
        dataset.groups,
        times,
        names,
        resampling,
        rng,
        paired=dataset.roles.paired,
        fine=bool(item_columns(dataset.columns)),
    )
    return replace(design, notes=(*dataset.roles.notes, *design.notes))
