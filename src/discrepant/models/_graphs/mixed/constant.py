"""The constant Z of a mixed graph: a Gaussian integral over the numbers, summed over all levels."""

import numpy as np
from scipy.special import logsumexp

from ..._chunks import slices
from ..newton.features import MixedFeatures
from .sampler import MOST_STATES, Potts


def enumerated_log_z(features: MixedFeatures, theta: np.ndarray, covariates: np.ndarray) -> np.ndarray | None:
    """log Z at each row of covariates, or None if the combinations are too many to list."""
    held = features.design(np.hstack([np.zeros((len(covariates), features.d)), covariates]))
    held[features.lead :] = 0
    potts = Potts(features, theta, features.numeric, held)
    if potts.n_states > MOST_STATES:
        return None
    squares = (np.linalg.solve(potts.root.T, potts.means.T) ** 2).sum(axis=0)
    log_z = squares / 2 + np.log(np.sqrt(2 * np.pi) * potts.root.diagonal()).sum()
    # The logits are those of the first row. Other rows differ from it by a term for each column.
    logits, changes = potts.logits().reshape(1, -1), potts.node_logits - potts.node_logits[0]
    for rows in slices(len(covariates), potts.n_states):
        sums = logits
        for levels in reversed(features.levels_of.values()):
            change = changes[rows, None, levels]
            sums = logsumexp(sums.reshape(len(sums), -1, change.shape[2]) + change, axis=2)
        log_z[rows] += sums[:, 0]
    return log_z
