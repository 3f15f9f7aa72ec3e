"""Equal rows, where rows repeat by nature: are there more than the repeats within each table explain?

If real rows have the probabilities p and a generator's have q, a real and a synthetic row are equal with the
chance <p, q>. That is at most the geometric mean of <p, p> and <q, q>, the chances within each table, unless
the generator copies. The test of the split has only the holdout to go by, while this one uses every pair.
"""

import math

import numpy as np

from ..._inference.scan import binomial_log_ratio

# Rows that occur more often would add much noise and little evidence.
_MOST_OCCURRENCES = 4
# A table whose duplicates were removed understates its own chance. So the real rows and the synthetic ones
# must each have this many equal pairs, at rates whose log likelihood ratio is at most this.
_FEWEST_PAIRS, _UNLIKE = 10, 3.0


def _repeated(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=1)
    return counts[(totals > 1) & (totals <= _MOST_OCCURRENCES)]


def repeat_alike(counts: np.ndarray) -> bool:
    """Say whether the generator repeats its own rows about as often as the real rows repeat theirs.

    `counts` [row, 3] says how often each distinct row is in the training rows, the holdout and the generator.
    """
    sides = np.c_[counts[:, :2].sum(axis=1), counts[:, 2]]
    repeated, sizes = _repeated(sides), sides.sum(axis=0)
    pairs, possible = (repeated * (repeated - 1)).sum(axis=0) / 2, sizes * (sizes - 1.0)
    if pairs.min() < _FEWEST_PAIRS:
        return False
    return binomial_log_ratio(pairs[0], pairs.sum(), possible[0] / possible.sum()) <= _UNLIKE


def surplus_pvalue(counts: np.ndarray) -> float:
    """Test the number of pairs of a training row and an equal synthetic row, by a normal approximation.

    The moments are those under which the synthetic rows are dealt at random among the rows that repeat, and
    the other rows are split at random. That is the case p = q. For any other q the mean is lower.
    """
    repeated = _repeated(counts)
    partners = repeated.sum(axis=1) - 1
    ordered_pairs = partners @ (partners + 1)
    if not repeated[:, :2].any() or not repeated[:, 2].any():
        return 1.0
    synthetic, training = partners @ repeated[:, 2] / ordered_pairs, counts[:, 0].sum() / counts[:, :2].sum()
    of_dealing, of_splitting = synthetic * (1 - synthetic), (1 - synthetic) * training * (1 - training)
    surplus = repeated[:, 0] @ repeated[:, 2] - training * of_dealing * ordered_pairs
    variance = ordered_pairs * of_dealing * (of_splitting + 2 * training**2 * of_dealing)
    variance += synthetic**2 * of_splitting * (partners**2 @ (partners + 1))
    return math.erfc((surplus - 0.5) / np.sqrt(2 * variance)) / 2  # the normal upper tail
