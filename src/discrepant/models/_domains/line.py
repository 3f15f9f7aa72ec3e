"""A smooth map between bounded columns and the real line, for gradient samplers and Stein tests."""

from typing import Any, NamedTuple

import numpy as np


class RealLineMap(NamedTuple):
    """z = low + softplus(u), high - softplus(-u), or a logistic curve between two bounds.

    Far from a single bound the map is a shift, so it leaves that tail as it is.
    """

    low: np.ndarray
    high: np.ndarray

    def _ends(self, xp: Any) -> tuple[Any, Any, Any, Any]:
        below, above = xp.isfinite(self.low), xp.isfinite(self.high)
        return below, above, xp.where(below, self.low, 0.0), xp.where(above, self.high, 1.0)

    def back(self, u: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """z, log(dz/du), and the derivative of that logarithm. `xp` is NumPy or jax.numpy."""
        below, above, low, high = self._ends(xp)
        up, down = xp.logaddexp(u, 0.0), xp.logaddexp(-u, 0.0)
        width = xp.where(below & above, high - low, 1.0)
        one_sided = xp.where(below, low + up, xp.where(above, high - down, u))
        z = xp.where(below & above, low + width * xp.exp(-down), one_sided)
        return z, xp.log(width) - below * down - above * up, below * xp.exp(-up) - above * xp.exp(-down)

    def forth(self, z: np.ndarray) -> np.ndarray:
        """u. A value on a bound moves halfway to the nearest one that is not."""
        below, above, low, high = self._ends(np)
        if not (below | above).any():
            return z
        gaps = np.stack([np.where(below, z - low, 1.0), np.where(above, high - z, 1.0)])
        gaps = np.where(gaps > 0, gaps, gaps.min(axis=1, where=gaps > 0, initial=1.0, keepdims=True) / 2)
        inverse = gaps + np.log(-np.expm1(-gaps))
        one_sided = np.where(below, inverse[0], np.where(above, -inverse[1], z))
        return np.where(below & above, np.log(gaps[0]) - np.log(gaps[1]), one_sided)
