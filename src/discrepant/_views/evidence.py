"""Turns each view's sums into evidence: about -log p for each family of statistics and each labelling."""

from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._engine.workers import Threads
from .._errors import InputError
from .._inference.flips import Flips
from .._inference.pvalues import log_mean_exp, surprise
from .._inference.statistic import Statistics
from .._inference.units import Units
from .base import View

_PRODUCTS_AT_ONCE = 2**18
# A feature that varies less than this share of its size is constant but for float32's round-off.
_CONSTANT = 1e-5
# Each resample takes about this many numbers, and one more for each column. All of them should fit in 2 GB.
_NUMBERS_A_RESAMPLE, _MOST_NUMBERS = 1000, 2**28

# (centred sums, mixing, diagonal) -> [block, family, 1 + resample]. See `FeatureMMD` for the arguments.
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
    flat, sizes, mixing = sums.reshape(len(sums), -1), units.sizes[:, None], view.mixing
    members = (units.strata == np.unique(units.strata)[:, None]).astype(np.float64)
    means = members @ flat / (members @ sizes)
    centred = flat - (members.T * sizes) @ means
    squares = np.square(centred)
    # A constant feature leaves only round-off, which would look like evidence once it was standardised.
    constant = (squares * sizes**-2.0).max(axis=0) <= np.square(_CONSTANT * means).max(axis=0)
    centred[:, constant] = squares[:, constant] = 0
    # A moving unit's pairs with itself say nothing about the labels, and add noise.
    diagonal = (squares.reshape(-1, sums.shape[2]) @ mixing.T).reshape(*sums.shape[:2], -1)
    diagonal[~units.free] = 0
    return centred.reshape(sums.shape), mixing, diagonal


def block_runs(sums: Mapping[View, np.ndarray], units: Units) -> list[tuple[View, slice]]:
    """Cut each view's blocks into runs that are small enough to stay in the CPU's cache."""
    runs = []
    for view, view_sums in sums.items():
        step = max(1, _PRODUCTS_AT_ONCE // (view_sums.shape[2] * units.labels.shape[1]))
        runs += [(view, slice(start, start + step)) for start in range(0, view_sums.shape[1], step)]
    return runs


class WeighedRun(NamedTuple):
    """The evidence of one of the `block_runs`."""

    view: View
    any_block: np.ndarray  # [family, 1 + resample]
    total: Statistics
    blocks: ByBlock


def weigh_run(view: View, statistics: Statistics) -> WeighedRun:
    """Turn the statistics [block, family, 1 + resample] of some of a view's blocks into evidence."""
    (values, tolerance), surprises = statistics, surprise(*statistics)
    blocks = ByBlock(np.empty((0, values.shape[2])), np.empty((0, len(view.families))))
    if view.names_blocks:
        weights = np.array([family.weight for family in view.families])
        blocks = ByBlock(log_mean_exp(surprises.transpose(1, 0, 2), weights), surprises[:, :, 0].copy())
    any_block = log_mean_exp(surprises) + np.log(len(values))
    return WeighedRun(view, any_block, Statistics(values.sum(axis=0), tolerance.sum(axis=0)), blocks)


def join_runs(runs: Iterable[WeighedRun]) -> dict[View, Weighed]:
    """Return each view's evidence from that of its runs, which come in order."""
    weighed = {}
    for view, of_view in groupby(runs, lambda run: run.view):
        rest = iter(of_view)
        _, any_block, total, first = next(rest)
        blocks = [first]
        for run in rest:
            any_block, total = np.logaddexp(any_block, run.any_block), total.plus(run.total)
            blocks.append(run.blocks)
        by_block = ByBlock(*map(np.concatenate, zip(*blocks, strict=True)))
        weighed[view] = Weighed(_families(view, any_block, total), by_block)
    return weighed


def evidence(
    sums: Mapping[View, np.ndarray], units: Units, statistic: Statistic, threads: Threads
) -> dict[View, Weighed]:
    """Weigh each view's sums [unit, block, feature] under every labelling of the units."""

    def weigh(_: None, job: tuple[View, slice]) -> WeighedRun:
        view, blocks = job
        return weigh_run(view, statistic(*block_terms(view, sums[view][:, blocks], units)))

    return join_runs(threads.map(weigh, None, block_runs(sums, units)))


def weighted_evidence(sums: Mapping[View, np.ndarray], units: Units, threads: Threads) -> dict[View, Weighed]:
    """Weigh each view's weighted sums under every flip of the units' signs."""

    def weigh(flips: Flips, job: tuple[View, slice]) -> WeighedRun:
        view, blocks = job
        return weigh_run(view, flips.terms(sums[view][:, blocks], view.mixing).between)

    assert units.flips
    return join_runs(threads.map(weigh, units.flips, block_runs(sums, units)))


def _families(view: View, any_block: np.ndarray, total: Statistics) -> list[Evidence]:
    """Return each family's evidence of a change in one block and, if it has a weight for that, in all."""
    families = []
    for family, in_one, in_all in zip(view.families, any_block, surprise(*total), strict=True):
        families.append(Evidence(family.weight, in_one))
        if family.spread_weight:
            families.append(Evidence(family.spread_weight, in_all))
    return families
