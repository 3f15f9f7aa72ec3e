"""Gaussian kernels from rows to a few fixed points, the landmarks, in time linear in the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import gaussians
from .plain_loops import half_powers

# A tile of this many rows stays in the cache between the product that makes it and the loop that uses it.
_TILE_ROWS = 128
# Float32 cannot tell a squared distance from zero below this share of a squared norm, plus this floor.
_RESOLUTION, _FLOOR = 1e-4, 1e-6


class Points:
    """Fixed float32 points, laid out so that one matrix product gives the squared distances to them."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.norms = points, np.square(points).sum(axis=1)
        self.right = np.empty((len(points), points.shape[1] + 2), np.float32)
        self.right[:, :-2], self.right[:, -2], self.right[:, -1] = -2 * points, self.norms, 1

    def _left(self, rows: np.ndarray) -> np.ndarray:
        left = np.empty((len(rows), rows.shape[1] + 2), np.float32)
        left[:, :-2], left[:, -2], left[:, -1] = rows, 1, np.einsum("ij,ij->i", rows, rows)
        return left

    def squared_distances(self, rows: np.ndarray) -> np.ndarray:
        return self._left(rows) @ self.right.T

    def tiles(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each tile's first row, and its squared distances, which the next tile overwrites."""
        left = self._left(rows)
        size = max(_TILE_ROWS, rows.shape[1])  # For wide rows the product dominates, and needs large tiles.
        tile = np.empty((min(size, len(rows)), len(self.points)), np.float32)
        for start in range(0, len(rows), size):
            batch = left[start : start + size]
            yield start, np.matmul(batch, self.right.T, out=tile[: len(batch)])

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        return gaussians.find_nearest(self._left(rows), self.right)


class Kernels(NamedTuple):
    sums: np.ndarray  # [unit, bandwidth, landmark], for the first landmarks
    densities: np.ndarray  # [bandwidth, row]: the sum over all landmarks but the row itself
    nearest: np.ndarray  # [row]: the nearest landmark, if that was asked for


class Landmarks(Points):
    """The first `size` of the distinct `pooled` points, at bandwidths `widest`, half of it, and so on."""

    finds_nearest = False  # until a view asks for it

    def __init__(self, pooled: np.ndarray, size: int, summed: int, widest: float, count: int) -> None:
        super().__init__(pooled[:size])
        self.summed = min(summed, len(self.points))
        self.rates = (4.0 ** np.arange(count) / widest**2 / np.log(2)).astype(np.float32)
        # A landmark and its copies count for nothing in their own density. Otherwise narrow kernels would
        # measure which rows were picked, and which have a twin in the other sample.
        nearest, least = np.full(len(self.points), np.inf, np.float32), _RESOLUTION * self.norms + _FLOOR
        for _, r2 in self.tiles(pooled):
            np.putmask(r2, r2 <= least, np.inf)
            nearest = np.minimum(nearest, r2.min(axis=0))
        self.limits = np.maximum(nearest / 4, least).astype(np.float32)

    def values(self, rows: np.ndarray, rungs: slice, count: int) -> np.ndarray:
        """Return the kernels [bandwidth, row, landmark] for some bandwidths and the first landmarks."""
        return half_powers(self._left(rows) @ self.right[:count].T, self.rates[: rungs.stop])[rungs]

    def kernels(self, rows: np.ndarray, edges: np.ndarray) -> Kernels:
        """Sum the kernels by unit and by row. Unit u holds rows edges[u] to edges[u + 1]."""
        operands = self._left(rows), self.right, self.rates, self.limits
        return Kernels(*gaussians.sum_landmarks(*operands, edges, self.summed, self.finds_nearest))
