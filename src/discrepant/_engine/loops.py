"""The compiled loops that make a tile of distances and add it up. `plain_loops` states them in NumPy."""

import numpy as np

from . import plain_loops
from .jit import compiled, compiled_or


@compiled
def flush(totals: np.ndarray, column_edges: np.ndarray, out: np.ndarray) -> None:
    """Add each unit's `totals` to `out`, and clear them."""
    for b in range(len(column_edges) - 1):
        total = 0.0
        for j in range(np.uint64(column_edges[b]), np.uint64(column_edges[b + 1])):
            total += totals[j]
        out[b] += total
    for j in range(len(totals)):
        totals[j] = 0


@compiled_or(plain_loops.add_values)
def add_values(
    values: np.ndarray, upper: bool, row_edges: np.ndarray, column_edges: np.ndarray, out: np.ndarray
) -> None:
    """Add each block's sum of `values` to out[a, b]. With `upper`, only entries above the diagonal count."""
    totals = np.zeros(values.shape[1], np.float64)
    for a in range(len(row_edges) - 1):
        for i in range(row_edges[a], row_edges[a + 1]):
            start = i + 1 if upper else 0
            row, total = values[i, start:], totals[start:]
            for j in range(len(row)):
                total[j] += row[j]
        flush(totals, column_edges, out[a])


@compiled_or(plain_loops.repair)
def repair(r2: np.ndarray, limits: np.ndarray, a: np.ndarray, b: np.ndarray, unit: float) -> None:
    """Recompute from differences each r2[i, j] below limits[i], where the matrix product cancelled."""
    for i in range(r2.shape[0]):
        limit, row = limits[i], r2[i, : len(b)]
        if limit == 0:
            continue
        close = False
        for j in range(len(row)):
            close |= row[j] < limit
        if close:
            for j in range(len(row)):
                if row[j] < limit:
                    total = 0.0
                    for c in range(a.shape[1]):
                        total += ((a[i, c] - b[j, c]) * unit) ** 2
                    row[j] = total


@compiled_or(plain_loops.centred_norms)
def centred_norms(rows: np.ndarray, centre: np.ndarray, unit: float) -> np.ndarray:
    """Return |unit (row - centre)|^2 for each row."""
    norms = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for c in range(rows.shape[1]):
            total += ((rows[i, c] - centre[c]) * unit) ** 2
        norms[i] = total
    return norms


@compiled_or(plain_loops.fill_operands)
def fill_operands(
    rows: np.ndarray, centre: np.ndarray, unit: float, norms: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    """Write [-2a, |a|^2, 1] and [a, 1, |a|^2], so that one product of the two is the squared distance."""
    d = rows.shape[1]
    for i in range(len(rows)):
        for c in range(d):
            value = (rows[i, c] - centre[c]) * unit
            left[i, c], right[i, c] = -2 * value, value
        left[i, d], left[i, d + 1] = norms[i], 1
        right[i, d], right[i, d + 1] = 1, norms[i]
