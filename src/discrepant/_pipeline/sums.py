"""All that a test needs of the rows: every view's features, summed by unit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._checks.tallies import Tallies
from .._inference.designs.base import Design
from .._table.dataset import Dataset
from .._views import Views, fit_views
from .._views.base import Pool, View
from .._views.encoding import Batch, Encoding
from .._views.neighbourhoods import Neighbourhoods
from .early import decisive_labelling, has_rows_to_spare, may_settle
from .given.covariates import Covariates
from .passes import held_jobs, stored_jobs, sum_features
from .run import Run


class Sums(NamedTuple):
    """Only the tallies and `decisive` depend on which sample a row is in."""

    encoding: Encoding
    views: Views
    features: dict[View, np.ndarray]  # [unit, block, feature]
    neighbours: dict[Neighbourhoods, np.ndarray]  # [unit, 1, node]
    rows: Batch | None  # sorted by unit, if the kernels are to be summed over all pairs of rows
    tallies: Tallies | None  # of streamed files, which are counted in the same pass to save another
    decisive: int | None  # the labelling that the single columns settle; see `early`


def take_sums(
    dataset: Dataset,
    design: Design,
    covariates: Covariates | None,
    linear: bool,
    run: Run,
    tallied: bool,
    early: bool,
) -> Sums:
    """Fit the views, pass over the rows, and adjust the sums for any covariates.

    Unless the method is `linear`, the rows must be in memory. If `early`, the joint views of two samples
    are left out where the single columns settle the test.
    """
    encoding = Encoding(dataset.columns, dataset.pool, run.fitting)
    n_rows, machine, units = sum(dataset.sizes), run.machine, design.units
    views = fit_views(Pool(encoding, dataset.pool, run.fitting, machine.threads), n_rows)
    if units.flips:  # A scan counts rows.
        views = views._replace(neighbourhoods=())
    rows = tallies = None
    if dataset.whole is not None:
        order = units.order(dataset.sizes, run.fitting)
        jobs = partial(held_jobs, dataset.whole.values, order, units)
        rows = None if linear else encoding(dataset.whole.values[order])
    else:
        jobs = partial(stored_jobs, dataset.partitions, units, machine.most_jobs)
        tallies = Tallies.planned(dataset.subsample, n_rows) if tallied else None

    adjust = covariates.adjuster(design, encoding, views) if covariates else dict

    def summed(some: list[View], counted: Tallies | None) -> dict[View, np.ndarray]:
        sums = sum_features(encoding, some, jobs(), machine.workers, counted)
        return adjust({view: view.project(totals) for view, totals in sums.items()})

    mapped = [*views.feature_maps(), *views.ladders] if linear else views.feature_maps()
    single: list[View] = [views.columns, *views.levels]
    early = early and linear and not units.flips and has_rows_to_spare(dataset)
    first = single if early and may_settle(dataset, encoding, single, units, machine.threads) else mapped
    features = summed([*first, *views.neighbourhoods], tallies)
    neighbours = {view: features.pop(view) for view in views.neighbourhoods}
    decisive = decisive_labelling({v: features[v] for v in single}, units, machine.threads) if early else None
    if first is single and decisive != 0:
        features |= summed(mapped[len(single) :], None)
    return Sums(encoding, views, features, neighbours, rows, tallies, decisive)
