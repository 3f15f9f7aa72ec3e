"""All that a test needs of the rows: every view's features, summed by unit."""

from typing import NamedTuple

import numpy as np

from .._checks.tallies import Tallies
from .._inference.units import Units
from .._table.dataset import Dataset
from .._views import Views, fit_views
from .._views.base import Pool, View
from .._views.encoding import Batch, Encoding
from .._views.neighbourhoods import Neighbourhoods
from .passes import held_jobs, stored_jobs, sum_features
from .run import Run


class Sums(NamedTuple):
    """Only the tallies depend on which sample a row is in."""

    encoding: Encoding
    views: Views
    features: dict[View, np.ndarray]  # [unit, block, feature]
    neighbours: dict[Neighbourhoods, np.ndarray]  # [unit, 1, node]
    rows: Batch | None  # sorted by unit, if the kernels are to be summed over all pairs of rows
    tallies: Tallies | None  # of streamed files, which are counted in the same pass to save another


def take_sums(dataset: Dataset, units: Units, linear: bool, run: Run, tallied: bool) -> Sums:
    """Fit the views and pass over the rows. Unless the method is `linear`, the rows must be in memory."""
    encoding = Encoding(dataset.columns, dataset.pool, run.fitting)
    n_rows = sum(dataset.sizes)
    views = fit_views(Pool(encoding, dataset.pool, run.fitting), n_rows)
    if units.flips:  # A scan counts rows.
        views = views._replace(neighbourhoods=())
    mapped = [*views.feature_maps(), *views.ladders] if linear else views.feature_maps()
    rows = tallies = None
    if dataset.whole is not None:
        order = units.order(dataset.sizes, run.fitting)
        jobs = held_jobs(dataset.whole.values, order, units)
        rows = None if linear else encoding(dataset.whole.values[order])
    else:
        jobs = stored_jobs(dataset.partitions, units, run.machine.most_jobs)
        tallies = Tallies.planned(dataset.subsample, n_rows) if tallied else None
    sums = sum_features(encoding, [*mapped, *views.neighbourhoods], jobs, run.machine.workers, tallies)
    features = {view: view.project(sums[view]) for view in mapped}
    return Sums(encoding, views, features, {view: sums[view] for view in views.neighbourhoods}, rows, tallies)
