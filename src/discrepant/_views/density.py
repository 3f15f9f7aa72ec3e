"""How crowded each row's surroundings are. Finds changes of spread, outliers, blur and collapse."""

import numpy as np

from .._engine.features import plain_unit_sums
from .._engine.jit import compiled_or
from .._engine.lanes import use_widest_vectors
from .base import Family, Pool, View, only
from .cells import normal_score
from .encoding import Batch, Space

# The quantiles between which normal scores are interpolated. Chebyshev spacing puts most in the tails.
_SHARES = (1 - np.cos(np.pi * (np.arange(48) + 0.5) / 48)) / 2
_TAIL_SPREAD = 0.26  # the standard deviation of max(z - 1, 0) for a normal z


def _plain_add_scores(
    measured: np.ndarray, grids: np.ndarray, scores: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    z = np.empty(measured.shape[::-1])
    for m, used in enumerate(np.isfinite(grids)):
        z[:, m] = np.interp(measured[m], grids[m, used], scores[m, used])
    low, high = (np.maximum(side - 1, 0) / _TAIL_SPREAD for side in (-z, z))
    return plain_unit_sums(np.stack([z, low, high], axis=2), edges)


@compiled_or(_plain_add_scores)
def _add_scores(measured: np.ndarray, grids: np.ndarray, scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Sum each measurement's normal score and its two tails by unit.

    A score is interpolated as a sum of ramps. They vectorise, and so take a fraction of a search's time.
    """
    use_widest_vectors()
    out, z = np.zeros((len(edges) - 1, len(grids), 3)), np.empty(measured.shape[1], np.float32)
    for m in range(len(grids)):
        z[:] = scores[m, 0]
        for k in range(np.count_nonzero(np.isfinite(grids[m])) - 1):
            start, length = grids[m, k], grids[m, k + 1] - grids[m, k]
            slope = np.float32((scores[m, k + 1] - scores[m, k]) / length)
            for i in range(len(z)):
                z[i] += slope * min(max(measured[m, i] - start, np.float32(0)), length)
        for u in range(len(out)):
            total = low = high = 0.0
            for i in range(np.uint64(edges[u]), np.uint64(edges[u + 1])):
                total += z[i]
                low += max(-z[i] - 1.0, 0.0)
                high += max(z[i] - 1.0, 0.0)
            out[u, m, 0], out[u, m, 1], out[u, m, 2] = total, low / _TAIL_SPREAD, high / _TAIL_SPREAD
    return out


class DensityView(View):
    """Each row's kernel density at several bandwidths, and its closeness to the centre, as normal scores."""

    families = (
        Family("density", only(0, 3), 1.1, 0.25),
        Family("sparse", only(1, 3), 0.7),
        Family("crowded", only(2, 3), 0.4),
    )

    def __init__(self, pool: Pool, space: Space) -> None:
        self.space, self.landmarks = space, pool.landmarks[space]
        self.rungs = pool.geometry[space].rungs(0.5, 0.5)
        measured = np.sort(self._measure(pool.rows), axis=1)
        self.grids = np.full((len(measured), len(_SHARES)), np.inf, np.float32)  # Unused places are infinite.
        self.scores = np.zeros(self.grids.shape)
        for m, quantiles in enumerate(measured[:, (_SHARES * measured.shape[1]).astype(int)]):
            values, which = np.unique(quantiles, return_inverse=True)
            self.grids[m, : len(values)] = values
            self.scores[m, : len(values)] = np.bincount(which, normal_score(_SHARES)) / np.bincount(which)

    def _measure(self, batch: Batch) -> np.ndarray:
        """Return [measurement, row]."""
        densities = batch.kernels(self.space, self.landmarks).densities[self.rungs]
        return np.vstack([np.log(densities + np.finfo(np.float32).tiny), batch.closeness])

    def sums(self, batch: Batch) -> np.ndarray:
        return _add_scores(self._measure(batch), self.grids, self.scores, batch.edges)

    def row_features(self, batch: Batch, blocks: np.ndarray, features: np.ndarray) -> np.ndarray:
        # The batch keeps its densities, which `by_row` would drop.
        each_row = np.arange(len(batch.values) + 1)
        return _add_scores(self._measure(batch), self.grids, self.scores, each_row)[:, blocks, features]
