"""A series' level and growth, by a Kalman filter whose speed is the one that has forecast it best."""

from typing import NamedTuple, Self

import numpy as np

from .scores import nan_median

CLIP = 3.0  # in sds: a larger error counts as this much, so that one wild period teaches little
_MAD_TO_SD = 1.4826
_UNKNOWN = 1e6  # the variance of a level that has not been seen, or that starts afresh
_GROWTH = 0.05  # the prior variance of the growth in one period
# Each model's `wander` and `bend`, and whether it grows.
_MODELS = np.array(
    [
        *((wander, 0, False) for wander in (0, 0.003, 0.02, 0.1, 0.5, 2)),
        *((0, bend, True) for bend in (0, 3e-7, 3e-6, 3e-5, 3e-4, 1e-2)),
        (0.1, 1e-5, True),
    ]
).T[:, :, None]
# A level that wanders by this many sds over a whole history, divided by the root of its length, looks steady.
_HIDDEN_WANDER = 3.0
_FREEDOM = 5  # of the t distribution by whose likelihood a model is chosen
_RUN = 3  # periods on either side of a jump
_JUMP = 4.0  # in sds


class Level(NamedTuple):
    """What is known of each series in one period. Variances are multiples of that of a period's noise.

    Attributes:
        wander, bend: What each period adds to the variance of the level, and of the growth.
    """

    value: np.ndarray
    growth: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray
    growth_variance: np.ndarray
    wander: np.ndarray
    bend: np.ndarray

    @property
    def moves(self) -> np.ndarray:
        """Whether each series grows, or wanders by more than a history of its length could hide."""
        return (self.growth != 0) | np.isin(self.wander, _MODELS[0])

    def ahead(self, n: int) -> Self:
        """Return the forecast for `n` periods later."""
        value, growth, variance, covariance, growth_variance, wander, bend = self
        later = covariance + n * growth_variance + n**2 / 2 * bend
        variance = variance + n * (covariance + later + wander) - n**3 / 6 * bend
        return type(self)(
            value + n * growth, growth, variance, later, growth_variance + n * bend, wander, bend
        )

    def afresh(self, restarts: np.ndarray) -> Self:
        return self._replace(variance=np.where(restarts, _UNKNOWN, self.variance))

    def corrected(self, errors: np.ndarray, sd: np.ndarray) -> Self:
        """Learn from the errors of this forecast, which are NaN where there is nothing to learn."""
        value, growth, variance, covariance, growth_variance, wander, bend = self
        known, total, is_new = ~np.isnan(errors), 1 + variance, variance > _UNKNOWN / 2
        most = np.where(is_new, np.inf, CLIP * sd * np.sqrt(total))
        errors = np.where(known, np.minimum(np.maximum(errors, -most), most), 0)
        gain, growth_gain = (
            known * np.where(is_new, 1, variance / total),
            known * ~is_new * covariance / total,
        )
        return type(self)(
            value + gain * errors,
            growth + growth_gain * errors,
            np.where(known, gain, variance),
            np.where(known, growth_gain, covariance),
            growth_variance - growth_gain * covariance,
            wander,
            bend,
        )


def robust_sd(errors: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Return the root mean square of errors [period, ...] that are clipped to it, and at least `least`."""
    sizes = np.abs(errors)
    counts = np.maximum(np.count_nonzero(~np.isnan(sizes), axis=0), 1)
    middle = nan_median(sizes.reshape(len(sizes), -1)).reshape(sizes.shape[1:])
    sd, squares = np.fmax(_MAD_TO_SD * middle, least), np.square(np.fmax(sizes, 0))
    for _ in range(2):
        sd = np.fmax(np.sqrt(np.minimum(squares, np.square(CLIP * sd)).sum(axis=0) / counts), least)
    return sd


def filled(values: np.ndarray) -> np.ndarray:
    """Replace each NaN in [period, series] by the latest value before it."""
    latest = np.maximum.accumulate(np.arange(len(values))[:, None] * ~np.isnan(values), axis=0)
    return np.take_along_axis(values, latest, axis=0)


def _jumps(values: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Mark where a series moves to a wholly different level, as at either end of a past incident."""
    jumps = np.zeros(values.shape, bool)
    if len(values) >= 2 * _RUN:
        runs = np.lib.stride_tricks.sliding_window_view(filled(values), _RUN, axis=0)
        low, high = runs.min(axis=2), runs.max(axis=2)
        gap = np.maximum(low[_RUN:] - high[:-_RUN], low[:-_RUN] - high[_RUN:])
        jumps[_RUN : 1 - _RUN] = gap > _JUMP * sd
    return jumps


def _noise_sd(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return robust_sd((values[1:] - filled(values)[:-1]) / np.sqrt(2), noise)


def _filtered(
    periods: np.ndarray, values: np.ndarray, restarts: np.ndarray, noise: np.ndarray
) -> tuple[Level, np.ndarray, np.ndarray, np.ndarray]:
    """Follow `values` [period, series] with every model.

    Returns:
        The last levels, and as [period, model, series] the forecasts, the variances of their errors, and
        minus twice their log-likelihoods.
    """
    sd = _noise_sd(values, noise)
    wander, bend, grows = _MODELS
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    zeros = np.zeros((len(wander), values.shape[1]))
    wander = np.maximum(wander, np.square(_HIDDEN_WANDER / counts))
    level = Level(zeros, zeros, zeros + _UNKNOWN, zeros, zeros + _GROWTH * grows, wander, zeros + bend)
    forecasts, variances = np.empty((2, len(values), *zeros.shape))
    for t, gap in enumerate(np.diff(periods, prepend=periods[0]).tolist()):
        level = level.ahead(gap).afresh(restarts[t])
        forecasts[t], variances[t] = level.value, 1 + level.variance
        level = level.corrected(values[t] - level.value, sd)

    variances[variances > _UNKNOWN / 2] = np.nan
    errors = (values[:, None] - forecasts) / np.sqrt(variances)
    scales = robust_sd(errors, noise)
    misfit = np.log(variances * scales**2) + (_FREEDOM + 1) * np.log1p(np.square(errors / scales) / _FREEDOM)
    return level, forecasts, variances, misfit


def fit_levels(
    periods: np.ndarray, values: np.ndarray, restarts: np.ndarray, noise: np.ndarray
) -> tuple[Level, np.ndarray, np.ndarray]:
    """Return the best model's last levels, each period's forecasts, and the variances of their errors."""
    restarts = restarts | _jumps(values, _noise_sd(values, noise))
    level, forecasts, variances, misfit = _filtered(periods, values, restarts, noise)
    best, series = np.nansum(misfit, axis=0).argmin(axis=0), np.arange(values.shape[1])
    level = Level(*(each[best, series] for each in level))
    return level, forecasts[:, best, series], variances[:, best, series]


def evidence_of_steps(
    periods: np.ndarray, values: np.ndarray, restarts: np.ndarray, noise: np.ndarray, since: np.ndarray
) -> np.ndarray:
    """Return twice the log-likelihood that each series' best model gains by a step in the period `since`."""
    before, steps = periods[:, None] < since, periods[:, None] == since
    restarts = restarts | _jumps(values, _noise_sd(values, noise)) & (periods[:, None] < since - _RUN)
    both = np.hstack([restarts, restarts | steps])
    misfit = _filtered(periods, np.tile(values, 2), both, np.tile(noise, 2))[3]
    smooth, stepped = np.split(misfit, 2, axis=2)
    # The first value after a step has no forecast, so it is given the misfit of a usual one.
    usual = np.nansum(stepped, axis=0) / np.maximum(np.count_nonzero(~np.isnan(stepped), axis=0), 1)
    stepped = np.where(np.isnan(stepped) & ~np.isnan(smooth), usual, stepped)
    gains = np.nansum(smooth, axis=0).min(axis=0) - np.nansum(stepped, axis=0).min(axis=0)
    return np.where((before & ~np.isnan(values)).any(axis=0), gains, np.inf)
