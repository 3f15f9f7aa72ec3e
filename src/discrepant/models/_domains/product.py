"""Numbers beside discrete columns."""

import numpy as np

from . import Domain


class MixedDomain(Domain):
    """A column is the real line if its `levels` is 0, and otherwise holds that many codes from 0."""

    def __init__(self, levels: np.ndarray) -> None:
        super().__init__(np.where(levels, 0.0, -np.inf), np.where(levels, levels - 1.0, np.inf), "product")
        self.levels = levels

    @property
    def discrete(self) -> np.ndarray:
        return self.levels > 0

    def outside(self, z: np.ndarray) -> np.ndarray:
        return self.fold(z) != z

    def fold(self, z: np.ndarray) -> np.ndarray:
        return np.where(self.levels, z.round().clip(self.low, self.high), z)

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        return np.where(self.levels, np.floor(u * self.levels), super().from_unit_cube(u))

    def to_state(self) -> dict[str, list]:
        return {"product": [self.levels]}
