"""From each view's sums to the evidence of each family of statistics."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._engine.workers import Threads
from .._inference.pvalues import log_mean_exp, surprise
from .._inference.statistic import Labelling, Statistics, feature_mmd
from .._inference.units import Units
from .views.base import View

_PRODUCTS_AT_ONCE = 2**18
# A feature that varies less than this share of its size is constant but for float32's round-off.
_CONSTANT = 1e-5


class Evidence(NamedTuple):
    """What one family of statistics says under each labelling."""

    weight: float
    values: np.ndarray  # [1 + resample]


class ByBlock(NamedTuple):
    """What each of a view's blocks says by itself."""

    evidence: np.ndarray  # [block, 1 + resample], over all families
    observed: np.ndarray  # [block, family]: the surprises under the true labels


class Weighed(NamedTuple):
    """What one view says."""

    families: list[Evidence]
    blocks: ByBlock  # empty unless the view `names_blocks`


class _Run(NamedTuple):
    """What a run of one view's blocks says, by family."""

    strongest: np.ndarray
    total: Statistics

    def plus(self, other: "_Run") -> "_Run":
        total = Statistics(
            self.total.values + other.total.values, self.total.tolerance + other.total.tolerance
        )
        return _Run(np.logaddexp(self.strongest, other.strongest), total)

    def families(self, view: View) -> list[Evidence]:
        found, all_blocks = [], surprise(*self.total)
        for f, family in enumerate(view.families):
            found.append(Evidence(family.weight, self.strongest[f]))
            if family.spread_weight:
                found.append(Evidence(family.spread_weight, all_blocks[f]))
        return found


def _statistics(view: View, sums: np.ndarray, units: Units, labelling: Labelling) -> Statistics:
    """Each family's MMD^2 in each block: [block, family, 1 + resample]."""
    mixing = np.array([family.mixing for family in view.families])
    sizes = units.sizes[:, None, None]
    centred = sums - sizes * (sums.sum(axis=0) / sizes.sum())
    # Standardising would blow up what is left of a constant feature.
    centred *= np.abs(centred / sizes).max(axis=0) > _CONSTANT * np.abs(sums / sizes).max(axis=0)
    # A moving unit's pairs with itself say nothing about the labels, and add noise.
    diagonal = (np.square(centred).reshape(-1, sums.shape[2]) @ mixing.T).reshape(*sums.shape[:2], -1)
    return feature_mmd(centred, mixing, diagonal * units.free[:, None, None], labelling)


def evidence(
    sums: Mapping[View, np.ndarray], units: Units, labelling: Labelling, threads: Threads
) -> dict[View, Weighed]:
    """Weigh each view's sums [unit, block, feature] under every labelling of the units."""
    n_labellings = units.labels.shape[1]
    jobs, by_block = [], {}
    for view, some in sums.items():
        step = max(1, _PRODUCTS_AT_ONCE // (some.shape[2] * n_labellings))
        jobs += [(view, slice(start, start + step)) for start in range(0, some.shape[1], step)]
        named = some.shape[1] if view.names_blocks else 0
        by_block[view] = ByBlock(np.empty((named, n_labellings)), np.empty((named, len(view.families))))

    def weigh(_: None, job: tuple[View, slice]) -> _Run:
        view, blocks = job
        values, tolerance = _statistics(view, sums[view][:, blocks], units, labelling)
        surprises = surprise(values, tolerance)
        if view.names_blocks:
            weights = np.array([family.weight for family in view.families])
            by_block[view].evidence[blocks] = log_mean_exp(surprises.transpose(1, 0, 2), weights)
            by_block[view].observed[blocks] = surprises[:, :, 0]
        strongest = log_mean_exp(surprises) + np.log(len(values))
        return _Run(strongest, Statistics(values.sum(axis=0), tolerance.sum(axis=0)))

    runs: dict[View, _Run] = {}
    for (view, _), run in zip(jobs, threads.map(weigh, None, jobs), strict=True):
        runs[view] = runs[view].plus(run) if view in runs else run
    return {view: Weighed(run.families(view), by_block[view]) for view, run in runs.items()}
