"""Sums of the Stein kernel of the IMQ kernel on the real line. `_stein/kernel.py` has the formula."""

from collections.abc import Iterator

import numpy as np
import torch
import triton
import triton.language as tl

from ...._arguments import ceil_div
from ...distances import central_row
from .pairs import products
from .points import FMA, DevicePoints
from .tiles import TorchTiles

_TILE = 64
# Within this many of the narrowest squared bandwidth from the centre, products keep about four digits.
_NEAR = 1000.0


@triton.jit
def _exact_terms(X, S, i, j, n, width):
    """|x - y|^2, s(x)'s(y) and (s(x) - s(y))'(x - y), column by column in float64."""
    left, right = tl.minimum(i, n - 1).to(tl.int64) * width, tl.minimum(j, n - 1).to(tl.int64) * width
    r2 = tl.zeros([i.shape[0], j.shape[0]], tl.float64)
    a, b = r2, r2
    for c in range(width):
        step = tl.load(X + left + c)[:, None] - tl.load(X + right + c)[None, :]
        s_i, s_j = tl.load(S + left + c)[:, None], tl.load(S + right + c)[None, :]
        r2 += step * step
        a += s_i * s_j
        b += (s_i - s_j) * step
    return r2, a, b


@triton.jit(do_not_specialize=["first_row", "n_rows", "n"])
def _row_sums(
    X, X_HIGH, X_LOW, NORMS, S, S_HIGH, S_LOW, DOTS, SETTINGS, EDGES, OUT, first_row, n_rows, n, width,
    EXACT: tl.constexpr, COUNT: tl.constexpr, SLOTS: tl.constexpr,
    PADDED: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """OUT[bandwidth, unit, i - first_row]: the sum over the unit's rows j > i.

    SETTINGS holds what undoes the scaling of the three terms, and then COUNT rates.
    """
    row, unit = first_row + tl.program_id(0) * TILE, tl.program_id(1)
    start, stop = tl.maximum(tl.load(EDGES + unit), row), tl.load(EDGES + unit + 1)
    i, slots = row + tl.arange(0, TILE), tl.arange(0, SLOTS)
    totals = tl.zeros([TILE, SLOTS], tl.float64)
    for first in range(start, stop, TILE):
        column = tl.cast(first, tl.int32)
        j = column + tl.arange(0, TILE)
        if EXACT:
            r2, a, b = _exact_terms(X, S, i, j, n, width)
        else:
            r2 = tl.load(NORMS + i)[:, None] + tl.load(NORMS + j)[None, :]
            r2 -= 2 * products(X_HIGH, X_LOW, X_HIGH, X_LOW, row, column, PADDED, TILE, TILE, DEPTH)
            a = products(S_HIGH, S_LOW, S_HIGH, S_LOW, row, column, PADDED, TILE, TILE, DEPTH)
            b = tl.load(DOTS + i)[:, None] + tl.load(DOTS + j)[None, :]
            b -= products(S_HIGH, S_LOW, X_HIGH, X_LOW, row, column, PADDED, TILE, TILE, DEPTH)
            b -= products(X_HIGH, X_LOW, S_HIGH, S_LOW, row, column, PADDED, TILE, TILE, DEPTH)
            r2 = tl.abs(r2) * tl.load(SETTINGS).to(tl.float32)
            a *= tl.load(SETTINGS + 1).to(tl.float32)
            b *= tl.load(SETTINGS + 2).to(tl.float32)
        counted = (i[:, None] < j[None, :]) & (j < stop)[None, :]
        for k in tl.static_range(COUNT):
            rate = tl.load(SETTINGS + 3 + k).to(r2.dtype)
            value = tl.rsqrt(1 + rate * r2)
            steep = rate * value * value
            sums = tl.sum(tl.where(counted, value * (a + steep * (b + width - 3 * steep * r2)), 0), 1)
            totals += tl.where(slots[None, :] == k, sums.to(tl.float64)[:, None], 0)
    lines = (slots * tl.num_programs(1) + unit).to(tl.int64)
    at = i - first_row
    tl.store(
        OUT + lines[None, :] * n_rows + at[:, None], totals, (at < n_rows)[:, None] & (slots < COUNT)[None, :]
    )


class TritonSteinTiles(TorchTiles):
    """`SteinTiles` for float64 tensors. Sums come multiplied by `length` squared."""

    def __init__(self, rows: torch.Tensor, gradients: torch.Tensor, bandwidths: np.ndarray) -> None:
        self.count, self.width, self.device = len(bandwidths), rows.shape[1], rows.device
        self.length = float(np.sort(bandwidths)[len(bandwidths) // 2])
        # Centred before it is divided, so that large values keep their differences.
        self.x = x = DevicePoints((rows - central_row(rows)) / self.length, centred=False)
        self.s = s = DevicePoints(gradients * self.length, centred=False)
        x.require_finite()
        x_unit, s_unit = 2.0**-x.exponent, 2.0**-s.exponent
        rates = ((self.length / bandwidths) ** 2).tolist()
        near = x.largest * x_unit * x_unit * max(rates) <= _NEAR
        self.exact = not (near and x.resolves(x_unit * x_unit) and s.resolves(s_unit * s_unit))
        self.dots = torch.zeros_like(x.norms)  # each row's s(x)'x
        self.dots[: len(rows)] = (x.rows * s.rows).sum(dim=1) / x_unit / s_unit
        self.settings = x.rows.new_tensor([x_unit * x_unit, s_unit * s_unit, x_unit * s_unit, *rates])

    def row_sums(self, rows: slice, edges: torch.Tensor) -> Iterator[torch.Tensor]:
        x, s, n_rows = self.x, self.s, rows.stop - rows.start
        out = x.rows.new_empty((self.count, len(edges) - 1, n_rows))
        tile = _TILE // 2 if self.exact else _TILE
        _row_sums[ceil_div(n_rows, tile), len(edges) - 1](
            x.rows, x.high, x.low, x.norms, s.rows, s.high, s.low, self.dots, self.settings, edges, out,
            rows.start, n_rows, len(x.rows), self.width,
            self.exact, self.count, triton.next_power_of_2(self.count), x.padded, tile, min(x.padded, 32),
            num_stages=2, **FMA,
        )  # fmt: skip
        return iter(out)
