"""Forecasts of steadied series, with the size and the tails of their errors. Arrays only."""

import math
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from .effects import N_KINDS, Effects, Phases, fit_effects
from .levels import CLIP, Level, fit_levels, robust_sd
from .scores import nan_median

T = TypeVar("T")
LONGEST_SUM = 24  # periods, whose errors add up to evidence of a lasting shift
_MEMORY = 0.03  # the weight of the latest error in the size of a series' errors
_KIND_PRIOR = 10  # periods' worth of belief that errors are as large at one hour as at another
_LEAST_RELATIVE = 0.5  # the variance of a period with many rows, as a multiple of the usual period's
# A tail is long if this share of the errors, and at least so many, lie beyond so many sds on one side.
_TAIL_SHARE, _TAIL_COUNT, _TAIL_SDS = 0.015, 3, 2.2
_TAIL_POWER = 0.8  # below 1, so that a gross fault stands out even if it has come before
_SUM_CLIP = 2.25  # sds, so that a spell of a few wild periods is no lasting shift
_CHUNK = 2**17  # values that are fitted at once


class Observed(NamedTuple):
    """Some periods of the series.

    Attributes:
        values: [period, series], with NaN for what is not to be learned from.
        noise: The sd that sampling alone gives each value.
        restarts: Where a series takes a new level that is no error.
        extreme: Which values count only toward an effect of the calendar, if they recur with it.
    """

    periods: np.ndarray
    phases: Phases
    covariates: np.ndarray
    values: np.ndarray
    noise: np.ndarray
    restarts: np.ndarray
    extreme: np.ndarray


class Spread(NamedTuple):
    """How large each series' errors are.

    Attributes:
        variance: That of a usual period about the level, in recent periods.
        by_kind: [kind, series], the multiple of it at each hour, or on each kind of day.
        noise: The sampling noise of a usual period.
        trust: The share of sampling noise that the errors are held to have at least.
        tails: [2, series], by how much errors below and above the forecast are discounted.
        memory: By how much sums of errors are discounted, since successive errors are alike.
    """

    variance: np.ndarray
    by_kind: np.ndarray
    noise: np.ndarray
    trust: np.ndarray
    tails: np.ndarray
    memory: np.ndarray

    def relative(self, kinds: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the multiple of `variance` that periods with this sampling noise have."""
        usual = np.square(self.trust * self.noise)
        excess = (np.square(self.trust * noise) - usual) / np.maximum(self.variance, usual)
        return np.fmax(1 + excess, _LEAST_RELATIVE) * self.by_kind[kinds]

    def floored(self, variance: np.ndarray) -> np.ndarray:
        return np.maximum(variance, np.square(self.trust * self.noise))

    def sd(self, kinds: np.ndarray, noise: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return np.fmax(np.sqrt(variance * self.relative(kinds, noise)), self.trust * noise)


class Prediction(NamedTuple):
    """One period's forecasts. `sd` is that of their errors, and `drift` the level's part of it."""

    level: Level
    expected: np.ndarray
    sd: np.ndarray
    drift: np.ndarray


class Forecaster(NamedTuple):
    """The last axis of every array counts the series.

    Attributes:
        sums, weights: [start, series], the CUSUMs of the errors since each recent period, latest first.
        variances: That of the errors before each start, which a shift since then cannot have raised.
    """

    level: Level
    effects: Effects
    spread: Spread
    sums: np.ndarray
    weights: np.ndarray
    variances: np.ndarray

    def predict(self, ahead: int, new: Observed) -> Prediction:
        level = self.level.ahead(ahead).afresh(new.restarts[0])
        expected = level.value + self.effects(new.phases, new.covariates)[0]
        sd = self.spread.sd(new.phases.kinds[0], new.noise[0], self.spread.variance)
        return Prediction(level, expected, sd * np.sqrt(1 + level.variance), sd * np.sqrt(level.variance))

    def scores(self, errors: np.ndarray) -> np.ndarray:
        """Discount errors, which are in sds, by their series' tails."""
        return errors / np.where(errors < 0, *self.spread.tails)

    def summed(self, prediction: Prediction, values: np.ndarray, restarts: np.ndarray) -> Self:
        """Add a period's errors to the CUSUMs."""
        errors = ((values - prediction.expected) / prediction.sd).clip(-_SUM_CLIP, _SUM_CLIP)
        known, response = ~np.isnan(errors), _response(self.level)
        sums, weights = (np.vstack([0 * each[:1], each[:-1]]) for each in (self.sums, self.weights))
        variance = self.spread.floored(self.spread.variance)
        sums += response * np.where(known, errors * np.sqrt(variance), 0)
        weights += known * response**2
        variances = np.vstack([variance, self.variances[:-1]])
        return self._replace(sums=sums * ~restarts, weights=weights * ~restarts, variances=variances)

    def shifts(self) -> np.ndarray:
        """Return [start, series]: the evidence of a shift since each recent period, in sds."""
        return self.sums / np.sqrt(np.maximum(self.weights, 1) * self.variances) / self.spread.memory

    def learned(self, prediction: Prediction, new: Observed) -> Self:
        spread, errors = self.spread, new.values[0] - prediction.expected
        total = 1 + prediction.level.variance
        relative = spread.relative(new.phases.kinds[0], new.noise[0])
        squares = np.square(errors.clip(-CLIP * prediction.sd, CLIP * prediction.sd)) / total / relative
        counts = ~(np.isnan(squares) | new.restarts[0])
        variance = np.where(counts, spread.variance + _MEMORY * (squares - spread.variance), spread.variance)
        # A period with few rows says less about the level.
        weight = total / (total - 1 + np.maximum(relative, 1))
        level = prediction.level.corrected(weight * errors, prediction.sd / np.sqrt(total))
        return self._replace(level=level, spread=spread._replace(variance=variance))


def _response(level: Level) -> np.ndarray:
    """Return [periods since, series]: how much of a shift the forecasts have not yet caught up with."""
    gain = np.minimum(level.variance, 1)
    return (1 - gain) ** np.arange(LONGEST_SUM)[:, None]


def combined(function: Any, *trees: T) -> T:
    """Apply `function` to the corresponding arrays of some nested named tuples."""
    if isinstance(trees[0], tuple):
        return type(trees[0])(*(combined(function, *parts) for parts in zip(*trees, strict=True)))  # type: ignore[call-overload]
    return function(*trees)  # type: ignore[no-any-return]


class Hindsight(NamedTuple):
    """[period, series]: past forecasts, the sds of their errors, and those errors as scores."""

    expected: np.ndarray
    sd: np.ndarray
    scores: np.ndarray


class Fit(NamedTuple):
    forecaster: Forecaster
    hindsight: Hindsight


def _around(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the exponential mean of the squares before each period, and that after the last.

    A period with few before it borrows from those after it.
    """
    known = ~np.isnan(squares)
    terms = np.stack([np.where(known, squares, 0), known], axis=1)
    terms = np.stack([terms, terms[::-1]], axis=1)  # [period, direction, sum or count, series]
    decay = 1 - _MEMORY * terms[:, :, 1:]
    running = np.zeros((len(squares) + 1, *terms.shape[1:]))
    for t in range(len(squares)):
        running[t + 1] = running[t] * decay[t] + terms[t]
    before, after = running[:-1, 0], running[-2::-1, 1]
    both = np.concatenate([before + (1 - _MEMORY * before[:, 1:]) * after, running[-1:, 0]])
    means = both[:, 0] / np.maximum(both[:, 1], 1)
    return means[:-1], means[-1]


def _tails(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the discounts [side, series] for a new error, and past errors as discounted by the others."""
    counts = np.count_nonzero(~np.isnan(errors), axis=0)
    rank = np.maximum(np.ceil(_TAIL_SHARE * counts).astype(np.int64), _TAIL_COUNT)
    sides = np.fmax(np.stack([-errors, errors]), 0)
    ordered, series = np.sort(sides, axis=1), np.arange(errors.shape[1])
    at, below = (ordered[:, np.maximum(len(errors) - rank - k, 0), series] for k in (0, 1))
    tails, without = (np.maximum(each / _TAIL_SDS, 1) ** _TAIL_POWER for each in (at, below))
    discounted = sides / np.where(sides >= at[:, None], without[:, None], tails[:, None])
    return tails, np.where(np.isnan(errors), np.nan, discounted[1] - discounted[0])


def _memory(errors: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return the sd of sums of errors, in so far as it is clearly more than that of independent errors."""
    span = min(LONGEST_SUM // 2, len(errors))
    runs = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(errors), span, axis=0)
    squares = np.square(np.einsum("tsk,ks->ts", runs, response[:span])).sum(axis=0)
    counts = np.maximum(np.count_nonzero(~np.isnan(errors), axis=0), 1)
    length = np.square(response[:span]).sum(axis=0)
    return np.sqrt(np.maximum(squares / length / counts - np.sqrt(length / counts), 1))


def _fit(past: Observed, floors: np.ndarray) -> Fit:
    noise = np.nan_to_num(nan_median(past.noise), nan=1.0)
    least = noise * floors[0]
    effects, added = fit_effects(past.values, past.phases, past.covariates, least)
    values = np.where(past.extreme, np.nan, past.values - added)
    level, forecasts, variances = fit_levels(past.periods, values, past.restarts, least)
    errors = (values - forecasts) / np.sqrt(variances)

    sd, kinds = robust_sd(errors, least / floors[1]), past.phases.kinds
    trust = np.clip(floors[1] * sd / noise, floors[0], 1)
    ones = np.ones((N_KINDS, len(sd)))
    spread = Spread(sd**2, ones, noise, trust, ones[:2], ones[0])
    if kinds.any():
        squares = np.square(errors / spread.sd(kinds, past.noise, sd**2)).clip(0, (2 * CLIP) ** 2)
        by_kind = np.array(
            [
                (np.nansum(each, axis=0) + _KIND_PRIOR) / (np.sum(~np.isnan(each), axis=0) + _KIND_PRIOR)
                for each in (squares[kinds == kind] for kind in range(N_KINDS))
            ]
        )
        spread = spread._replace(by_kind=by_kind)
    relative, around = spread.relative(kinds, past.noise), sd**2
    for _ in range(2):
        most = CLIP * spread.sd(kinds, past.noise, around)
        around, variance = _around(np.square(errors.clip(-most, most)) / relative)
    sds = spread.sd(kinds, past.noise, around)
    tails, scores = _tails(errors / sds)

    response, terms = _response(level), (errors / sds).clip(-_SUM_CLIP, _SUM_CLIP)
    spread = spread._replace(variance=variance, tails=tails, memory=_memory(terms, response))
    sums, weights = np.zeros((2, LONGEST_SUM, len(sd)))
    around = spread.floored(around)
    terms, before = terms * np.sqrt(around), around[::-1][np.minimum(np.arange(LONGEST_SUM), len(around) - 1)]
    for start in range(min(LONGEST_SUM, len(terms))):
        since, unbroken = terms[-1 - start :], ~np.isnan(variances[-1 - start :]).any(axis=0)
        sums[start] = unbroken * np.nansum(response[: start + 1] * since, axis=0)
        weights[start] = unbroken * np.sum(np.square(response[: start + 1]) * ~np.isnan(since), axis=0)
    hindsight = Hindsight(forecasts + added, sds * np.sqrt(variances), scores)
    return Fit(Forecaster(level, effects, spread, sums, weights, before), hindsight)


def fit(past: Observed, floors: np.ndarray) -> Fit:
    """Learn each series from its past.

    `floors` is [2, series]: the least share of sampling noise to trust, and the most multiple of the errors.
    """
    n_chunks = min(math.ceil(past.values.size / _CHUNK), floors.shape[1])
    fits = [
        _fit(Observed(*past[:3], *(each[:, chunk] for each in past[3:])), floors[:, chunk])
        for chunk in np.array_split(np.arange(floors.shape[1]), n_chunks)
    ]
    return combined(lambda *parts: np.concatenate(parts, axis=-1), *fits)
