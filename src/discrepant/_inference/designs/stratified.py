"""Rows, or groups of them, that may change places only within a stratum.

An item is a row or a group. When there are too many to permute singly, each stratum is cut into small random
blocks. Blocks with the same count from each sample form a stack, and a unit takes one item from each of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._errors import TooFewRowsError
from ..units import Lookup, narrowest, order_of, permuted_units
from .base import Design

_MOST_UNITS = 1024
# A block of b items keeps (b - 1) / b of the information. Each length divides the one before, so that
# permuting within the chosen blocks cannot change which length is chosen.
_BLOCK_LENGTHS = (32, 16, 8, 4, 2)


def in_mixed_strata(stratum: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return whether each item's stratum holds more than one sample. Other strata carry no evidence."""
    one_sample = np.zeros(stratum.max() + 1, sample.dtype)
    one_sample[stratum] = sample
    mixed = np.zeros(len(one_sample), bool)
    mixed[stratum[sample != one_sample[stratum]]] = True
    return mixed[stratum]


class _Stacks(NamedTuple):
    unit: np.ndarray  # of each item, or -1 in a block of one sample
    stack: np.ndarray  # of each unit
    sample: np.ndarray  # of each unit


def _block_lengths(sizes: np.ndarray, length: int) -> np.ndarray:
    """Return the lengths of the blocks of strata of these `sizes`. A remainder is cut by powers of two."""
    powers = length >> np.arange(length.bit_length())
    numbers = np.c_[sizes // length, sizes[:, None] & powers[1:] > 0]
    return np.repeat(np.tile(powers, len(sizes)), numbers.ravel())


def _stacked(sizes: np.ndarray, sample: np.ndarray) -> _Stacks:
    """Stack the blocks of items that come by stratum, in strata of these `sizes`."""
    width = int(sample.max()) + 1
    for length in _BLOCK_LENGTHS:
        block_lengths = _block_lengths(sizes, length)
        cell = np.repeat(width * np.arange(len(block_lengths)), block_lengths)
        cell += sample
        counts = np.zeros((len(block_lengths), width), np.uint8)
        np.add.at(counts.ravel(), cell, np.uint8(1))
        _, first, pattern, repeats = np.unique(
            counts.view(f"V{width}").ravel(), return_index=True, return_inverse=True, return_counts=True
        )
        mixed, lengths = np.count_nonzero(counts[first], axis=1) > 1, block_lengths[first]
        if lengths[mixed].sum() <= _MOST_UNITS // 2:
            break
    # If that leaves room for more units, the common patterns of counts get several stacks each.
    spare = max(_MOST_UNITS - lengths[mixed].sum(), 0) / max((lengths * repeats)[mixed].sum(), 1)
    stacks = np.minimum(1 + (spare * repeats).astype(np.int64), repeats)
    turn = np.argsort(order_of(pattern)) % stacks[pattern]

    # A stack has a unit for each place in its blocks, whose items are put in the order of their samples.
    n_units = stacks * lengths * mixed
    first_unit = (np.cumsum(n_units) - n_units)[pattern] + turn * block_lengths
    order, unit = np.argsort(cell, kind="stable"), np.empty(len(cell), np.int32)
    starts = np.cumsum(block_lengths) - block_lengths
    for place in range(length):
        blocks = np.flatnonzero(block_lengths > place)
        unit[order[starts[blocks] + place]] = np.where(mixed[pattern[blocks]], first_unit[blocks] + place, -1)
    of_stack = np.repeat(np.arange(len(stacks)), stacks)
    stack = np.repeat(np.arange(len(of_stack)), (lengths * mixed)[of_stack])
    by_stack = counts[first[of_stack[mixed[of_stack]]]]
    return _Stacks(unit, stack, np.repeat(np.tile(np.arange(width), len(by_stack)), by_stack.ravel()))


def stratified(
    stratum: np.ndarray,
    sample: np.ndarray,
    items: Sequence[np.ndarray],
    n_resamples: int,
    rng: np.random.Generator,
) -> Design:
    """`stratum` and `sample` are given for each item, and `items` holds each row's, sample by sample."""
    used = narrowest(np.flatnonzero(in_mixed_strata(stratum, sample)))
    rng.shuffle(used)
    used = used[order_of(stratum[used])]
    if len(used) > _MOST_UNITS:
        stacks = _stacked(np.bincount(stratum[used]), sample[used])
    else:
        stacks = _Stacks(np.arange(len(used)), stratum[used].astype(np.int64), sample[used])
    if not len(stacks.stack):
        raise TooFewRowsError("No stratum holds more than one sample, so there is nothing to compare.")
    unit = np.full(len(stratum), -1, np.int32)
    unit[used] = stacks.unit
    unit = narrowest(unit)
    by_row = [unit[item] for item in items]
    sizes = np.sum([np.bincount(rows + 1, minlength=len(stacks.stack) + 1)[1:] for rows in by_row], axis=0)

    free = np.ones(len(sizes), bool)
    units = permuted_units(Lookup(by_row), sizes, stacks.sample, free, n_resamples, rng, stacks.stack)
    return Design(units, "row", 1) if sizes.max() == 1 else Design(units, "bin")
