"""Loops that use each squared distance as soon as it is made. `plain_loops` states them again in NumPy.

A distance is the product of a row of `left` and a row of `right`. A panel holds one lane's worth of the rows
of `right`, and a run of rows of `left` meets it. Both stay in the fastest cache, unlike a tile from BLAS.
"""

import numpy as np

from . import lanes, loops, plain_loops
from .jit import compiled, compiled_or
from .lanes import load, plus, room_for, store, times
from .plain_loops import RUNGS_PER_EXP, Operands

_RUN = 30  # rows, a multiple of six. Their sum has the precision of the rows, and then moves to float64.


@compiled
def _unit_of_rows(edges: np.ndarray) -> np.ndarray:
    unit = np.empty(edges[-1], np.intp)
    for u in range(len(edges) - 1):
        unit[edges[u] : edges[u + 1]] = u
    return unit


@compiled
def _fill_panel(right: np.ndarray, start: int, panel: np.ndarray) -> None:
    """Transpose the rows from `start` on into `panel` [axis, lane]. Spare lanes repeat the last row."""
    for j in range(panel.shape[1]):
        row = np.uint64(min(start + j, len(right) - 1))
        for axis in range(len(panel)):
            panel[axis, j] = right[row, axis]


@compiled
def _multiply(left: np.ndarray, first: int, panel: np.ndarray, out: np.ndarray) -> int:
    """Write the products of the run from row `first` on to `out` [row, lane], and return its length.

    Six rows at a time fill the registers, and each value of the panel is loaded once for all of them.
    """
    count, last = min(_RUN, len(left) - first), np.uint64(len(left) - 1)
    for r in range(0, count, 6):
        i = np.uint64(first + r)
        j, k, m = min(i + np.uint64(1), last), min(i + np.uint64(2), last), min(i + np.uint64(3), last)
        n, o = min(i + np.uint64(4), last), min(i + np.uint64(5), last)
        a = b = c = d = e = f = lanes.zero(left)
        for axis in range(len(panel)):
            values = load(panel, (axis, 0))
            a, b = plus(a, times(values, left[i, axis])), plus(b, times(values, left[j, axis]))
            c, d = plus(c, times(values, left[k, axis])), plus(d, times(values, left[m, axis]))
            e, f = plus(e, times(values, left[n, axis])), plus(f, times(values, left[o, axis]))
        store(out, (r, 0), a)
        store(out, (r + 1, 0), b)
        store(out, (r + 2, 0), c)
        store(out, (r + 3, 0), d)
        store(out, (r + 4, 0), e)
        store(out, (r + 5, 0), f)
    return count


@compiled
def _keep_nearest(r2: np.ndarray, start: int, least: np.ndarray, nearest: np.ndarray) -> None:
    """Update each row's `least` distance and its place, from a panel that begins at `start`."""
    for r in range(len(least)):
        distances = load(r2, (r, 0))
        low = lanes.least(distances)
        place = start + lanes.first_equal(distances, low)
        nearest[r] = place if low < least[r] else nearest[r]
        least[r] = min(low, least[r])


@compiled_or(plain_loops.find_nearest)
def find_nearest(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the first of the nearest rows of `right`, for each of `left`."""
    panel, r2 = room_for(left.shape[1], left), room_for(_RUN, left)
    least, nearest = np.full(len(left), np.inf, left.dtype), np.zeros(len(left), np.intp)
    for start in range(0, len(right), lanes.width(left)):
        _fill_panel(right, start, panel)
        for first in range(0, len(left), _RUN):
            _multiply(left, first, panel, r2)
            _keep_nearest(r2, start, least[first : first + _RUN], nearest[first : first + _RUN])
    return nearest


@compiled_or(plain_loops.sum_landmarks)
def sum_landmarks(
    left: np.ndarray,
    right: np.ndarray,
    rates: np.ndarray,
    limits: np.ndarray,
    edges: np.ndarray,
    summed: int,
    finds_nearest: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the values 2^(-rates[k] r2[i, j]) along both axes. Each rate is 4 times the last.

    Returns [unit, k, j] for the first `summed` columns, [k, i] over those in which r2[i, j] >= limits[j],
    and the result of `find_nearest`, which is empty unless it was asked for.
    """
    panel, r2, values = room_for(left.shape[1], left), room_for(_RUN, left), room_for(_RUN, left)
    width, unit = lanes.width(left), _unit_of_rows(edges)
    # Spare lanes have sums that are dropped, and a limit that no distance reaches.
    sums = np.zeros((len(edges) - 1, len(rates), summed + -summed % width))
    limits = np.append(limits, np.full(width, np.inf, left.dtype))
    densities = np.zeros((len(rates), len(left)), left.dtype)
    least = np.full(len(left) if finds_nearest else 0, np.inf, left.dtype)
    nearest = np.zeros(len(least), np.intp)
    for start in range(0, len(right), width):
        _fill_panel(right, start, panel)
        limit = load(limits, (start,))
        for first in range(0, len(left), _RUN):
            count, run = _multiply(left, first, panel, r2), slice(first, first + _RUN)
            _keep_nearest(r2, start, least[run], nearest[run])
            units = unit[run]
            for k in range(len(rates)):
                density, total, rate = densities[k, run], lanes.zero(left), rates[k]
                for r in range(count):
                    distances = load(r2, (r, 0))
                    if k % RUNGS_PER_EXP == 0:
                        value = lanes.half_power(times(distances, rate))
                    else:
                        value = lanes.fourth_power(load(values, (r, 0)))
                    store(values, (r, 0), value)
                    density[r] += lanes.total(lanes.kept_where_at_least(value, distances, limit))
                    if start < summed:
                        total = plus(total, value)
                        if r + 1 == count or units[r + 1] != units[r]:
                            lanes.add_to(sums, (units[r], k, start), total)
                            total = lanes.zero(left)
    return sums[:, :, :summed], densities, nearest


@compiled_or(plain_loops.add_gaussians)
def add_gaussians(
    operands: Operands,
    rates: np.ndarray,
    upper: bool,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Like `loops.add_values`, for out[k] and the values 2^(-rates[k] r2). Each rate is 4 times the last."""
    left, right, limits, a, b, scale = operands
    panel, r2, values = room_for(left.shape[1], left), room_for(_RUN, left), room_for(_RUN, left)
    width, needs_repair = lanes.width(left), limits.any()
    unit, places = _unit_of_rows(row_edges), load(np.arange(width).astype(left.dtype), (0,))
    totals = np.zeros((len(row_edges) - 1, len(rates), width))
    for start in range(0, len(right), width):
        _fill_panel(right, start, panel)
        stop = min(start + width, len(right))
        rows = left[:stop] if upper else left
        for first in range(0, len(rows), _RUN):
            count, units = _multiply(rows, first, panel, r2), unit[first:]
            if needs_repair:
                loops.repair(r2[:count], limits[first:], a[first:], b[start:stop], scale)
            crosses = upper and first + count > start
            for k in range(len(rates)):
                total, rate = lanes.zero(left), rates[k]
                for r in range(count):
                    if k % RUNGS_PER_EXP == 0:
                        value = lanes.half_power(times(load(r2, (r, 0)), rate))
                    else:
                        value = lanes.fourth_power(load(values, (r, 0)))
                    store(values, (r, 0), value)
                    if crosses:
                        value = lanes.kept_where_at_least(value, places, first + r + 1 - start)
                    total = plus(total, value)
                    if r + 1 == count or units[r + 1] != units[r]:
                        lanes.add_to(totals, (units[r], k, 0), total)
                        total = lanes.zero(left)
        low, high = np.searchsorted(column_edges, start, "right") - 1, np.searchsorted(column_edges, stop)
        edges = np.clip(column_edges[low : high + 1], start, stop) - start
        for u in range(unit[len(rows) - 1] + 1):
            for k in range(len(rates)):
                loops.flush(totals[u, k], edges, out[k, u, low:])
