"""The mass near single points. Finds a new cluster, or a lost one."""

import numpy as np

from ..._engine.features import Landmarks
from ..encoding import Batch
from .base import Family, Pool, View, inverse_spread

_LANDMARKS = 128
_FIT_ROWS = 1024


class Spots(View):
    families = (Family("spot", np.ones(1), 1),)

    def __init__(self, pool: Pool) -> None:
        points = pool.rows.scaled[:_FIT_ROWS]
        widest, count = pool.geometry["scaled"].ladder(0.5, 1)
        self.landmarks = Landmarks(points[:_LANDMARKS], widest, count).ignore_themselves(points)
        self.factors = inverse_spread(self.landmarks.sums(points, np.arange(len(points) + 1)))

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        return (self.landmarks.sums(batch.scaled, edges) * self.factors).reshape(len(edges) - 1, -1, 1)
