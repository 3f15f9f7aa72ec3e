"""Many samples of independent rows, whose sizes may differ by any factor.

Only bins of one size can change places. So samples that are too small for the large ones' bins get a tier of
finer bins, which they share with some rows of the large ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._arguments import ceil_div
from ..bins import draw_keys, keyed_shuffle
from ..units import permuted_units
from .base import Design

_UNITS_A_TIER = 512
# A sample in fewer bins could not stand out, however much it differed.
_FEWEST_BINS = 8
# Larger samples lend a finer tier this many times its rows, but at most this share of theirs.
_LENT, _MOST_LENT = 4, 1 / 4


@dataclass(frozen=True)
class _Cuts:
    """Each sample's rows in a random order, cut into units."""

    keys: np.ndarray
    stops: Sequence[np.ndarray]  # of each sample's units, in that order

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        rank = keyed_shuffle(rows, int(self.stops[sample][-1]), self.keys[sample])
        return np.searchsorted(self.stops[sample], rank, "right") + sum(map(len, self.stops[:sample]))


def _tiers(rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each tier's bin size and each sample's number of bins in it, from the finest tier up."""
    left, tiers = rows.copy(), []
    waiting = np.ones(len(rows), bool)
    while waiting.any():
        coarsest = max(int(left[waiting].min()) // _FEWEST_BINS, 1)
        # The tier takes samples from the smallest up, as long as its number of bins stays within bounds.
        ordered = np.sort(left[waiting])
        needed = np.minimum((1 + _LENT) * np.cumsum(ordered), ordered.sum())
        largest = ordered[max(int(np.count_nonzero(needed <= 2 * _UNITS_A_TIER * coarsest)) - 1, 0)]
        members = waiting & (left <= largest)
        waiting &= ~members
        taken = np.where(members, left, 0)
        if waiting.sum() == 1:  # A tier of one sample could not be permuted, so that sample joins this one.
            taken[waiting], waiting = (
                np.minimum(left[waiting], 2 * _LENT * taken.sum()),
                np.zeros_like(members),
            )
        elif waiting.any():
            share = min(_LENT * taken.sum() / left[waiting].sum(), _MOST_LENT)
            taken[waiting] = np.ceil(share * left[waiting])
        size = min(ceil_div(int(taken.sum()), _UNITS_A_TIER), coarsest)
        tiers.append((size, taken // size))
        left -= size * (taken // size)
    return tiers


def tiered(sizes: Sequence[int], n_resamples: int, rng: np.random.Generator) -> Design:
    rows = np.array(sizes)
    tiers = _tiers(rows)
    # The rows that no bin takes form one more unit of their sample, in a last tier that never moves.
    counts = np.array([bins for _, bins in tiers])
    bin_sizes = np.array([size for size, _ in tiers])
    leftover = rows - bin_sizes @ counts
    counts = np.vstack([counts, leftover > 0])
    tier = np.concatenate([np.repeat(np.arange(len(counts)), by_tier) for by_tier in counts.T])
    sample = np.repeat(np.arange(len(rows)), counts.sum(axis=0))
    free = tier < len(tiers)
    unit_sizes = np.where(free, np.append(bin_sizes, 0)[tier], leftover[sample])
    stops = [np.cumsum(unit_sizes[sample == s]) for s in range(len(rows))]
    units = permuted_units(
        _Cuts(draw_keys(len(rows), rng), stops), unit_sizes, sample, free, n_resamples, rng, tier
    )
    return Design(units, "row", 1) if bin_sizes.max() == 1 else Design(units, "bin")
