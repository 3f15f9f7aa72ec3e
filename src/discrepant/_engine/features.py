"""Quadratic forms in linear time, for G = FF' less its diagonal, where F holds each unit's feature sums."""

import numpy as np

from .jit import compiled_or

_ROWS_IN_FLOAT32 = 32  # The sum of a longer unit needs float64.


def feature_forms(
    sums: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a'Ga, a'G1 and 1'G1 [block, kernel, resample] for each 0/1 column a of `labels`.

    `labels` is [unit, resample] and `sums` is [unit, block, feature]. Each row of `mixing` [kernel, feature]
    weights a block's features into one kernel. `diagonal` [unit, block, kernel] is subtracted from G[u, u].
    """
    n_units, n_blocks, size = sums.shape
    marked = (sums.reshape(n_units, -1).T @ labels).reshape(n_blocks, size, -1)
    self_pairs = (diagonal.reshape(n_units, -1).T @ labels).reshape(n_blocks, len(mixing), -1)
    everything = sums.sum(axis=0)
    touching = (mixing * everything[:, None]) @ marked - self_pairs
    total = everything**2 @ mixing.T - diagonal.sum(axis=0)
    return mixing @ np.square(marked, out=marked) - self_pairs, touching, total[:, :, None]


def plain_unit_sums(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return `unit_sums` for features of any shape. `np.add.reduceat` is several times slower."""
    sizes = edges[1:] - edges[:-1]
    if len(sizes) == len(features) and (sizes == 1).all():
        return features.astype(np.float64)
    out = np.zeros((len(sizes), *features.shape[1:]))
    for size in set(sizes.tolist()):
        units = np.flatnonzero(sizes == size)
        precision = features.dtype if size <= _ROWS_IN_FLOAT32 and features.dtype.kind == "f" else np.float64
        out[units] = features[edges[units] + np.arange(size)[:, None]].sum(axis=0, dtype=precision)
    return out


@compiled_or(plain_unit_sums)
def unit_sums(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Add up the rows edges[u] to edges[u + 1] of `features`, for each u."""
    out = np.zeros((len(edges) - 1, features.shape[1]))
    for u in range(len(out)):
        total = out[u]
        for i in range(edges[u], edges[u + 1]):
            row = features[i]
            for j in range(len(row)):
                total[j] += row[j]
    return out
