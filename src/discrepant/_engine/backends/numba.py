"""Block sums on the CPU: a matrix product for each tile, and a compiled loop over it."""

import math

import numpy as np

from ... import kernels
from ..._errors import InputError
from .. import gaussians, loops
from ..distances import Distances
from ..tiles import Kernel, Span, TiledKernel, Tiles, evaluate
from ..workers import Threads


def _block_sums(values: np.ndarray, a: Span, b: Span) -> np.ndarray:
    """Return `Tiles.sums` for one kernel, from its values [row of a, row of b]."""
    out = np.zeros((len(a.edges) - 1, len(b.edges) - 1))
    loops.add_values(np.ascontiguousarray(values), a.rows == b.rows, a.edges, b.edges, out)
    return out[None]


class GaussianTiles:
    """Gaussian kernels of bandwidth `widest`, half of it, a quarter and so on, all summed in one pass."""

    side = 1024

    def __init__(
        self,
        rows: np.ndarray,
        widest: float,
        count: int = 1,
        slack: float = 0.0,
        threads: Threads | None = None,
    ) -> None:
        self.kernel: Kernel = kernels.Gaussian(widest)
        self.rows, self.slack, self.count, self.width = rows, slack, count, rows.shape[1]
        self.distances = Distances(rows, widest / 2 ** (count - 1), slack, threads)
        self.rates = (4.0 ** np.arange(1 - count, 1) / math.log(2)).astype(self.distances.dtype)

    def sums(self, a: Span, b: Span) -> np.ndarray:
        out, upper = np.zeros((self.count, len(a.edges) - 1, len(b.edges) - 1)), a.rows == b.rows
        gaussians.add_gaussians(
            self.distances.operands(a.rows, b.rows), self.rates, upper, a.edges, b.edges, out
        )
        return out


class RadialTiles:
    """Any other function of distance, through its own formula.

    Distances stay in float64, because a square root magnifies their error near zero.
    """

    count, side = 1, 256

    def __init__(self, rows: np.ndarray, kernel: kernels._Radial, slack: float = 0.0) -> None:
        self.kernel, self.width = kernel, rows.shape[1]
        self.distances = Distances(rows, kernel._length())
        self.single = slack > 0 and isinstance(kernel, kernels._Scaled) and self.distances.limits.max() < 1e25

    def sums(self, a: Span, b: Span) -> np.ndarray:
        r2 = self.distances.tile(a.rows, b.rows)
        return _block_sums(self.kernel.profile(r2.astype(np.float32) if self.single else r2), a, b)


class CallableTiles:
    """A kernel known only as a function of two arrays of rows."""

    count, side = 1, 256

    def __init__(self, rows: np.ndarray, kernel: Kernel) -> None:
        self.rows, self.kernel = rows, kernel
        self.width = 64 * rows.shape[1]  # Its cost is unknown, so keep jobs short for Ctrl-C.
        # Only one triangle is summed, so the kernel must be symmetric. The two sizes differ, which also
        # exposes a function that pairs a[i] only with b[i].
        a, b = rows[:8], rows[1:8]
        try:
            forward, backward = evaluate(kernel, a, b), evaluate(kernel, b, a)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The kernel failed on arrays of shapes {a.shape} and {b.shape} ({error}). "
                "It must take two 2-d arrays and return the matrix of all their pairs."
            ) from error
        if np.abs(forward - backward.T).max() > 1e-4 * np.abs(forward).max():
            raise InputError("The kernel is not symmetric. Make k(a, b) equal the transpose of k(b, a).")

    def sums(self, a: Span, b: Span) -> np.ndarray:
        return _block_sums(evaluate(self.kernel, self.rows[a.rows], self.rows[b.rows]), a, b)


def tiles_for(kernel: Kernel, rows: np.ndarray, slack: float = 0.0, threads: Threads | None = None) -> Tiles:
    """Return the fastest tiles for `kernel` on the CPU. See `Distances` for `slack`."""
    if isinstance(kernel, TiledKernel):
        return kernel._tiles(rows, slack)
    if not kernels._is_radial(kernel):
        return CallableTiles(rows, kernel)
    if kernel._family == "gaussian":
        return GaussianTiles(rows, kernel._length(), slack=slack, threads=threads)
    return RadialTiles(rows, kernel, slack)
