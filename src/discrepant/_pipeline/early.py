"""Whether the single columns settle a large comparison, so that the costly joint views can be spared.

The families' evidence is combined by a weighted mean of 1 / p. Once the columns' evidence lies far beyond
that of every permutation, the p-value is at its floor whatever the joint views would add, and no other figure
comes from their sums. That is always checked on all the rows. The subsample only says when to try it, so a
wrong guess costs time and nothing else.
"""

from dataclasses import replace

import numpy as np

from .._engine.workers import Threads
from .._inference.pvalues import combine
from .._inference.statistic import FeatureMMD, labelling_of
from .._inference.units import Units, order_of
from .._table.dataset import Dataset
from .._views.base import View
from .._views.encoding import Encoding
from .._views.evidence import evidence
from .passes import held_jobs, sum_features

# Evidence is about -log p, so this is 20,000 times beyond the most extreme permutation.
_DECISIVE = 10.0
# With this many times its rows, a difference that the subsample only just shows becomes decisive.
_MANY_MORE = 4


def _lead(features: dict[View, np.ndarray], units: Units, threads: Threads) -> float:
    """Return how far the evidence of these views lies beyond that of all permutations."""
    weighed = evidence(features, units, FeatureMMD(labelling_of(units)), threads)
    weights, values = zip(*(family for view in weighed.values() for family in view.families), strict=True)
    combined = combine(np.array(values), weights=np.array(weights))[0]
    return float(combined[0] - combined[1:].max())


def may_settle(
    dataset: Dataset, encoding: Encoding, views: list[View], units: Units, threads: Threads
) -> bool:
    """Say whether these views put the p-value of the subsample at its floor, and the rows are many more."""
    if _MANY_MORE * len(dataset.rows) > sum(dataset.sizes):
        return False
    unit = np.concatenate([units.locate(sample, dataset.part(sample).rows) for sample in (0, 1)])
    sizes = np.bincount(unit[unit >= 0], minlength=len(units.sizes))
    jobs = held_jobs(dataset.subsample.values, order_of(unit), replace(units, sizes=sizes))
    sums = sum_features(encoding, views, jobs, threads)
    features = {view: view.project(sums[view]) for view in views}
    return _lead(features, replace(units, sizes=np.maximum(sizes, 1)), threads) > 0


def settles(features: dict[View, np.ndarray], units: Units, threads: Threads) -> bool:
    return _lead(features, units, threads) > _DECISIVE
