"""How surprising a model's training rows were, in a few numbers from which no row can be recovered."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

# Each knot is the mean of at least this many rows' surprises.
_ROWS_PER_KNOT = 5
_FEWEST_ROWS = 4 * _ROWS_PER_KNOT
_EDGES = expit(np.linspace(-7.5, 7.5, 51))  # as shares of the sorted rows, closer together in the tails


class Tails(NamedTuple):
    """Rising surprises, and the probability of one at least as large as each."""

    knots: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, surprises: np.ndarray) -> Self | None:
        """Return None if the rows are too few, or all equally surprising."""
        ordered = np.sort(surprises[np.isfinite(surprises)])
        if (n := len(ordered)) < _FEWEST_ROWS:
            return None
        starts = np.unique(np.r_[0, (_EDGES * (n // _ROWS_PER_KNOT)).astype(int)]) * _ROWS_PER_KNOT
        means = np.add.reduceat(ordered, starts) / np.diff(starts, append=n)
        # Rows of categories share their surprises, and round-off must not part a knot from those.
        below = np.searchsorted(ordered, means - 1e-9 * (1 + np.abs(means)))
        last = np.flatnonzero(np.diff(below, append=n))
        return cls(means[last], (n - below[last] + 1) / (n + 2)) if len(last) > 1 else None

    def probability(self, surprises: np.ndarray) -> np.ndarray:
        """Beyond the last knot it falls only as 1 / surprise, which is slower than any usual tail does."""
        surprises = np.where(np.isnan(surprises), np.inf, surprises)  # Huge values overflow.
        inside = expit(np.interp(surprises, self.knots, logit(self.probabilities)))
        centre, last = self.knots[(len(self.knots) - 1) // 2], self.knots[-1]
        return inside * (last - centre) / (np.maximum(surprises, last) - centre)
