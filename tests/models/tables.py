"""Tables that are not complete, independent and Gaussian. Only the last has any edge."""

import numpy as np
from scipy.signal import lfilter

COVARIANCE = np.array([[1.0, 0.6, 0.4], [0.6, 1.0, 0.5], [0.4, 0.5, 1.0]])
_PRECISION = np.linalg.inv(COVARIANCE)
PARTIAL_CORRELATIONS = {
    (str(j), str(k)): -_PRECISION[j, k] / np.sqrt(_PRECISION[j, j] * _PRECISION[k, k])
    for j, k in ((0, 1), (0, 2), (1, 2))
}


def subjects(rng, d, count=40):
    """Rows of which 80% of the variance belongs to the subject, and each row's subject."""
    groups = np.repeat(np.arange(count), rng.integers(3, 40, count))
    return rng.normal(size=(count, d))[groups] + 0.5 * rng.normal(size=(len(groups), d)), groups


def series(rng, n=1000, d=6):
    return lfilter([1], [1, -0.8], rng.normal(size=(n + 50, d)), axis=0)[50:]


def blanked(rng, n=500, d=6):
    return np.where(rng.random((n, d)) < 0.2, np.nan, rng.normal(size=(n, d)))


def student(rng, n, d):
    """Uncorrelated columns that share a heavy-tailed spread."""
    return rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(5, (n, 1)) / 5)


def blank_where_high(rng, n):
    """Columns 1 and 2 are each blank in about 30% of the rows, mostly where column 0 is high."""
    x = rng.multivariate_normal(np.zeros(3), COVARIANCE, n)
    x[:, 1:][rng.logistic(size=(n, 2)) < 3 * x[:, :1] - 1.8] = np.nan
    return x


def blank_where_first_is_high(rng, x):
    """Blank a fifth of the cells, with a chance that rises steeply with the rank in the first column."""
    (n, d), x = x.shape, x.copy()
    ranks = (np.argsort(np.lexsort([rng.random(n), x[:, 0]])) + 0.5) / n
    chance = 0.4 * d / (d - 1) / (1 + np.exp(-10 * (ranks - 0.5)))
    x[:, 1:][rng.random((n, d - 1)) < chance[:, None]] = np.nan
    return x
