"""Units, the sets of rows that a permutation moves as one, and the permutations themselves.

Units are numbered at random, so that nothing computed in their order, round-off included, can depend on
the labels. A label is a sample's number, from 0.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .flips import Flips

# Counts of arrangements are capped here, so that they fit in a float.
_COUNTLESS = 10**300

# (sample, row numbers within that sample) -> each row's unit, or -1 for a row in none.
Assign = Callable[[int, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Lookup:
    """An `Assign` that holds an array of every row's unit."""

    by_sample: Sequence[np.ndarray]

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        return self.by_sample[sample][rows]


class Locator(NamedTuple):
    """Finds any row's unit from its number alone, so chunks of a file can be placed independently."""

    assign: Assign
    place: np.ndarray  # the random renumbering of the units; its last entry keeps -1 as -1
    weights: Lookup | None = None  # each row's share of its sample's weight, if the rows are weighted

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        return self.place[self.assign(sample, rows)]


@dataclass(frozen=True)
class Units:
    locate: Locator
    sizes: np.ndarray  # rows in each unit
    labels: np.ndarray  # [unit, 1 + resample], with the observed labels first
    free: np.ndarray  # whether each unit moves
    arrangements: float  # distinct values that a statistic can take; its reciprocal is the least p-value
    strata: np.ndarray  # a unit changes places only with those that have its code here
    flips: "Flips | None" = None  # If the rows are weighted, these are the resamples, and no label moves.

    @property
    def offsets(self) -> np.ndarray:
        """Where each unit starts in `order`."""
        return np.r_[0, np.cumsum(self.sizes)]

    def order(self, sizes: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        """Return the pooled row numbers of samples of these sizes, sorted by unit and shuffled in each."""
        unit = np.concatenate([self.locate(sample, np.arange(size)) for sample, size in enumerate(sizes)])
        shuffled = rng.permutation(np.flatnonzero(unit >= 0))
        return shuffled[order_of(unit[shuffled])]


def narrowest(codes: np.ndarray) -> np.ndarray:
    """Return codes of -1 or more in the least signed type that also holds their number."""
    return codes.astype(np.min_scalar_type(-2 - int(codes.max(initial=0))), copy=False)


def order_of(codes: np.ndarray) -> np.ndarray:
    """Return the places of the `codes` other than -1, sorted by code and then by place."""
    # NumPy sorts small integers by radix.
    return np.argsort(narrowest(codes), kind="stable")[np.count_nonzero(codes < 0) :]


def renumbered(
    assign: Assign,
    sizes: np.ndarray,
    labels: np.ndarray,
    free: np.ndarray,
    arrangements: float,
    rng: np.random.Generator,
    strata: np.ndarray | None = None,
) -> Units:
    """Return these units, numbered in a random order."""
    old = rng.permutation(len(sizes))
    locate = Locator(assign, np.append(np.argsort(old), -1))
    strata = np.zeros(len(sizes), np.int64) if strata is None else strata
    return Units(locate, sizes[old], labels[old], free[old], arrangements, strata[old])


def count_splits(counts: Sequence[int], symmetric: bool = True) -> float:
    """Return the number of ways to deal units into samples of these counts.

    If `symmetric`, ways that only exchange samples of one size count once.
    """
    ways, dealt = 1, 0
    for count in counts:
        dealt += count
        if min(count, dealt - count) > 500 or ways > _COUNTLESS:
            return math.inf
        ways *= math.comb(dealt, count)
    if symmetric:
        ways //= math.prod(math.factorial(list(counts).count(count)) for count in set(counts) if count)
    return float(min(ways, _COUNTLESS))


def _observed(sample: np.ndarray, n_resamples: int) -> np.ndarray:
    labels = sample.astype(np.min_scalar_type(sample.max()))
    return np.repeat(labels[:, None], 1 + n_resamples, axis=1)


def shuffled_labels(
    sample: np.ndarray, free: np.ndarray, strata: np.ndarray, n_resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Return [unit, 1 + resample]: the labels `sample`, then shuffles among each stratum's free units."""
    labels, several = _observed(sample, n_resamples), sample.max() > 1
    for code in np.unique(strata[free]):
        members = np.flatnonzero(free & (strata == code))
        if several:
            labels[members, 1:] = rng.permuted(labels[members, 1:], axis=0)
            continue
        # Selection sampling, for all resamples at once: four times as fast as shuffling each.
        wanted = np.full(n_resamples, float(np.count_nonzero(sample[members] == 0)))
        for left, unit in zip(range(len(members), 0, -1), members, strict=True):
            taken = rng.random(n_resamples) < wanted / left
            labels[unit, 1:] = ~taken
            wanted -= taken
    return labels


def permuted_units(
    assign: Assign,
    sizes: np.ndarray,
    sample: np.ndarray,
    free: np.ndarray,
    n_resamples: int,
    rng: np.random.Generator,
    strata: np.ndarray | None = None,
) -> Units:
    """Shuffle the labels `sample` among the `free` units, within `strata` if there are any."""
    strata = np.zeros(len(sizes), np.int64) if strata is None else strata
    labels = shuffled_labels(sample, free, strata, n_resamples, rng)
    counts = [np.bincount(sample[free & (strata == code)]).tolist() for code in np.unique(strata[free])]
    # Where all strata hold the samples in equal numbers, exchanging them everywhere changes nothing.
    symmetric = bool(free.all()) and (len(counts) == 1 or all(len(set(stratum)) == 1 for stratum in counts))
    arrangements = math.prod(count_splits(stratum, symmetric and not s) for s, stratum in enumerate(counts))
    return renumbered(assign, sizes, labels, free, arrangements, rng, strata)


def swapped_units(
    assign: Assign,
    sizes: np.ndarray,
    sample: np.ndarray,
    n_pairs: int,
    n_resamples: int,
    rng: np.random.Generator,
) -> Units:
    """Swap the labels of units p and n_pairs + p, for each pair independently."""
    labels = _observed(sample, n_resamples)
    swaps = rng.integers(2, size=(n_pairs, n_resamples), dtype=np.int8).astype(labels.dtype)
    labels[:, 1:] ^= np.tile(swaps, (2, 1))
    # Swapping every pair only exchanges the samples.
    arrangements = float(min(2 ** (n_pairs - 1), _COUNTLESS))
    return renumbered(assign, sizes, labels, np.ones(len(sizes), bool), arrangements, rng)
