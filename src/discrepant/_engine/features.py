"""Sums of features by unit."""

import numpy as np

from .jit import compiled_or

_ROWS_IN_FLOAT32 = 32  # The sum of a longer unit needs float64.
_UNITS_AT_ONCE = 16


def members(edges: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return [unit, row]: 1 where the row is in the unit. A product with it adds up rows of this `dtype`."""
    sizes = edges[1:] - edges[:-1]
    precision = dtype if dtype.kind == "f" and sizes.max() <= _ROWS_IN_FLOAT32 else np.float64
    return np.eye(len(sizes), dtype=precision).repeat(sizes, axis=1)


def plain_unit_sums(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return `unit_sums` for finite features of any shape. `np.add.reduceat` is several times slower."""
    flat = features.reshape(len(features), -1)
    out = np.empty((len(edges) - 1, flat.shape[1]))
    for first in range(0, len(out), _UNITS_AT_ONCE):
        some = edges[first : first + _UNITS_AT_ONCE + 1]
        out[first : first + _UNITS_AT_ONCE] = members(some, flat.dtype) @ flat[some[0] : some[-1]]
    return out.reshape(len(out), *features.shape[1:])


@compiled_or(plain_unit_sums)
def unit_sums(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Add up the rows edges[u] to edges[u + 1] of `features`, for each u."""
    out = np.zeros((len(edges) - 1, features.shape[1]))
    for u in range(len(out)):
        for i in range(np.uint64(edges[u]), np.uint64(edges[u + 1])):
            for j in range(features.shape[1]):
                out[u, j] += features[i, j]
    return out
