"""What the hour, the weekday, the day of the month and the given columns add to a series' level.

A past period's effects are estimated from the other days alone, so that its error is like a new period's.
"""

from typing import NamedTuple

import numpy as np

from ..._table.show import DAY
from .calendar import Every
from .levels import CLIP, filled, robust_sd
from .scores import nan_median

_HOUR, _WEEK = 3600, 7 * DAY
_BLOCK = 7  # periods that share a rough level, where there is no cycle to span
_RIDGE = 0.1  # in periods
# Gains in log-likelihood for each time that a phase comes round: of one that stands alone, of a whole cycle.
_OF_A_PHASE, _OF_A_CYCLE = 8.0, 2.0
_FREEDOM = 4  # of the t distribution behind that likelihood


class Phases(NamedTuple):
    """Where some periods lie in each cycle.

    Attributes:
        slots: [cycle, period], the rows of a table that has one for each phase of each cycle.
        turns: Periods with the same number, such as the hours of one day, are one sighting of a phase.
        kinds: The hour or the kind of day, by which the size of errors may differ.
        block: The number of periods in which the cycles nearly cancel.
    """

    slots: np.ndarray
    n_slots: int
    turns: np.ndarray
    kinds: np.ndarray
    block: int


N_KINDS = 24


def phases_of(every: Every, periods: np.ndarray) -> Phases:
    cycles: list[tuple[np.ndarray, int]] = []
    turns, kinds, block = periods, np.zeros(len(periods), np.int64), _BLOCK
    if every.unit == "month" and every.length < 12:
        cycles, block = [(periods * int(every.length) % 12, 12)], max(12 // int(every.length), 2)
    elif every.unit == "second" and every.length < _WEEK:
        turns, seconds = np.divmod(every.start(periods).astype(np.int64), DAY)
        weekday, hour, morrow = (turns + 3) % 7, seconds // _HOUR, (turns + 1).astype("M8[D]")
        # Counted from the morrow, the last day of each month is one phase.
        cycles = [(weekday // 5, 2), (weekday, 7), ((morrow - morrow.astype("M8[M]")).astype(np.int64), 31)]
        kinds, block = weekday // 5, max(int(_WEEK // every.length), _BLOCK)
        if every.length < DAY:
            by_hour = [(phase * 24 + hour, count * 24) for phase, count in cycles[:2]]
            cycles, kinds = [(hour, 24), cycles[0], by_hour[0], cycles[1], by_hour[1], cycles[2]], hour
    firsts = np.cumsum([0, *(count for _, count in cycles)])
    slots = np.array([first + phase for first, (phase, _) in zip(firsts, cycles, strict=False)], np.int64)
    return Phases(slots.reshape(len(cycles), len(periods)), int(firsts[-1]), turns, kinds, block)


class Effects(NamedTuple):
    by_slot: np.ndarray  # [slot, series]
    slopes: np.ndarray  # [covariate, series]

    def __call__(self, phases: Phases, covariates: np.ndarray) -> np.ndarray:
        """Return the sum of the effects, as [period, series]."""
        return self.by_slot[phases.slots].sum(axis=0) + covariates @ self.slopes


def _without_level(values: np.ndarray, block: int) -> np.ndarray:
    """Subtract the broken line through the medians of blocks of periods."""
    blocks = np.array_split(np.arange(len(values)), max(len(values) // block, 1))
    medians = np.array([nan_median(values[rows]) for rows in blocks])
    medians = filled(filled(medians)[::-1])[::-1]
    place = np.interp(np.arange(len(values)), [rows.mean() for rows in blocks], np.arange(len(blocks)))
    before, share = place.astype(np.int64), (place % 1)[:, None]
    return values - medians[before] * (1 - share) - medians[np.minimum(before + 1, len(blocks) - 1)] * share


def medians_of_others(values: np.ndarray) -> np.ndarray:
    """Return, for each entry of [sighting, ...], the median of the other sightings that are not NaN."""
    ordered, others = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)[None] - 1

    def ranked(rank: np.ndarray) -> np.ndarray:
        at, above = (np.take_along_axis(ordered, (rank + k).clip(0, len(values) - 1), 0) for k in (0, 1))
        return np.where(values <= at, above, at)

    return np.where(others > 0, (ranked((others - 1) // 2) + ranked(others // 2)) / 2, np.nan)


def _cycle(
    residuals: np.ndarray, slots: np.ndarray, turns: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slots that occur, their effects where these improve the forecasts, and each period's."""
    used, phase = np.unique(slots, return_inverse=True)
    turns = turns - turns.min()
    keys, sighting = np.unique(phase * (turns.max() + 1) + turns, return_inverse=True)
    phase_of = keys // (turns.max() + 1)
    rank = np.arange(len(keys)) - phase_of.searchsorted(phase_of)

    def totals(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        order = np.argsort(groups, kind="stable")
        return np.add.reduceat(values[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))

    known = ~np.isnan(residuals)
    table = np.full((rank.max() + 1, len(used), residuals.shape[1]), np.nan)
    counts = totals(1.0 * known, sighting)
    table[rank, phase_of] = totals(np.where(known, residuals, 0), sighting) / np.where(counts, counts, np.nan)
    others = medians_of_others(table)[rank[sighting], phase]
    others[np.isnan(others)] = 0
    sd = np.minimum(robust_sd(residuals, noise), robust_sd(residuals - others, noise))
    before, after = (np.log1p(np.square(each / sd) / _FREEDOM) for each in (residuals, residuals - others))
    gains = totals(np.where(known, before - after, 0), phase) * (_FREEDOM + 1) / 2 * len(keys) / len(slots)
    alone = gains > _OF_A_PHASE
    helps = alone | (np.where(alone, 0, gains).sum(axis=0) > _OF_A_CYCLE)
    helps &= np.count_nonzero(~np.isnan(table), axis=0) > 1
    effects = nan_median(table.reshape(len(table), -1)).reshape(helps.shape)
    return used, np.where(helps, effects, 0), others * helps[phase]


def _regressed(
    residuals: np.ndarray, covariates: np.ndarray, block: int, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes of a robust ridge regression, and each period's effect by the others."""
    design = _without_level(covariates, block)
    design -= design.mean(axis=0)
    solved = np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T)
    slopes = solved @ np.nan_to_num(residuals)
    for _ in range(3):
        errors = residuals - design @ slopes
        errors -= nan_median(errors)
        most = CLIP * robust_sd(errors, noise)
        errors = np.nan_to_num(errors.clip(-most, most))
        slopes = solved @ (design @ slopes + errors)
    leverage = (design * solved.T).sum(axis=1, keepdims=True)
    return slopes, covariates @ slopes - errors * leverage / (1 - leverage)


def fit_effects(
    values: np.ndarray, phases: Phases, covariates: np.ndarray, noise: np.ndarray
) -> tuple[Effects, np.ndarray]:
    """Return the effects on `values` [period, series], and their sum for each of those periods."""
    slopes, total = np.zeros((0, values.shape[1])), np.zeros(values.shape)
    if covariates.shape[1]:
        slopes, total = _regressed(_without_level(values, phases.block), covariates, phases.block, noise)
    residuals = _without_level(values - total, phases.block)
    by_slot = np.zeros((phases.n_slots, values.shape[1]))
    for slots in phases.slots:
        used, by_slot_used, of_periods = _cycle(residuals, slots, phases.turns, noise)
        by_slot[used], residuals, total = by_slot_used, residuals - of_periods, total + of_periods
    return Effects(by_slot, slopes), total
