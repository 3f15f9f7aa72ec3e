"""Distance from the centre, as ranks. Finds changes of overall spread, tails and outliers."""

import numpy as np

from .base import Family, Pool, View, only
from .encoding import Batch
from .ranks import RankFeatures


class Radius(View):
    families = (
        Family("radius", only(0, 3), 0.7),
        Family("core", only(1, 3), 0.3),
        Family("outskirts", only(2, 3), 0.3),
    )

    def __init__(self, pool: Pool) -> None:
        self.ranks = RankFeatures(_radii(pool.rows))

    def sums(self, batch: Batch) -> np.ndarray:
        return self.ranks.sums(_radii(batch), batch.edges)


def _radii(batch: Batch) -> np.ndarray:
    return np.stack([np.einsum("ij,ij->i", points, points) for points in (batch.scaled, batch.whitened)], 1)
