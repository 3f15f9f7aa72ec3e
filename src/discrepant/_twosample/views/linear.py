"""Linear combinations of columns: the leading principal axes, and what the other columns leave unexplained.

Finds a shift of a shared factor, and a column that no longer agrees with the rest.
"""

import numpy as np

from ..._engine.features import unit_sums
from ..encoding import Batch, Whitening
from .base import Family, Pool, View, inverse_spread, only


class _Projections(View):
    def __init__(self, pool: Pool) -> None:
        self.whitening: Whitening = pool.encoding.whitening
        projected = self._project(pool.rows)
        self.factors = inverse_spread(projected, floor=1e-2)
        self.square_factors = inverse_spread(self._bounded(projected) ** 2)

    def _project(self, batch: Batch) -> np.ndarray:
        raise NotImplementedError

    def _bounded(self, projected: np.ndarray) -> np.ndarray:
        return np.clip(projected * self.factors, -2.5, 2.5)

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        z = self._bounded(self._project(batch))
        return np.stack([unit_sums(z, edges), unit_sums(z * z * self.square_factors, edges)], axis=2)


class Axes(_Projections):
    families = (Family("axis shift", only(0, 2), 0.5), Family("axis spread", only(1, 2), 0.5))

    def _project(self, batch: Batch) -> np.ndarray:
        return batch.whitened @ self.whitening.leading


class Residuals(_Projections):
    families = (Family("residual shift", only(0, 2), 0.5), Family("residual spread", only(1, 2), 0.5))

    def _project(self, batch: Batch) -> np.ndarray:
        # Whitening twice applies the precision matrix, whose rows are the regressions on all other columns.
        return self.whitening.apply(batch.whitened)
