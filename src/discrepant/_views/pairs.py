"""Products of two columns' scores. Finds a changed dependence, monotone or not."""

import numpy as np

from .._engine.features import plain_unit_sums
from .._engine.jit import compiled_or
from .base import Family, Pool, View, inverse_spread, only
from .encoding import Batch

MOST_PAIRS = 512
_SCREENED_TOGETHER = 2048
_FIT_ROWS = 2048
_SIZE = 5
# The two factors of each product: 0 is the score, 1 its size, and 2 the score times the trend.
_FIRST_FACTOR, _SECOND_FACTOR = np.array([[0, 1, 0, 1, 0], [0, 0, 1, 1, 2]])
_ROWS_PER_FLUSH = 512  # So many rows are summed in float32 before they join a float64 total.
# The standard deviation of tanh(z) for a normal z.
_TANH_SPREAD = 0.625


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) * inverse_spread(values)


def screen(pool: Pool, most: int) -> np.ndarray:
    """Return [pair, 2]: the pairs of scores that depend most on each other in the pool, strongest first.

    A correlation that flips its sign pools to zero, but the absolute scores are still correlated.
    """
    scores, sources = pool.rows.scores[:_FIT_ROWS], pool.encoding.scores.sources
    pairs, strengths = [np.empty((0, 2), np.int64)], [np.empty(0, np.float32)]
    # Very wide tables are screened in runs of columns, which keeps the cost linear.
    for start in range(0, len(sources), _SCREENED_TOGETHER):
        run = slice(start, start + _SCREENED_TOGETHER)
        values, sizes = _standardised(scores[:, run]), _standardised(np.abs(scores[:, run]))
        strength = np.maximum(np.abs(values.T @ values), sizes.T @ sizes)
        strength[sources[run, None] >= sources[run]] = -1
        cut = max(strength.size - most, 0)
        first, second = np.nonzero(strength >= max(np.partition(strength, cut, axis=None)[cut], 0))
        pairs.append(np.c_[first, second] + start)
        strengths.append(strength[first, second])
    return np.concatenate(pairs)[np.argsort(-np.concatenate(strengths), kind="stable")[:most]]


def _products(
    scores: np.ndarray, sizes: np.ndarray, trend: np.ndarray, pairs: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Return [i, row]: the product `features[i]` of `pairs[i]`, numbered as in `_add_products`."""
    factors = np.concatenate([scores, sizes, scores * trend])
    products = factors.take(pairs[:, 0] + len(scores) * _FIRST_FACTOR[features], axis=0)
    products *= factors.take(pairs[:, 1] + len(scores) * _SECOND_FACTOR[features], axis=0)
    return products


def _plain_add_products(
    scores: np.ndarray, sizes: np.ndarray, trend: np.ndarray, pairs: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    a, b, size_a, size_b = (form.T.take(side, axis=1) for form in (scores, sizes) for side in pairs.T)
    out = np.empty((len(edges) - 1, len(pairs), _SIZE))
    factors = (a, b), (size_a, b), (a, size_b), (size_a, size_b), (a * b, trend[:, None])
    for f, (first, second) in enumerate(factors):
        out[:, :, f] = plain_unit_sums(first * second, edges)
    return out


@compiled_or(_plain_add_products)
def _add_products(
    scores: np.ndarray, sizes: np.ndarray, trend: np.ndarray, pairs: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Sum each pair's products by unit. `scores` and their absolute `sizes` are [variable, row]."""
    out = np.zeros((len(edges) - 1, len(pairs), _SIZE))
    for u in range(len(out)):
        for start in range(edges[u], edges[u + 1], _ROWS_PER_FLUSH):
            rows = slice(start, min(start + _ROWS_PER_FLUSH, edges[u + 1]))
            trends = trend[rows]
            for p in range(len(pairs)):
                first, second = pairs[p, 0], pairs[p, 1]
                a, b = scores[first, rows], scores[second, rows]
                size_a, size_b = sizes[first, rows], sizes[second, rows]
                both = bent_a = bent_b = spread = varying = np.float32(0)
                for i in range(len(trends)):
                    both += a[i] * b[i]
                    bent_a += size_a[i] * b[i]
                    bent_b += a[i] * size_b[i]
                    spread += size_a[i] * size_b[i]
                    varying += a[i] * b[i] * trends[i]
                for f, total in enumerate((both, bent_a, bent_b, spread, varying)):
                    out[u, p, f] += total
    return out


class Pairs(View):
    families = (
        Family("correlation", only(0, _SIZE), 0.8, 0.3),
        Family("curvature", only(1, _SIZE) + only(2, _SIZE), 0.3, 0.1),
        Family("joint spread", only(3, _SIZE), 0.2, 0.3),
        Family("varying correlation", only(4, _SIZE), 0.2),
    )

    def __init__(self, pool: Pool) -> None:
        self.candidates = screen(pool, 4 * MOST_PAIRS)
        self.variables, pairs = np.unique(self.candidates[:MOST_PAIRS], return_inverse=True)
        self.pairs = pairs.reshape(-1, 2)
        self.axis = pool.encoding.whitening.axes[:, 0].copy()
        sizes = np.abs(pool.rows.scores[:, self.variables])
        self.typical, self.factors = sizes.mean(axis=0), inverse_spread(sizes)

    def _factors_of(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores and their sizes as [variable, row], and each row's trend."""
        scores = np.ascontiguousarray(batch.scores.T[self.variables])
        sizes = (np.abs(scores) - self.typical[:, None]) * self.factors[:, None]
        # A correlation that differs between subpopulations often varies along the leading principal axis.
        trend = np.tanh(batch.whitened @ self.axis) * np.float32(1 / _TANH_SPREAD)
        return scores, sizes, trend

    def sums(self, batch: Batch) -> np.ndarray:
        return _add_products(*self._factors_of(batch), self.pairs, batch.edges)

    def row_features(self, batch: Batch, blocks: np.ndarray, features: np.ndarray) -> np.ndarray:
        return _products(*self._factors_of(batch), self.pairs[blocks], features).T
