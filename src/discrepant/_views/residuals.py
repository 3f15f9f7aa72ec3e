"""What the other columns leave unexplained in each. Finds a column that no longer agrees with the rest."""

import numpy as np

from .._engine.jit import compiled
from .base import Family, Pool, View, inverse_spread, only
from .encoding import Batch

# In standard deviations. Without it, a few wild rows would be most of the spread.
_CLIP = 2.5


@compiled
def _add_powers(residuals: np.ndarray, factors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    out = np.zeros((len(edges) - 1, 2, len(factors)))
    for u in range(len(out)):
        first, second = out[u, 0], out[u, 1]
        for i in range(edges[u], edges[u + 1]):
            row = residuals[i]
            for j in range(len(row)):
                z = min(max(np.float64(row[j] * factors[j]), -_CLIP), _CLIP)
                first[j] += z
                second[j] += z * z
    return out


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

    def sums(self, batch: Batch) -> np.ndarray:
        sums = _add_powers(self._residuals(batch), self.factors, batch.edges)
        sums[:, 1] *= self.square_factors
        return sums.transpose(0, 2, 1)
