"""Angles."""

from dataclasses import dataclass

import numpy as np

from .line import Line


@dataclass(frozen=True, eq=False)
class Torus:
    """One turn in radians, from `low`, for each column."""

    low: np.ndarray
    kind = "torus"

    @property
    def high(self) -> np.ndarray:
        return self.low + 2 * np.pi

    @property
    def line(self) -> Line:
        return Line(np.full(len(self.low), -np.inf), np.full(len(self.low), np.inf))

    def outside(self, z: np.ndarray) -> np.ndarray:
        return np.zeros(z.shape, bool)

    def fold(self, z: np.ndarray) -> np.ndarray:
        return (z - self.low) % (2 * np.pi) + self.low

    def embed(self, z: np.ndarray) -> np.ndarray:
        return np.concatenate([np.cos(z), np.sin(z)], axis=-1)

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        return 2 * np.pi * u

    def to_state(self) -> dict[str, list]:
        return {"domain": [self.low, self.high, True]}
