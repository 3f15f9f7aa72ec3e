"""Turns each view's sums into evidence: about -log p for each family of statistics and each labelling."""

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
    """The evidence of one family of statistics, and its weight in the test."""

    weight: float
    values: np.ndarray  # [1 + resample]


class ByBlock(NamedTuple):
    """The separate evidence of each of a view's blocks."""

    evidence: np.ndarray  # [block, 1 + resample], over all families
    observed: np.ndarray  # [block, family]: the surprises under the true labels


class Weighed(NamedTuple):
    """The evidence of one view."""

    families: list[Evidence]
    blocks: ByBlock  # empty unless the view `names_blocks`


def require_room(n_columns: int, n_resamples: int) -> None:
    most = _MOST_NUMBERS // (_NUMBERS_A_RESAMPLE + n_columns)
    if n_resamples > most:
        raise InputError(
            f"Too many resamples: memory grows with them, and for {n_columns:,} columns the limit is "
            f"{most:,}. Use fewer."
        )


def block_terms(view: View, sums: np.ndarray, units: Units) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arguments of a `Statistic` for some blocks of a view's sums, centred in each stratum."""
    mixing = np.array([family.mixing for family in view.families])
    flat, sizes = sums.reshape(len(sums), -1), units.sizes[:, None]
    codes, stratum = np.unique(units.strata, return_inverse=True)
    members = (stratum == np.arange(len(codes))[:, None]).astype(np.float64)
    centred = flat - sizes * (members @ flat / (members @ sizes))[stratum]
    # A constant feature leaves only round-off, which would look like evidence once it was standardised.
    centred *= np.abs(centred / sizes).max(axis=0) > _CONSTANT * np.abs(flat / sizes).max(axis=0)
    # A moving unit's pairs with itself say nothing about the labels, and add noise.
    diagonal = (np.square(centred).reshape(-1, sums.shape[2]) @ mixing.T).reshape(*sums.shape[:2], -1)
    return centred.reshape(sums.shape), mixing, diagonal * units.free[:, None, None]


def block_runs(sums: Mapping[View, np.ndarray], units: Units) -> list[tuple[View, slice]]:
    """Cut each view's blocks into runs that are small enough to stay in the CPU's cache."""
    runs = []
    for view, view_sums in sums.items():
        step = max(1, _PRODUCTS_AT_ONCE // (view_sums.shape[2] * units.labels.shape[1]))
        runs += [(view, slice(start, start + step)) for start in range(0, view_sums.shape[1], step)]
    return runs


def evidence(
    sums: Mapping[View, np.ndarray], units: Units, statistic: Statistic, threads: Threads
) -> dict[View, Weighed]:
    """Weigh each view's sums [unit, block, feature] under every labelling of the units."""
    n_labellings, jobs, by_block = units.labels.shape[1], block_runs(sums, units), {}
    for view, view_sums in sums.items():
        named = view_sums.shape[1] if view.names_blocks else 0
        by_block[view] = ByBlock(np.empty((named, n_labellings)), np.empty((named, len(view.families))))

    def weigh(_: None, job: tuple[View, slice]) -> tuple[np.ndarray, Statistics]:
        view, blocks = job
        values, tolerance = statistic(*block_terms(view, sums[view][:, blocks], units))
        surprises = surprise(values, tolerance)
        if view.names_blocks:
            weights = np.array([family.weight for family in view.families])
            by_block[view].evidence[blocks] = log_mean_exp(surprises.transpose(1, 0, 2), weights)
            by_block[view].observed[blocks] = surprises[:, :, 0]
        any_block = log_mean_exp(surprises) + np.log(len(values))
        return any_block, Statistics(values.sum(axis=0), tolerance.sum(axis=0))

    runs: dict[View, tuple[np.ndarray, Statistics]] = {}
    for (view, _), (any_block, total) in zip(jobs, threads.map(weigh, None, jobs), strict=True):
        if view in runs:
            any_block, total = np.logaddexp(runs[view][0], any_block), runs[view][1].plus(total)
        runs[view] = any_block, total
    return {view: Weighed(_families(view, *run), by_block[view]) for view, run in runs.items()}


def _families(view: View, any_block: np.ndarray, total: Statistics) -> list[Evidence]:
    """Return each family's evidence of a change in one block and, if it has a weight for that, in all."""
    families = []
    for family, in_one, in_all in zip(view.families, any_block, surprise(*total), strict=True):
        families.append(Evidence(family.weight, in_one))
        if family.spread_weight:
            families.append(Evidence(family.spread_weight, in_all))
    return families
