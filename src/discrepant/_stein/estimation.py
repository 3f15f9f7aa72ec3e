"""What fitting does to a Stein statistic.

An error delta in the parameters adds J delta to each row's gradient, with J = ds/dtheta. The statistic, a
squared norm, then gains 2 a'delta + delta'M delta, where

    a_i = sum_l J_l' [k(x_i, x_l) s(x_i) + grad_{x_i} k(x_i, x_l)],    M = sum_{l,m} k(x_l, x_m) J_l' J_m.

Each resample gets the error that its own signs would have caused: the mean of the signed influences.
"""

from typing import Any, NamedTuple

import numpy as np

from .._engine.distances import Distances
from .._engine.workers import Threads
from .._progress import track
from .kernel import embed
from .points import Points

_PAIRS_AT_ONCE = 2**18


class FitError(NamedTuple):
    indices: list[np.ndarray]  # for each column, the parameters that its gradient depends on
    jacobians: list[np.ndarray]  # for each column, [row, those parameters]
    influence: np.ndarray  # [unit, parameter]: each unit's share of the error
    errors: np.ndarray  # [parameter, 1 + resample]


def unit_sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Add up the rows of each unit."""
    totals = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    return np.diff(totals[offsets], axis=0)


def fit_error(
    model: Any, z: np.ndarray, points: Points, offsets: np.ndarray, weights: np.ndarray
) -> FitError:
    """The errors when each unit's influence counts with `weights` [unit, 1 + resample]."""
    indices, jacobians = zip(*(model._jacobian(z, j) for j in range(z.shape[1])), strict=True)
    influence = unit_sums(model._influence(z), offsets) / len(z)
    scaled = [jacobian * points.slopes[:, j, None] for j, jacobian in enumerate(jacobians)]
    return FitError(list(indices), scaled, influence, influence.T @ weights)


def corrections(
    points: Points,
    bandwidths: np.ndarray,
    fit: FitError,
    offsets: np.ndarray,
    signs: np.ndarray,
    threads: Threads,
) -> np.ndarray:
    """[bandwidth, 1 + resample]: what the errors add to the signed sums of the Stein kernel."""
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

    height = max(_PAIRS_AT_ONCE // n, 64)
    strips = [slice(start, start + height) for start in range(0, n, height)]
    errors, added = fit.errors[np.concatenate(fit.indices)], []
    for bandwidth in track(bandwidths, "Allowing for the fit", len(bandwidths)):
        smoothed, a = map(np.vstack, zip(*threads.map(strip, bandwidth, strips), strict=True))
        total = 2 * unit_sums(a, offsets).T @ signs
        for part in parts:
            total[part] += jacobian[:, part].T @ smoothed[:, part] @ errors[part]
        added.append(np.einsum("pb,pb->b", total, errors))
    return np.array(added)
