"""Sums of a built-in kernel: for each row and each unit, and then by the rows' units."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import triton
import triton.language as tl

from .... import kernels
from ...._arguments import ceil_div
from ...._progress import track
from ...distances import CANCELS_FAR, CANCELS_NEAR, FAR
from ...tiles import Span
from .pairs import exact_pairs, products, profile
from .points import FMA, DevicePoints, Formula, TileShape, is_roomy, padded_width, power_of_two

# Squared distances below this, for each column, are blurred by float16's subnormals.
_BLURRED = 2.0**-10
# A polynomial's values differ too little for float32 where the centre is this many spreads from zero.
_OFF_CENTRE = 10.0
# The most that truncation may move a typical squared distance, in squared bandwidths.
_MOST_DRIFT = 1e-6
# The most that rounding the rows to one half may typically move the MMD^2.
_MOST_ROUNDING = 2.5e-7
_RESAMPLES_AT_ONCE = 4096


def tile_shape(width: int, device: torch.device, careful: bool = False) -> TileShape:
    """Choose a tile. `careful` ones use float64, which needs more registers, so they are smaller."""
    depth = min(padded_width(width), 64)
    if careful:
        return TileShape(64, 64, depth, 4, 2)
    if width <= 64:
        return TileShape(64, 64, depth, 4, 3)
    return TileShape(128, 128, 64, 8, 3) if is_roomy(device) else TileShape(128, 64, 32, 4, 3)


@triton.jit
def _tile_sums(
    DATA, HIGH, LOW, NORMS, LIMITS, row, column, stop, n, width, scale, rate, offset,
    FAMILY: tl.constexpr, ORDER: tl.constexpr, MODE: tl.constexpr, MASKED: tl.constexpr,
    PADDED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """Each row's sum over one tile. If MASKED, only the pairs i < j < stop count."""
    i, j = row + tl.arange(0, ROWS), column + tl.arange(0, COLUMNS)
    counted = (i[:, None] < j[None, :]) & (j < stop)[None, :]
    if MODE == "exact":
        t = exact_pairs(DATA, i, j, n, width, scale, FAMILY != "polynomial") * rate + offset
    else:
        dot = products(
            HIGH, LOW, HIGH, LOW, row, column, PADDED, ROWS, COLUMNS, DEPTH,
            MODE == "repair", 1 if MODE == "half" else 2,
        )  # fmt: skip
        single = rate.to(tl.float32)
        if FAMILY == "polynomial":
            t = dot * single + offset.to(tl.float32)
        else:
            ends = (tl.load(NORMS + i) * single)[:, None] + (
                tl.load(NORMS + column + tl.arange(0, COLUMNS)) * single
            )[None, :]
            t = dot * (-2 * single) + ends
            if MODE == "repair":
                cancelled = counted & (t < (tl.load(LIMITS + i) * single)[:, None]) & (i < n)[:, None]
                if tl.max(cancelled.to(tl.int32)) > 0:
                    t = (exact_pairs(DATA, i, j, n, width, scale, True) * rate).to(tl.float32)
    values = profile(t, FAMILY, ORDER)
    if MASKED:
        values = tl.where(counted, values, 0)
    return tl.sum(values, 1).to(tl.float64)


@triton.jit(do_not_specialize=["first_row", "n_rows", "n", "exponent"])
def _row_sums(
    DATA, HIGH, LOW, NORMS, LIMITS, SETTINGS, EDGES, OUT, first_row, n_rows, n, width, exponent,
    FAMILY: tl.constexpr, ORDER: tl.constexpr, MODE: tl.constexpr,
    PADDED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """OUT[unit, i - first_row]: the sum over the unit's rows j > i. Each cell has one writer."""
    row, unit = first_row + tl.program_id(0) * ROWS, tl.program_id(1)
    start, stop = tl.maximum(tl.load(EDGES + unit), row), tl.load(EDGES + unit + 1)
    scale, rate, offset = power_of_two(exponent), tl.load(SETTINGS), tl.load(SETTINGS + 1)
    # Whole tiles clear of the diagonal need no mask. They are counted back from the unit's end.
    clear = stop - tl.maximum(stop - tl.maximum(start, row + ROWS), 0) // COLUMNS * COLUMNS
    total = tl.zeros([ROWS], tl.float64)
    for column in tl.range(start, clear, COLUMNS, num_stages=1):
        total += _tile_sums(
            DATA, HIGH, LOW, NORMS, LIMITS, row, tl.cast(column, tl.int32), clear, n, width,
            scale, rate, offset, FAMILY, ORDER, MODE, True, PADDED, ROWS, COLUMNS, DEPTH,
        )  # fmt: skip
    for column in range(clear, stop, COLUMNS):
        total += _tile_sums(
            DATA, HIGH, LOW, NORMS, LIMITS, row, tl.cast(column, tl.int32), stop, n, width,
            scale, rate, offset, FAMILY, ORDER, MODE, False, PADDED, ROWS, COLUMNS, DEPTH,
        )  # fmt: skip
    at = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    tl.store(OUT + unit.to(tl.int64) * n_rows + at, total, at < n_rows)


@triton.jit(do_not_specialize=["n_lines", "n_rows", "n_units"])
def _add_by_unit(VALUES, EDGES, OUT, n_lines, n_rows, n_units, LINES: tl.constexpr, ROWS: tl.constexpr):
    """OUT[line, unit]: the sum of VALUES[line, row] over the unit's rows, in a fixed order."""
    unit, lines = tl.program_id(0), tl.program_id(1).to(tl.int64) * LINES + tl.arange(0, LINES)
    first = tl.load(EDGES)
    start, stop = tl.load(EDGES + unit) - first, tl.load(EDGES + unit + 1) - first
    total = tl.zeros([LINES, ROWS], tl.float64)
    for row in range(start, stop, ROWS):
        at = row + tl.arange(0, ROWS)
        present = (lines < n_lines)[:, None] & (at < stop)[None, :]
        total += tl.load(VALUES + lines[:, None] * n_rows + at[None, :], present, 0)
    tl.store(OUT + lines * n_units + unit, tl.sum(total, 1), lines < n_lines)


class TorchTiles(ABC):
    """Block sums that stay on the device until they are quadratic forms. Subclasses sum each row."""

    # With the 1,024 units that a side may hold, a tile's row sums then take 256 MB at most.
    side = 2**15
    count: int
    device: torch.device

    @abstractmethod
    def row_sums(self, rows: slice, edges: torch.Tensor) -> Iterator[torch.Tensor]:
        """For each kernel, [unit, row i]: the sum over the rows j > i from edges[unit] to edges[unit + 1]."""

    def _edges(self, span: Span) -> torch.Tensor:
        return torch.as_tensor((span.edges + span.rows.start).astype(np.int32), device=self.device)

    def _sums(self, rows: slice, row_edges: torch.Tensor, column_edges: torch.Tensor) -> torch.Tensor:
        across, down = len(column_edges) - 1, len(row_edges) - 1
        out = torch.empty((self.count, across, down), dtype=torch.float64, device=self.device)
        for rung, values in enumerate(self.row_sums(rows, column_edges)):
            _add_by_unit[down, ceil_div(across, 16)](
                values, row_edges, out[rung], across, values.shape[1], down, 16, 64, **FMA
            )
        return out.mT

    def sums(self, a: Span, b: Span) -> np.ndarray:
        return self._sums(a.rows, self._edges(a), self._edges(b)).cpu().numpy()

    def forms(self, spans: list[Span], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        on_device, edges = torch.as_tensor(weights, device=self.device), [self._edges(span) for span in spans]
        quadratic = on_device.new_zeros((self.count, weights.shape[1]), dtype=torch.float64)
        row_sums = on_device.new_zeros((self.count, len(weights)), dtype=torch.float64)
        for i in track(range(len(spans)), "Summing pairs", len(spans)):
            a, first = spans[i], spans[i].units.start
            panel = quadratic.new_zeros((self.count, len(a.edges) - 1, len(weights) - first))
            for b, column_edges in zip(spans[i:], edges[i:], strict=True):
                panel[:, :, b.units.start - first : b.units.stop - first] += self._sums(
                    a.rows, edges[i], column_edges
                )
            for start in range(0, weights.shape[1], _RESAMPLES_AT_ONCE):
                batch = slice(start, start + _RESAMPLES_AT_ONCE)
                right = on_device[first:, batch].double()
                quadratic[:, batch] += ((panel @ right) * right[: panel.shape[1]]).sum(dim=1)
            row_sums[:, a.units] += panel.sum(dim=2)
            row_sums[:, first:] += panel.sum(dim=1)
        return 2 * quadratic.cpu().numpy(), row_sums.cpu().numpy()


class TritonTiles(TorchTiles):
    """`kernel`, and `count` - 1 halvings of its bandwidth. See `Distances` for `slack`.

    Rows whose products would cancel are repaired, and those that float16 cannot hold are summed in float64.
    If the sums only serve an MMD^2 between samples of known `sizes`, and these are so large that rounding
    errors average out, the `points` are rounded to one half, which saves two products in three.
    """

    def __init__(
        self, kernel: kernels._BuiltIn, points: DevicePoints, count: int = 1, slack: float = 0.0,
        sizes: Sequence[int] = (),
    ) -> None:  # fmt: skip
        points.require_finite()
        self.count, self.width, self.device = count, points.rows.shape[1], points.rows.device
        self.formula, self.limits = Formula.of(kernel), points.norms
        if isinstance(kernel, kernels._Radial):
            self.points, offset = points, 0.0
            rates = [points.rate(self.formula, kernel._length() / 2**rung) for rung in range(count)]
            self.mode = self._radial_mode(kernel, rates, slack)
            inverse_square = rates[-1] / self.formula.factor
            if (
                self.mode == "plain"
                and sizes
                and points.rounding_error(sizes, inverse_square) < _MOST_ROUNDING
            ):
                self.mode = "half"
                points.split(halves=1)
        else:
            self.points, offset = DevicePoints(points.rows, centred=False), kernel.offset
            length = (kernel.scale or 1 / self.width) ** -0.5
            rates = [self.points.rate(self.formula, length)]
            self.mode = self._polynomial_mode(points, points.rate(self.formula, length), rates[0], offset)
        if not slack:
            self.mode = "exact"
        self.settings = torch.tensor(
            [[rate, offset] for rate in rates], dtype=torch.float64, device=self.device
        )

    def _radial_mode(self, kernel: kernels._Radial, rates: list[float], slack: float) -> str:
        points, blurred = self.points, _BLURRED * self.width
        if not (points.resolves(rates[0]) and points.resolves(rates[-1])):
            return "exact"
        near = FAR * slack * self.formula.factor / rates[-1] - blurred
        drift = points.truncation() * rates[-1] / self.formula.factor
        if kernel._smooth and points.largest <= near and drift <= _MOST_DRIFT * slack:
            return "plain"
        # The energy kernel has no bandwidth for a row to be far in.
        far = (points.norms > near) & isinstance(kernel, kernels._Scaled)
        limits = points.norms * torch.where(far, CANCELS_FAR, CANCELS_NEAR) + blurred
        self.limits = torch.where(far, limits, -torch.inf) if kernel._smooth else limits
        return "repair"

    def _polynomial_mode(self, centred: DevicePoints, centred_rate: float, rate: float, offset: float) -> str:
        spread = centred_rate * float(centred.norms[: len(centred.rows)].median())
        typical = rate * float(self.points.norms[: len(centred.rows)].median()) + offset
        extremes = np.array([typical, rate * self.points.largest + offset])
        in_range = (
            self.points.resolves(rate)
            and (np.abs(np.log10(extremes + 1e-300)) * self.formula.order < 25).all()
        )
        return "plain" if in_range and spread * _OFF_CENTRE**2 > typical else "exact"

    def row_sums(self, rows: slice, edges: torch.Tensor) -> Iterator[torch.Tensor]:
        points, n_rows = self.points, rows.stop - rows.start
        shape = tile_shape(self.width, self.device, careful=self.mode in ("repair", "exact"))
        out = torch.empty((len(edges) - 1, n_rows), dtype=torch.float64, device=self.device)
        for settings in self.settings:
            _row_sums[ceil_div(n_rows, shape.rows), len(out)](
                points.rows, points.high, points.low, points.norms, self.limits, settings, edges, out,
                rows.start, n_rows, len(points.rows), self.width, points.exponent,
                self.formula.family, self.formula.order, self.mode, points.padded,
                shape.rows, shape.columns, shape.depth, num_warps=shape.warps, num_stages=shape.stages, **FMA,
            )  # fmt: skip
            yield out
