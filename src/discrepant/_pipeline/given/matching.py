"""Rows of two samples with the same mix of covariates, from which a change is described."""

import numpy as np

from ..._arguments import ceil_div
from .basis import Basis

# In log odds. The propensities within so narrow a band differ by at most six points.
_BAND = 0.25
_FIT_ROWS = 2**13
# The inverse of the ridge penalty. It is weak enough for the basis to follow a curved propensity.
_FREEDOM = 10.0


def propensity_bands(basis: Basis, covariates: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each row's band of the odds of being in the `second` sample. Bands balance the covariates."""
    from sklearn.linear_model import LogisticRegression

    sides = np.flatnonzero(~second), np.flatnonzero(second)
    rows = np.concatenate([side[:: ceil_div(len(side), _FIT_ROWS)] for side in sides])
    model = LogisticRegression(C=_FREEDOM, solver="newton-cholesky").fit(
        basis(covariates[rows]), second[rows]
    )
    parts = np.array_split(covariates, ceil_div(len(covariates), _FIT_ROWS))
    return np.floor(np.concatenate([model.decision_function(basis(part)) for part in parts]) / _BAND)


def matched_rows(cell: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return sorted row numbers that hold, in each cell, equally many random rows of each sample."""
    key = 2 * cell + second
    counts = np.bincount(key, minlength=2 * cell.max() + 2)
    order = rng.permutation(len(key))
    order = order[np.argsort(key[order], kind="stable")]
    place = np.arange(len(key)) - (np.cumsum(counts) - counts)[key[order]]
    return np.sort(order[place < counts.reshape(-1, 2).min(axis=1)[cell[order]]])
