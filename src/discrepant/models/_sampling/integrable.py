"""Nothing in score matching forces a fitted density to integrate, so it is checked before sampling."""

from typing import TYPE_CHECKING

import numpy as np

from ..._errors import InputError

if TYPE_CHECKING:
    from .._density import Density

_RAYS = 256
_RADII = (1e4, 1e7)
# A floor this far below the peak, as in log(p + 1e-300), holds no mass that a sampler could find.
_NEGLIGIBLE = 60.0


class NotIntegrableError(InputError):
    """The fitted function is no probability density."""


def refusal(reason: str) -> NotIntegrableError:
    return NotIntegrableError(
        f"This model cannot be sampled, because it does not integrate: {reason}. "
        f"Fit it to more rows or with a larger penalty, or choose a family with lighter tails."
    )


def negative_direction(matrix: np.ndarray) -> np.ndarray | None:
    """A non-negative y with y'Ay <= 0, if a search from many starts finds one. Certainty is NP-hard."""
    d, diagonal = len(matrix), np.diag(matrix)
    if (diagonal <= 0).any():
        return np.eye(d)[diagonal.argmin()]
    matrix = matrix / np.sqrt(np.outer(diagonal, diagonal))
    values = np.linalg.eigvalsh(matrix)
    if values[0] > 0 or (matrix >= 0).all():
        return None
    y = np.hstack([np.eye(d), np.ones((d, 1)), np.random.default_rng(0).random((d, 32)) ** 4])
    for _ in range(300):  # projected gradient descent on the sphere
        y = np.maximum(y - matrix @ y / (1.01 * values[-1]), 0)
        y /= np.linalg.norm(y, axis=0)
    forms = np.einsum("ij,ij->j", y, matrix @ y)
    return y[:, forms.argmin()] if forms.min() <= 0 else None


def check_tails(density: "Density") -> None:
    """Refuse a density whose mass does not fall along some ray towards infinity or a bound."""
    rng, line, d = np.random.default_rng(0), density.domain.line, len(density.names)
    directions = np.vstack([np.eye(d), -np.eye(d), rng.normal(size=(_RAYS, d))])
    # Rays start off the axes, where even a proper density may have a ridge of no volume.
    starts = rng.normal(size=directions.shape) / 2
    towards_bound = np.where(directions < 0, np.isfinite(line.low), np.isfinite(line.high))

    def log_mass(radius: float) -> np.ndarray:
        stretch = np.log1p(radius * np.abs(directions))
        u = starts + np.where(towards_bound, np.sign(directions) * stretch, radius * directions)
        z, log_slopes, _ = line.back(u)
        return density.log_q(z) + (log_slopes + stretch * ~towards_bound).sum(axis=1)

    with np.errstate(all="ignore"):
        peak = np.nan_to_num(log_mass(0.0), nan=-np.inf).max()
        near, far = map(log_mass, _RADII)
        rising = (far >= near - 0.1) & (far > peak - _NEGLIGIBLE)
    if rising.any():
        column = density.names[np.abs(directions[rising.argmax()]).argmax()]
        raise refusal(f"its density does not fall off fast enough along column {column!r}")
