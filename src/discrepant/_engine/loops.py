"""The compiled loops over one tile. `plain_loops` states them again in NumPy."""

import math
from typing import Any

import numpy as np

from . import plain_loops
from .jit import compiled, compiled_or, intrinsic
from .plain_loops import LEAST_SQUARED, MOST_HALVINGS, RUNGS_PER_EXP

# Column totals are kept in the tile's own precision for this many rows, then moved to float64.
_ROWS_PER_FLUSH = 32


def _exp2_coefficients(degree: int) -> list[float]:
    """Return a near-minimax polynomial for 2^f on [-1/2, 1/2], highest power first. It is 1 at 0."""
    nodes = np.cos(np.pi * (np.arange(degree) + 0.5) / degree) / 2
    slopes = np.linalg.solve(np.vander(nodes), np.expm1(nodes * math.log(2)) / nodes)
    return [*slopes.tolist(), 1.0]


@intrinsic
def _half_power(context: Any, t: Any) -> Any:
    """2^-t for t >= 0, in the precision of t. Unlike the C library's, it vectorises.

    Results stop at 2^-100, short of the denormals that would slow every later operation.
    """
    from llvmlite import ir

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, whole = arguments[0].type, ir.IntType(t.bitwidth)
        degree, fraction_bits, bias = (6, 23, 127) if t.bitwidth == 32 else (12, 52, 1023)
        limit = real(MOST_HALVINGS)
        power = builder.select(builder.fcmp_ordered("<", arguments[0], limit), arguments[0], limit)
        # Adding this constant rounds to a whole number and leaves it, biased, in the lowest bits.
        magic = real(2.0**fraction_bits + bias)
        # Any flag of our own keeps Numba from adding the one that would simplify the trick away.
        strict = ("nsz",)
        shifted = builder.fsub(magic, power, flags=strict)
        rest = builder.fsub(builder.fsub(magic, shifted, flags=strict), power, flags=strict)
        first, *others = _exp2_coefficients(degree)
        value, fused = real(first), ("contract",)
        for coefficient in others:
            value = builder.fadd(builder.fmul(value, rest, flags=fused), real(coefficient), flags=fused)
        scale = builder.shl(builder.bitcast(shifted, whole), whole(fraction_bits))
        return builder.fmul(value, builder.bitcast(scale, real), flags=fused)

    return t(t), generate


@intrinsic
def use_widest_vectors(context: Any) -> Any:
    """Let the calling loop use AVX-512, which LLVM otherwise avoids. It saves a quarter of the time."""
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` admits only attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


@compiled
def _flush(totals: np.ndarray, column_edges: np.ndarray, out: np.ndarray) -> None:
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
        _flush(totals, column_edges, out[a])


@compiled_or(plain_loops.add_gaussians)
def add_gaussians(
    r2: np.ndarray,
    rates: np.ndarray,
    upper: bool,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Like `add_values`, for out[k] and the values 2^(-rates[k] r2). Each rate is 4 times the last."""
    use_widest_vectors()
    totals = np.zeros((len(rates), r2.shape[1]), r2.dtype)
    rung = np.empty(r2.shape[1], r2.dtype)
    floor = r2.dtype.type(LEAST_SQUARED)
    for a in range(len(row_edges) - 1):
        for first in range(row_edges[a], row_edges[a + 1], _ROWS_PER_FLUSH):
            for i in range(first, min(first + _ROWS_PER_FLUSH, row_edges[a + 1])):
                start = i + 1 if upper else 0
                row = r2[i, start:]
                for k in range(len(rates)):
                    rate, total = rates[k], totals[k, start:]
                    if len(rates) == 1:
                        for j in range(len(row)):
                            total[j] += _half_power(abs(row[j]) * rate)
                    elif k % RUNGS_PER_EXP == 0:
                        for j in range(len(row)):
                            value = _half_power(abs(row[j]) * rate)
                            rung[j] = value
                            total[j] += value
                    else:
                        for j in range(len(row)):
                            value = rung[j] if rung[j] > floor else floor
                            value *= value
                            value *= value
                            rung[j] = value
                            total[j] += value
            for k in range(len(rates)):
                _flush(totals[k], column_edges, out[k, a])


@compiled_or(plain_loops.add_landmarks)
def add_landmarks(
    r2: np.ndarray,
    rates: np.ndarray,
    limits: np.ndarray,
    unit: np.ndarray,
    sums: np.ndarray,
    densities: np.ndarray,
) -> None:
    """Add the float32 values 2^(-rates[k] r2[i, j]) along both axes. Each rate is 4 times the last.

    sums[unit[i], k, j] takes the first columns, and densities[i, k] all in which r2[i, j] >= limits[j].
    """
    use_widest_vectors()
    totals, rung = np.zeros(sums.shape[1:], np.float32), np.empty(r2.shape[1], np.float32)
    floor, zero = np.float32(LEAST_SQUARED), np.float32(0)
    for i in range(len(r2)):
        row = r2[i]
        for k in range(len(rates)):
            rate, total, density = rates[k], totals[k], zero
            if k % RUNGS_PER_EXP == 0:
                for j in range(len(row)):
                    value = _half_power(abs(row[j]) * rate)
                    rung[j] = value
                    density += value if row[j] >= limits[j] else zero
            else:
                for j in range(len(row)):
                    value = rung[j] if rung[j] > floor else floor
                    value *= value
                    value *= value
                    rung[j] = value
                    density += value if row[j] >= limits[j] else zero
            densities[i, k] = density
            for j in range(len(total)):
                total[j] += rung[j]
        if (i + 1) % _ROWS_PER_FLUSH == 0 or i + 1 == len(r2) or unit[i + 1] != unit[i]:
            for k in range(len(rates)):
                total, out = totals[k], sums[unit[i], k]
                for j in range(len(total)):
                    out[j] += total[j]
                    total[j] = 0


@compiled_or(plain_loops.repair)
def repair(r2: np.ndarray, limits: np.ndarray, a: np.ndarray, b: np.ndarray, unit: float) -> None:
    """Recompute from differences each r2[i, j] below limits[i], where the matrix product cancelled."""
    for i in range(r2.shape[0]):
        limit, row = limits[i], r2[i]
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
