"""The engine in linear time: G = FF' less its diagonal terms, where F holds each unit's feature sums."""

import numpy as np

from . import loops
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


@compiled
def _exclude_below(r2: np.ndarray, limits: np.ndarray) -> None:
    for i in range(len(r2)):
        row = r2[i]
        for j in range(len(row)):
            row[j] = np.float32(1e30) if row[j] < limits[j] else row[j]


class Landmarks:
    """Gaussian kernels to a few fixed points, at `widest`, half of it, and so on. Points are float32."""

    def __init__(self, points: np.ndarray, widest: float, count: int) -> None:
        self.points, self.count = points, count
        self.right = np.c_[-2 * points, np.square(points).sum(axis=1), np.ones(len(points), np.float32)]
        self.rates = (4.0 ** np.arange(count) / widest**2 / np.log(2)).astype(np.float32)
        self.limits: np.ndarray | None = None

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        left = np.empty((len(points), points.shape[1] + 2), np.float32)
        left[:, :-2], left[:, -2], left[:, -1] = points, 1, np.einsum("ij,ij->i", points, points)
        r2 = left @ self.right.T
        if self.limits is not None:
            _exclude_below(r2, self.limits)
        return r2

    def ignore_themselves(self, pooled: np.ndarray) -> "Landmarks":
        """Make a row that is a landmark count for nothing there. `pooled` begins with the landmarks.

        Otherwise narrow kernels mostly measure which rows were picked. Repeated rows still count.
        """
        r2 = self.squared_distances(pooled)
        np.fill_diagonal(r2, np.inf)
        nearest = r2.min(axis=0)
        self.limits = np.where(nearest > 1e-4 * self.right[:, -2] + 1e-6, nearest / 4, -np.inf).astype(
            np.float32
        )
        return self

    def sums(self, points: np.ndarray, edges: np.ndarray, each: bool = True) -> np.ndarray:
        """[unit, bandwidth, landmark]: sums over each unit's rows; without `each`, over landmarks too."""
        columns = np.arange(len(self.points) + 1) if each else np.array([0, len(self.points)])
        out = np.zeros((self.count, len(edges) - 1, len(columns) - 1))
        loops.add_gaussians(self.squared_distances(points), self.rates, False, edges, columns, out)
        return out.transpose(1, 0, 2)
