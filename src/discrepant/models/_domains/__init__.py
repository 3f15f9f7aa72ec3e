"""The sets on which a density can live. Everything here is in standardised coordinates z."""

import numpy as np

from .line import RealLineMap

# In standard deviations: how far from zero chains start, where there is no bound.
_REACH = 3.0


class Domain:
    """A box, in which each column lies between `low` and `high`. Other sets are its subclasses."""

    def __init__(self, low: np.ndarray, high: np.ndarray, kind: str | None = None) -> None:
        self.low, self.high = low, high
        self.kind = kind or ("box" if np.isfinite([low, high]).any() else "real")

    @property
    def line(self) -> RealLineMap:
        """A map of each column onto the real line."""
        return RealLineMap(self.low, self.high)

    def outside(self, z: np.ndarray) -> np.ndarray:
        """Return a mask [row, column] of the impossible values."""
        return (z < self.low) | (z > self.high)

    def fold(self, z: np.ndarray) -> np.ndarray:
        """Bring rows that have strayed a little back into the set. A box reflects them at its bounds."""
        return np.where(z < self.low, 2 * self.low - z, np.where(z > self.high, 2 * self.high - z, z))

    def embed(self, z: np.ndarray) -> np.ndarray:
        """Return coordinates, along the last axis, in which near points have near values."""
        return z

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        """Spread points of the unit cube over the set, more widely than any data."""
        low, high = np.nan_to_num([self.low, self.high], neginf=-_REACH, posinf=_REACH)
        return low + (high - low) * u

    def to_state(self) -> dict[str, list]:
        """Return what a model file holds: a key that names the type, and the arguments that rebuild it."""
        return {"domain": [self.low, self.high, False]}


def real_line(d: int) -> Domain:
    return Domain(np.full(d, -np.inf), np.full(d, np.inf))
