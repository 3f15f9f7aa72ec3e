"""Rows of two samples with the same mix of covariates, from which a change is described."""

import numpy as np

from ..._arguments import ceil_div
from ..._engine.workers import Threads
from .basis import Basis

# In log odds. The propensities within so narrow a band differ by at most six points.
_BAND = 0.25
_FIT_ROWS = 2**13
# The inverse of the ridge penalty. It is weak enough for the basis to follow a curved propensity.
_FREEDOM = 10.0
_NEWTON_STEPS, _CONVERGED = 50, 1e-6  # The second is twice the fall in the loss that a step promises.


def logistic_fit(features: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Return the slopes and then the intercept of a logistic regression, with a ridge on the slopes.

    Importing scikit-learn's would add a second to every comparison that is given a number.
    """
    design, signs = np.c_[features, np.ones(len(features))], np.where(marked, 1.0, -1.0)
    ridge, weights = np.r_[np.full(features.shape[1], 1 / _FREEDOM), 0], np.zeros(design.shape[1])

    def loss(trial: np.ndarray) -> float:
        return np.logaddexp(0, -signs * (design @ trial)).sum() + ridge @ trial**2 / 2

    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(design @ weights / 2)) / 2
        gradient = design.T @ (chances - marked) + ridge * weights
        rows = design * np.sqrt(chances * (1 - chances))[:, None]
        step, before = np.linalg.solve(rows.T @ rows + np.diag(ridge), gradient), loss(weights)
        if gradient @ step < _CONVERGED:
            break
        while loss(weights - step) > before:
            step /= 2
        weights = weights - step
    return weights


def propensity_bands(
    basis: Basis, covariates: np.ndarray, second: np.ndarray, threads: Threads
) -> np.ndarray:
    """Return each row's band of the odds of being in the `second` sample. Bands balance the covariates."""
    sides = np.flatnonzero(~second), np.flatnonzero(second)
    rows = np.concatenate([side[:: ceil_div(len(side), _FIT_ROWS)] for side in sides])
    weights = logistic_fit(basis(covariates[rows]), second[rows])
    return np.floor((basis.combined(covariates, weights[:-1], threads) + weights[-1]) / _BAND)


def matched_rows(cell: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return sorted row numbers that hold, in each cell, equally many random rows of each sample."""
    key = 2 * cell + second
    counts = np.bincount(key, minlength=2 * cell.max() + 2)
    order = rng.permutation(len(key))
    order = order[np.argsort(key[order], kind="stable")]
    place = np.arange(len(key)) - (np.cumsum(counts) - counts)[key[order]]
    return np.sort(order[place < counts.reshape(-1, 2).min(axis=1)[cell[order]]])
