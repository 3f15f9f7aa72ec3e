"""How crowded each row's neighbourhood is, as ranks. Finds blur, collapse and rows off the manifold."""

import numpy as np

from .base import Family, Pool, View, only
from .encoding import Batch, Space
from .ranks import RankFeatures

_FIT_ROWS = 2048
_LEAST = np.finfo(np.float32).tiny


class DensityView(View):
    families = (
        Family("density", only(0, 3), 1),
        Family("sparse", only(1, 3), 0.5),
        Family("crowded", only(2, 3), 0.3),
    )

    def __init__(self, pool: Pool, space: Space) -> None:
        self.space, self.landmarks = space, pool.landmarks[space]
        self.rungs = pool.geometry[space].rungs(0.5, 0.5)
        points = pool.rows.points(space)[:_FIT_ROWS]
        densities = self.landmarks.kernels(points, np.array([0, len(points)])).densities
        self.ranks = RankFeatures(np.log(densities[:, self.rungs] + _LEAST))

    def sums(self, batch: Batch) -> np.ndarray:
        densities = batch.kernels(self.space, self.landmarks).densities
        return self.ranks.sums(np.log(densities[:, self.rungs] + _LEAST), batch.edges)
