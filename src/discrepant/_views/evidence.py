"""From each view's sums to the evidence of each family of statistics."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from .._engine.workers import Threads
from .._errors import InputError
from .._inference.pvalues import log_mean_exp, surprise
from .._inference.statistic import Statistics
from .._inference.units import Units
from .base import View

_PRODUCTS_AT_ONCE = 2**18
# A feature that varies less than this share of its size is constant but for float32's round-off.
_CONSTANT = 1e-5
# Each resample takes about this many numbers, and one more for each column. All of them should fit in 2 GB.
_NUMBERS_A_RESAMPLE, _MOST_NUMBERS = 1000, 2**28

# (centred sums, mixing, diagonal) -> [block, family, 1 + resample]. See `feature_forms` for the arguments.
Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray], Statistics]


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


class _BlockEvidence(NamedTuple):
    """What a run of one view's blocks says, by family."""

    strongest: np.ndarray
    total: Statistics

    def plus(self, other: "_BlockEvidence") -> "_BlockEvidence":
        return _BlockEvidence(np.logaddexp(self.strongest, other.strongest), self.total.plus(other.total))

    def families(self, view: View) -> list[Evidence]:
        found, all_blocks = [], surprise(*self.total)
        for f, family in enumerate(view.families):
            found.append(Evidence(family.weight, self.strongest[f]))
            if family.spread_weight:
                found.append(Evidence(family.spread_weight, all_blocks[f]))
        return found


def require_room(n_columns: int, n_resamples: int) -> None:
    most = _MOST_NUMBERS // (_NUMBERS_A_RESAMPLE + n_columns)
    if n_resamples > most:
        raise InputError(
            f"Too many resamples: memory grows with them, and for {n_columns:,} columns the limit is "
            f"{most:,}. Use fewer."
        )


def block_terms(view: View, sums: np.ndarray, units: Units) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arguments of a `Statistic`, from some blocks of a view's sums. Each stratum is centred."""
    mixing = np.array([family.mixing for family in view.families])
    flat, sizes = sums.reshape(len(sums), -1), units.sizes[:, None]
    codes, stratum = np.unique(units.strata, return_inverse=True)
    members = (stratum == np.arange(len(codes))[:, None]).astype(np.float64)
    centred = flat - sizes * (members @ flat / (members @ sizes))[stratum]
    # Standardising would blow up what is left of a constant feature.
    centred *= np.abs(centred / sizes).max(axis=0) > _CONSTANT * np.abs(flat / sizes).max(axis=0)
    # A moving unit's pairs with itself say nothing about the labels, and add noise.
    diagonal = (np.square(centred).reshape(-1, sums.shape[2]) @ mixing.T).reshape(*sums.shape[:2], -1)
    return centred.reshape(sums.shape), mixing, diagonal * units.free[:, None, None]


def block_runs(sums: Mapping[View, np.ndarray], units: Units) -> list[tuple[View, slice]]:
    """Runs of each view's blocks, each a job of a size that stays in the cache."""
    runs = []
    for view, some in sums.items():
        step = max(1, _PRODUCTS_AT_ONCE // (some.shape[2] * units.labels.shape[1]))
        runs += [(view, slice(start, start + step)) for start in range(0, some.shape[1], step)]
    return runs


def evidence(
    sums: Mapping[View, np.ndarray], units: Units, statistic: Statistic, threads: Threads
) -> dict[View, Weighed]:
    """Weigh each view's sums [unit, block, feature] under every labelling of the units."""
    n_labellings, jobs, by_block = units.labels.shape[1], block_runs(sums, units), {}
    for view, some in sums.items():
        named = some.shape[1] if view.names_blocks else 0
        by_block[view] = ByBlock(np.empty((named, n_labellings)), np.empty((named, len(view.families))))

    def weigh(_: None, job: tuple[View, slice]) -> _BlockEvidence:
        view, blocks = job
        values, tolerance = statistic(*block_terms(view, sums[view][:, blocks], units))
        surprises = surprise(values, tolerance)
        if view.names_blocks:
            weights = np.array([family.weight for family in view.families])
            by_block[view].evidence[blocks] = log_mean_exp(surprises.transpose(1, 0, 2), weights)
            by_block[view].observed[blocks] = surprises[:, :, 0]
        strongest = log_mean_exp(surprises) + np.log(len(values))
        return _BlockEvidence(strongest, Statistics(values.sum(axis=0), tolerance.sum(axis=0)))

    runs: dict[View, _BlockEvidence] = {}
    for (view, _), run in zip(jobs, threads.map(weigh, None, jobs), strict=True):
        runs[view] = runs[view].plus(run) if view in runs else run
    return {view: Weighed(run.families(view), by_block[view]) for view, run in runs.items()}
