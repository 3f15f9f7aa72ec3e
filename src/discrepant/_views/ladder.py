"""Gaussian kernels from twice the median distance down to below that of the nearest neighbour.

These are what make `compare` consistent against every difference. The quadratic method sums them over all
pairs of rows, and the linear one projects them on landmarks (Nystrom's method).
"""

from functools import cached_property

import numpy as np

from .._engine.backends.numba import GaussianTiles
from .._engine.linear import upper_inverse
from .base import Family, Pool, View
from .encoding import Batch, Space

_JITTER = 1e-3
# Kernel values good to 1e-3 cost no power, and the level never depends on them.
_SLACK = 1e3


class Ladder(View):
    error = 2e-5  # relative, of a typical kernel value in float32

    def __init__(self, pool: Pool, space: Space, weight: float) -> None:
        self.space, self.weight = space, weight
        self.landmarks, geometry = pool.landmarks[space], pool.geometry[space]
        self.widest, self.count = geometry.widest, geometry.rungs(2, 0.5).stop
        self.families = (Family(f"{space} kernels", np.ones(self.landmarks.summed), weight),)

    def tiles(self, batch: Batch) -> GaussianTiles:
        return GaussianTiles(batch.points(self.space), self.widest, self.count, _SLACK)

    def sums(self, batch: Batch) -> np.ndarray:
        return batch.kernels(self.space, self.landmarks).sums[:, : self.count]

    @cached_property
    def _projections(self) -> np.ndarray:
        """The inverse square roots of the landmarks' kernel matrices, as [bandwidth, landmark, feature]."""
        points = self.landmarks.points[: self.landmarks.summed].astype(np.float64)
        norms = np.square(points).sum(axis=1)
        r2 = norms[:, None] + norms - 2 * points @ points.T
        grams = np.exp2(-np.minimum(self.landmarks.rates[: self.count, None, None] * r2, 60))
        roots = np.linalg.cholesky(grams + _JITTER * np.eye(len(points)))
        return upper_inverse(roots.transpose(0, 2, 1))

    def project(self, sums: np.ndarray) -> np.ndarray:
        return (np.ascontiguousarray(sums.transpose(1, 0, 2)) @ self._projections).transpose(1, 0, 2)
