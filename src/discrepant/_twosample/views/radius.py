"""Distance from the centre, as ranks. Finds changes of overall spread, tails and outliers."""

import numpy as np

from ..._engine.features import unit_sums
from ..encoding import Batch
from .base import Family, Pool, RankFeatures, View, only


class Radius(View):
    families = (
        Family("radius", only(0, 3), 0.7),
        Family("core", only(1, 3), 0.3),
        Family("outskirts", only(2, 3), 0.3),
    )

    def __init__(self, pool: Pool) -> None:
        self.centre = pool.encoding.whitening.mean
        self.ranks = RankFeatures(self._radii(pool.rows))

    def _radii(self, batch: Batch) -> np.ndarray:
        return np.c_[np.square(batch.scaled - self.centre).sum(axis=1), np.square(batch.whitened).sum(axis=1)]

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        return unit_sums(self.ranks(self._radii(batch)), edges).reshape(-1, 2, 3)
