"""What the other columns leave unexplained in each. Finds a column that no longer agrees with the rest."""

import numpy as np

from ..._engine.features import unit_sums
from ..encoding import Batch
from .base import Family, Pool, View, inverse_spread, only

_CLIP = 2.5


class Residuals(View):
    families = (Family("residual shift", only(0, 2), 1), Family("residual spread", only(1, 2), 0.7))

    def __init__(self, pool: Pool) -> None:
        self.whitening = pool.encoding.whitening
        residuals = self._residuals(pool.rows)
        self.factors = inverse_spread(residuals, floor=1e-2)
        self.square_factors = inverse_spread(np.clip(residuals * self.factors, -_CLIP, _CLIP) ** 2)

    def _residuals(self, batch: Batch) -> np.ndarray:
        # Whitening twice applies the precision matrix, whose rows are the regressions on all other columns.
        return self.whitening.apply(batch.whitened)

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        z = np.clip(self._residuals(batch) * self.factors, -_CLIP, _CLIP)
        return np.stack([unit_sums(z, edges), unit_sums(z * z * self.square_factors, edges)], axis=2)
