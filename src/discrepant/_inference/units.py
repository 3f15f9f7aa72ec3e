"""Units, the sets of rows that a permutation moves as one, and the permutations themselves.

Units are numbered at random, so that nothing computed in their order, round-off included, can depend on
the labels. Side 0 is X and side 1 is Y.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._engine.jit import compiled

# Permuting more of the larger sample than this many times the smaller one adds no power.
_POOL_RATIO = 8
_FEWEST_BINS = 32
_FEISTEL_ROUNDS = 10

# (side, row numbers within that sample) -> each row's unit, or -1 for a row in none.
Assign = Callable[[int, np.ndarray], np.ndarray]


class Locator(NamedTuple):
    """Finds any row's unit from its number alone, so chunks of a file can be placed independently."""

    assign: Assign
    place: np.ndarray  # the random renumbering, ending in -1

    def __call__(self, side: int, rows: np.ndarray) -> np.ndarray:
        return self.place[self.assign(side, rows)]


@dataclass(frozen=True)
class Units:
    locate: Locator
    sizes: np.ndarray  # rows in each unit
    labels: np.ndarray  # [unit, 1 + resample]: 1 for X and 0 for Y, with the observed labels first
    free: np.ndarray  # whether each unit moves
    arrangements: float  # distinct values that a statistic can take; its reciprocal is the least p-value

    @property
    def offsets(self) -> np.ndarray:
        """Where each unit starts in `order`."""
        return np.r_[0, np.cumsum(self.sizes)]

    def order(self, m: int, n: int, rng: np.random.Generator) -> np.ndarray:
        """The pooled row numbers (X first), sorted by unit and shuffled within each."""
        unit = np.concatenate([self.locate(0, np.arange(m)), self.locate(1, np.arange(n))])
        shuffled = rng.permutation(np.flatnonzero(unit >= 0))
        # NumPy sorts small integers by radix.
        keys = unit[shuffled].astype(np.min_scalar_type(len(self.sizes)))
        return shuffled[np.argsort(keys, kind="stable")]


def _renumbered(
    assign: Assign,
    sizes: np.ndarray,
    labels: np.ndarray,
    free: np.ndarray,
    count: float,
    rng: np.random.Generator,
) -> Units:
    old = rng.permutation(len(sizes))
    return Units(Locator(assign, np.r_[np.argsort(old), -1]), sizes[old], labels[old], free[old], count)


def count_splits(x: int, y: int, mirrored: bool = True) -> float:
    """The ways to split x + y units into x and y. If `mirrored`, a split and its reverse count once."""
    if min(x, y) > 500:
        return math.inf
    return float(min(math.comb(x + y, x), 10**300)) / (2 if mirrored and x == y else 1)


def permuted_units(
    assign: Assign,
    sizes: np.ndarray,
    in_x: np.ndarray,
    free: np.ndarray,
    n_resamples: int,
    rng: np.random.Generator,
) -> Units:
    """Shuffle the labels `in_x` among the `free` units."""
    labels = np.repeat(in_x.astype(np.int8)[:, None], 1 + n_resamples, axis=1)
    x, total = int(in_x[free].sum()), int(free.sum())
    # Selection sampling, for all resamples at once: four times as fast as shuffling each.
    wanted = np.full(n_resamples, float(x))
    for left, unit in zip(range(total, 0, -1), np.flatnonzero(free), strict=True):
        taken = rng.random(n_resamples) < wanted / left
        labels[unit, 1:] = taken
        wanted -= taken
    return _renumbered(assign, sizes, labels, free, count_splits(x, total - x, bool(free.all())), rng)


def swapped_units(
    assign: Assign,
    sizes: np.ndarray,
    in_x: np.ndarray,
    n_pairs: int,
    n_resamples: int,
    rng: np.random.Generator,
) -> Units:
    """Swap the labels of units p and n_pairs + p, for each pair independently. Later units never move."""
    labels = np.repeat(in_x.astype(np.int8)[:, None], 1 + n_resamples, axis=1)
    labels[: 2 * n_pairs, 1:] ^= np.tile(rng.integers(2, size=(n_pairs, n_resamples), dtype=np.int8), (2, 1))
    free = np.arange(len(sizes)) < 2 * n_pairs
    return _renumbered(assign, sizes, labels, free, 2.0 ** min(n_pairs - int(free.all()), 1000), rng)


@compiled
def keyed_shuffle(rows: np.ndarray, n: int, keys: np.ndarray) -> np.ndarray:
    """Where a pseudo-random permutation of range(n) sends `rows`, without building the permutation.

    It is a Feistel network on the next power of four, repeated until the value falls below n.
    """
    bits = np.uint64(3)
    while np.uint64(1) << (bits + bits) < np.uint64(n):
        bits += np.uint64(1)
    mask = (np.uint64(1) << bits) - np.uint64(1)
    out = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        value = np.uint64(rows[i])
        while True:
            left, right = value >> bits, value & mask
            for key in keys:
                z = (right + key) * np.uint64(0xBF58476D1CE4E5B9)
                z = (z ^ (z >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
                left, right = right, left ^ (z >> (np.uint64(64) - bits))
            value = (left << bits) | right
            if value < np.uint64(n):
                break
        out[i] = value
    return out


@dataclass(frozen=True)
class Bins:
    """Random bins of one size in both samples. Each sample's other rows form one unit that never moves."""

    rows: tuple[int, int]
    size: int
    counts: tuple[int, int]
    keys: np.ndarray

    @classmethod
    def draw(cls, m: int, n: int, max_bins: int | None, rng: np.random.Generator) -> "Bins":
        """About `max_bins` bins a sample on average; single rows if it is None."""
        keys = rng.integers(2**64, size=(2, _FEISTEL_ROUNDS), dtype=np.uint64)
        if max_bins is None:
            return cls((m, n), 1, (m, n), keys)
        fewer = min(m, n)
        pool = max(_POOL_RATIO * fewer, 2 * max_bins - fewer)
        moving = min(m, pool), min(n, pool)
        size = min(-(-sum(moving) // (2 * max_bins)), max(1, fewer // min(max_bins, _FEWEST_BINS)))
        return cls((m, n), size, (moving[0] // size, moving[1] // size), keys)

    def _sizes(self, side: int) -> list[int]:
        rest = self.rows[side] - self.counts[side] * self.size
        return [self.size] * self.counts[side] + [rest] * (rest > 0)

    def __call__(self, side: int, rows: np.ndarray) -> np.ndarray:
        rank = keyed_shuffle(rows, self.rows[side], self.keys[side])
        return np.minimum(rank // self.size, self.counts[side]) + side * len(self._sizes(0))

    def layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each unit: its size, whether it is in X, and whether it moves."""
        x, y = self._sizes(0), self._sizes(1)
        free = np.r_[np.arange(len(x)) < self.counts[0], np.arange(len(y)) < self.counts[1]]
        return np.array(x + y), np.arange(len(free)) < len(x), free

    def units(self, n_resamples: int, rng: np.random.Generator) -> Units:
        return permuted_units(self, *self.layout(), n_resamples, rng)
