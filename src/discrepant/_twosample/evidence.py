"""From each view's sums to the evidence of each family of statistics."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._engine.workers import Threads
from .._inference.pvalues import log_mean_exp, surprise
from .._inference.statistic import Labelling, Statistics, feature_mmd, smaller_side
from .._inference.units import Units
from .views.base import View

_PRODUCTS_AT_ONCE = 2**18
# A feature that varies less than this share of its size is constant but for float32's round-off.
_CONSTANT = 1e-5


class Evidence(NamedTuple):
    """What one family of statistics says under each labelling."""

    weight: float
    values: np.ndarray  # [1 + resample]


class Weighed(NamedTuple):
    """What one view says."""

    families: list[Evidence]
    surprises: np.ndarray  # [block, family, 1 + resample]; empty unless the view `names_blocks`


class _Run(NamedTuple):
    """What a run of one view's blocks says, by family."""

    surprises: np.ndarray
    strongest: np.ndarray
    total: Statistics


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


def _merge(view: View, runs: list[_Run]) -> Weighed:
    any_block = log_mean_exp(np.array([run.strongest for run in runs]))
    values = np.sum([run.total.values for run in runs], axis=0)
    all_blocks = surprise(values, np.sum([run.total.tolerance for run in runs], axis=0))
    families = []
    for f, family in enumerate(view.families):
        families.append(Evidence(family.weight, any_block[f]))
        if family.spread_weight:
            families.append(Evidence(family.spread_weight, all_blocks[f]))
    return Weighed(families, np.concatenate([run.surprises for run in runs]))


def evidence(sums: Mapping[View, np.ndarray], units: Units, threads: Threads) -> dict[View, Weighed]:
    """Weigh each view's sums [unit, block, feature] under every labelling of the units."""
    labelling = smaller_side((units.labels == 0).astype(np.float64), units.sizes)
    jobs = []
    for view, some in sums.items():
        step = max(1, _PRODUCTS_AT_ONCE // (some.shape[2] * len(labelling.m)))
        jobs += [(view, slice(start, start + step)) for start in range(0, some.shape[1], step)]

    def weigh(_: None, job: tuple[View, slice]) -> _Run:
        view, blocks = job
        values, tolerance = _statistics(view, sums[view][:, blocks], units, labelling)
        surprises = surprise(values, tolerance)
        strongest = log_mean_exp(surprises) + np.log(len(values))
        kept = surprises if view.names_blocks else np.empty(0)
        return _Run(kept, strongest, Statistics(values.sum(axis=0), tolerance.sum(axis=0)))

    runs: dict[View, list[_Run]] = {view: [] for view in sums}
    for (view, _), run in zip(jobs, threads.map(weigh, None, jobs), strict=True):
        runs[view].append(run)
    return {view: _merge(view, own) for view, own in runs.items()}
