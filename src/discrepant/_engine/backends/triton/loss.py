"""MMD^2 and its gradient in one fused pass over the pairs, laid out like FlashAttention."""

import torch
import triton
import triton.language as tl

from .... import kernels
from ...._arguments import ceil_div
from ...distances import CANCELS_NEAR
from ...loss import NEAR, Loss, PairWeights
from .pairs import products, profile, slope
from .points import FMA, DevicePoints, Formula, TileShape, is_roomy


@triton.jit(do_not_specialize=["m", "n"])
def _pulls(
    HIGH, LOW, NORMS, SETTINGS, GRADIENT, TOTALS, m, n, width,
    FAMILY: tl.constexpr, ORDER: tl.constexpr, SMOOTH: tl.constexpr, COUNT: tl.constexpr, SLOTS: tl.constexpr,
    PULL: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
    PART: tl.constexpr,
):  # fmt: skip
    """For a block of rows i and a part of the width: the sum over j != i of c_ij k'_ij (z_i - z_j).

    Rows before m are x's. SETTINGS holds the three weights c, the gradient's factor and COUNT rates.
    TOTALS[block] gets the sum of c k, the number of cancelled pairs, and each rate's sum of c t k'.
    """
    row, part = tl.program_id(0) * ROWS, tl.program_id(1) * PART + tl.arange(0, PART)
    i, slots = row + tl.arange(0, ROWS), tl.arange(0, SLOTS)
    norms = tl.load(NORMS + i)
    totals = tl.zeros([ROWS, SLOTS], tl.float64)
    # Slopes are held as shares of the largest so far, which float16 can hold however small they are.
    top = tl.full([ROWS], 1e-30, tl.float32)
    mass, pull = tl.zeros([ROWS], tl.float32), tl.zeros([ROWS, PART], tl.float32)
    for side in range(2):
        start, stop = side * m, m + side * (n - m)
        weight = tl.where(i < n, tl.load(SETTINGS + side + (i >= m).to(tl.int32)), 0)
        relative = (weight / -tl.load(SETTINGS + 1)).to(tl.float32)
        for column in range(start, stop, COLUMNS):
            j = column + tl.arange(0, COLUMNS)
            counted = (i[:, None] != j[None, :]) & (j < stop)[None, :]
            dot = products(HIGH, LOW, HIGH, LOW, row, tl.cast(column, tl.int32), PADDED, ROWS, COLUMNS, DEPTH)
            r2 = norms[:, None] + tl.load(NORMS + j)[None, :] - 2 * dot
            if not SMOOTH:
                close = (
                    counted
                    & (r2 < tl.load(SETTINGS + 4).to(tl.float32) * (norms[:, None] + 1))
                    & (i < n)[:, None]
                )
                totals += tl.where(
                    slots[None, :] == 1, tl.sum(close.to(tl.int32), 1).to(tl.float64)[:, None], 0
                )
                r2 = tl.maximum(r2, 1e-6)
            slopes = tl.zeros([ROWS, COLUMNS], tl.float32)
            for k in tl.static_range(COUNT):
                rate = tl.load(SETTINGS + 5 + k).to(tl.float32)
                value = profile(r2 * rate, FAMILY, ORDER)
                steep = tl.where(counted, slope(r2 * rate, value, FAMILY, ORDER) * rate, 0)
                slopes += steep
                value_sum, stretch = tl.sum(tl.where(counted, value, 0), 1), tl.sum(steep * r2, 1)
                totals += tl.where(slots[None, :] == 0, (value_sum * weight)[:, None], 0)
                totals += tl.where(slots[None, :] == 2 + k, (stretch * weight)[:, None], 0)
            if PULL:
                larger = tl.maximum(top, -tl.min(slopes, 1) * tl.abs(relative))
                shares = slopes * (relative * 1024 / larger)[:, None]
                mass = mass * (top / larger) + tl.sum(shares, 1)
                pull *= (top / larger)[:, None]
                top = larger
                high = shares.to(tl.float16)
                at = j.to(tl.int64)[:, None] * PADDED + part[None, :]
                others = tl.load(HIGH + at, (part < PADDED)[None, :], 0)
                pull = tl.dot((shares - high.to(tl.float32)).to(tl.float16), others, pull)
                pull = tl.dot(high, tl.load(LOW + at, (part < PADDED)[None, :], 0), pull)
                pull = tl.dot(high, others, pull)
    if PULL:
        at, present = (
            i.to(tl.int64)[:, None] * PADDED + part[None, :],
            (i < n)[:, None] & (part < width)[None, :],
        )
        z = tl.load(HIGH + at, present, 0).to(tl.float32) + tl.load(LOW + at, present, 0).to(tl.float32)
        factor = (top / 1024 * tl.load(SETTINGS + 3)).to(tl.float32)
        tl.store(
            GRADIENT + i.to(tl.int64)[:, None] * width + part[None, :],
            (mass[:, None] * z - pull) * factor[:, None],
            present,
        )
    if tl.program_id(1) == 0:
        tl.store(TOTALS + tl.program_id(0) * SLOTS + slots, tl.sum(totals, 0))


def _shape(padded: int, device: torch.device) -> tuple[TileShape, int]:
    """Return a program's tile, and how many columns of the gradient it computes."""
    part = min(triton.next_power_of_2(padded), 128 if is_roomy(device) else 64)
    return TileShape(64, 64, min(padded, 64), 4, 2), part


def fused_loss(
    kernel: kernels._Radial,
    points: DevicePoints,
    lengths: list[float],
    weights: PairWeights,
    with_gradient: bool,
) -> Loss | None:
    """Return the sum of the losses at `lengths`, or None for rows that float32 cannot resolve."""
    formula, (n, width) = Formula.of(kernel), points.rows.shape
    rates = [points.rate(formula, length) for length in lengths]
    far = isinstance(kernel, kernels._Scaled) and max(rates) * points.largest > NEAR * formula.factor
    if points.rows.dtype == torch.float64 or far or not all(map(points.resolves, rates)):
        return None
    shape, part = _shape(points.padded, points.rows.device)
    factor = -4 * weights.across * 2.0**points.exponent
    settings = [weights.within_x, weights.across, weights.within_y, factor, CANCELS_NEAR, *rates]
    slots, blocks = triton.next_power_of_2(2 + len(rates)), ceil_div(n, shape.rows)
    gradient = points.rows.new_empty((n if with_gradient else 0, width), dtype=torch.float32)
    totals = points.rows.new_empty((blocks, slots), dtype=torch.float64)
    _pulls[blocks, ceil_div(width, part) if with_gradient else 1](
        points.high, points.low, points.norms, totals.new_tensor(settings), gradient, totals,
        weights.m, n, width, formula.family, formula.order, kernel._smooth, len(rates), slots,
        with_gradient, points.padded, shape.rows, shape.columns, shape.depth, part,
        num_warps=shape.warps, num_stages=shape.stages, **FMA,
    )  # fmt: skip
    totals = totals.sum(dim=0)
    if not kernel._smooth and totals[1]:
        return None
    value = totals[0]
    if weights.biased:
        value = value + len(rates) * float(kernel.profile(0.0)) * (1 / weights.m + 1 / (n - weights.m))
    return Loss(value, gradient, -2 * totals[2 : 2 + len(rates)])
