"""Cutting a time series into blocks so long that they are nearly independent, and permuting those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._arguments import Resampling, ceil_div
from ..._errors import InputError
from ..._notes import Note
from ..._report.text import listed
from ..units import count_splits, permuted_units
from .base import MOST_UNITS, Design

# Lengths of a block with its gap, in correlation times: what is wanted, what still gives a sound level,
# and the least that is accepted.
_WANTED, _SOUND, _SHORTEST = 5.0, 2.5, 1.5
# With only 1 / alpha arrangements, just the most extreme could be significant, so this multiple is sought.
_AMPLE = 20
_FEWEST_INFERRED = 4  # Blocks that the user did not ask for shrink until they reach this multiple.
# Long series get longer blocks, so long as the shortest sample keeps this many.
_FEWEST_BLOCKS = 8


def count_blocks(n_rows: int, time: float, enough: int = 0) -> int:
    """Return how many blocks one series makes, if `time` is its correlation time.

    Blocks shrink from the wanted length to the least sound one, as far as is needed to have `enough`.
    """
    return math.floor(max(n_rows / (_WANTED * time), min(enough, n_rows / (_SOUND * time)), 1))


@dataclass(frozen=True)
class _BlockNumbers:
    """Evenly spaced blocks of one length, and gaps between them."""

    starts: Sequence[np.ndarray]
    length: int

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        block = np.searchsorted(self.starts[sample], rows, "right") - 1
        inside = rows - self.starts[sample][block] < self.length
        return np.where(inside, block + sum(map(len, self.starts[:sample])), -1)


def _splits(sizes: Sequence[int], period: int) -> float:
    return count_splits([size // period for size in sizes]) if min(sizes) >= 2 * period else 0


def _period(sizes: Sequence[int], time: float, alpha: float) -> int:
    """Return the rows from one block's start to the next, shortened until alpha can be reached."""
    roomy = min(ceil_div(sum(sizes), 2 * MOST_UNITS), min(sizes) // _FEWEST_BLOCKS)
    period = max(math.ceil(_WANTED * time), roomy)
    for shortest, needed in ((_SOUND, _AMPLE / alpha), (_SHORTEST, 1 / alpha)):
        while _splits(sizes, period) < needed and period > max(shortest * time, 2):
            period -= max(1, period // 100)
    return period


def _too_short(sizes: Sequence[int], times: np.ndarray, names: Sequence[str], alpha: float) -> InputError:
    slowest, *others = (
        names[c]
        for c in np.argsort(-times, kind="stable")
        if times[c] == times.max() or _splits(sizes, max(int(_SHORTEST * times[c]), 2)) * alpha < 1
    )
    rows = " and ".join(f"{size:,}" for size in sizes)
    return InputError(
        f"Too few independent blocks to reach alpha = {alpha}: in column {slowest!r}, about "
        f"{times.max():.0f} consecutive rows are worth one independent row, and the samples have {rows}. Use "
        "longer series, remove the trend or the season from that column, or ignore it."
        + (f" The same goes for {listed(others)}." if others else "")
    )


def blocks(
    sizes: Sequence[int],
    times: np.ndarray,
    names: Sequence[str],
    resampling: Resampling,
    rng: np.random.Generator,
) -> Design:
    """Return the design that permutes blocks. `times` holds the correlation time of each of `names`."""
    time = float(times.max())
    period = _period(sizes, time, resampling.alpha)
    if _splits(sizes, period) * resampling.alpha < 1:
        raise _too_short(sizes, times, names, resampling.alpha)
    return _design(sizes, time, period, resampling.n_resamples, rng)


def inferred_blocks(
    sizes: Sequence[int], time: float, resampling: Resampling, rng: np.random.Generator
) -> Design:
    """Return blocks for rows that the user did not call a series. It never refuses them as too short."""
    needed = _FEWEST_INFERRED / resampling.alpha
    period = min(_period(sizes, time, resampling.alpha), max(sorted(sizes)[(len(sizes) - 1) // 2], 2))
    while period > 2 and count_splits([max(size // period, 1) for size in sizes]) < needed:
        period -= max(1, period // 100)
    design = _design(sizes, time, period, resampling.n_resamples, rng)
    # Few blocks would often be dealt just as they were observed, and then even the grossest difference
    # would tie with many resamples. So such a deal gives way to the next.
    labels = design.units.labels
    first = np.unique(labels[:, 0], return_index=True)[1][labels[:, 0]]  # of each block's sample
    kept = np.flatnonzero((labels != labels[first]).any(axis=0))
    if len(kept):
        labels[:, 1:] = labels[:, kept[kept.searchsorted(np.arange(1, labels.shape[1])) % len(kept)]]
    return design


def _design(
    sizes: Sequence[int], time: float, period: int, n_resamples: int, rng: np.random.Generator
) -> Design:
    # Neighbouring blocks resemble each other and share a label, which a permutation would take for a change.
    length = max(period - min(round(time - 1), period // 3), 2)
    lengths, counts = np.minimum(length, sizes), np.maximum(np.array(sizes) // period, 1)
    starts = [
        np.round(np.linspace(0, *ends)).astype(np.int64) for ends in zip(sizes - lengths, counts, strict=True)
    ]
    sample = np.repeat(np.arange(len(sizes)), counts)
    assign, count = _BlockNumbers(starts, length), len(sample)
    units = permuted_units(assign, lengths[sample], sample, np.ones(count, bool), n_resamples, rng)
    note = (
        f"About {time:.3g} consecutive rows are worth one independent row, so {count} blocks of "
        f"{length:,} rows were permuted. Gaps between the blocks, {1 - lengths @ counts / sum(sizes):.0%} of "
        "the rows, were not tested."
    )
    if period < _SOUND * time:
        note += " The series are short for such dependence, so treat a borderline p-value with caution."
    return Design(units, "block", length, assign, exact=False, notes=(Note(note),))
