"""How crowded each row's neighbourhood is, as ranks. Finds blur, collapse and rows off the manifold."""

import numpy as np

from ..._engine.features import Landmarks, unit_sums
from ..encoding import Batch, Space
from .base import Family, Pool, RankFeatures, View, only

_LANDMARKS = 512


class Density(View):
    families = (
        Family("density", only(0, 3), 1),
        Family("sparse", only(1, 3), 0.5),
        Family("crowded", only(2, 3), 0.3),
    )

    def __init__(self, pool: Pool, space: Space) -> None:
        self.space = space
        points = pool.rows.points(space)[: 4 * _LANDMARKS]
        ladder = pool.geometry[space].ladder(0.5, 0.5)
        self.landmarks = Landmarks(points[:_LANDMARKS], *ladder).ignore_themselves(points)
        self.ranks = RankFeatures(self._densities(points))

    def _densities(self, points: np.ndarray) -> np.ndarray:
        return np.log(self.landmarks.sums(points, np.arange(len(points) + 1), each=False)[:, :, 0])

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        features = self.ranks(self._densities(batch.points(self.space)))
        return unit_sums(features, edges).reshape(len(edges) - 1, -1, 3)
