"""The median distance of `_engine.median`, from the same rows, without leaving the device."""

import torch
import triton
import triton.language as tl

from ...._arguments import ceil_div
from ...median import MEDIAN_ROWS
from .pairs import exact_pairs
from .points import FMA, DevicePoints, power_of_two

_TILE = 32


@triton.jit(do_not_specialize=["n"])
def _hashes(DATA, OUT, n, width, TILE: tl.constexpr):
    """`row_hashes`, with the top bit flipped so that signed integers sort alike."""
    i = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    total = tl.zeros([TILE], tl.uint64)
    for k in range(0, width, TILE):
        c = k + tl.arange(0, TILE)
        present = (i < n)[:, None] & (c < width)[None, :]
        values = tl.load(DATA + i[:, None] * width + c[None, :], present, 0).to(tl.float64)
        z = tl.where(values == 0, 0, values.to(tl.uint64, bitcast=True))
        z += (c + 1).to(tl.uint64)[None, :] * 0x9E3779B97F4A7C15
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        total += tl.sum(tl.where(present, z ^ (z >> 31), 0), 1)
    tl.store(OUT + i, (total ^ 0x8000000000000000).to(tl.int64, bitcast=True), i < n)


@triton.jit(do_not_specialize=["n", "exponent"])
def _squared_distances(DATA, OUT, n, width, exponent, TILE: tl.constexpr):
    """Write each pair i < j once, in the order of SciPy's `pdist`."""
    if tl.program_id(0) <= tl.program_id(1):
        i, j = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
        r2 = exact_pairs(DATA, i, j, n, width, power_of_two(exponent), True)
        before = n * i - (i + 1) * (i + 2) // 2
        tl.store(OUT + before[:, None] + j[None, :], r2, (i[:, None] < j[None, :]) & (j < n)[None, :])


def _median_of_pairs(rows: torch.Tensor, exponent: int) -> float | None:
    n, width = rows.shape
    r2 = rows.new_empty(n * (n - 1) // 2, dtype=torch.float64)
    _squared_distances[ceil_div(n, _TILE), ceil_div(n, _TILE)](rows, r2, n, width, exponent, _TILE, **FMA)
    r2 = r2.sort().values
    positive = int(torch.count_nonzero(r2))
    if not positive:
        return None
    middle = r2[len(r2) - positive :][(positive - 1) // 2 : positive // 2 + 1].tolist()
    return sum(value**0.5 for value in middle) / len(middle) * 2.0**-exponent


def median_distance(points: DevicePoints) -> float:
    """Return the median of the non-zero distances, or 1 if all rows are identical."""
    rows, (n, width) = points.rows, points.rows.shape
    if n <= MEDIAN_ROWS:
        return _median_of_pairs(rows, points.exponent) or 1.0
    hashes = rows.new_empty(n, dtype=torch.int64)
    _hashes[(ceil_div(n, _TILE),)](rows, hashes, n, width, _TILE, **FMA)
    order = hashes.argsort()
    chosen = order[torch.arange(n, 2 * MEDIAN_ROWS * n, 2 * n, device=rows.device) // (2 * MEDIAN_ROWS)]
    median = _median_of_pairs(rows[chosen], points.exponent)
    if median is None:  # The few rows that differ may all have been skipped.
        median = _median_of_pairs(rows[torch.cat([chosen, order[[0, -1]]])], points.exponent)
    return median or 1.0
