"""The functions of `loops` and `gaussians` in plain NumPy, for small jobs. Those files describe them."""

import math
from typing import NamedTuple

import numpy as np

from .features import members, plain_unit_sums

# A ladder is a series of kernels, its rungs, each of half the last one's bandwidth and so its fourth power.
# Each squaring doubles the relative error, so the exponential is computed afresh this often.
RUNGS_PER_EXP = 4
# These keep the values short of the denormals, which would slow every later operation.
MOST_HALVINGS = 100.0
LEAST_SQUARE = 1e-18  # Its own square is still a normal float32.
_TILE_ROWS = 64  # Their kernels stay in the cache.


class Operands(NamedTuple):
    """A tile's squared distances are left @ right.T. The other fields are the arguments of `repair`."""

    left: np.ndarray
    right: np.ndarray
    limits: np.ndarray
    a: np.ndarray
    b: np.ndarray
    unit: float


def half_powers(r2: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return 2^(-rates[k] r2[i, j]) as [k, i, j]. Each rate is 4 times the last."""
    rungs, farthest = np.empty((len(rates), *r2.shape), r2.dtype), r2.max(initial=0)
    for k, (rung, rate) in enumerate(zip(rungs, rates, strict=True)):
        if k % RUNGS_PER_EXP == 0:  # NumPy vectorises `exp` on more machines than `exp2`.
            np.multiply(r2, rate * -math.log(2), out=rung)
            np.exp(rung.clip(-MOST_HALVINGS * math.log(2), 0, out=rung), out=rung)
        else:
            wider = rungs[k - 1]
            if rate * farthest > MOST_HALVINGS:
                wider = wider.clip(math.sqrt(LEAST_SQUARE), 1, out=rung)
            np.square(np.square(wider, out=rung), out=rung)
    return rungs


def add_values(
    values: np.ndarray, upper: bool, row_edges: np.ndarray, column_edges: np.ndarray, out: np.ndarray
) -> None:
    values = np.asarray(np.triu(values, 1) if upper else values, np.float64)
    out += plain_unit_sums(plain_unit_sums(values, row_edges).T, column_edges).T


def add_gaussians(
    operands: Operands,
    rates: np.ndarray,
    upper: bool,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    out: np.ndarray,
) -> None:
    r2 = operands.left @ operands.right.T
    if operands.limits.any():
        repair(r2, *operands[2:])
    values = half_powers(r2, rates)
    if upper:
        values *= ~np.tri(*r2.shape, dtype=np.bool_)
    out += members(row_edges, r2.dtype) @ values @ members(column_edges, r2.dtype).T


def find_nearest(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left @ right.T).argmin(axis=1)


def sum_landmarks(
    left: np.ndarray,
    right: np.ndarray,
    rates: np.ndarray,
    limits: np.ndarray,
    edges: np.ndarray,
    summed: int,
    finds_nearest: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sums = np.zeros((len(edges) - 1, len(rates), summed))
    densities = np.empty((len(rates), len(left)), left.dtype)
    nearest, columns = np.empty(len(left) if finds_nearest else 0, np.intp), np.ascontiguousarray(right.T)
    for first in range(0, len(left), _TILE_ROWS):
        rows = slice(first, min(first + _TILE_ROWS, len(left)))
        r2 = left[rows] @ columns
        values = half_powers(r2, rates)
        densities[:, rows] = np.vecdot(values, (r2 >= limits).astype(np.float32))
        low, high = edges.searchsorted(first, "right") - 1, edges.searchsorted(rows.stop)
        by_unit = members(edges[low : high + 1].clip(first, rows.stop), r2.dtype) @ values[:, :, :summed]
        sums[low:high] += by_unit.swapaxes(0, 1)
        if finds_nearest:
            nearest[rows] = r2.argmin(axis=1)
    return sums, densities, nearest


def repair(r2: np.ndarray, limits: np.ndarray, a: np.ndarray, b: np.ndarray, unit: float) -> None:
    i, j = np.divmod(np.flatnonzero(r2 < np.where(limits > 0, limits, -np.inf)[:, None]), r2.shape[1])
    r2[i, j] = centred_norms(a[i], b[j], unit)


def centred_norms(rows: np.ndarray, centre: np.ndarray, unit: float) -> np.ndarray:
    return np.square((rows - centre) * unit).sum(axis=1)


def fill_operands(
    rows: np.ndarray, centre: np.ndarray, unit: float, norms: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    centred = (rows - centre) * unit
    left[:, :-2], left[:, -2], left[:, -1] = -2 * centred, norms, 1
    right[:, :-2], right[:, -2], right[:, -1] = centred, 1, norms
