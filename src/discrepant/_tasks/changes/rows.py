"""Change points among independent rows: contrasts over seeded intervals, tested by permutation."""

import functools
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._arguments import Resampling
from ..._engine.jit import compiled
from ..._engine.workers import Threads
from ..._inference.changepoints.lines import SHORTEST_REGIME
from ..._inference.changepoints.search import NO_CHANGE, LikelySpan, Point, StretchTest, seeded_intervals
from ..._inference.pvalues import log_mean_exp, rank_pvalue, surprise
from ..._table.table import Column
from .features import Features, whitening

_MOST_UNITS = 1024  # A longer stretch is permuted in runs of consecutive steps.
_MOST_BINS, _SHORTEST_BINS = 64, 4  # in a stretch, and in an interval
_ROWS_AT_ONCE = 8192
# The weights of the levels, shapes, products and Fourier features, and of the one level that moved most.
_WEIGHTS = np.array([3.0, 1.0, 1.0, 1.0, 1.0])
# A part of the table is first given so few permutations. They settle it unless its p-value is near its limit.
_FIRST_RESAMPLES = 99
_CLEARLY_BELOW = math.exp(-8)  # times that limit
_FEWEST_BEYOND = 10  # permutations beyond the observed one, with fewer of which a fitted tail is used
_LEAST_VARIANCE = 0.05  # of a level, so that one rare mark is no large move
_MANY_LEVELS = 8
_PLACINGS = 2  # rounds of scoring the units and moving the split
_ZOOM = 8  # units on each side of a change, within which it is placed to the step


@compiled
def _contrasts(
    features: np.ndarray, orders: np.ndarray, bins: np.ndarray, splits: np.ndarray, views: np.ndarray
) -> np.ndarray:
    """Return [order, view, split]: the squared contrast between the two sides of each split.

    A split is three edges of `bins`, and `views` holds the edges of the views' features. The last view is
    that of the largest single feature after them.
    """
    width = features.shape[1]
    out = np.zeros((len(orders), len(views), len(splits)), np.float32)
    sums, squares = np.zeros((len(bins), width), np.float32), np.empty(width, np.float32)
    for r in range(len(orders)):
        for b in range(1, len(bins)):
            total, before = sums[b], sums[b - 1]
            for f in range(width):
                total[f] = before[f]
            for unit in orders[r, bins[b - 1] : bins[b]]:
                row = features[unit]
                for f in range(width):
                    total[f] += row[f]
        for s in range(len(splits)):
            a, k, b = splits[s, 0], splits[s, 1], splits[s, 2]
            share = np.float32((bins[k] - bins[a]) / (bins[b] - bins[a]))
            scale, first, middle, last = 1 / ((bins[k] - bins[a]) * (1 - share)), sums[a], sums[k], sums[b]
            for f in range(width):
                contrast = middle[f] - first[f] - share * (last[f] - first[f])
                squares[f] = contrast * contrast
            for v in range(len(views) - 1):
                part, summed = squares[views[v] : views[v + 1]], np.float32(0)
                for f in range(len(part)):
                    summed += part[f]
                out[r, v, s] = summed * scale
            largest = np.float32(0)
            for f in range(views[-1], width):
                largest = max(largest, squares[f])
            out[r, -1, s] = largest * scale
    return out


@functools.cache
def _splits(n_bins: int) -> np.ndarray:
    intervals = np.concatenate(seeded_intervals(n_bins, _SHORTEST_BINS)).tolist()
    return np.array([(a, k, b) for a, b in intervals for k in range(a + 1, b)])


class _Stretch(NamedTuple):
    """Consecutive steps, pooled into units between `edges`.

    Attributes:
        whitenings: For each view, the map from its features to its part of `units`.
        units: [unit, feature], centred and whitened.
        levels: The first view, with each feature on one scale but not whitened.
        level_scales: What those features were divided by.
    """

    edges: np.ndarray
    features: Features
    whitenings: list[np.ndarray]
    units: np.ndarray
    levels: np.ndarray
    level_scales: np.ndarray

    @property
    def views(self) -> np.ndarray:
        return np.cumsum([0, *(matrix.shape[1] for matrix in self.whitenings)])


def _step_gains(scores: np.ndarray) -> np.ndarray:
    """Return the squares that a rise before each score would explain. It is 0 too near either end."""
    n, shortest = len(scores), min(SHORTEST_REGIME, len(scores) // 2)
    before = np.arange(1.0, n)
    falls = np.maximum(-np.cumsum(scores - scores.mean())[:-1], 0)
    gains = np.r_[0, falls**2 * n / (before * (n - before))]
    gains[:shortest] = gains[n - shortest + 1 :] = 0
    return gains


def _discriminant(units: np.ndarray, views: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the direction that tells the units after `split` from those before, and each unit's score.

    A unit's score comes from a ridge regression on the others, or any split would seem the right one.
    """
    units = units - units.mean(axis=0, dtype=np.float64)
    n, labels = len(units), (np.arange(len(units)) >= split) - (1 - split / len(units))
    # Each view counts by the share of its contrast that is not chance, so a quiet view adds no noise.
    contrasts, chances = np.square(labels @ units) / (labels @ labels), np.square(units).mean(axis=0)
    weights = np.zeros(units.shape[1])
    for a, b in pairwise(views):
        chance = chances[a:b].sum() + 1e-9
        weights[a:b] = max(contrasts[a:b].sum() / chance - 1, 0.01)
    units = units * (scales := np.sqrt(np.minimum(weights, 100) / n))
    inverse = np.linalg.inv(units.T @ units + np.eye(len(scales)))
    coefficients = inverse @ (labels @ units)
    leverage = np.einsum("ij,ij->i", units @ inverse, units) + 1 / n
    # The mean of the other labels is left out too, which would otherwise mark each unit's side.
    scores = (units @ coefficients - leverage * labels) / (1 - leverage) + labels / (n - 1)
    return coefficients * scales, scores


def _likely_span(scores: np.ndarray, fallback: int) -> LikelySpan:
    """Place a rise in the scores, in each side of which they may have their own variance."""
    gains, n = _step_gains(scores), len(scores)
    if not gains.any():
        return LikelySpan(fallback, 1, n - 1)
    total = np.square(scores - scores.mean()).sum()
    noise = max(total - gains.max(), 1e-9 * total) / n
    best = int(gains.argmax())
    noise = max(noise, (noise + max(scores[:best].var(), scores[best:].var())) / 2)
    return LikelySpan.of(np.arange(1, n), gains[1:] / noise)


class IndependentRows:
    """A `Searchable` sequence whose steps are exchangeable between changes. Step s begins at `starts[s]`."""

    def __init__(
        self,
        columns: tuple[Column, ...],
        values: np.ndarray,
        starts: np.ndarray,
        resampling: Resampling,
        threads: Threads,
    ) -> None:
        self.columns, self.values, self.starts, self.size = columns, values, starts, len(starts) - 1
        self.resampling, self.threads = resampling, threads
        self._stretch = functools.lru_cache(32)(self._fitted)

    def share(self, start: int, stop: int) -> float:
        """Share alpha by length, so that all the stretches between true changes together use about alpha."""
        return (stop - start) / self.size

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.resampling.seed, spawn_key=(0, *key)))

    def _means(self, features: Features, edges: np.ndarray) -> list[np.ndarray]:
        """Return each view's means [unit, feature] over the steps between `edges`."""
        rows = self.starts[edges]

        def summed(_: None, first: int) -> tuple[int, list[np.ndarray]]:
            last = min(first + _ROWS_AT_ONCE, rows[-1])
            unit, views = int(rows.searchsorted(first, "right")) - 1, features(self.values[first:last])
            cuts = np.r_[first, rows[unit + 1 : rows.searchsorted(last)], last] - first
            return unit, views if len(cuts) > last - first else [_sum_runs(view, cuts) for view in views]

        totals: list[np.ndarray] = []
        for unit, sums in self.threads.map(summed, None, range(rows[0], rows[-1], _ROWS_AT_ONCE)):
            totals = totals or [np.zeros((len(edges) - 1, part.shape[1])) for part in sums]
            for total, part in zip(totals, sums, strict=True):
                total[unit : unit + len(part)] += part
        return [total / np.diff(rows)[:, None] for total in totals]

    def _fitted(self, start: int, stop: int) -> _Stretch:
        rng, values = self._rng(0, start, stop), self.values[self.starts[start] : self.starts[stop]]
        features = Features(self.columns, values, rng)
        edges = np.linspace(start, stop, min(stop - start, _MOST_UNITS) + 1).round().astype(np.int64)
        # Each unit is scaled to the variance of one row, so that units of any size are alike.
        sizes = np.diff(self.starts[edges])
        views = [
            (means - sizes @ means / sizes.sum()) * np.sqrt(sizes)[:, None]
            for means in self._means(features, edges)
        ]
        whitenings = [whitening(view, rng) for view in views]
        units = np.hstack([view @ matrix for view, matrix in zip(views, whitenings, strict=True)])
        scales = np.sqrt(np.square(views[0]).mean(axis=0) + _LEAST_VARIANCE)
        levels = (views[0] / scales).astype(np.float32)
        return _Stretch(edges, features, whitenings, units.astype(np.float32), levels, scales)

    def test(self, start: int, stop: int) -> StretchTest:
        if stop - start < 2 * SHORTEST_REGIME or not (stretch := self._stretch(start, stop)).units.size:
            return NO_CHANGE
        n, rng = len(stretch.units), self._rng(1, start, stop)
        features, views = np.hstack([stretch.units, stretch.levels]), stretch.views
        bins = np.linspace(0, n, min(n // 3, _MOST_BINS) + 1).round().astype(np.int64)
        splits = _splits(len(bins) - 1)
        observed = _contrasts(features, np.arange(n)[None], bins, splits, views)[0]
        # Short intervals are many, so each pays for its share of them, in its view's own standard deviations.
        lengths = (splits[:, 2] - splits[:, 0]) / (len(bins) - 1)
        spreads = np.sqrt(np.r_[np.diff(np.r_[0, np.cumsum(stretch.units.var(axis=0) ** 2)][views]), 1])
        prices = np.sqrt(spreads)[:, None] * np.log(1 / lengths)

        def largest(_: None, orders: np.ndarray) -> np.ndarray:
            return (_contrasts(features, orders, bins, splits, views) - prices).max(axis=2).T

        def permuted(count: int) -> list[np.ndarray]:
            counts = np.diff(np.r_[0:count:_FIRST_RESAMPLES, count])
            orders = (rng.permuted(np.tile(np.arange(n), (each, 1)), axis=1) for each in counts)
            return list(self.threads.map(largest, None, orders))

        total, is_whole = self.resampling.n_resamples, stop - start == self.size
        first = total if is_whole else min(total, _FIRST_RESAMPLES)
        values = np.hstack([(observed - prices).max(axis=1, keepdims=True), *permuted(first)])
        pvalue, by_view, evidence = _weighed(values, is_whole)
        limit = self.resampling.alpha * self.share(start, stop)
        if first < total and _CLEARLY_BELOW * limit < pvalue < 4 * limit + 0.02:
            pvalue, by_view, evidence = _weighed(np.hstack([values, *permuted(total - first)]), is_whole)
        if pvalue > limit:
            return StretchTest(pvalue, 0, evidence)
        view = int(by_view.argmax())
        a, k, b = bins[splits[(observed - prices)[view].argmax()]].tolist()
        place = self._span(stretch, a, k, b).place
        return StretchTest(pvalue, min(max(place, start + SHORTEST_REGIME), stop - SHORTEST_REGIME), evidence)

    def _span(self, stretch: _Stretch, first: int, split: int, last: int) -> LikelySpan:
        """Place the change among the units from `first` to `last`, and then among their steps."""
        edges, views = stretch.edges[first : last + 1], stretch.views
        # A few columns that moved among many would be lost in their view, so they get one of their own.
        levels = stretch.levels[first:last]
        before, after = levels[: split - first], levels[split - first :]
        moves = np.square(after.mean(axis=0) - before.mean(axis=0)) / (1 / len(before) + 1 / len(after))
        moved = np.flatnonzero((moves > clear_move(levels)) & (levels.shape[1] > _MANY_LEVELS))
        units = np.hstack([stretch.units[first:last], levels[:, moved]])
        span = LikelySpan(split - first, 0, 0)
        for _ in range(_PLACINGS):
            tried = span.place
            direction, scores = _discriminant(units, np.r_[views, units.shape[1]], tried)
            if (span := _likely_span(scores, tried)).place == tried:
                break
        if edges[-1] - edges[0] == len(units):
            return LikelySpan(*edges[list(span)].tolist())

        *by_view, of_moved = np.split(direction, views[1:])
        weights = list(map(np.matmul, stretch.whitenings, by_view))
        weights[0][moved] += of_moved / stretch.level_scales[moved]
        reach = max(span.high - span.low, _ZOOM)
        steps = np.arange(edges[max(span.low - reach, 0)], edges[min(span.high + reach, len(units))] + 1)
        runs = (steps[i : i + _ROWS_AT_ONCE + 1] for i in range(0, len(steps) - 1, _ROWS_AT_ONCE))
        fine = [np.hstack(self._means(stretch.features, run)) @ np.concatenate(weights) for run in runs]
        return LikelySpan(
            *steps[list(_likely_span(np.concatenate(fine), edges[span.place] - steps[0]))].tolist()
        )

    def locate(self, start: int, stop: int, place: int) -> LikelySpan:
        stretch = self._stretch(start, stop)
        return self._span(stretch, 0, _unit_of(stretch, place), len(stretch.units))

    def sides(self, point: Point) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the scores that tell a point's two sides apart, the levels, and the first unit after it."""
        stretch = self._stretch(point.start, point.stop)
        split = _unit_of(stretch, point.span.place)
        return _discriminant(stretch.units, stretch.views, split)[1], stretch.levels, split


def clear_move(levels: np.ndarray) -> float:
    """Return the squared normal score from which one of so many levels has clearly moved."""
    return 6 + 2 * math.log(max(levels.shape[1], 1))


def _unit_of(stretch: _Stretch, place: int) -> int:
    return int(np.clip(np.abs(stretch.edges - place).argmin(), 1, len(stretch.units) - 1))


def _weighed(values: np.ndarray, exact: bool) -> tuple[float, np.ndarray, np.ndarray]:
    """From statistics [view, 1 + resample], return the p-value, each view's evidence, and their merger."""
    by_view = surprise(values.astype(np.float64), 1e-3)
    evidence = log_mean_exp(by_view, _WEIGHTS)
    if np.isneginf(evidence[0]):
        return 1.0, by_view[:, 0], np.zeros(len(evidence))
    pvalue = rank_pvalue(evidence, 1e-3)
    if not exact and pvalue * len(evidence) <= _FEWEST_BEYOND:
        pvalue = min(pvalue, math.exp(-float(surprise(evidence)[0])))
    return pvalue, by_view[:, 0], evidence


@compiled
def _sum_runs(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Sum the rows between edges. NumPy's `reduceat` takes ten times as long."""
    out = np.zeros((len(edges) - 1, rows.shape[1]), np.float32)
    for u in range(len(out)):
        total = out[u]
        for i in range(edges[u], edges[u + 1]):
            for f in range(len(total)):
                total[f] += rows[i, f]
    return out
