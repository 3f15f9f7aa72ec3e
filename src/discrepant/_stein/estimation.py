"""What fitting does to a Stein statistic.

An error delta in the parameters adds J delta to each row's gradient, with J = ds/dtheta. The statistic, a
squared norm, then gains 2 a'delta + delta'M delta, where

    a_i = sum_l J_l' [k(x_i, x_l) s(x_i) + grad_{x_i} k(x_i, x_l)],    M = sum_{l,m} k(x_l, x_m) J_l' J_m.

Each resample gets the error that its own signs would have caused: the mean of the signed influences.
"""

from typing import NamedTuple

import numpy as np

from .._engine.distances import Distances
from .._engine.features import unit_sums
from .._engine.workers import Threads
from .._progress import track
from ..models._density import RegularDensity
from .kernel import embed
from .points import SteinPoints
from .signs import Signs

# A strip of the kernel matrix stays in the cache, but is tall enough for an efficient product.
_PAIRS_AT_ONCE, _LEAST_HEIGHT = 2**18, 64
# How far to go towards a fit without each unit; 0.5 is like the HC2 covariance, and 1 like HC3. Where the
# interactions are bounded the influences have light tails, and the larger step would reject too seldom.
_LEAVE_OUT, _LEAVE_OUT_IF_BOUNDED = 0.75, 0.3


class FitInfluence(NamedTuple):
    indices: list[np.ndarray]  # for each column, the parameters that its gradient depends on
    jacobians: list[np.ndarray]  # for each column, [row, those parameters]
    influence: np.ndarray  # [unit, parameter]: each unit's share of the error
    signs: Signs  # what multiplies those shares

    @property
    def errors(self) -> np.ndarray:
        """[parameter, resample]"""
        return self.influence.T @ self.signs.values


def fit_error(
    density: RegularDensity, z: np.ndarray, points: SteinPoints, signs: Signs, training: np.ndarray
) -> FitInfluence:
    """At the rows z, the errors of a fit to as many `training` rows."""
    indices, jacobians = zip(*density.jacobians(z), strict=True)
    scaled = [jacobian * points.slopes[:, j, None] for j, jacobian in enumerate(jacobians)]
    return FitInfluence(
        list(indices), scaled, unit_sums(density.influence(training), signs.offsets) / len(z), signs
    )


def complete_fit(
    density: RegularDensity, z: np.ndarray, points: SteinPoints, fit: FitInfluence
) -> tuple[SteinPoints, SteinPoints, FitInfluence]:
    """For a model fitted to these rows: the points to test, and the points and errors to resample.

    A Newton step first completes the fit, in case z is only a part or a rounded copy of the training rows.
    Each unit has also drawn the fit towards itself, so its gradients understate the noise, as residuals do
    in a regression. For resampling they are moved back towards a fit without that unit.
    """
    solve, offsets = density.hessian_solver(z), fit.signs.offsets
    loss_weights = density.weight(z)[0] / np.maximum(points.slopes, 1e-150) ** 2
    unit = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))

    def moved(points: SteinPoints, fit: FitInfluence, steps: np.ndarray) -> tuple[SteinPoints, FitInfluence]:
        gradients, pulls = points.gradients.copy(), np.zeros_like(fit.influence)
        for j, (index, jacobian) in enumerate(zip(fit.indices, fit.jacobians, strict=True)):
            change = np.einsum("ip,ip->i", jacobian, steps[:, index][unit])
            gradients[:, j] += change
            pulls[:, index] += unit_sums(jacobian * (loss_weights[:, j] * change)[:, None], offsets)
        influence = fit.influence - solve(pulls) / len(z)
        return points._replace(gradients=gradients), fit._replace(influence=influence)

    observed, fit = moved(points, fit, np.broadcast_to(fit.influence.sum(axis=0), fit.influence.shape))
    share = _LEAVE_OUT_IF_BOUNDED if density.bounded_influence else _LEAVE_OUT
    return observed, *moved(observed, fit, -share * fit.influence)


def corrections(
    points: SteinPoints, bandwidths: np.ndarray, fit: FitInfluence, signs: Signs, threads: Threads
) -> np.ndarray:
    """[bandwidth, resample]: what the errors add to the signed sums of the Stein kernel."""
    n, widths = len(points.rows), [len(index) for index in fit.indices]
    jacobian, column = np.hstack(fit.jacobians), np.repeat(np.arange(len(widths)), widths)
    parts = [slice(stop - width, stop) for width, stop in zip(widths, np.cumsum(widths), strict=True)]
    # x - y, or sin(x - y) on circles, is p(x) q(y) - q(x) p(y).
    x = points.rows[:, column]
    p, q = (np.sin(x), np.cos(x)) if points.circular else (x, np.ones_like(x))
    with_p, with_q = p * jacobian, q * jacobian
    distances = Distances(embed(points.rows, points.circular), 1.0)

    def strip(bandwidth: float, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        inverse = 1 / (1 + distances.tile(rows, slice(None)) / bandwidth**2)
        k = np.sqrt(inverse)
        smoothed, slope = k @ jacobian, k * inverse
        drift = (q[rows] * (slope @ with_p) - p[rows] * (slope @ with_q)) / bandwidth**2
        return smoothed, points.gradients[rows][:, column] * smoothed + drift

    height = max(_PAIRS_AT_ONCE // n, _LEAST_HEIGHT)
    strips = [slice(start, start + height) for start in range(0, n, height)]
    errors, added = fit.errors[np.concatenate(fit.indices)], []
    for bandwidth in track(bandwidths, "Allowing for the fit", len(bandwidths)):
        smoothed, a = map(np.vstack, zip(*threads.map(strip, bandwidth, strips), strict=True))
        total = 2 * unit_sums(a, signs.offsets).T @ signs.values
        for part in parts:
            total[part] += jacobian[:, part].T @ smoothed[:, part] @ errors[part]
        added.append(np.einsum("pb,pb->b", total, errors))
    return np.array(added)
