"""The engine in linear time: G = FF' less its diagonal terms, where F holds each unit's feature sums."""

import numpy as np

from .jit import compiled


def feature_forms(
    sums: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """a'Ga, a'G1 and 1'G1 as [block, kernel, resample], for each 0/1 column a of `labels` [unit, resample].

    `sums` is [unit, block, feature]. Each row of `mixing` [kernel, feature] weights a block's features into
    one kernel. `diagonal` [unit, block, kernel] is what to take off G[u, u].
    """
    n_units, n_blocks, size = sums.shape
    marked = (sums.reshape(n_units, -1).T @ labels).reshape(n_blocks, size, -1)
    own = (diagonal.reshape(n_units, -1).T @ labels).reshape(n_blocks, len(mixing), -1)
    everything = sums.sum(axis=0)
    touching = (mixing * everything[:, None]) @ marked - own
    total = everything**2 @ mixing.T - diagonal.sum(axis=0)
    return mixing @ np.square(marked, out=marked) - own, touching, total[:, :, None]


@compiled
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
