"""How far one column moved, from 0 to 1, with a 95% interval. Missing counts as a value.

For numbers and dates it is the largest gap between the two distribution functions (Kolmogorov's distance).
For categories it is the total variation, less what a random split of the same rows would show.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .._engine.jit import compiled_or_interpreted
from .._inference import student
from .._inference.clusters import Clusters
from .._table.table import Column
from .._table.tally import BOTH, Pooled
from .._table.weights import as_effective_rows
from .results import Precision

_TAIL = 0.025
_Z = NormalDist().inv_cdf(1 - _TAIL)
_KOLMOGOROV = 2.96  # the 97.5% point of the largest gap, in standard errors of the gap at the median
_HOPELESS = 0.9  # where a random split shows this much, nearly every row has a category to itself
_CUTS = np.linspace(0.1, 0.9, 9)  # the quantiles at which the dependence between rows is measured
_SPLITS = 16
_WEIGHTED_BINS = 4096


class Distance(NamedTuple):
    value: float
    low: float
    high: float
    precision: Precision


class Dependence(NamedTuple):
    """The cluster of each row of each sample, and any weights, which add up to its effective rows."""

    clusters: Clusters
    of_rows: Sequence[np.ndarray]
    weights: Sequence[np.ndarray] = ()

    @classmethod
    def of(
        cls, clusters: Clusters | None, rows: Sequence[np.ndarray], weights: Sequence[np.ndarray]
    ) -> "Dependence | None":
        """Describe some `rows` of two samples. None if they are independent and unweighted."""
        if not weights:
            return cls(clusters, [clusters(s, rows[s]) for s in (0, 1)]) if clusters else None
        # Weighted rows need a design effect even if they are independent, and any bins of them show it.
        clusters = clusters or Clusters(lambda sample, numbers: 2 * numbers + sample, _WEIGHTED_BINS, False)
        scaled = [as_effective_rows(weights[s][rows[s]]) for s in (0, 1)]
        return cls(clusters, [clusters(s, rows[s]) for s in (0, 1)], scaled)


def largest_gap(pooled: Pooled) -> float:
    """Return Kolmogorov's distance. Missing values count as the highest or the lowest, whichever is worse."""
    gaps = pooled.below[0] / pooled.sizes[0] - pooled.below[1] / pooled.sizes[1]
    return min(round(float(max(gaps.max() - min(gaps[-1], 0), max(gaps[-1], 0) - gaps.min())), 12), 1.0)


@compiled_or_interpreted
def chance_variation(totals: np.ndarray, m: int, n: int) -> float:
    """Return the mean total variation over all splits into m and n rows, in its hypergeometric form."""
    size, deviation = m + n, 0.0
    for total in totals:
        k = int(total * (m / size)) + 1
        if k <= min(total, m) and total - k <= n:
            log_ways = math.lgamma(m + 1) - math.lgamma(k + 1) - math.lgamma(m - k + 1)
            log_ways += math.lgamma(n + 1) - math.lgamma(total - k + 1) - math.lgamma(n - total + k + 1)
            log_ways -= math.lgamma(size + 1) - math.lgamma(total + 1) - math.lgamma(size - total + 1)
            deviation += 2 * k * ((n - total + k) / size) * math.exp(log_ways)
    return float(deviation * (1 / m + 1 / n) / 2)


def distance(
    column: Column, pooled: Pooled, values: Sequence[np.ndarray], dependence: Dependence | None
) -> Distance | None:
    """Return None if it cannot be estimated. Each sample's `values` are read only for dependent rows."""
    m, n = pooled.sizes.tolist()
    error, units = _standard_error(pooled), [int(m), int(n)]
    if dependence is not None:
        error *= _widening(column, pooled, values, dependence)
        if math.isinf(error):
            return None
        units = [int(np.count_nonzero(dependence.clusters.tally(side))) for side in dependence.of_rows]
    precision = Precision(error, (min(units[0], int(m)), min(units[1], int(n))))
    if column.kind != "category":
        gap = largest_gap(pooled)
        # The largest gap is biased upward. With few distinct values, Bonferroni bounds that more tightly.
        cuts = (len(pooled.values) + 1) * 2 if pooled.missing.any() else len(pooled.values) - 1
        excess = min(NormalDist().inv_cdf(1 - _TAIL / max(cuts, 1)), _KOLMOGOROV)
        return Distance(gap, max(gap - excess * error, 0.0), min(gap + _Z * error, 1.0), precision)

    counts = np.c_[pooled.counts, pooled.missing]
    seen = _total_variation(counts)
    if dependence is None:
        chance = chance_variation(counts.sum(axis=0), m, n)
    elif dependence.weights:
        chance = _chance_with_weights(pooled, values, dependence)
    else:
        chance = _chance_by_cluster(pooled, values, dependence)
    if chance > _HOPELESS:
        return None
    # Sampling noise adds up to `chance` to the variation. The estimate subtracts all of that when the samples
    # are alike, and none of it when they share no category.
    low, high = max(seen - chance - _Z * error, 0.0), min(seen + _Z * error, 1.0)
    return Distance(min(max((seen - chance) / (1 - chance), low), high), low, high, precision)


def _total_variation(counts: np.ndarray) -> float:
    shares = counts / counts.sum(axis=1, keepdims=True)
    return float(np.abs(shares[0] - shares[1]).sum() / 2)


def _standard_error(pooled: Pooled) -> float:
    """Return a bound on the standard error of the difference in the share of any set of values."""
    commonest = np.maximum(pooled.counts_at(pooled.repeated).max(axis=1, initial=0), pooled.missing)
    # Agresti and Coull's two rows of each kind keep the error above zero.
    share = np.maximum((commonest + 2) / (pooled.sizes + 4), 0.5)
    return math.sqrt((share * (1 - share) / pooled.sizes).sum())


def _widening(column: Column, pooled: Pooled, values: Sequence[np.ndarray], dependence: Dependence) -> float:
    """Return the factor by which dependence widens the interval, from the design effect and Student's t."""
    if column.kind == "category":
        cuts = np.sort(pooled.values[np.argsort(-pooled.counts.sum(axis=0), kind="stable")[: len(_CUTS)]])
    else:
        cuts = np.unique(pooled.quantiles(BOTH, _CUTS)) if len(pooled.values) else np.empty(0)
    edges = np.r_[np.union1d(cuts, np.nextafter(cuts, -np.inf)), np.inf]  # NaN falls past the last
    count, width = dependence.clusters.count, len(edges) + 1
    residuals, independent, fewest = np.zeros((count, width)), np.zeros(width), math.inf
    for s, (sign, sample, clusters) in enumerate(zip((1, -1), values, dependence.of_rows, strict=True)):
        weights = dependence.weights[s] if dependence.weights else None
        cells = np.bincount(clusters * width + edges.searchsorted(sample), weights, (count + 1) * width)
        counts = cells.reshape(count + 1, width)[:-1]  # [cluster, bin]
        rows = counts.sum(axis=1)
        if np.count_nonzero(rows) < 2:
            return math.inf
        if column.kind != "category":
            counts = counts.cumsum(axis=1)
        shares = counts.sum(axis=0) / rows.sum()
        residuals += sign * (counts - np.outer(rows, shares)) / rows.sum()
        independent += shares * (1 - shares) / rows.sum()
        fewest = min(fewest, max(rows.sum() ** 2 / np.square(rows).sum(), 2))  # Kish's effective number
    clustered = np.square(residuals).sum(axis=0).max() * fewest / (fewest - 1)
    effect = max(clustered / independent.max(), 1.0) if independent.any() else 1.0
    return math.sqrt(effect) * student.critical_value(float(fewest - 1), _TAIL) / _Z


def _chance_with_weights(pooled: Pooled, values: Sequence[np.ndarray], dependence: Dependence) -> float:
    """Return the mean total variation by chance: under flips of the clusters' signs, or shuffles of the rows.

    The larger counts, since flips miss the categories that a small sample lacks, and shuffles the clusters.
    """
    rng, width = np.random.default_rng(0), len(pooled.values) + 1
    shares = np.concatenate(dependence.weights) / np.repeat(pooled.sizes * [1, -1], list(map(len, values)))
    cluster, level = np.concatenate(dependence.of_rows), pooled.values.searchsorted(np.concatenate(values))
    shares, cluster, level = (part[shares != 0] for part in (shares, cluster, level))
    common = np.bincount(level, np.abs(shares), width) / 2
    flipped = shuffled = 0.0
    for _ in range(_SPLITS):
        signed = shares * rng.choice([-1, 1], dependence.clusters.count + 1)[cluster]
        flipped += np.abs(np.bincount(level, signed, width) - signed.sum() * common).sum()
        shuffled += np.abs(np.bincount(rng.permutation(level), shares)).sum()
    return float(max(flipped, shuffled) / (2 * _SPLITS))


def _chance_by_cluster(pooled: Pooled, values: Sequence[np.ndarray], dependence: Dependence) -> float:
    """Return the mean total variation over random splits that keep each cluster whole."""
    rng = np.random.default_rng(0)  # A mean over any random splits serves, so the user's seed is not needed.
    clusters, width = dependence.clusters, len(pooled.values) + 1
    sample = np.repeat([0, 1], pooled.sizes)
    cluster, level = np.concatenate(dependence.of_rows), pooled.values.searchsorted(np.concatenate(values))
    sample, level, cluster = (part[cluster < clusters.count] for part in (sample, level, cluster))
    _, first, cluster = np.unique(cluster, return_index=True, return_inverse=True)
    variations = []
    for _ in range(_SPLITS):
        if clusters.paired:
            side = sample ^ rng.integers(2, size=len(first))[cluster]
        else:
            side = rng.permutation(sample[first])[cluster]
        counts = np.bincount(side * width + level, minlength=2 * width).reshape(2, width)
        variations.append(_total_variation(counts) if counts.any(axis=1).all() else 1.0)
    return float(np.mean(variations))
