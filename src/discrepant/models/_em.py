"""The Gaussian's maximum likelihood fit to rows with blanks, by EM (Dempster, Laird and Rubin 1977).

A fit is held as its moments: the mean of w w', where w is a row after a leading 1.
"""

import numpy as np

from .._engine.jit import compiled
from .._errors import InputError

_MOST_STEPS = 2000
_TOLERANCE = 1e-9
# A jackknife's refit only needs its distance from the full fit, and only to about this relative error.
_WARM_TOLERANCE = 2e-3
# This lets a covariate be constant in the rows that a jackknife keeps.
_RIDGE = 1e-10


def with_ones(z: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(z)), z])


def mean_and_precision(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = moments[0, 1:]
    return mean, np.linalg.inv(moments[1:, 1:] - np.outer(mean, mean) + _RIDGE * np.eye(len(mean)))


@compiled
def _invert(matrix: np.ndarray, size: int) -> None:
    """Gauss-Jordan elimination in place, on the leading block of a positive definite matrix."""
    for k in range(size):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for b in range(size):
            matrix[k, b] *= pivot
        for a in range(size):
            if a != k:
                factor = matrix[a, k]
                matrix[a, k] = 0.0
                for b in range(size):
                    matrix[a, b] -= factor * matrix[k, b]


@compiled
def _expect(w: np.ndarray, blanks: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Put each blank's conditional mean into `w`, and return the sum of the conditional covariances."""
    d = len(mean)
    spread, block = np.zeros((d + 1, d + 1)), np.empty((d, d))
    at, pull, offset = np.empty(d, np.int64), np.empty(d), np.empty(d)
    for i in range(len(w)):
        size = 0
        for j in range(d):
            offset[j] = w[i, 1 + j] - mean[j]
            if blanks[i, j]:
                offset[j], at[size] = 0.0, j
                size += 1
        for a in range(size):
            total = 0.0
            for j in range(d):
                total += precision[at[a], j] * offset[j]
            pull[a] = total
            for b in range(size):
                block[a, b] = precision[at[a], at[b]]
        _invert(block, size)
        for a in range(size):
            value = mean[at[a]]
            for b in range(size):
                value -= block[a, b] * pull[b]
                spread[1 + at[a], 1 + at[b]] += block[a, b]
            w[i, 1 + at[a]] = value
    return spread


def expected_moments(z: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """The moments of rows `z`, which are roughly standardised, and NaN where they are blank."""
    blanks = np.isnan(z)
    incomplete = blanks.any(axis=1)
    complete, w, blanks = with_ones(z[~incomplete]), with_ones(z[incomplete]), blanks[incomplete]
    known = complete.T @ complete
    moments = np.eye(len(known)) if start is None else start
    for _ in range(_MOST_STEPS):
        spread = _expect(w, blanks, *mean_and_precision(moments))
        before, moments = moments, (known + w.T @ w + spread) / len(z)
        enough = 0.0 if start is None else _WARM_TOLERANCE * np.linalg.norm(moments - start)
        if np.linalg.norm(moments - before) <= max(enough, _TOLERANCE * len(known)):
            # The likelihood has no maximum where the blanks can be filled so as to flatten the rows.
            settled = start is not None or not incomplete.any()
            if settled or np.linalg.eigvalsh(moments)[0] > 1e3 * _TOLERANCE * len(known):
                return moments
            break
    raise InputError(
        "The blanks cannot be modelled: too few rows hold some columns together, or some columns determine "
        'each other. Leave out the emptiest columns, or use incomplete="drop" (--incomplete drop).'
    )


def expected_products(z: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The sum over the rows of E[z z'], given the values that are not NaN, for a Gaussian with mean zero."""
    w = with_ones(z)
    spread = _expect(w, np.isnan(z), np.zeros(len(precision)), np.ascontiguousarray(precision))
    return (w.T @ w + spread)[1:, 1:]


def fill(z: np.ndarray, rows: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Draw the blanks of `z` given the rest, by conditioning `rows`, which are draws from the Gaussian."""
    w = with_ones(z - rows)
    _expect(w, np.isnan(z), np.zeros(len(precision)), np.ascontiguousarray(precision))
    return rows + w[:, 1:]
