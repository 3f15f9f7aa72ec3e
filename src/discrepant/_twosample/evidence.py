"""From each view's sums to the evidence of each family of statistics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._engine.workers import Threads
from .._inference.pvalues import log_mean_exp, surprise
from .._inference.statistic import Labelling, Statistics, feature_mmd, smaller_side
from .._inference.units import Units
from .views.base import View

_PRODUCTS_AT_ONCE = 2**18


class Evidence(NamedTuple):
    """What one family of statistics says under each labelling."""

    weight: float
    values: np.ndarray  # [1 + resample]


def _statistics(view: View, sums: np.ndarray, units: Units, labelling: Labelling) -> Statistics:
    """Each family's MMD^2 in each block: [block, family, 1 + resample]."""
    mixing = np.array([family.mixing for family in view.families])
    sizes = units.sizes[:, None, None]
    centred = sums - sizes * (sums.sum(axis=0) / sizes.sum())
    # What is left of a constant feature is round-off, which standardising would blow up.
    centred *= np.abs(centred / sizes).max(axis=0) > 1e-5 * np.abs(sums / sizes).max(axis=0)
    # A moving unit's pairs with itself say nothing about the labels, and add noise.
    diagonal = (np.square(centred).reshape(-1, sums.shape[2]) @ mixing.T).reshape(*sums.shape[:2], -1)
    return feature_mmd(centred, mixing, diagonal * units.free[:, None, None], labelling)


def weigh_views(
    views: Sequence[View], sums: Sequence[np.ndarray], units: Units, threads: Threads
) -> tuple[list[Evidence], np.ndarray]:
    """The evidence of every family, and the first view's surprises [block, family, 1 + resample]."""
    labelling = smaller_side(units.labels.astype(np.float64), units.sizes)
    jobs = []
    for v, some in enumerate(sums):
        step = max(1, _PRODUCTS_AT_ONCE // (some.shape[2] * len(labelling.m)))
        jobs += [(v, slice(start, start + step)) for start in range(0, some.shape[1], step)]

    def weigh(_: None, job: tuple[int, slice]) -> tuple[np.ndarray | None, tuple[np.ndarray, ...]]:
        v, blocks = job
        values, tolerance = _statistics(views[v], sums[v][:, blocks], units, labelling)
        surprises = surprise(values, tolerance)
        strongest = log_mean_exp(surprises) + np.log(len(values))
        return None if v else surprises, (strongest, values.sum(axis=0), tolerance.sum(axis=0))

    results = list(threads.map(weigh, None, jobs))
    evidence = []
    for v, view in enumerate(views):
        own = (parts for (owner, _), (_, parts) in zip(jobs, results, strict=True) if owner == v)
        strongest, values, tolerance = map(np.array, zip(*own, strict=True))
        any_block, all_blocks = log_mean_exp(strongest), surprise(values.sum(axis=0), tolerance.sum(axis=0))
        for f, family in enumerate(view.families):
            evidence += [Evidence(family.weight, any_block[f]), Evidence(family.spread_weight, all_blocks[f])]
    first = np.concatenate([surprises for surprises, _ in results if surprises is not None])
    return [found for found in evidence if found.weight], first
