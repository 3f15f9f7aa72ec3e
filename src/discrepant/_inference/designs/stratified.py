"""Rows, or groups of them, that may change places only within a stratum.

An item is a row or a group. When there are too many to permute singly, each stratum is cut into small random
blocks. Blocks with the same count from each sample form a stack, and a unit takes one item from each of them.
"""

from collections.abc import Sequence

import numpy as np

from ..._errors import TooFewRowsError
from ..units import Lookup, permuted_units
from .base import Design

_MOST_UNITS = 1024
# A block of b items keeps (b - 1) / b of the information. Each length divides the one before, so that
# permuting within the chosen blocks cannot change which length is chosen.
_BLOCK_LENGTHS = (32, 16, 8, 4, 2)


def in_mixed_strata(stratum: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return whether each item's stratum holds more than one sample. Other strata carry no evidence."""
    one_sample = np.zeros(stratum.max() + 1, sample.dtype)
    one_sample[stratum] = sample
    return np.bincount(stratum, sample != one_sample[stratum])[stratum] > 0


def _blocks(stratum: np.ndarray, length: int) -> np.ndarray:
    """Number the blocks of items that are sorted by stratum. A remainder is cut by powers of two."""
    counts = np.bincount(stratum)
    position, count = np.arange(len(stratum)) - (np.cumsum(counts) - counts)[stratum], counts[stratum]
    # The highest bit in which a position differs from the count is the largest block that still fits there.
    lengths = np.minimum(2 ** np.frexp(position ^ count)[1].astype(np.int64) // 2, length)
    return np.cumsum(position % lengths == 0) - 1


def _stacked(stratum: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's stack (-1 in a block of one sample) and its place there. Items come by stratum."""
    width = int(sample.max()) + 1
    for length in _BLOCK_LENGTHS:
        block = _blocks(stratum, length)
        counts = np.bincount(width * block + sample, minlength=width * (block[-1] + 1)).reshape(-1, width)
        rows = counts.astype(np.uint8).view(f"V{width}").ravel()
        _, first, pattern, repeats = np.unique(
            rows, return_index=True, return_inverse=True, return_counts=True
        )
        mixed = np.count_nonzero(counts[first], axis=1) > 1
        lengths = counts[first].sum(axis=1)
        if lengths[mixed].sum() <= _MOST_UNITS // 2:
            break
    # If that leaves room for more units, the common patterns of counts get several stacks each.
    spare = max(_MOST_UNITS - lengths[mixed].sum(), 0) / max((lengths * repeats)[mixed].sum(), 1)
    stacks = np.minimum(1 + (spare * repeats).astype(np.int64), repeats)
    turn = np.argsort(np.argsort(pattern, kind="stable"))
    stack = np.where(mixed[pattern], (np.cumsum(stacks) - stacks)[pattern] + turn % stacks[pattern], -1)
    starts = np.cumsum(lengths[pattern]) - lengths[pattern]
    place = np.argsort(np.argsort(width * block + sample, kind="stable")) - starts[block]
    return stack[block], place


def stratified(
    stratum: np.ndarray,
    sample: np.ndarray,
    items: Sequence[np.ndarray],
    n_resamples: int,
    rng: np.random.Generator,
) -> Design:
    """`stratum` and `sample` are given for each item, and `items` holds each row's, sample by sample."""
    used = rng.permutation(np.flatnonzero(in_mixed_strata(stratum, sample)))
    used = used[np.argsort(stratum[used], kind="stable")]
    stack, place = stratum[used], np.arange(len(used))
    if len(used) > _MOST_UNITS:
        stack, place = _stacked(stratum[used], sample[used])
        used, stack, place = used[stack >= 0], stack[stack >= 0], place[stack >= 0]
    if not len(used):
        raise TooFewRowsError("No stratum holds more than one sample, so there is nothing to compare.")
    _, first, which = np.unique(stack * (place.max() + 1) + place, return_index=True, return_inverse=True)
    unit = np.full(len(stratum), -1)
    unit[used] = which
    by_row = [unit[item] for item in items]
    sizes = np.bincount(np.concatenate(by_row) + 1, minlength=len(first) + 1)[1:]

    free = np.ones(len(first), bool)
    units = permuted_units(Lookup(by_row), sizes, sample[used[first]], free, n_resamples, rng, stack[first])
    return Design(units, "row", 1) if sizes.max() == 1 else Design(units, "bin")
