"""Whether the single columns settle a large comparison, so that the costly joint views can be spared.

A labelling is decisive if the evidence of its single columns lies far beyond that of every other. It then
counts as the most extreme, whatever the joint views would add. That rule treats all labellings alike, so it
keeps the design's level. If the decisive one is the observed one, the p-value is at its floor, and no other
figure needs the joint views. The subsample only says when to try without them, so a wrong guess costs
only time.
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


def _leader(features: dict[View, np.ndarray], units: Units, threads: Threads) -> tuple[int, float]:
    """Return the labelling with the most evidence from these views, and its lead over the next."""
    weighed = evidence(features, units, FeatureMMD(labelling_of(units)), threads)
    weights, values = zip(*(family for view in weighed.values() for family in view.families), strict=True)
    combined = combine(np.array(values), weights=np.array(weights))[0]
    second, first = np.argsort(combined)[-2:]
    return int(first), float(combined[first] - combined[second])


def has_rows_to_spare(dataset: Dataset) -> bool:
    return _MANY_MORE * len(dataset.rows) <= sum(dataset.sizes)


def may_settle(
    dataset: Dataset, encoding: Encoding, views: list[View], units: Units, threads: Threads
) -> bool:
    """Say whether these views put the p-value of the subsample at its floor."""
    unit = np.concatenate([units.locate(sample, dataset.part(sample).rows) for sample in (0, 1)])
    sizes = np.bincount(unit[unit >= 0], minlength=len(units.sizes))
    jobs = held_jobs(dataset.subsample.values, order_of(unit), replace(units, sizes=sizes))
    sums = sum_features(encoding, views, jobs, threads)
    features = {view: view.project(sums[view]) for view in views}
    leader, lead = _leader(features, replace(units, sizes=np.maximum(sizes, 1)), threads)
    return leader == 0 and lead > 0


def decisive_labelling(features: dict[View, np.ndarray], units: Units, threads: Threads) -> int | None:
    leader, lead = _leader(features, units, threads)
    return leader if lead > _DECISIVE else None
