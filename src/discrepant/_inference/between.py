"""The statistic for many samples: each one's squared distance from the pooled mean, times its rows."""

import numpy as np

from .._engine.jit import compiled
from .statistic import Statistics

_SUMS_AT_ONCE = 2**19
# Of float32 sums, relative to the size of the terms.
_ROUND_OFF = 1e-5


@compiled
def _add_by_label(features: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """[labelling, sample, feature]. A unit goes to one sample, so more samples cost no more."""
    out = np.zeros((len(labels), count, features.shape[1]), np.float32)
    for b in range(len(labels)):
        for u in range(len(features)):
            total, row = out[b, labels[b, u]], features[u]
            for f in range(len(row)):
                total[f] += row[f]
    return out


class Labellings:
    """The sample of each unit under each labelling, and the rows that each sample then has."""

    def __init__(self, labels: np.ndarray, sizes: np.ndarray) -> None:
        self.labels, self.count = np.ascontiguousarray(labels.T), int(labels.max()) + 1
        self.rows = np.array([np.bincount(own, sizes, self.count) for own in self.labels]).T

    def by_sample(self, centred: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray) -> Statistics:
        """Each sample's term [block, kernel, sample, 1 + resample]. See `feature_forms`."""
        n_units, n_blocks, size = centred.shape
        features = np.hstack([centred.reshape(n_units, -1), diagonal.reshape(n_units, -1)], dtype=np.float32)
        terms = np.empty((len(self.labels), self.count, n_blocks, len(mixing)), np.float32)
        step = max(_SUMS_AT_ONCE // (self.count * features.shape[1]), 1)
        for start in range(0, len(terms), step):
            out = terms[start : start + step]
            sums = _add_by_label(features, self.labels[start : start + step], self.count)
            squares = np.square(sums[:, :, : n_blocks * size]).reshape(-1, size)
            out[:] = (squares @ mixing.T.astype(np.float32)).reshape(out.shape)
            out -= sums[:, :, n_blocks * size :].reshape(out.shape)
        values = np.ascontiguousarray(terms.transpose(2, 3, 1, 0)) / np.maximum(self.rows, 1)
        tolerance = _ROUND_OFF * diagonal.sum(axis=0) / self.rows[:, 0].sum()
        return Statistics(values, np.repeat(tolerance[:, :, None], self.count, axis=2))

    def between(self, centred: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray) -> Statistics:
        """The sum of those terms. For two samples it is a multiple of MMD^2, but for the diagonal."""
        values, tolerance = self.by_sample(centred, mixing, diagonal)
        return Statistics(values.sum(axis=2), tolerance.sum(axis=2))
