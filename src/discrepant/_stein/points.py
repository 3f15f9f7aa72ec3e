"""A model's rows and gradients, in the coordinates where its Stein test runs.

Bounded columns are mapped onto the real line. With h = dz/du, the gradient there is h s + dh/dz, so the
plain Stein operator in u is the weighted operator in z, whose weight h vanishes at the bounds.
"""

from typing import NamedTuple

import numpy as np

from .._engine.spread import centre_and_scale
from .._errors import InputError
from ..models._density import Density


class SteinPoints(NamedTuple):
    rows: np.ndarray
    gradients: np.ndarray
    slopes: np.ndarray  # dz / d(rows): what multiplies a change in the model's gradient
    circular: bool


def points_of(density: Density, z: np.ndarray) -> SteinPoints:
    """Standardised rows z on the real line at unit spread, or on the circle as they are."""
    circular = density.domain.kind == "torus"
    rows, slopes, bend = z, np.ones_like(z), 0.0
    if not circular:
        line = density.domain.line
        u = line.forth(z)
        z, log_slopes, bend = line.back(u)
        centre, scale = centre_and_scale(u)
        rows, slopes, bend = (u - centre) / scale, np.exp(log_slopes) * scale, bend * scale
    with np.errstate(all="ignore"):
        gradients = slopes * density.grad(z) + bend
    if not np.isfinite(gradients).all():
        column = density.names[np.argwhere(~np.isfinite(gradients))[0, 1]]
        raise InputError(
            f"The model's gradient is not finite at some rows, in column {column!r}. "
            f"Remove rows outside the model's support, or make log_q smooth there."
        )
    return SteinPoints(rows, gradients, slopes, circular)


def whitened(points: SteinPoints) -> SteinPoints:
    """The same rows and gradients in coordinates where the rows are uncorrelated. `slopes` is not changed."""
    centred = points.rows - points.rows.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    spreads = np.sqrt(np.maximum(variances, 1e-8))
    return points._replace(rows=centred @ axes / spreads, gradients=points.gradients @ axes * spreads)
