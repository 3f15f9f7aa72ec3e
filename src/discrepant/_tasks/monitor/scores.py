"""How far each period's summaries lie from those of the other periods.

Every step here treats all the periods alike, the new one included. So if periods are exchangeable, the new
one's rank is uniform however poorly the scales are chosen (a conformal p-value). The scales decide the power.
"""

import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple, get_args

import numpy as np

from .summaries import ARRIVALS, CORRELATIONS, WATCHED, Aspect, Key

LOCATIONS = ("mean", "median", "least", "greatest")
_SHARES = (*WATCHED, "share", "unseen", "stuck", "repeats", "misdated", "word", "new words", *ARRIVALS)
# The least sampling noise that is assumed, however many rows a period has. It is in sds of the column, in
# radians of a share's arcsine, or in the logarithm of a count.
_LEAST_NOISE = 0.01
# Locations beyond so many sds count on a log scale, so that one wild value does not outrank everything else.
_LINEAR_SDS = 4
_LOG_FROM = 0.25  # in sds: where an amount's scale turns from linear to logarithmic, if ratios are asked for
_LARGEST_LOG = 300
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


class Units(NamedTuple):
    """What fixes the steady scale of each summary. Apart from `usual`, they concern locations and sds.

    Attributes:
        unit: The sd of a column's values.
        within: That within a period, or the `unit` if they do not vary there.
        varying: The share of rows on which an sd rests, or NaN if that is most of them.
        origin, width: A location's scale is linear near the `origin`, and logarithmic beyond `width` from it.
    """

    usual: np.ndarray
    unit: np.ndarray
    within: np.ndarray
    varying: np.ndarray
    origin: np.ndarray
    width: np.ndarray

    def of(self, places: np.ndarray) -> "Units":
        return Units(*(each[places] for each in self))

    def bent(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.origin) / self.width)

    @property
    def slope(self) -> np.ndarray:
        """The factor that puts `bent` values in sds, near the usual value."""
        return np.hypot(self.width, self.usual - self.origin) / self.unit


class Scorer:
    """Scores rows of summaries, whose entries are named by `keys`."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.place = {key: s for s, key in enumerate(keys)}
        self.keys = keys
        self._beside: dict[tuple[bytes, str], np.ndarray] = {}
        aspects = np.array([key.aspect for key in keys])
        self.of = {aspect: np.flatnonzero(aspects == aspect) for aspect in (*get_args(Aspect), *WATCHED)}

    def places(self, *aspects: str) -> np.ndarray:
        return np.concatenate([self.of[aspect] for aspect in aspects])

    def beside(self, places: np.ndarray, aspect: Aspect) -> np.ndarray:
        """Return, for each of these summaries, the place of another `aspect` of the same column."""
        if (asked := (places.tobytes(), aspect)) not in self._beside:
            self._beside[asked] = np.array(
                [self.place[Key(aspect, self.keys[s].column)] for s in places], int
            )
        return self._beside[asked]

    def of_columns(self, names: Collection[str]) -> np.ndarray:
        """Mark the summaries that concern any of these columns. The number of rows has the name ""."""
        if not names:
            return np.zeros(len(self.keys), bool)
        return np.array([key.column in names or (key.other or key.column) in names for key in self.keys])

    def first_times(self, ordinary: np.ndarray, summary: np.ndarray, places: np.ndarray) -> list[Key]:
        """Return those of the `places` that never varied in `ordinary` [period, place], and now differ.

        The first blanks in a column may be too few to outrank every other period, and yet be plainly a break.
        """
        low, high = np.fmin.reduce(ordinary), np.fmax.reduce(ordinary)
        return [self.keys[s] for s in places[(low == high) & (np.abs(summary[places] - low) > 0)]]

    def units(self, summaries: np.ndarray, ratios: bool = False) -> Units:
        """Measure the scales. With `ratios`, amounts that are never negative get a logarithmic one."""
        usual, at = nan_median(summaries), self.places(*LOCATIONS, "sd")
        means, within = self.beside(at, "mean"), np.nan_to_num(usual[self.beside(at, "sd")])
        between = _MAD_TO_SD * nan_median(np.abs(summaries[:, means] - usual[means]))
        unit = np.hypot(within, between)
        # A column that is constant in most periods is measured by how much it ever moves.
        rare = np.sqrt(_nan_mean(np.square(summaries[:, at] - usual[at])))
        least = np.maximum(_ROUND_OFF * np.abs(usual[means]), np.finfo(float).tiny ** 0.5)
        unit = np.maximum(np.where(unit > least, unit, rare), least)
        # Where one value fills most rows, the sd rests on a few others, which a period may lack by chance.
        stuck, lowest = (
            np.r_[usual, np.nan][[self.place.get(Key(aspect, self.keys[s].column), -1) for s in at.tolist()]]
            for aspect in ("stuck", "least")
        )
        sparse = np.isin(at, self.of["sd"]) & (stuck > 1 / 2) & (within > least)
        is_amount = ratios & (lowest >= 0)
        scales = np.full((5, len(usual)), np.nan)
        scales[:, at] = [
            unit,
            np.where(within > least, within, unit),
            np.where(sparse, 1 - stuck, np.nan),
            np.where(is_amount, 0, usual[at]),
            unit * np.where(is_amount, _LOG_FROM, _LINEAR_SDS),
        ]
        return Units(usual, *scales)

    def steadied(self, summaries: np.ndarray, units: Units | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the summaries on variance-stabilising scales, and their sampling noise, as [period, key]."""
        units = units or self.units(summaries)
        usual = units.usual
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

        at = self.of["sd"]
        varying = units.varying[at]
        floor = np.fmax(np.exp(-varying / sampling[:, at] ** 2 / 2), _LEAST_SD)
        steady[:, at] = np.log((np.abs(summaries[:, at]) / units.within[at] + floor) / (1 + floor))
        sampling[:, at] /= np.sqrt(np.maximum(np.nan_to_num(varying, nan=1), _ROUND_OFF))
        at = self.places(*LOCATIONS)
        scale = units.of(at)
        steady[:, at] = scale.slope * (scale.bent(summaries[:, at]) - scale.bent(scale.usual))
        sampling[:, at] *= scale.within / scale.unit
        at = self.places("least", "greatest")
        sampling[:, at] = np.maximum(sampling[:, at], _EXTREME_NOISE)
        return steady, np.fmax(sampling, _LEAST_NOISE)

    def restored(self, steady: np.ndarray, places: np.ndarray, units: Units) -> np.ndarray:
        """Return steady values [period, place] of the summaries at these `places` in their own units."""
        values = steady.copy()

        def having(*aspects: str) -> np.ndarray:
            return np.isin(places, self.places(*aspects))

        at = having("rows", "sd")
        scale = np.where(having("sd"), units.within[places], 1)[at]
        values[:, at] = scale * np.exp(steady[:, at].clip(max=_LARGEST_LOG))
        at = having(*_SHARES)
        values[:, at] = np.sin(steady[:, at].clip(0, np.pi) / 2) ** 2
        at = having(*CORRELATIONS)
        values[:, at] = steady[:, at].clip(-1, 1)
        at = having(*LOCATIONS)
        scales = units.of(places[at])
        bent = (steady[:, at] / scales.slope + scales.bent(scales.usual)).clip(-_LARGEST_LOG, _LARGEST_LOG)
        values[:, at] = scales.origin + scales.width * np.sinh(bent)
        return values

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
