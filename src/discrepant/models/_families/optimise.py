"""Minimising a smooth loss, and judging honestly whether a minimum was reached."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from ..._progress import track

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# In a Hessian scaled to a unit diagonal, smaller eigenvalues belong to directions that change nothing.
FLAT = 1e-10
# On standardised columns, a loss below _BOTTOMLESS has no minimum, and one smaller in size than _VANISHED
# belongs to a density that has gone flat.
_BOTTOMLESS, _VANISHED = -1e12, 1e-30


def spectrum(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each parameter's natural unit, and the eigenvalues and eigenvectors of the Hessian in those units."""
    diagonal = np.abs(hessian.diagonal())
    unit = 1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, 1.0))
    return unit, *np.linalg.eigh((hessian + hessian.T) / 2 * unit * unit[:, None])


def newton(
    objective: Objective, hessian: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, max_iter: int
) -> tuple[np.ndarray, bool]:
    """Damped Newton steps, which do not depend on the parameters' units, and whether they converged."""
    value, gradient = objective(theta)
    damping = 1e-3
    for step in track(range(max_iter), "Fitting", max_iter):
        matrix = hessian(theta)
        if not np.isfinite(matrix).all() or value < _BOTTOMLESS or (step and abs(value) < _VANISHED):
            break
        unit, curvatures, axes = spectrum(matrix)
        slopes = (gradient * unit) @ axes
        # About twice the fall that remains. It is judged against the loss, since a fit that drifts towards
        # a flat density shrinks the loss and its gradient together.
        remaining = (slopes**2 / np.maximum(np.abs(curvatures), FLAT)).sum()
        saddle = curvatures[0] < -1e-5
        if remaining < 1e-14 * abs(value) and not saddle:
            return theta, True
        if saddle and remaining < 1e-6 * (1 + abs(value)):
            slopes[0] += np.copysign(0.1, slopes[0])
        while damping < 1e12:
            trial = theta - unit * (axes @ (slopes / (np.abs(curvatures) + damping)))
            trial_value, trial_gradient = objective(trial)
            if trial_value < value:
                break
            damping *= 8
        else:  # Round-off hides any further fall.
            return theta, bool(remaining < 1e-8 * abs(value) and not saddle)
        theta, value, gradient, damping = trial, trial_value, trial_gradient, max(damping / 8, FLAT)
    return theta, False


def quasi_newton(objective: Objective, theta: np.ndarray, max_iter: int) -> tuple[np.ndarray, bool]:
    """L-BFGS, for many parameters."""
    start = objective(theta)[0]

    def finite(theta: np.ndarray) -> tuple[float, np.ndarray]:
        # The line search gives up at an infinite value, but backs away from a merely bad one.
        value, gradient = objective(theta)
        return (value, gradient) if _BOTTOMLESS < value < np.inf else (start + 1 + abs(start), 0 * theta)

    options = {"maxiter": max_iter, "maxfun": 4 * max_iter + 40, "ftol": 1e-13, "gtol": 1e-8, "maxcor": 20}
    theta = optimize.minimize(finite, theta, jac=True, method="L-BFGS-B", options=options).x
    value, gradient = objective(theta)
    return theta, bool(np.abs(gradient * np.maximum(np.abs(theta), 1)).max() < 1e-4 * abs(value))
