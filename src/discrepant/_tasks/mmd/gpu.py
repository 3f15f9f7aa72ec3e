"""The steps of `mmd2`, `witness` and `mmd_test` that touch every row, for rows that stay on a GPU."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ... import kernels
from ..._arguments import ceil_div
from ..._engine.backends import ONLY_BUILT_IN, is_tensor
from ..._engine.backends.triton.median import median_distance
from ..._engine.backends.triton.points import DevicePoints
from ..._engine.backends.triton.tiles import TritonTiles, tile_shape
from ..._engine.tiles import Kernel
from ..._errors import InputError
from ..._inference.bins import Bins
from ..._inference.units import Units, count_splits, renumbered
from ..._table.numeric import numeric_samples

# A sample is summed in up to this many pieces, each of at least so many rows, to keep every core busy.
_PIECES, _PIECE_ROWS = 64, 512
# Fewer bins than this are left at their size, since one more or less would matter.
_FEWEST_ROUNDED = 32
_KEYS_AT_ONCE = 2**23


def _on_host(samples: dict[str, Any]) -> list[np.ndarray]:
    return numeric_samples(
        **{name: rows.cpu() if is_tensor(rows) else rows for name, rows in samples.items()}
    )


def _is_plain(sample: Any) -> bool:
    """Whether this is a dense tensor of floats with rows and columns."""
    dense = is_tensor(sample) and sample.layout == torch.strided
    return dense and sample.is_floating_point() and sample.ndim > 0 and sample.numel() > 0


class DeviceSamples:
    """Samples as 2-d tensors on one device. Anything but tensors of floats is read on the host first."""

    def __init__(self, device: torch.device, **samples: Any) -> None:
        self.given = samples
        rows = [sample.detach().reshape(len(sample), -1) for sample in samples.values() if _is_plain(sample)]
        if len(rows) < len(samples) or len({part.shape[1] for part in rows}) > 1:
            rows = [
                torch.from_numpy(np.require(array, requirements=["C", "W"])) for array in _on_host(samples)
            ]
        self.rows = [part.to(device) for part in rows]
        self.x, self.y = self.rows[:2]
        self.device, self.sizes = self.x.device, (len(self.x), len(self.y))

    def points(self, rows: torch.Tensor) -> DevicePoints:
        points = DevicePoints(rows)
        if not np.isfinite(points.largest):
            _on_host(self.given)  # This names the row and the column.
        points.require_finite()
        return points

    def slack(self) -> float:
        """Float64 rows are summed in float64, and others in float32."""
        return float(all(part.dtype != torch.float64 for part in self.rows))

    def ranks(self, corner: tuple[slice, slice]) -> Iterator[np.ndarray]:
        """`centred_ranks` of this corner of x and of y. On the host they take milliseconds."""
        for rows in (self.x, self.y):
            part = rows[corner]
            above = part[:, None] > part
            yield (above.sum(dim=1) - above.sum(dim=0)).cpu().numpy() / (2 * len(part))


def _resolved(kernel: Kernel, points: DevicePoints) -> kernels._BuiltIn:
    if not kernels._is_built_in(kernel):
        raise InputError(ONLY_BUILT_IN)
    return kernels._with_median(kernel, lambda: median_distance(points))


def _pieces(sizes: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows in each piece of the pooled samples, and whether it is x's."""
    counts = [min(ceil_div(size, _PIECE_ROWS), _PIECES) for size in sizes]
    pieces = [
        np.diff(np.arange(count + 1) * size // count) for size, count in zip(sizes, counts, strict=True)
    ]
    return np.concatenate(pieces), np.repeat([1, 0], counts)


def piece_sums(
    samples: DeviceSamples, kernel: Kernel
) -> tuple[TritonTiles, np.ndarray, np.ndarray, np.ndarray]:
    """For `mmd2`: tiles, and each piece's rows, whether it is x's, and its sum of k(row, row)."""
    points = samples.points(torch.cat(samples.rows))
    kernel, (sizes, in_x) = _resolved(kernel, points), _pieces(samples.sizes)
    if isinstance(kernel, kernels._Radial):
        traces = sizes * float(kernel.profile(0.0))
    else:
        norms = torch.linalg.vector_norm(points.rows, dim=1, dtype=torch.float64).square().cpu().numpy()
        traces = np.add.reduceat(kernel._of_products(norms, points.rows.shape[1]), sizes.cumsum() - sizes)
    return TritonTiles(kernel, points, slack=samples.slack()), sizes, in_x, traces


def witness(samples: DeviceSamples, kernel: Kernel) -> np.ndarray:
    """The witness at the third sample's rows. They are put first, since a row is paired with later ones."""
    x, y, at = samples.rows
    kernel, (sizes, in_x) = _resolved(kernel, samples.points(torch.cat([x, y]))), _pieces(samples.sizes)
    tiles = TritonTiles(kernel, samples.points(torch.cat([at, x, y])), slack=samples.slack())
    edges = torch.as_tensor(len(at) + np.r_[0, sizes.cumsum()], dtype=torch.int32, device=samples.device)
    weights = torch.as_tensor(np.where(in_x, 1 / len(x), -1 / len(y)), device=samples.device)
    parts = (slice(start, min(start + tiles.side, len(at))) for start in range(0, len(at), tiles.side))
    values = torch.cat([weights @ next(tiles.row_sums(part, edges)) for part in parts]).cpu().numpy()
    if not np.isfinite(values).all():
        raise InputError("The kernel returned NaN or infinity. Rescale the data, or change the kernel.")
    return values


def whole_tiles(bins: Bins, samples: DeviceSamples) -> Bins:
    """Bins of the nearest whole number of tiles, since part of a tile costs as much as all of it."""
    columns = tile_shape(samples.x.shape[1], samples.device).columns
    if bins.size < columns or bins.counts.min() < _FEWEST_ROUNDED:
        return bins
    size = columns * round(bins.size / columns)
    return replace(bins, size=size, counts=bins.counts * bins.size // size)


def _permuted(bins: Bins, n_resamples: int, source: torch.Generator, rng: np.random.Generator) -> Units:
    """`bins.units`, drawn on the device. On the host that takes several milliseconds."""
    sizes, sample, free = bins.layout()
    labels = np.repeat(sample.astype(np.uint8)[:, None], 1 + n_resamples, axis=1)
    moving = torch.as_tensor(labels[free, 0], device=source.device)
    step = max(_KEYS_AT_ONCE // len(moving), 1)
    for start in range(1, 1 + n_resamples, step):
        shape = min(step, 1 + n_resamples - start), len(moving)
        keys = torch.rand(shape, dtype=torch.float64, device=source.device, generator=source)
        labels[free, start : start + step] = moving[keys.argsort(dim=1)].T.contiguous().cpu().numpy()
    return renumbered(bins, sizes, labels, free, count_splits(bins.counts.tolist(), bool(free.all())), rng)


def binned_tiles(
    samples: DeviceSamples,
    kernel: Kernel,
    bins: Bins,
    n_resamples: int,
    slack: float,
    rng: np.random.Generator,
) -> tuple[TritonTiles, Units, Kernel]:
    """For `mmd_test`: tiles over the rows dealt into `bins`, their units, and the resolved kernel."""
    device, (m, n) = samples.device, samples.sizes
    source = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    units = _permuted(bins, n_resamples, source, rng)
    # Each sample's shuffled rows are cut into its bins, which then move to their places among the units.
    shuffled = torch.cat(
        [
            torch.randperm(m, generator=source, device=device),
            m + torch.randperm(n, generator=source, device=device),
        ]
    )
    sizes = bins.layout()[0]
    starts = (sizes.cumsum() - sizes)[np.argsort(units.locate.place[:-1])]
    moves, counts = torch.as_tensor(np.stack([starts - units.offsets[:-1], units.sizes]), device=device)
    order = shuffled[torch.arange(m + n, device=device) + moves.repeat_interleave(counts, output_size=m + n)]
    points = samples.points(torch.cat(samples.rows)[order])
    kernel = _resolved(kernel, points)
    return TritonTiles(kernel, points, slack=slack), units, kernel
