"""Gaussian kernels from twice the median distance down to below the nearest neighbour. Finds most things.

These are what make `compare` consistent against every difference. The quadratic method sums them over all
pairs of rows, and the linear one projects them on landmarks (Nystrom's method).
"""

import numpy as np

from ..._engine.backends.numba import GaussianTiles
from ..._engine.features import Landmarks
from ..encoding import Batch, Space
from .base import Family, Pool, View

_LANDMARKS = 256
_JITTER = 1e-3
# Kernel values good to 1e-3 cost no power, and the level never depends on them.
_SLACK = 1e3


class Ladder(View):
    def __init__(self, pool: Pool, space: Space, weight: float) -> None:
        self.space, self.weight = space, weight
        self.points = pool.rows.points(space)[:_LANDMARKS]
        self.widest, self.count = pool.geometry[space].ladder(2, 0.5)
        self.families = (Family(f"{space} kernels", np.ones(len(self.points)), weight),)

    def tiles(self, batch: Batch) -> GaussianTiles:
        return GaussianTiles(batch.points(self.space), self.widest, self.count, _SLACK)

    def projected(self) -> "Ladder":
        """Prepare the feature map, which the quadratic method does without."""
        self.landmarks = Landmarks(self.points, self.widest, self.count)
        points = self.points.astype(np.float64)
        norms = np.square(points).sum(axis=1)
        r2 = norms[:, None] + norms - 2 * points @ points.T
        grams = np.exp2(-np.minimum(self.landmarks.rates[:, None, None] * r2, 60))
        roots = np.linalg.cholesky(grams + _JITTER * np.eye(len(points)))
        self.projections = np.linalg.inv(roots).transpose(0, 2, 1)
        return self

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        kernels = self.landmarks.sums(batch.points(self.space), edges)
        return (kernels.transpose(1, 0, 2) @ self.projections).transpose(1, 0, 2)
