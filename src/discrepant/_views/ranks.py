"""A few measurements of each row as features that ignore their scale."""

import numpy as np

from .._engine.jit import compiled
from .cells import normal_score

# Chebyshev spacing gives the tails the most points.
_SHARES = (1 - np.cos(np.pi * (np.arange(48) + 0.5) / 48)) / 2
_SLOTS = 64
# The standard deviation of max(z - 1, 0) for a normal z.
_TAIL_SPREAD = 0.26


@compiled
def _add_scores(measured: np.ndarray, grids: np.ndarray, scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    out = np.zeros((len(edges) - 1, len(grids), 3))
    for u in range(len(out)):
        for m in range(len(grids)):
            grid, score = grids[m], scores[m]
            total = low = high = 0.0
            for i in range(edges[u], edges[u + 1]):
                value, k = max(measured[i, m], grid[0]), 0
                for step in (32, 16, 8, 4, 2, 1):
                    k += step * (grid[k + step] <= value)
                z = score[k] + (score[k + 1] - score[k]) * (value - grid[k]) / (grid[k + 1] - grid[k])
                total += z
                low += max(-z - 1, 0.0)
                high += max(z - 1, 0.0)
            out[u, m, 0], out[u, m, 1], out[u, m, 2] = total, low / _TAIL_SPREAD, high / _TAIL_SPREAD
    return out


class RankFeatures:
    """Turns each measurement into its pooled normal score, and the two tails of that score."""

    def __init__(self, pooled: np.ndarray) -> None:
        quantiles = np.sort(pooled, axis=0)[(_SHARES * len(pooled)).astype(int)]
        # Unused slots are infinite, so that they are never passed and give a slope of zero.
        self.grids = np.full((pooled.shape[1], _SLOTS), np.inf)
        self.scores = np.zeros_like(self.grids)
        for m, column in enumerate(quantiles.T):
            values, which = np.unique(column, return_inverse=True)
            self.grids[m, : len(values)] = values
            self.scores[m, : len(values)] = np.bincount(which, normal_score(_SHARES)) / np.bincount(which)

    def sums(self, measured: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """[unit, measurement, 3]: the score, the low tail and the high tail."""
        return _add_scores(measured, self.grids, self.scores, edges)
