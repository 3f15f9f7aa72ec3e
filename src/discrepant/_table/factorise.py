"""A column as its distinct cells, and each row's place among them."""

from typing import Any

import numpy as np

from .._engine.jit import compiled_or


def _plain_number(keys: np.ndarray, which: np.ndarray) -> np.ndarray:
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    ordered = np.sort(firsts)
    which[:] = ordered.searchsorted(firsts)[inverse]
    return ordered


@compiled_or(_plain_number)
def _number(keys: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Fill `which` with numbers for the keys, in the order of their first rows, and return those rows."""
    bits = 1
    while 2**bits < 2 * len(keys):
        bits += 1
    # Fibonacci hashing with linear probing. A slot holds a first row plus 1.
    slots, mask = np.zeros(2**bits, np.int64), np.uint64(2**bits - 1)
    firsts, count = np.empty(len(keys), np.int64), 0
    for row, key in enumerate(keys):
        slot = key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
        while slots[slot] and keys[slots[slot] - 1] != key:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot]:
            which[row] = which[slots[slot] - 1]
        else:
            slots[slot], firsts[count], which[row] = row + 1, row, count
            count += 1
    return firsts[:count].copy()


def factorise(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct cell, in order, and each row's place among those.

    An array of 64-bit numbers is compared by its bits. A Polars series, nulls included, is compared by
    64-bit hashes, which is several times quicker than by its text.
    """
    keys = cells.view(np.uint64) if isinstance(cells, np.ndarray) else cells.hash().to_numpy()
    which = np.empty(len(keys), np.int64)
    keys.flags.writeable = False  # Numba would compile the loop again for a writeable array.
    return _number(keys, which), which
