"""The steps of `mmd2`, `witness` and `mmd_test` that touch every row, for rows in NumPy arrays."""

from collections.abc import Sized
from typing import Any

import numpy as np

from ... import kernels
from ..._arguments import ceil_div, require_two_rows
from ..._engine.hardware import Hardware
from ..._engine.median import median_distance
from ..._engine.tiles import Kernel, Tiles, evaluate
from ..._engine.workers import Threads
from ..._errors import InputError
from ..._table.numeric import numeric_samples

# A tile of the witness, which stays in the cache.
_WITNESS_POINTS, _WITNESS_ROWS = 128, 1024
# A kernel's diagonal costs a whole tile, so those tiles are small.
_TRACE_ROWS = 64


def checked_kernel(kernel: Kernel | None) -> Kernel:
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
    """The unbiased estimate needs a pair of rows in each sample."""
    require_two_rows("x", len(x))
    require_two_rows("y", len(y))


def pool_rows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Stack the samples in float64."""
    return np.concatenate([x, y], dtype=np.float64)


def pool_in_order(x: np.ndarray, y: np.ndarray, order: np.ndarray, threads: Threads) -> np.ndarray:
    """The stacked rows, permuted by `order`, in one copy."""
    pooled = np.empty((len(order), x.shape[1]))

    def fill(part: slice) -> None:
        rows, in_x = order[part], order[part] < len(x)
        pooled[part][in_x], pooled[part][~in_x] = x[rows[in_x]], y[rows[~in_x] - len(x)]

    threads.over_rows(fill, pooled.shape)
    return pooled


def sample_sums(
    x: np.ndarray, y: np.ndarray, kernel: Kernel, biased: bool, machine: Hardware
) -> tuple[Tiles, np.ndarray, np.ndarray, np.ndarray]:
    """For `mmd2`: tiles, and each sample's rows, whether it is x, and its sum of k(row, row) if wanted."""
    if not biased:
        require_pairs(x, y)
    pooled = pool_rows(x, y)
    kernel = resolve_kernel(kernel, pooled, machine.threads)
    traces = [_trace(kernel, rows) if biased else 0.0 for rows in np.split(pooled, [len(x)])]
    return machine.tiles(kernel, pooled), np.array([len(x), len(y)]), np.array([1, 0]), np.array(traces)


def _trace(kernel: Kernel, rows: np.ndarray) -> float:
    if kernels._is_radial(kernel):
        return len(rows) * float(kernel.profile(0.0))
    parts = np.array_split(rows, ceil_div(len(rows), _TRACE_ROWS))
    return sum(np.trace(evaluate(kernel, part, part)) for part in parts)


def witness(x: Any, y: Any, points: Any, kernel: Kernel | None, threads: Threads) -> np.ndarray:
    x, y, points = numeric_samples(x=x, y=y, points=points)
    pooled = pool_rows(x, y)
    weights = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    starts = range(0, len(pooled), _WITNESS_ROWS)

    def at(kernel: Kernel, some: np.ndarray) -> np.ndarray:
        parts = (slice(start, start + _WITNESS_ROWS) for start in starts)
        return np.sum([evaluate(kernel, some, pooled[part]) @ weights[part] for part in parts], axis=0)

    batches = np.array_split(points.astype(np.float64), ceil_div(len(points), _WITNESS_POINTS))
    return np.concatenate(list(threads.map(at, resolve_kernel(kernel, pooled, threads), batches)))
