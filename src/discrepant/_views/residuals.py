"""What the other columns leave unexplained in each. Finds a column that no longer agrees with the rest."""

import numpy as np

from .._engine.features import unit_sums
from .base import Family, Pool, View, inverse_spread, only
from .encoding import Batch

_CLIP = 2.5  # standard deviations; otherwise a few outliers would make up most of the spread


class Residuals(View):
    families = (Family("residual shift", only(0, 2), 1), Family("residual spread", only(1, 2), 0.7))

    def __init__(self, pool: Pool) -> None:
        self.whitening = pool.encoding.whitening
        self.factors = inverse_spread(self.whitening.apply(pool.rows.whitened), floor=1e-2)
        self.square_factors = inverse_spread(self._residuals(pool.rows) ** 2)

    def _residuals(self, batch: Batch) -> np.ndarray:
        # Whitening twice applies the precision matrix, whose rows are the regressions on all other columns.
        residuals = self.whitening.apply(batch.whitened)
        residuals *= self.factors
        return residuals.clip(-_CLIP, _CLIP, out=residuals)

    def sums(self, batch: Batch) -> np.ndarray:
        residuals = self._residuals(batch)
        squares = unit_sums(residuals**2, batch.edges) * self.square_factors
        return np.dstack([unit_sums(residuals, batch.edges), squares])
