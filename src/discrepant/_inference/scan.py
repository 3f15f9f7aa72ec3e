"""Kulldorff's scan statistic: whether any of many sets of rows holds more of one sample than its share."""

import math
from typing import Any

import numpy as np

from .._engine.jit import compiled_or, compiled_or_interpreted
from .._engine.lanes import use_widest_vectors

# Log ratios are capped here so that exp does not overflow. No decision depends on a larger one.
_OVERWHELMING = 600.0


def _x_log(x: Any, y: Any) -> np.ndarray:
    """Return x log y, which is 0 where x is."""
    return x * np.log(np.where(x > 0, y, 1.0))


@compiled_or_interpreted
def binomial_log_ratio(count: float, total: float, share: float) -> float:
    """Return the binomial log likelihood ratio of count / total against `share`."""
    ratio = 0.0
    if count > 0:
        ratio += count * math.log(count / (total * share))
    if count < total:
        ratio += (total - count) * math.log((total - count) / (total * (1 - share)))
    return ratio


def _plain_scan_counts(counts: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, observed = counts.shape[1], np.zeros(len(counts))
    counts = np.rint(counts).clip(0, totals[:, None].astype(counts.dtype))
    low, high = counts.min(axis=1), counts.max(axis=1)
    varies = low < high
    if not varies.all():
        counts, totals, low, high = counts[varies], totals[varies], low[varies], high[varies]
    # The table holds each set's possible counts, one set after another.
    lengths = (high - low).astype(np.intp) + 1
    shifts, of_set = np.cumsum(lengths) - lengths - low.astype(np.intp), np.arange(len(low)).repeat(lengths)
    places = counts.astype(np.intp)
    places += shifts[:, None]
    count, total = np.arange(len(of_set)) - shifts[of_set], totals[of_set]
    chances = np.bincount(places.ravel(), minlength=len(of_set)) / n
    mean = np.bincount(of_set, chances * count)[of_set]
    variance = np.bincount(of_set, chances * (count - mean) ** 2)[of_set]
    dispersion = np.maximum(variance / (mean * (1 - mean / total)) * (1 - 2 * math.sqrt(2 / n)), 1)
    logs = (
        _x_log(count, count / mean) + _x_log(total - count, (total - count) / (total - mean))
    ) / dispersion
    observed[varies] = logs[places[:, 0]]
    summed = 1 + np.exp(np.minimum(logs, _OVERWHELMING)).take(places).sum(axis=0)
    return observed, logs.take(places).max(axis=0, initial=0), np.log(summed)


@compiled_or(_plain_scan_counts)
def scan_counts(counts: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weigh one sample's `counts` [set, 1 + resample] among the `totals` rows of each set.

    Returns each set's observed log likelihood ratio, and under each labelling the largest and the log of the
    sum of the ratios. The expected share and its variance come from all labellings, so any design fits.
    Counts that were adjusted for covariates are rounded to the nearest possible one.
    """
    use_widest_vectors()
    n = counts.shape[1]
    observed, largest, summed = np.zeros(len(counts)), np.zeros(n), np.ones(n)
    # A set's counts usually take few distinct values, so their ratios are computed once, in a table.
    count, logs, ratios = np.empty(n, np.int64), np.empty(n), np.empty(n)
    for s in range(len(counts)):
        total, first, second = totals[s], 0, 0.0
        low, high = int(total), 0
        for b in range(n):
            count[b] = min(max(int(np.rint(counts[s, b])), 0), int(total))
            low, high, first = min(low, count[b]), max(high, count[b]), first + count[b]
        if low >= high:
            continue
        mean = first / n
        for b in range(n):
            second += (count[b] - mean) ** 2
        share = mean / total
        # Counts of clustered rows vary more than a binomial. The excess is estimated two standard errors low.
        dispersion = max(second / n / (total * share * (1 - share)) * (1 - 2 * math.sqrt(2 / n)), 1.0)
        tabled = high - low < n
        for k in range(high - low + 1 if tabled else n):
            logs[k] = (
                binomial_log_ratio(np.float64(low + k if tabled else count[k]), total, share) / dispersion
            )
            ratios[k] = math.exp(min(logs[k], _OVERWHELMING))
        for b in range(n):
            place = np.uint64(count[b] - low if tabled else b)
            largest[b] = logs[place] if logs[place] > largest[b] else largest[b]
            summed[b] += ratios[place]
        observed[s] = logs[count[0] - low if tabled else 0]
    return observed, largest, np.log(summed)


def log_ratio(a: np.ndarray, b: np.ndarray, m: float, n: float) -> np.ndarray:
    """Return the log likelihood ratio that `a` of `m` rows and `b` of `n` are different shares."""

    def fit(hits: np.ndarray, rows: float) -> np.ndarray:
        return _x_log(hits, hits) + _x_log(rows - hits, rows - hits) - _x_log(rows, rows)

    return np.maximum(fit(a, m) + fit(b, n) - fit(a + b, m + n), 0)
