"""Directions.

A density on the sphere is extended to the space around it, with the same value along each ray. On the sphere
the extension's gradient is `Ps`, with `P = I - xx'`, and its Laplacian is `tr(P grad s) - (p - 1) x's`.
So the plain loss of the extension is the loss on the sphere, and samplers for the real line can draw from it.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln, ndtri

from ..._errors import InputError
from . import Chart, Domain

# Two decimals in up to 16 columns stay within this of unit length.
_SLACK = 0.02
# Of the shell in which chains move. A thinner one needs shorter steps, and a thicker one reaches the centre.
_THICKNESS = 0.2


def is_sphere(support: Any) -> bool:
    return isinstance(support, str) and support == "sphere"


def direction(z: Any, xp: Any = np) -> Any:
    return z / xp.linalg.norm(z, axis=-1, keepdims=True)


def log_shell(z: Any, xp: Any = np) -> Any:
    """Makes the extension integrable. On the sphere it vanishes, and so do its first three derivatives."""
    t = (xp.linalg.norm(z, axis=-1) - 1) / _THICKNESS
    return -(t**4) / (1 + t**2)


def unit_rows(x: np.ndarray) -> np.ndarray:
    """`x` without the rounding in its lengths."""
    if x.shape[1] < 2:
        raise InputError('support="sphere" needs unit vectors. For angles, pass their cosine and sine.')
    lengths = np.linalg.norm(x, axis=1)
    worst = lengths[np.abs(lengths - 1).argmax()]
    if abs(worst - 1) > _SLACK:
        raise InputError(
            f'support="sphere" needs rows of length 1, and one has the length {worst:.4g}. Divide each row '
            "by its length, or turn angles such as latitude and longitude into unit vectors."
        )
    return x / lengths[:, None]


class Sphere(Domain):
    """Rows of `d` columns with unit length. The bounds are infinite, as no column ends at a boundary."""

    def __init__(self, d: int) -> None:
        super().__init__(np.full(d, -np.inf), np.full(d, np.inf), "sphere")

    def unfolded(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Chart]:
        """Each direction gets the length of a standard normal vector. Mass is by the sphere's area."""
        d = z.shape[1]

        def back(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return direction(u), -(u**2).sum(axis=1) / 2 - (d / 2 - 1) * np.log(2) - gammaln(d / 2)

        return z * np.sqrt(rng.chisquare(d, (len(z), 1))), back

    def outside(self, z: np.ndarray) -> np.ndarray:
        return np.abs(z) > 1 + _SLACK

    def fold(self, z: np.ndarray) -> np.ndarray:
        return direction(z)

    def embed(self, z: np.ndarray) -> np.ndarray:
        return direction(z)

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        return direction(ndtri(u))

    def to_state(self) -> dict[str, list]:
        return {"sphere": [len(self.low)]}
