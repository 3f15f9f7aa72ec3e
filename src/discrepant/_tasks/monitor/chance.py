"""How often an ordinary period has so large an error, or so large a sum of errors, in any series."""

import math
from typing import NamedTuple, Self

import numpy as np

# The shares of the false-alarm rate that single errors and their sums may use. An alarm often lasts for more
# than one period, which takes the rest.
_OF_ONE_PERIOD, _OF_SUMS = 0.6, 0.1
_TAIL_SHARE, _LONGEST_TAIL = 0.2, 30  # of the past periods, to which the tail is fitted
# A short history leans on so many imagined periods in the tail, which exceed its start by so much in the log.
_PRIOR_COUNT, _PRIOR_EXCESS = 4, 0.16
_LOWEST_START = 2.0
_CENSORED = 4.0  # An excess counts as at most this many usual ones, so that an incident hides no other.
_SUM_TRIES = 2.5  # Sums since each recent period are worth about so many independent ones.
_SMALLEST = 1e-300


class Chance(NamedTuple):
    """A Pareto tail, fitted to the past periods' largest scores.

    Attributes:
        largest: Those scores, in rising order.
        start, share: Where the tail starts, and how many periods reach it.
        n_fitted, excess: The number of periods behind the fit, and the sum of their log excesses.
        n_sums: The number of series whose errors are summed.
    """

    largest: np.ndarray
    start: float
    share: float
    n_fitted: float
    excess: float
    n_sums: int

    @classmethod
    def of(cls, largest: np.ndarray, n_sums: int) -> Self:
        """Fit the tail to each period's largest score, or NaN."""
        largest = np.sort(np.r_[0, largest[~np.isnan(largest)]])
        n_top = min(int(_TAIL_SHARE * len(largest)), _LONGEST_TAIL)
        start = max(float(largest[-1 - n_top]), _LOWEST_START)
        excesses = np.log(largest[largest > start] / start)
        usual = np.median(np.r_[excesses / math.log(2), [_PRIOR_EXCESS] * _PRIOR_COUNT])
        count = _PRIOR_COUNT + np.count_nonzero(excesses < _CENSORED * usual)
        excess = _PRIOR_COUNT * _PRIOR_EXCESS + np.minimum(excesses, _CENSORED * usual).sum()
        share = (len(excesses) + 1) / (len(largest) + 1)
        return cls(largest, start, share, float(count), float(excess), max(n_sums, 1))

    def of_errors(self, scores: np.ndarray) -> np.ndarray:
        """Return p-values. The tail allows for the error in its own fit, which is large at first."""
        sizes = np.fmax(np.abs(scores), 0)
        tail = self.share * (1 + np.log(np.maximum(sizes / self.start, 1)) / self.excess) ** -self.n_fitted
        rank = 1 - self.largest.searchsorted(sizes) / (len(self.largest) + 1)
        return (np.where(sizes > self.start, tail, rank) / _OF_ONE_PERIOD).clip(_SMALLEST, 1)

    def limit(self, pvalue: float) -> float:
        """Return the score that has about this p-value."""
        odds = self.share / (pvalue * _OF_ONE_PERIOD)
        return float(self.start * math.exp(self.excess * (odds ** (1 / self.n_fitted) - 1)))

    def of_sums(self, shifts: np.ndarray) -> np.ndarray:
        """Return p-values for sums of errors, which are nearly Student's t."""
        freedom = len(self.largest)
        normal = np.sqrt((freedom - 0.5) * np.log1p(np.square(shifts) / freedom))
        tails = np.array([math.erfc(size / math.sqrt(2)) for size in normal.tolist()])
        return (tails * self.n_sums * _SUM_TRIES / _OF_SUMS).clip(_SMALLEST, 1)
