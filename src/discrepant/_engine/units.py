"""Units, the sets of pooled rows that a permutation moves as one, and the permutations themselves.

Pooled rows are numbered with X first. Units are laid out in random order, so that nothing computed from
the layout, round-off included, can depend on the labels.
"""

import math
from dataclasses import dataclass

import numpy as np

# Permuting more of the larger sample than this many times the smaller one adds no power.
_POOL_RATIO = 8
_FEWEST_BINS = 32


@dataclass(frozen=True)
class Units:
    order: np.ndarray  # the pooled row at each position
    offsets: np.ndarray  # unit u holds positions offsets[u] to offsets[u + 1]
    labels: np.ndarray  # [unit, 1 + resample]: 1 for X and 0 for Y, with the observed labels first
    arrangements: float  # distinct values that the statistic can take; its reciprocal is the least p-value

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)


def _lay_out(unit: np.ndarray, labels: np.ndarray, arrangements: float, rng: np.random.Generator) -> Units:
    place = rng.permutation(len(labels))
    shuffled = rng.permutation(len(unit))
    order = shuffled[np.argsort(place[unit[shuffled]].astype(np.min_scalar_type(len(place))), kind="stable")]
    offsets = np.r_[0, np.cumsum(np.bincount(place[unit], minlength=len(labels)))]
    return Units(order, offsets, labels[np.argsort(place)], arrangements)


def permuted_labels(
    in_x: np.ndarray, free: np.ndarray, n_resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """[unit, 1 + resample]: the labels `in_x`, then copies shuffled among the `free` units."""
    labels = np.repeat(in_x.astype(np.int8)[:, None], 1 + n_resamples, axis=1)
    # Selection sampling, for all resamples at once: four times as fast as shuffling each.
    wanted = np.full(n_resamples, float(in_x[free].sum()))
    for left, unit in zip(range(int(free.sum()), 0, -1), np.flatnonzero(free), strict=True):
        taken = rng.random(n_resamples) < wanted / left
        labels[unit, 1:] = taken
        wanted -= taken
    return labels


def count_arrangements(in_x: np.ndarray, free: np.ndarray) -> float:
    """How many splits of the free units there are, with mirror images counted once."""
    x, total = int(in_x[free].sum()), int(free.sum())
    if min(x, total - x) > 500:
        return math.inf
    return float(min(math.comb(total, x), 10**300)) / (2 if 2 * x == total and free.all() else 1)


def whole_units(
    unit: np.ndarray, in_x: np.ndarray, free: np.ndarray, n_resamples: int, rng: np.random.Generator
) -> Units:
    """Permute the `free` units. `unit` gives each pooled row's unit, and `in_x` each unit's sample."""
    return _lay_out(unit, permuted_labels(in_x, free, n_resamples, rng), count_arrangements(in_x, free), rng)


def paired_units(unit: np.ndarray, n_pairs: int, n_resamples: int, rng: np.random.Generator) -> Units:
    """Swap units p (from X) and n_pairs + p (from Y), for each pair independently."""
    in_x = np.c_[np.ones(n_pairs, np.int8), rng.integers(2, size=(n_pairs, n_resamples), dtype=np.int8)]
    return _lay_out(unit, np.vstack([in_x, 1 - in_x]), 2.0 ** min(n_pairs - 1, 1000), rng)


@dataclass(frozen=True)
class Bins:
    """Bins of one size in both samples. Each sample's other rows form one unit that never moves."""

    rows: tuple[int, int]
    size: int
    counts: tuple[int, int]

    @classmethod
    def plan(cls, m: int, n: int, max_bins: int | None) -> "Bins":
        """About `max_bins` bins a sample on average; single rows if it is None."""
        if max_bins is None:
            return cls((m, n), 1, (m, n))
        fewer = min(m, n)
        pool = max(_POOL_RATIO * fewer, 2 * max_bins - fewer)
        moving = min(m, pool), min(n, pool)
        size = min(-(-sum(moving) // (2 * max_bins)), max(1, fewer // min(max_bins, _FEWEST_BINS)))
        return cls((m, n), size, (moving[0] // size, moving[1] // size))

    def _units(self, side: int) -> int:
        return self.counts[side] + (self.counts[side] * self.size < self.rows[side])

    def unit_of(self, side: int, rank: np.ndarray) -> np.ndarray:
        """The unit of the rows at positions `rank` in a shuffle of sample `side` (0 for X)."""
        return np.minimum(rank // self.size, self.counts[side]) + side * self._units(0)

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """For each unit, whether it is in X and whether it is free to move."""
        free = np.concatenate([np.arange(self._units(side)) < self.counts[side] for side in (0, 1)])
        return np.arange(len(free)) < self._units(0), free


def binned_units(bins: Bins, n_resamples: int, rng: np.random.Generator) -> Units:
    """Fill `bins` at random within each sample, and permute them."""
    unit = np.concatenate([bins.unit_of(side, rng.permutation(bins.rows[side])) for side in (0, 1)])
    return whole_units(unit, *bins.sides(), n_resamples, rng)
