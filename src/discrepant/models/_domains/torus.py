"""Angles."""

import numpy as np

from . import Chart, Domain


class Torus(Domain):
    """One turn in radians, from `low`, for each column."""

    def __init__(self, low: np.ndarray) -> None:
        super().__init__(low, low + 2 * np.pi, "torus")

    def unfolded(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Chart]:
        """Each circle is cut opposite the draws' mean."""
        turned = Torus(np.angle(np.exp(1j * z).sum(axis=0)) - np.pi)
        return Domain(turned.low, turned.high).unfolded(turned.fold(z), rng)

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
