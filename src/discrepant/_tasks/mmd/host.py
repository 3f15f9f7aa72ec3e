"""The steps of `mmd2`, `witness` and `mmd_test` that touch every row, for rows in NumPy arrays."""

from collections.abc import Sized
from typing import Any

import numpy as np

from ... import kernels
from ..._arguments import ceil_div, require_two_rows
from ..._engine.hardware import Hardware
from ..._engine.jit import declare_size
from ..._engine.median import median_distance
from ..._engine.tiles import Kernel, Tiles, evaluate
from ..._engine.workers import Threads
from ..._errors import InputError
from ..._inference.bins import Bins
from ..._inference.units import Units
from ..._table.numeric import numeric_samples

# The witness is evaluated in tiles of this shape, which fit in the processor's cache.
_WITNESS_POINTS, _WITNESS_ROWS = 128, 1024
# Getting k(row, row) means evaluating a whole square tile, so those tiles are small.
_TRACE_ROWS = 64


def checked_kernel(kernel: Kernel | None) -> Kernel:
    """Return the default kernel for None, and refuse what cannot be a kernel."""
    if kernel is None:
        return kernels.Gaussian()
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel must be an instance such as discrepant.kernels.Gaussian(), or a function of two "
            f"arrays of rows, not {kernel!r}."
        )
    return kernel


def resolve_kernel(kernel: Kernel | None, pooled: np.ndarray, threads: Threads) -> Kernel:
    """Apply the default, and turn a "median" bandwidth into a number."""
    return kernels._with_median(checked_kernel(kernel), lambda: median_distance(pooled, threads))


def require_pairs(x: Sized, y: Sized) -> None:
    """Refuse a sample of one row, since the unbiased estimate needs a pair of rows in each."""
    require_two_rows("x", len(x))
    require_two_rows("y", len(y))


class HostSamples:
    """Samples as 2-d arrays: x, y, and for the witness its points. `DeviceSamples` has the same methods."""

    def __init__(self, machine: Hardware, **samples: Any) -> None:
        self.machine, self.rows = machine, numeric_samples(**samples)
        self.x, self.y = self.rows[:2]
        self.sizes = len(self.x), len(self.y)
        declare_size(sum(map(len, self.rows)), self.x.shape[1])

    def pooled(self, kernel: Kernel | None) -> tuple[np.ndarray, Kernel]:
        """Return x above y in float64, and the kernel with its bandwidth fixed."""
        rows = np.concatenate([self.x, self.y], dtype=np.float64)
        return rows, resolve_kernel(kernel, rows, self.machine.threads)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return some pooled rows in float64."""
        return np.concatenate([self.x, self.y], dtype=np.float64)[rows]

    def parts(self, kernel: Kernel, biased: bool) -> tuple[Tiles, np.ndarray, np.ndarray, np.ndarray]:
        """Return tiles over the pooled rows, and for each part its size, 1 if it is in x, and its trace.

        A trace is the sum of k(row, row), which only the biased estimate needs. Here a part is a sample.
        """
        rows, kernel = self.pooled(kernel)
        traces = [_trace(kernel, part) if biased else 0.0 for part in np.split(rows, [len(self.x)])]
        return self.machine.tiles(kernel, rows), np.array(self.sizes), np.array([1, 0]), np.array(traces)

    def witness(self, kernel: Kernel) -> np.ndarray:
        """Return the witness at the rows of the third sample."""
        (rows, kernel), points = self.pooled(kernel), self.rows[2].astype(np.float64)
        weights = np.repeat([1 / len(self.x), -1 / len(self.y)], self.sizes)
        parts = [slice(start, start + _WITNESS_ROWS) for start in range(0, len(rows), _WITNESS_ROWS)]

        def at(kernel: Kernel, batch: np.ndarray) -> np.ndarray:
            return np.sum([evaluate(kernel, batch, rows[part]) @ weights[part] for part in parts], axis=0)

        batches = np.array_split(points, ceil_div(len(points), _WITNESS_POINTS))
        return np.concatenate(list(self.machine.threads.map(at, kernel, batches)))

    def deal(self, bins: Bins, n_resamples: int, rng: np.random.Generator) -> tuple[Bins, Units, np.ndarray]:
        """Deal the rows at random into bins. Return the bins, their units, and the rows sorted by unit."""
        x, y, units = self.x, self.y, bins.units(n_resamples, rng)
        order = units.order(self.sizes, rng)
        pooled = np.empty((len(order), x.shape[1]))

        def fill(part: slice) -> None:
            rows, in_x = order[part], order[part] < len(x)
            pooled[part][in_x], pooled[part][~in_x] = x[rows[in_x]], y[rows[~in_x] - len(x)]

        self.machine.threads.over_rows(fill, pooled.shape)
        return bins, units, pooled

    def tiles(self, kernel: Kernel, rows: np.ndarray, slack: float) -> tuple[Tiles, Kernel]:
        """Return tiles over pooled `rows`, and the kernel with its bandwidth fixed."""
        kernel = resolve_kernel(kernel, rows, self.machine.threads)
        return self.machine.tiles(kernel, rows, slack), kernel


def _trace(kernel: Kernel, rows: np.ndarray) -> float:
    if kernels._is_radial(kernel):
        return len(rows) * float(kernel.profile(0.0))
    parts = np.array_split(rows, ceil_div(len(rows), _TRACE_ROWS))
    return sum(np.trace(evaluate(kernel, part, part)) for part in parts)
