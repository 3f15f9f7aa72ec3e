"""The statistic for k samples: each mean's squared distance from the pooled mean, times its row count."""

import numpy as np

from .._engine.jit import compiled_or
from .statistic import Statistics

_SUMS_AT_ONCE = 2**17
_ROUND_OFF = 1e-5  # of float32 sums, relative to the size of their terms


def _plain_add_by_label(
    features: np.ndarray, labels: np.ndarray, squared: np.ndarray, out: np.ndarray
) -> None:
    members = (labels[:, None] == np.arange(out.shape[1])[:, None]).astype(np.float32)
    sums = (members.reshape(-1, len(features)) @ features).reshape(out.shape)
    np.multiply(sums, np.where(squared, sums, 1), out=out)


@compiled_or(_plain_add_by_label)
def _add_by_label(features: np.ndarray, labels: np.ndarray, squared: np.ndarray, out: np.ndarray) -> None:
    """Fill out[labelling, sample, feature] with each sample's sums, and square the features marked `squared`.

    Unlike a matrix product, this adds each unit once, so its cost hardly grows with the number of samples.
    """
    for b in range(len(labels)):
        out[b] = 0
        for u in range(len(features)):
            total, row = out[b, labels[b, u]], features[u]
            for f in range(len(row)):
                total[f] += row[f]
        for total in out[b]:
            for f in range(len(total)):
                total[f] *= total[f] if squared[f] else np.float32(1)


class Labellings:
    """The sample of each unit under each labelling, and the rows that each sample then has."""

    def __init__(self, labels: np.ndarray, sizes: np.ndarray) -> None:
        self.labels, self.count = np.ascontiguousarray(labels.T), int(labels.max()) + 1
        self.rows = np.array([np.bincount(labelling, sizes, self.count) for labelling in self.labels]).T

    def by_sample(self, centred: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray) -> Statistics:
        """Return each sample's term, as [block, kernel, sample, 1 + resample]. See `feature_forms`."""
        n_units, n_blocks, size = centred.shape
        # The diagonal is appended to the features, so that one product mixes the squares and subtracts it.
        features = np.concatenate([centred, diagonal], axis=2, dtype=np.float32).reshape(n_units, -1)
        weights = np.hstack([mixing, -np.eye(len(mixing))], dtype=np.float32)
        squared = np.tile(np.arange(weights.shape[1]) < size, n_blocks)
        terms = np.empty((len(mixing), len(self.labels), self.count, n_blocks), np.float32)
        step = max(_SUMS_AT_ONCE // (self.count * features.shape[1]), 1)
        room = np.empty((step, self.count, features.shape[1]), np.float32)
        for start in range(0, len(self.labels), step):
            labels, out = self.labels[start : start + step], terms[:, start : start + step]
            sums = room[: len(labels)]
            _add_by_label(features, labels, squared, sums)
            out[:] = (weights @ sums.reshape(-1, weights.shape[1]).T).reshape(out.shape)
        values = np.ascontiguousarray(terms.transpose(3, 0, 2, 1)) / np.maximum(self.rows, 1)
        tolerance = _ROUND_OFF * diagonal.sum(axis=0) / self.rows[:, 0].sum()
        return Statistics(values, np.repeat(tolerance[:, :, None], self.count, axis=2))

    def between(self, centred: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray) -> Statistics:
        """Return the sum of the samples' terms. For two, it is a multiple of MMD^2 up to diagonal terms."""
        values, tolerance = self.by_sample(centred, mixing, diagonal)
        return Statistics(values.sum(axis=2), tolerance.sum(axis=2))
