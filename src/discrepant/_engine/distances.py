"""Squared distances, a tile at a time, at the speed of a matrix product and without its cancellation."""

import numpy as np

from .._arguments import ceil_div
from .._errors import InputError
from . import loops
from .plain_loops import Operands
from .tensors import sorted_along
from .workers import Threads

CENTRE_ROWS = 255
# In float32, a row this many squared lengths from the centre loses the distances to its neighbours.
FAR = 4.0
_MOST_FAR_ROWS = 0.1
# If all rows lie within this many squared lengths, the kernel varies too little for float32.
FLAT = 1e-3
# Squared distances below these shares of a row's squared norm are recomputed from differences: in float32
# for far rows, in float32 for any row under a square root, and in float64.
CANCELS_FAR, CANCELS_NEAR, CANCELS_64 = 0.25, 0.02, 1e-4

OVERFLOW = (
    "Some values lie so far from the rest, for this bandwidth, that their squares overflow. "
    "Remove them or take logarithms; `compare` takes such data as they are."
)


def central_row(rows: np.ndarray) -> np.ndarray:
    """Return the medians of a subsample. Centring on a mean would let one outlier cost all rows digits."""
    sample = sorted_along(rows[:: ceil_div(len(rows), CENTRE_ROWS)], 0)
    return sample[len(sample) // 2]


class Distances:
    """|a - b|^2 / length^2 between `rows`, whose order must not depend on the labels.

    `slack` is 0 for float64. At 1, float32 is used where a smooth kernel of bandwidth `length` then
    stays within about 1e-6; larger values allow that many times the error.
    """

    def __init__(
        self, rows: np.ndarray, length: float, slack: float = 0.0, threads: Threads | None = None
    ) -> None:
        threads = threads or Threads(1)
        self.rows = np.ascontiguousarray(rows, dtype=np.float64)
        self.unit = 1 / length
        centre = central_row(self.rows)
        norms = np.concatenate(
            threads.over_rows(
                lambda part: loops.centred_norms(self.rows[part], centre, self.unit), rows.shape
            )
        )
        if not norms.max() < 1e300:
            raise InputError(OVERFLOW)
        far = norms > FAR * slack
        single = slack > 0 and far.mean() <= _MOST_FAR_ROWS and FLAT < norms.max() < 1e30
        self.dtype = np.dtype(np.float32 if single else np.float64)
        self.limits = (norms * far * CANCELS_FAR if single else norms * CANCELS_64).astype(self.dtype)
        self.needs_repair = bool(self.limits.any())
        self.left, self.right = (np.empty((len(rows), rows.shape[1] + 2), self.dtype) for _ in range(2))

        def fill(part: slice) -> None:
            loops.fill_operands(
                self.rows[part], centre, self.unit, norms[part], self.left[part], self.right[part]
            )

        threads.over_rows(fill, rows.shape)

    def operands(self, rows: slice, columns: slice) -> Operands:
        a, b = self.rows[rows], self.rows[columns]
        return Operands(self.left[rows], self.right[columns], self.limits[rows], a, b, self.unit)

    def tile(self, rows: slice, columns: slice) -> np.ndarray:
        """Return squared distances between two ranges of rows. In float32 they may be slightly negative."""
        r2 = self.left[rows] @ self.right[columns].T
        if self.needs_repair:
            loops.repair(r2, self.limits[rows], self.rows[rows], self.rows[columns], self.unit)
        return r2
