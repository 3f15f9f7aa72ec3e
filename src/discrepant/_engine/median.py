"""Medians, above all that of the distances between pooled rows, which must not depend on their order."""

from typing import Any

import numpy as np

from .blas import one_blas_thread
from .distances import Distances
from .jit import callee, compiled_or
from .workers import Threads

# Up to this many rows the median is exact. Above it, a subsample of this size is used.
MEDIAN_ROWS = 2048
_STRIP = 128
# The median nearly always lies between these quantiles of a small pilot sample of distances.
_BRACKET = 0.38, 0.62


def median(values: np.ndarray) -> np.ndarray:
    """`np.median` along the first axis, in a fraction of its time. No value may be NaN."""
    ordered, count = np.sort(values, axis=0), len(values)
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2


@callee
def _mix(word: Any, column: Any) -> Any:
    """Return SplitMix64's mix of a word, salted by its column. Either may be an array."""
    z = word * np.uint64(word << np.uint64(1) != 0)  # 0.0 and -0.0 hash alike.
    z = z + (column + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _plain_hash_words(words: np.ndarray, first: int) -> np.ndarray:
    return _mix(words, np.arange(first, first + words.shape[1], dtype=np.uint64)).sum(axis=1)


@compiled_or(_plain_hash_words)
def _hash_words(words: np.ndarray, first: int) -> np.ndarray:
    hashes = np.empty(len(words), np.uint64)
    for i in range(len(words)):
        total = np.uint64(0)
        for c in range(words.shape[1]):
            total += _mix(words[i, c], np.uint64(first + c))
        hashes[i] = total
    return hashes


def row_hashes(rows: np.ndarray, first: int = 0) -> np.ndarray:
    """Return a 64-bit hash of each row: the sum of those of its columns, which count from `first`."""
    return _hash_words(np.ascontiguousarray(rows, dtype=np.float64).view(np.uint64), first)


def _subsample(rows: np.ndarray, size: int, threads: Threads) -> np.ndarray:
    """Return about `size` rows, evenly spaced in the order of their hashes, so repeats keep their share."""
    hashes = np.concatenate(threads.over_rows(lambda part: row_hashes(rows[part]), rows.shape))
    order = np.argsort(hashes)
    if len(rows) > size:
        order = order[(2 * np.arange(size) + 1) * len(rows) // (2 * size)]
        if hashes[order[0]] == hashes[order[-1]]:  # The few rows that differ were all skipped.
            order = np.r_[order, hashes.argmin(), hashes.argmax()]
    return rows[order]


def _plain_sift(r2: np.ndarray, low: float, high: float) -> tuple[int, int, np.ndarray]:
    above = r2[~np.tri(*r2.shape, dtype=np.bool_)]
    positive, reached = int(np.count_nonzero(above > 0)), above >= low
    return positive, positive - int(np.count_nonzero(reached)), above.compress(reached & (above <= high))


@compiled_or(_plain_sift)
def _sift(r2: np.ndarray, low: float, high: float) -> tuple[int, int, np.ndarray]:
    """Above the diagonal: count the positive entries and those below `low`, and keep those up to `high`."""
    kept = np.empty(r2.size + 1)
    positive = reached = n_kept = 0
    for i in range(len(r2)):
        row = r2[i, i + 1 :]
        for j in range(len(row)):
            positive += row[j] > 0
            reached += row[j] >= low
        for j in range(len(row)):
            kept[n_kept] = row[j]
            n_kept += (row[j] >= low) & (row[j] <= high)
    return positive, positive - reached, kept[:n_kept].copy()


def _sift_strip(shared: tuple[Distances, float, float], start: int) -> tuple[int, int, np.ndarray]:
    distances, low, high = shared
    return _sift(distances.tile(slice(start, start + _STRIP), slice(start, None)), low, high)


@one_blas_thread()
def median_distance(rows: np.ndarray, threads: Threads) -> float:
    """Return the median of the non-zero distances, or 1 if all rows are identical."""
    sample = _subsample(rows, MEDIAN_ROWS, threads)
    # A typical step between rows keeps the squares within range, whatever the units.
    steps = np.abs(sample[1:] / 2 - sample[:-1] / 2).max(axis=1)
    if not steps.any():
        return 1.0
    length = max(float(np.quantile(steps[steps > 0], 0.5)), 1e-300)
    distances = Distances(sample, length, threads=threads)

    # Keeping only the distances near the median halves the time. If the pilot misses it, all are kept.
    brackets = [(5e-324, np.inf)]
    if len(sample) > 2 * _STRIP:
        pilot = distances.tile(slice(0, None, len(sample) // _STRIP), slice(1, None, len(sample) // _STRIP))
        if (pilot > 0).any():
            brackets.insert(0, tuple(np.quantile(pilot[pilot > 0], _BRACKET)))
    for low, high in brackets:
        strips = threads.map(_sift_strip, (distances, low, high), range(0, len(sample), _STRIP))
        positive, below, kept = zip(*strips, strict=True)
        middle = np.array([sum(positive) - 1, sum(positive)]) // 2 - sum(below)
        candidates = np.concatenate(kept)
        if middle[0] >= 0 and middle[1] < len(candidates):
            break
    candidates.partition(middle[1])
    upper = candidates[middle[1]]
    lower = upper if middle[0] == middle[1] else candidates[: middle[1]].max()
    return float(length * (np.sqrt(lower) + np.sqrt(upper)) / 2)
