"""Rows on the device, made ready for its tensor cores, and the plan for a kernel on them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from .... import kernels
from ...._arguments import ceil_div
from ...._errors import InputError
from ...distances import CENTRE_ROWS, FLAT, OVERFLOW

# Rows of zeros follow the last one, so that whole tiles can be read without a mask.
_SPARE_ROWS, _SPLIT_ROWS = 256, 32
# A typical row's largest value is scaled to about this: far from float16's subnormals, and from its top.
_TYPICAL = 64.0
_FLOAT16_TOP, _HALF_ROUNDING = 65_000.0, 2.0**-11
# A truncating addition loses half of float32's last place: about this share of the sum.
_TRUNCATED = 4e-8
# Every launch asks for fused multiply-adds. Triton 3.9 warns that they will cease to be its default.
FMA = {"enable_fp_fusion": True}
# Tiles in three stages of the widest shape need this many bytes of shared memory.
_ROOMY = 200_000


class TileShape(NamedTuple):
    """The tile of one Triton program, and its launch settings."""

    rows: int
    columns: int
    depth: int
    warps: int
    stages: int


@cache
def is_roomy(device: torch.device) -> bool:
    """Whether the device has the shared memory of an H100."""
    return (
        device.type != "cuda"
        or torch.cuda.get_device_properties(device).shared_memory_per_block_optin >= _ROOMY
    )


def padded_width(width: int) -> int:
    """Return the width rounded up to whole steps of a matrix product."""
    return 16 if width <= 16 else 32 if width <= 32 else 64 * ceil_div(width, 64)


@triton.jit(do_not_specialize=["n"])
def _split(
    DATA,
    CENTRE,
    HIGH,
    LOW,
    NORMS,
    n,
    width,
    exponent,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    HALVES: tl.constexpr,
):
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    scale = power_of_two(exponent)
    norms = tl.zeros([ROWS], tl.float64)
    for k in range(0, PADDED, DEPTH):
        c = k + tl.arange(0, DEPTH)
        present = (i < n)[:, None] & (c < width)[None, :]
        values = tl.load(DATA + i[:, None] * width + c[None, :], present, 0).to(tl.float64)
        values = tl.where(
            present, (values - tl.load(CENTRE + c, c < width, 0).to(tl.float64)[None, :]) * scale, 0
        )
        single, at = values.to(tl.float32), i[:, None] * PADDED + c[None, :]
        if HALVES == 2:
            high = single.to(tl.float16)
            tl.store(LOW + at, (single - high.to(tl.float32)).to(tl.float16))
        else:
            # Rounding up or down at random keeps the errors of equal rows from adding up.
            noise = tl.randint(0, at).to(tl.int32) & (2**13 - 1)
            bits = (single.to(tl.int32, bitcast=True) + noise) >> 13 << 13
            high = bits.to(tl.float32, bitcast=True).to(tl.float16)
            values = high.to(tl.float64)
        tl.store(HIGH + at, high)
        norms += tl.sum(values * values, 1)
    tl.store(NORMS + i, norms)


@triton.jit
def power_of_two(exponent):
    """2^exponent in float64, built from its bits, since Triton passes a float in 32 of them."""
    return ((tl.cast(exponent, tl.int64) + 1023) << 52).to(tl.float64, bitcast=True)


class DevicePoints:
    """`rows`, less a centre and times 2^exponent, as two float16 halves.

    Their order must not depend on the labels. `largest` is the greatest squared norm, or NaN for bad values.
    """

    def __init__(self, rows: torch.Tensor, centred: bool = True) -> None:
        self.rows = rows.contiguous()
        n, width = rows.shape
        sample = rows[:: ceil_div(n, CENTRE_ROWS)].double()
        self.centre = sample.sort(dim=0).values[len(sample) // 2] if centred else sample.new_zeros(width)
        reaches = [
            reach for reach in (sample - self.centre).abs().amax(dim=1).tolist() if 0 < reach < math.inf
        ]
        typical = sorted(reaches)[len(reaches) // 2] if reaches else float((rows - self.centre).abs().max())
        self.exponent = max(min(math.frexp(_TYPICAL)[1] - math.frexp(typical)[1], 1000), -1000)
        self.padded = padded_width(width)
        stored = _SPLIT_ROWS * ceil_div(n + _SPARE_ROWS, _SPLIT_ROWS)
        self.high, self.low = rows.new_empty((2, stored, self.padded), dtype=torch.float16)
        self.largest = float(self.split(halves=2).max())

    def split(self, halves: int) -> torch.Tensor:
        """Store the rows as two halves, or rounded to the high one alone. Return their squared norms."""
        norms = self.rows.new_empty(len(self.high), dtype=torch.float64)
        _split[(len(norms) // _SPLIT_ROWS,)](
            self.rows, self.centre, self.high, self.low, norms, *self.rows.shape, self.exponent,
            self.padded, _SPLIT_ROWS, min(self.padded, 64), halves, **FMA,
        )  # fmt: skip
        self.norms = norms.float()
        return norms

    def rounding_error(self, sizes: Sequence[int], inverse_square: float) -> float:
        """Estimate how far one half alone moves the MMD^2 of samples of these sizes, if they differ grossly.

        `inverse_square` turns squared distances here into squared bandwidths.
        """
        rows = self.high[: len(self.rows)]
        squares = torch.linalg.vector_norm(rows, dim=0, dtype=torch.float32).square().cpu().numpy()
        squares *= _HALF_ROUNDING**2 * inverse_square / len(rows)
        return math.hypot(math.sqrt(squares.max() * sum(1 / size for size in sizes)), squares.sum() / 2)

    @classmethod
    def from_host(cls, rows: np.ndarray, device: torch.device, centred: bool = True) -> "DevicePoints":
        return cls(torch.tensor(np.ascontiguousarray(rows), device=device), centred)

    @property
    def fit_float16(self) -> bool:
        return self.largest < _FLOAT16_TOP**2

    def truncation(self) -> float:
        """Estimate the error that tensor cores add to a squared distance, which is large in clusters."""
        if self.padded <= 64:
            return 0.0
        sample = self.high[: len(self.rows) : ceil_div(len(self.rows), CENTRE_ROWS)].double()
        additions = 3 * self.padded // 16
        return additions * _TRUNCATED * float((sample @ sample.T).abs().mean())

    def require_finite(self) -> None:
        if not self.largest < 1e300:
            raise InputError(OVERFLOW)

    def rate(self, formula: "Formula", length: float) -> float:
        """Return the factor that turns squared distances here into the `t` of `pairs.profile`."""
        unit = 2.0**-self.exponent / length
        return formula.factor * unit * unit

    def resolves(self, rate: float) -> bool:
        """Whether float32 can hold t, and tell a typical pair's kernel from its value at zero."""
        return self.fit_float16 and FLAT < rate * _TYPICAL**2 * self.rows.shape[1] < 1e15


class Formula(NamedTuple):
    """A kernel in the terms of `pairs.profile`, where t = factor r^2 / bandwidth^2."""

    family: str
    order: int = 0
    factor: float = 1.0

    @classmethod
    def of(cls, kernel: kernels._BuiltIn) -> "Formula":
        if isinstance(kernel, kernels.Polynomial):
            return cls(kernel._family, kernel.degree)
        if isinstance(kernel, kernels.Matern):
            return cls(kernel._family, int(kernel.nu), 2 * kernel.nu)
        return cls(kernel._family, factor=1 / math.log(2) if kernel._family == "gaussian" else 1.0)
