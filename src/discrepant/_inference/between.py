"""The statistic for k samples: each mean's squared distance from the pooled mean, times its row count."""

from typing import NamedTuple

import numpy as np

from .._engine.jit import compiled_or
from .._engine.lanes import use_widest_vectors
from .statistic import Statistics

_SUMS_AT_ONCE = 2**17
_ROUND_OFF = 1e-5  # of float32 sums, relative to the size of their terms


def _plain_add_by_label(
    features: np.ndarray, labels: np.ndarray, order: np.ndarray, squared: np.ndarray, out: np.ndarray
) -> None:
    members = (labels[:, None] == np.arange(out.shape[1])[:, None]).astype(np.float32)
    sums = (members.reshape(-1, len(features)) @ features).reshape(out.shape)
    np.multiply(sums, np.where(squared, sums, 1), out=out)


@compiled_or(_plain_add_by_label)
def _add_by_label(
    features: np.ndarray, labels: np.ndarray, order: np.ndarray, squared: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[labelling, sample, feature] with each sample's sums, and square the features marked `squared`.

    Unlike a matrix product, this adds each unit once, so its cost hardly grows with the number of samples.
    `order` sorts each labelling's units by sample, so that four can be added for one store.
    """
    use_widest_vectors()
    n_units, width = features.shape
    for b in range(len(labels)):
        units, i = order[b], 0
        for s in range(out.shape[1]):
            for f in range(width):
                out[b, s, f] = 0
            while i + 3 < n_units and labels[b, units[i + 3]] == s:
                t, u, v, w = units[i], units[i + 1], units[i + 2], units[i + 3]
                for f in range(width):
                    out[b, s, f] += (features[t, f] + features[u, f]) + (features[v, f] + features[w, f])
                i += 4
            while i < n_units and labels[b, units[i]] == s:
                u = units[i]
                for f in range(width):
                    out[b, s, f] += features[u, f]
                i += 1
            for f in range(width):
                out[b, s, f] *= out[b, s, f] if squared[f] else np.float32(1)


class Terms(NamedTuple):
    """Each sample's term in each block of features, and its sums along either."""

    between: Statistics  # [block, kernel, 1 + resample]; for two samples, MMD^2 up to a factor and a diagonal
    by_sample: Statistics  # [kernel, sample, 1 + resample]
    each: Statistics  # [block, kernel, sample, 1 + resample], with no blocks unless they were asked for


class Labellings:
    """The sample of each unit under each labelling, and the rows that each sample then has."""

    def __init__(self, labels: np.ndarray, sizes: np.ndarray) -> None:
        self.labels, self.count = np.ascontiguousarray(labels.T), int(labels.max()) + 1
        self.rows = np.array([np.bincount(labelling, sizes, self.count) for labelling in self.labels]).T
        self.order = np.argsort(self.labels, axis=1, kind="stable").astype(np.uint32)

    def terms(self, centred: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray, each: bool) -> Terms:
        """Return the samples' terms under each labelling. See `FeatureMMD` for the arguments."""
        (n_units, n_blocks, size), n_labellings = centred.shape, len(self.labels)
        # The diagonal is appended to the features, so that one product mixes the squares and subtracts it.
        features = np.concatenate([centred, diagonal], axis=2, dtype=np.float32).reshape(n_units, -1)
        weights = np.hstack([mixing, -np.eye(len(mixing))], dtype=np.float32)
        squared = np.tile(np.arange(weights.shape[1]) < size, n_blocks)
        inverse_rows, n_kept = 1 / np.maximum(self.rows.T, 1), n_blocks if each else 0
        between = np.empty((len(mixing), n_labellings, 1, n_blocks))
        by_sample = np.empty((len(mixing), n_labellings, self.count))
        kept = np.empty((len(mixing), n_labellings, self.count, n_kept), np.float32)
        step = max(_SUMS_AT_ONCE // (self.count * features.shape[1]), 1)
        room = np.empty((step, self.count, features.shape[1]), np.float32)
        for start in range(0, n_labellings, step):
            run = slice(start, start + step)
            sums = room[: len(self.labels[run])]
            _add_by_label(features, self.labels[run], self.order[run], squared, sums)
            mixed = (weights @ sums.reshape(-1, weights.shape[1]).T).reshape(-1, *sums.shape[:2], n_blocks)
            # They are added up while they are in the cache, since all of them would fill gigabytes.
            kept[:, run], mixed = mixed[..., :n_kept], mixed.astype(np.float64)
            between[:, run], by_sample[:, run] = inverse_rows[run, None] @ mixed, mixed @ np.ones(n_blocks)
        tolerance = _ROUND_OFF * diagonal.sum(axis=0) / self.rows[:, 0].sum()
        tolerances = np.repeat(tolerance[:, :, None], self.count, axis=2)
        return Terms(
            Statistics(np.ascontiguousarray(between[:, :, 0].transpose(2, 0, 1)), self.count * tolerance),
            Statistics(
                np.ascontiguousarray((by_sample * inverse_rows).swapaxes(1, 2)), tolerances.sum(axis=0)
            ),
            Statistics(
                np.ascontiguousarray(kept.transpose(3, 0, 2, 1)) * inverse_rows.T, tolerances[:n_kept]
            ),
        )
