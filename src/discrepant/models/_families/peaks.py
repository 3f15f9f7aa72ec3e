"""Finding flexible fits that peak beyond the rows, or on a few outliers.

The loss sees only slopes at the rows, so it cannot object to such a peak.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

_ROWS, _CENTRES, _POINTS = 2000, 400, 3200
_NEIGHBOUR = 10
# The outskirts hold this share of the rows. A fit may put so much more of its mass there.
_SPARSE_SHARE, _SLACK = 0.03, 0.02

LogDensities = Callable[[np.ndarray], np.ndarray]  # rows -> [row, fit], from the smoothest fit on


class SpuriousPeaks:
    """Points on and around the standardised rows `z`, which are in random order."""

    def __init__(self, z: np.ndarray) -> None:
        rng, d, rows = np.random.default_rng(0), z.shape[1], z[:_ROWS]
        self.rows, self.outer = z[:1000], z[np.argsort(np.abs(z).max(axis=1))[-200:]]
        k = min(max(_NEIGHBOUR, len(rows) // 100), len(rows) - 1)

        def isolation(points: np.ndarray) -> np.ndarray:
            return np.partition(cdist(points, rows), k, axis=1)[:, k]

        radii = isolation(rows)
        sparse = np.argsort(radii)[-math.ceil(_SPARSE_SHARE * len(rows)) :]
        centres = np.r_[np.resize(np.arange(len(rows)), _CENTRES), np.resize(sparse, _CENTRES)]
        widths = (radii[centres] + 0.15) * rng.choice([0.5, 1, 2], len(centres)) / math.sqrt(d)
        centre_of = np.arange(_POINTS) % len(centres)
        self.points = rows[centres[centre_of]] + widths[centre_of, None] * rng.standard_normal((_POINTS, d))
        r2 = cdist(self.points, rows[centres], "sqeuclidean")
        self.log_proposal = logsumexp(-r2 / (2 * widths**2) - d * np.log(widths), axis=1, keepdims=True)
        self.in_outskirts = isolation(self.points) > radii[sparse[0]]

    def found(self, log_q: LogDensities, bandwidth: float) -> np.ndarray:
        """Return a mask of the fits that have a spurious peak."""
        return self._too_tall(log_q, bandwidth) | self._leaking(log_q)

    def _too_tall(self, log_q: LogDensities, bandwidth: float) -> np.ndarray:
        """Mark fits that rise, within the kernel's reach, far above their height at nearly every row."""
        rng, d = np.random.default_rng(0), self.rows.shape[1]
        starts = np.concatenate([np.resize(self.rows, (800, d)), np.resize(self.outer, (800, d))])
        reach = bandwidth / math.sqrt(d) * rng.choice([0.25, 0.5, 1, 2], (len(starts), 1))
        moved = starts + reach * rng.standard_normal(starts.shape)
        heights = log_q(np.concatenate([self.rows, self.outer, moved]))
        # The margin is what a Gaussian in d dimensions needs, and a little more.
        margin = 0.5 + 1.5 * math.sqrt(d)
        return heights.max(axis=0) > np.quantile(heights[: len(self.rows)], 0.95, axis=0) + margin

    def _leaking(self, log_q: LogDensities) -> np.ndarray:
        """Mark fits that put more mass in the outskirts than the rows do, and than a smoother fit does."""
        shares = softmax(log_q(self.points) - self.log_proposal, axis=0)[self.in_outskirts].sum(axis=0)
        return shares > np.maximum(np.minimum.accumulate(shares), _SPARSE_SHARE) + _SLACK
