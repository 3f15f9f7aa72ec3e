"""Numbers beside discrete columns."""

from dataclasses import dataclass

import numpy as np

from .box import real_line
from .line import Line


@dataclass(frozen=True, eq=False)
class Product:
    """A column is the real line if its `levels` is 0, and otherwise holds that many codes from 0."""

    levels: np.ndarray
    kind = "product"

    @property
    def low(self) -> np.ndarray:
        return np.where(self.levels, 0.0, -np.inf)

    @property
    def high(self) -> np.ndarray:
        return np.where(self.levels, self.levels - 1.0, np.inf)

    @property
    def line(self) -> Line:
        return real_line(len(self.levels)).line

    def outside(self, z: np.ndarray) -> np.ndarray:
        return self.fold(z) != z

    def fold(self, z: np.ndarray) -> np.ndarray:
        return np.where(self.levels, z.round().clip(self.low, self.high), z)

    def embed(self, z: np.ndarray) -> np.ndarray:
        return z

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        return np.where(self.levels, np.floor(u * self.levels), real_line(len(self.levels)).from_unit_cube(u))

    def to_state(self) -> dict[str, list]:
        return {"product": [self.levels]}
