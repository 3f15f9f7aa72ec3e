"""Kernel principal components, each with unit variance. Finds fine structure inside clusters."""

import numpy as np

from .base import Family, Pool, View
from .encoding import Batch

_LANDMARKS = 128
_DIRECTIONS = 64
_FIT_ROWS = 1024


class Spectrum(View):
    families = (
        Family("leading components", 1.0 * (np.arange(_DIRECTIONS) < 16), 0.7),
        Family("all components", np.ones(_DIRECTIONS), 1.1),
    )

    def __init__(self, pool: Pool) -> None:
        self.landmarks, self.rungs = pool.landmarks["scaled"], pool.geometry["scaled"].rungs(1, 2)
        points = pool.rows.scaled[:_FIT_ROWS]
        values = self._kernels(points)
        values = values - values.mean(axis=1, keepdims=True)
        self.projections = np.zeros((len(values), values.shape[2], _DIRECTIONS))
        for kernel, projection in zip(values, self.projections, strict=True):
            variances, axes = np.linalg.eigh(kernel.T @ kernel / len(points))
            # Weaker directions hold mostly round-off.
            kept = np.flatnonzero(variances > max(1e-6 * variances[-1], 1e-9))[::-1][:_DIRECTIONS]
            projection[:, : len(kept)] = axes[:, kept] / np.sqrt(variances[kept])

    def _kernels(self, points: np.ndarray) -> np.ndarray:
        return self.landmarks.values(points, self.rungs, _LANDMARKS).astype(np.float64)

    def sums(self, batch: Batch) -> np.ndarray:
        return batch.kernels("scaled", self.landmarks).sums[:, self.rungs, :_LANDMARKS]

    def project(self, sums: np.ndarray) -> np.ndarray:
        return (sums.transpose(1, 0, 2) @ self.projections).transpose(1, 0, 2)

    def row_features(self, batch: Batch, blocks: np.ndarray, features: np.ndarray) -> np.ndarray:
        return (self._kernels(batch.scaled) @ self.projections)[blocks, :, features].T
