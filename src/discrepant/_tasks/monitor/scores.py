"""How far each period's summaries lie from those of the other periods.

Every step here treats all the periods alike, the new one included. So if periods are exchangeable, the new
one's rank is uniform however poorly the scales are chosen (a conformal p-value). The scales decide the power.
"""

import warnings
from collections.abc import Sequence
from typing import get_args

import numpy as np

from .summaries import ARRIVALS, CORRELATIONS, WATCHED, Aspect, Key

LOCATIONS = ("mean", "median", "least", "greatest")
_SHARES = (*WATCHED, "share", "unseen", "stuck", "repeats", "misdated", "word", "new words", *ARRIVALS)
# The least sampling noise that is assumed, however many rows a period has. It is in sds of the column, in
# radians of a share's arcsine, or in the logarithm of a count.
_LEAST_NOISE = 0.01
# Locations beyond so many sds count on a log scale, so that one wild value does not outrank everything else.
_LINEAR_SDS = 4
_EXTREME_NOISE = 0.25  # in sds: a period's least and greatest values do not settle as its rows grow
_LEAST_SD = 0.002  # as a share of the usual sd, which keeps the logarithm finite
_ROUND_OFF = 1e-6
_MAD_TO_SD = 1.4826
_RIDGE = 0.1  # in periods: enough to keep a covariate that one period alone has from fitting that period
_RELATIVE_NOISE = 0.5, 4  # the bounds on a period's variance, as a multiple of the average period's
_MOST_INFLATION = 2.0  # of the variance, for a period whose covariates few others share


def nan_median(values: np.ndarray) -> np.ndarray:
    """Return each column's median, or NaN for an empty column."""
    ordered, counts = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    places = np.arange(values.shape[1])
    return (ordered[np.maximum(counts - 1, 0) // 2, places] + ordered[counts // 2, places]) / 2


class Scorer:
    """Scores rows of summaries, whose entries are named by `keys`."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.place = {key: s for s, key in enumerate(keys)}
        self.keys = keys
        aspects = np.array([key.aspect for key in keys])
        self.of = {aspect: np.flatnonzero(aspects == aspect) for aspect in (*get_args(Aspect), *WATCHED)}

    def places(self, *aspects: str) -> np.ndarray:
        return np.concatenate([self.of[aspect] for aspect in aspects])

    def beside(self, places: np.ndarray, aspect: Aspect) -> np.ndarray:
        """Return, for each of these summaries, the place of another `aspect` of the same column."""
        return np.array([self.place[Key(aspect, self.keys[s].column)] for s in places], np.int64)

    def steadied(self, summaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the summaries on variance-stabilising scales, and their sampling noise, as [period, key]."""
        usual = nan_median(summaries)
        steady, sampling = summaries.copy(), np.full(summaries.shape, np.nan)
        steady[:, self.of["given"]] = np.nan  # Covariates are not judged.
        rows = summaries[:, self.of["rows"]]
        measured = self.places(*LOCATIONS, *_SHARES, "sd", *CORRELATIONS, "axis")
        present = rows * (1 - summaries[:, self.beside(measured, "missing")])
        sampling[:, measured] = 1 / np.sqrt(np.maximum(present, 1))
        sampling[:, self.places("missing", "unreadable")] = 1 / np.sqrt(rows)

        at = self.of["rows"]
        steady[:, at], sampling[:, at] = np.log(rows), 1 / np.sqrt(usual[at])
        at = self.places(*_SHARES)
        steady[:, at] = 2 * np.arcsin(np.sqrt(summaries[:, at].clip(0, 1)))
        at = self.places(*CORRELATIONS)
        sampling[:, at] *= np.sqrt(1 - usual[at].clip(-0.95, 0.95) ** 2)

        at = self.places(*LOCATIONS, "sd")
        means, within = self.beside(at, "mean"), np.nan_to_num(usual[self.beside(at, "sd")])
        between = _MAD_TO_SD * nan_median(np.abs(summaries[:, means] - usual[means]))
        unit = np.hypot(within, between)
        # A column that is constant in most periods is measured by how much it ever moves.
        rare = np.sqrt(_nan_mean(np.square(summaries[:, at] - usual[at])))
        least = np.maximum(_ROUND_OFF * np.abs(usual[means]), np.finfo(float).tiny ** 0.5)
        unit = np.maximum(np.where(unit > least, unit, rare), least)
        is_sd = np.isin(at, self.of["sd"])
        # Where one value fills most rows, the sd rests on a few others, which a period may lack by chance.
        stuck = np.array(
            [self.place.get(Key("stuck", self.keys[s].column), -1) for s in at.tolist()], np.int64
        )
        sparse = is_sd & (stuck >= 0) & (usual[stuck] > 1 / 2) & (within > least)
        varying = np.where(sparse, 1 - usual[stuck], 1)
        floor = np.where(sparse, np.fmax(np.exp(-varying / sampling[:, at] ** 2 / 2), _LEAST_SD), _LEAST_SD)
        sampling[:, at] /= np.sqrt(np.maximum(varying, _ROUND_OFF))
        spread = np.log(
            (np.abs(summaries[:, at]) / np.where(within > least, within, unit) + floor) / (1 + floor)
        )
        location = _LINEAR_SDS * np.arcsinh((summaries[:, at] - usual[at]) / unit / _LINEAR_SDS)
        steady[:, at] = np.where(is_sd, spread, location)
        sampling[:, at] *= np.where(is_sd | (within <= least), 1, within / unit)
        at = self.places("least", "greatest")
        sampling[:, at] = np.maximum(sampling[:, at], _EXTREME_NOISE)
        return steady, np.fmax(sampling, _LEAST_NOISE)

    def covariates(self, summaries: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """Return [period, covariate]: `phases`, given levels' shares, and given numbers with squares."""
        parts = [phases]
        for s in self.of["given"].tolist():
            values = summaries[:, [s]]
            if self.keys[s].level is None:
                values = values - _nan_mean(values)
                values /= np.maximum(np.sqrt(_nan_mean(values**2)), np.finfo(float).tiny)
                values = np.c_[values, values**2]
            parts.append(values)
        covariates = np.hstack(parts)
        return np.nan_to_num(covariates - _nan_mean(covariates))

    def __call__(self, summaries: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """Return [period, key]: each summary's signed distance from what other periods predict, in sds."""
        steady, sampling = self.steadied(summaries)
        return _deleted_residuals(steady, sampling, self.covariates(summaries, phases))


def _nan_mean(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mean of empty slice")
        return np.nanmean(values, axis=0)


def _deleted_residuals(values: np.ndarray, sampling: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return the externally studentised residuals of a ridge regression. A value that is NaN gets 0."""
    scores = np.zeros(values.shape)
    known = ~np.isnan(values)
    if not covariates.shape[1]:
        counts = known.sum(axis=0)
        residuals = np.nan_to_num(values - _nan_mean(values))
        return _studentised(residuals, 1 / np.maximum(counts, 2), counts - 1.0, sampling)
    # Summaries that the same periods lack share one fit.
    sharing: dict[bytes, list[int]] = {}
    for s, pattern in enumerate(np.packbits(known, axis=0).T):
        sharing.setdefault(pattern.tobytes(), []).append(s)
    for places in sharing.values():
        rows = np.flatnonzero(known[:, places[0]])
        if len(rows) < 2:
            continue
        cells = np.ix_(rows, np.array(places))
        design = covariates[rows] - covariates[rows].mean(axis=0)
        solved = np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T)
        leverage = (design * solved.T).sum(axis=1, keepdims=True) + 1 / len(rows)
        centred = values[cells] - values[cells].mean(axis=0)
        residuals = centred - design @ (solved @ centred)
        scores[cells] = _studentised(residuals, leverage, len(rows) - leverage.sum(), sampling[cells])
    return scores


def _studentised(
    residuals: np.ndarray, leverage: np.ndarray, freedom: np.ndarray, sampling: np.ndarray
) -> np.ndarray:
    deleted = residuals / (1 - leverage)
    squares = np.maximum(np.square(residuals).sum(axis=0) - residuals * deleted, 0)
    noise = np.square(sampling)
    # Without this, the periods that have few rows, such as weekends, would raise most of the false alarms.
    relative = (noise / noise.mean(axis=0)).clip(*_RELATIVE_NOISE)
    variance = np.maximum(relative * squares / np.maximum(freedom - 1, 1), noise)
    return deleted / np.sqrt(variance * np.minimum(1 / (1 - leverage), _MOST_INFLATION))
