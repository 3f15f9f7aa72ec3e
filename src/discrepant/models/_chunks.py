"""Evaluating a function of many rows in bounded memory."""

from collections.abc import Callable

import numpy as np

_CHUNK_VALUES = 2**21


def slices(n: int, width: int) -> list[slice]:
    """Ranges of rows, each of which makes a few megabytes at `width` values a row."""
    step = max(_CHUNK_VALUES // max(width, 1), 16)
    return [slice(start, start + step) for start in range(0, n, step)]


def by_chunks(function: Callable[[np.ndarray], np.ndarray], z: np.ndarray) -> np.ndarray:
    """Return `function(z)`, computed a chunk of rows at a time to bound the memory."""
    return np.concatenate([function(z[part]) for part in slices(len(z), 8 * z.shape[1] + 256)])
