"""A column of text as its distinct cells, and each row's place among them."""

from typing import Any

import numpy as np

from .._engine.jit import compiled_or


def _plain_number(hashes: np.ndarray, which: np.ndarray) -> np.ndarray:
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    ordered = np.sort(firsts)
    which[:] = ordered.searchsorted(firsts)[inverse]
    return ordered


@compiled_or(_plain_number)
def _number(hashes: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Fill `which` with numbers for the hashes, in the order of their first rows, and return those rows."""
    size = 2
    while size < 2 * len(hashes):
        size *= 2
    # A table with linear probing, whose slots hold a first row plus 1.
    slots, mask = np.zeros(size, np.int64), np.uint64(size - 1)
    firsts, count = np.empty(len(hashes), np.int64), 0
    for row in range(len(hashes)):
        slot = hashes[row] & mask
        while slots[slot] and hashes[slots[slot] - 1] != hashes[row]:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot]:
            which[row] = which[slots[slot] - 1]
        else:
            slots[slot], firsts[count], which[row] = row + 1, row, count
            count += 1
    return firsts[:count].copy()


def factorise(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct cell of a Polars series, in order, and each row's place in those.

    Null is a cell too. Cells are told apart by 64-bit hashes, which is several times quicker than by text.
    """
    which = np.empty(len(text), np.int64)
    return _number(text.hash().to_numpy(), which), which
