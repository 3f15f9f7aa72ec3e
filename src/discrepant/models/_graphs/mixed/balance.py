"""The shares of categories that the other columns tell apart.

The loss sees each column only given the rest. If the rest nearly determine a column, as measurements do a
species, it hardly changes with that column's intercepts, and those set the weights of separated modes.
Maximum likelihood for those intercepts alone matches the model's shares to the data's.
"""

import numpy as np
from scipy.special import logsumexp

from ..newton.features import MixedFeatures
from .sampler import Potts

# A column is nearly determined if its log loss is at most this share of its entropy.
_DETERMINED = 0.3
# In standard errors. Shares that stray less are left as the loss has them.
_STRAYED = 3.0
_MOST_ROUNDS, _TOLERANCE = 200, 1e-4


def determined_columns(features: MixedFeatures, losses: np.ndarray) -> list[int]:
    return [j for j, shares in features.shares.items() if losses[j] < -_DETERMINED * shares @ np.log(shares)]


def balanced_intercepts(
    features: MixedFeatures, potts: Potts, z: np.ndarray, columns: list[int]
) -> dict[int, np.ndarray]:
    """What to add to the intercepts of `columns`, by iterative scaling, if their shares stray."""
    logits, axes = potts.logits(), {j: list(features.shares).index(j) for j in columns}
    # Half a row stands in for a level that these rows lack.
    counts = {
        j: np.bincount(z[:, j].astype(np.intp), minlength=features.levels[j]).clip(0.5) for j in columns
    }
    targets = {j: count / count.sum() for j, count in counts.items()}

    def log_shares(j: int) -> np.ndarray:
        totals = logsumexp(np.moveaxis(logits, axes[j], 0).reshape(features.levels[j], -1), axis=1)
        return totals - logsumexp(totals)

    def strays(j: int) -> bool:
        errors = np.sqrt(targets[j] * (1 - targets[j]) / len(z))
        return bool((np.abs(np.exp(log_shares(j)) - targets[j]) > _STRAYED * errors).any())

    if not any(map(strays, columns)):
        return {}
    shifts = {j: np.zeros(features.levels[j]) for j in columns}
    for _ in range(_MOST_ROUNDS):
        largest = 0.0
        for j in columns:
            step = np.log(targets[j]) - log_shares(j)
            np.moveaxis(logits, axes[j], -1)[:] += step
            shifts[j] += step
            largest = max(largest, np.abs(step).max())
        if largest < _TOLERANCE:
            break
    return {j: (features.shares[j] * shift) @ features.contrasts[j] for j, shift in shifts.items()}
