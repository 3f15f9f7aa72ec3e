"""The sets on which a density can live. Everything here is in standardised coordinates z."""

from collections.abc import Callable

import numpy as np

from .line import RealLineMap

# In standard deviations: how far from zero chains start, where there is no bound.
_REACH = 3.0

# Takes points of real space to rows z, and to the log of the Jacobian of that map.
Chart = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Domain:
    """A box, in which each column lies between `low` and `high`. Other sets are its subclasses."""

    def __init__(self, low: np.ndarray, high: np.ndarray, kind: str | None = None) -> None:
        self.low, self.high = low, high
        self.kind = kind or ("box" if np.isfinite([low, high]).any() else "real")

    @property
    def line(self) -> RealLineMap:
        """A map of each column onto the real line."""
        return RealLineMap(self.low, self.high)

    @property
    def discrete(self) -> np.ndarray:
        """Marks the columns of whole numbers. In those q is a probability, and in the rest a density."""
        return np.zeros(len(self.low), bool)

    def log_volume(self, scale: np.ndarray) -> float:
        """The log of the volume, in the user's units, of a unit of volume in z."""
        return float(np.log(scale[~self.discrete]).sum())

    def unfolded(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Chart]:
        """Return the draws z as points of real space, and the way back.

        q times the Jacobian has the same mass there as q has here. A whole number fills a cell of width 1.
        """
        discrete = self.discrete
        z = z + discrete * rng.uniform(-0.5, 0.5, z.shape)
        if self.kind == "real":
            return z, lambda u: (u, np.zeros(len(u)))
        spread = z.std(axis=0)
        line = RealLineMap((self.low - discrete / 2) / spread, (self.high + discrete / 2) / spread)

        def back(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scaled, log_slopes, _ = line.back(u)
            rows = np.where(discrete, (scaled * spread).round(), scaled * spread).clip(self.low, self.high)
            return rows, (log_slopes + np.log(spread)).sum(axis=1)

        return line.forth(z / spread), back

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
