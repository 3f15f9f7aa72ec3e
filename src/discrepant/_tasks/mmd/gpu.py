"""The steps of `mmd2`, `witness` and `mmd_test` that touch every row, for rows that stay on a GPU."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ... import kernels
from ..._arguments import ceil_div
from ..._engine.backends import ONLY_BUILT_IN
from ..._engine.backends.triton.median import median_distance
from ..._engine.backends.triton.points import DevicePoints
from ..._engine.backends.triton.tiles import TritonTiles, tile_shape
from ..._engine.tensors import is_plain_tensor, is_tensor
from ..._engine.tiles import Kernel
from ..._errors import InputError
from ..._inference.bins import Bins
from ..._inference.units import Units, count_splits, renumbered
from ..._table.numeric import numeric_samples

# To keep every core busy, a sample is summed in up to 64 parts of about 512 rows or more.
_PARTS, _PART_ROWS = 64, 512
# A sample with fewer bins than this keeps their size, since one bin more or less would matter.
_FEWEST_ROUNDED = 32
_KEYS_AT_ONCE = 2**23


def _on_host(samples: dict[str, Any]) -> list[np.ndarray]:
    return numeric_samples(
        **{name: rows.cpu() if is_tensor(rows) else rows for name, rows in samples.items()}
    )


class DeviceSamples:
    """`HostSamples` for 2-d tensors on one device. Anything but tensors of floats is read on the host."""

    def __init__(self, device: torch.device, **samples: Any) -> None:
        self.given = samples
        rows = [
            sample.detach().reshape(len(sample), -1) for sample in samples.values() if is_plain_tensor(sample)
        ]
        if len(rows) < len(samples) or len({part.shape[1] for part in rows}) > 1:
            rows = [
                torch.from_numpy(np.require(array, requirements=["C", "W"])) for array in _on_host(samples)
            ]
        self.rows = [part.to(device) for part in rows]
        self.x, self.y = self.rows[:2]
        self.device, self.sizes = self.x.device, (len(self.x), len(self.y))
        # Float64 rows are summed in float64, and others in float32.
        self.slack = float(all(part.dtype != torch.float64 for part in self.rows))

    def _points(self, rows: torch.Tensor) -> DevicePoints:
        points = DevicePoints(rows)
        if not np.isfinite(points.largest):
            _on_host(self.given)  # This raises the error that names the row and the column.
        points.require_finite()
        return points

    def take(self, rows: np.ndarray) -> torch.Tensor:
        return torch.cat(self.rows)[torch.as_tensor(rows, device=self.device)]

    def parts(self, kernel: Kernel, biased: bool) -> tuple[TritonTiles, np.ndarray, np.ndarray, np.ndarray]:
        rows, (sizes, in_x) = torch.cat(self.rows), _cut(self.sizes)
        tiles, kernel = self.tiles(kernel, rows, self.slack)
        if isinstance(kernel, kernels._Radial):
            return tiles, sizes, in_x, sizes * float(kernel.profile(0.0))
        norms = torch.linalg.vector_norm(rows, dim=1, dtype=torch.float64).square().cpu().numpy()
        traces = np.add.reduceat(kernel._of_products(norms, rows.shape[1]), sizes.cumsum() - sizes)
        return tiles, sizes, in_x, traces

    def witness(self, kernel: Kernel) -> np.ndarray:
        (x, y, at), (sizes, in_x) = self.rows, _cut(self.sizes)
        kernel = _resolved(kernel, self._points(torch.cat([x, y])))
        # The points go first, since tiles pair a row only with later rows.
        tiles = TritonTiles(kernel, self._points(torch.cat([at, x, y])), slack=self.slack)
        edges = torch.as_tensor(len(at) + np.r_[0, sizes.cumsum()], dtype=torch.int32, device=self.device)
        weights = torch.as_tensor(np.where(in_x, 1 / len(x), -1 / len(y)), device=self.device)
        parts = (slice(start, min(start + tiles.side, len(at))) for start in range(0, len(at), tiles.side))
        values = torch.cat([weights @ next(tiles.row_sums(part, edges)) for part in parts]).cpu().numpy()
        if not np.isfinite(values).all():
            raise InputError("The kernel returned NaN or infinity. Rescale the data, or change the kernel.")
        return values

    def deal(self, bins: Bins, n_resamples: int, rng: np.random.Generator) -> tuple[Bins, Units, Any]:
        device, (m, n) = self.device, self.sizes
        # Part of a tile costs as much as all of it, so a bin is rounded to a whole number of tiles.
        columns = tile_shape(self.x.shape[1], device).columns
        if bins.size >= columns and bins.counts.min() >= _FEWEST_ROUNDED:
            size = columns * round(bins.size / columns)
            bins = replace(bins, size=size, counts=bins.counts * bins.size // size)
        source = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
        units = _permuted(bins, n_resamples, source, rng)
        # Each sample's shuffled rows are cut into its bins, which then move to their places among the units.
        of_x, of_y = (torch.randperm(size, generator=source, device=device) for size in (m, n))
        sizes = bins.layout()[0]
        starts = (sizes.cumsum() - sizes)[np.argsort(units.locate.place[:-1])]
        moves, counts = torch.as_tensor(np.stack([starts - units.offsets[:-1], units.sizes]), device=device)
        places = torch.arange(m + n, device=device) + moves.repeat_interleave(counts, output_size=m + n)
        return bins, units, torch.cat(self.rows)[torch.cat([of_x, m + of_y])[places]]

    def tiles(self, kernel: Kernel, rows: torch.Tensor, slack: float) -> tuple[TritonTiles, kernels._BuiltIn]:
        points = self._points(rows)
        kernel = _resolved(kernel, points)
        return TritonTiles(kernel, points, slack=slack, sizes=self.sizes), kernel


def _resolved(kernel: Kernel, points: DevicePoints) -> kernels._BuiltIn:
    if not kernels._is_built_in(kernel):
        raise InputError(ONLY_BUILT_IN)
    return kernels._with_median(kernel, lambda: median_distance(points))


def _cut(sizes: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Cut the pooled samples into parts. Return the size of each, and 1 if it is in x."""
    counts = [min(ceil_div(size, _PART_ROWS), _PARTS) for size in sizes]
    parts = [np.diff(np.arange(count + 1) * size // count) for size, count in zip(sizes, counts, strict=True)]
    return np.concatenate(parts), np.repeat([1, 0], counts)


def _permuted(bins: Bins, n_resamples: int, source: torch.Generator, rng: np.random.Generator) -> Units:
    """Return what `bins.units` does, but draw on the device, which saves several milliseconds."""
    sizes, sample, free = bins.layout()
    labels = np.repeat(sample.astype(np.uint8)[:, None], 1 + n_resamples, axis=1)
    moving = torch.as_tensor(labels[free, 0], device=source.device)
    step = max(_KEYS_AT_ONCE // len(moving), 1)
    for start in range(1, 1 + n_resamples, step):
        shape = min(step, 1 + n_resamples - start), len(moving)
        keys = torch.rand(shape, dtype=torch.float64, device=source.device, generator=source)
        labels[free, start : start + step] = moving[keys.argsort(dim=1)].T.contiguous().cpu().numpy()
    return renumbered(bins, sizes, labels, free, count_splits(bins.counts.tolist(), bool(free.all())), rng)
