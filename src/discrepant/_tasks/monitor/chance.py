"""How often an ordinary period has so large an error, or so large a sum of errors, in any series."""

import math
from typing import NamedTuple, Self

import numpy as np

# The shares of the false-alarm rate for the errors of central series, of the others, and for sums of errors.
# An alarm often lasts for more than one period, which takes the rest.
_OF_CENTRAL, _OF_OTHERS, _OF_SUMS = 0.3, 0.2, 0.15
_OF_RESCALINGS = 0.05  # which most tables never spend
_TAIL_SHARE, _LONGEST_TAIL = 0.2, 30  # of the past periods, to which a tail is fitted
# A short history leans on so many imagined periods in the tail, which exceed its start by so much in the log.
_PRIOR_COUNT, _PRIOR_EXCESS = 4, 0.16
_LOWEST_START = 2.0
_CENSORED = 4.0  # An excess counts as at most this many usual ones, so that an incident hides no other.
_GROSS, _GROSS_LEVEL = 2.0, 0.01  # A gross score is so many times the one that so few periods reach.
_SUM_TRIES = 2.5  # Sums since each recent period are worth about so many independent ones.
_SMALLEST = 1e-300


class Tail(NamedTuple):
    """A Pareto tail, fitted to the past periods' largest scores.

    Attributes:
        largest: Those scores, in rising order.
        start, share: Where the tail starts, and how many periods reach it.
        n_fitted, excess: The number of periods behind the fit, and the sum of their log excesses.
    """

    largest: np.ndarray
    start: float
    share: float
    n_fitted: float
    excess: float

    @classmethod
    def of(cls, largest: np.ndarray) -> Self:
        largest = np.sort(np.r_[0, largest[~np.isnan(largest)]])
        n_top = min(int(_TAIL_SHARE * len(largest)), _LONGEST_TAIL)
        start = max(float(largest[-1 - n_top]), _LOWEST_START)
        excesses = np.log(largest[largest > start] / start)
        most = _CENSORED * np.median(np.r_[excesses / math.log(2), [_PRIOR_EXCESS] * _PRIOR_COUNT])
        n_fitted = _PRIOR_COUNT + np.count_nonzero(excesses < most)
        excess = _PRIOR_COUNT * _PRIOR_EXCESS + np.minimum(excesses, most).sum()
        return cls(largest, start, (n_top + 1) / (len(largest) + 1), float(n_fitted), float(excess))

    def beyond(self, sizes: np.ndarray) -> np.ndarray:
        """Return the chance of a larger score. It allows for the fit's own error, which is large at first."""
        tail = self.share * (1 + np.log(np.maximum(sizes / self.start, 1)) / self.excess) ** -self.n_fitted
        rank = 1 - self.largest.searchsorted(sizes) / (len(self.largest) + 1)
        return np.where(sizes > self.start, tail, np.maximum(rank, self.share))

    @property
    def gross(self) -> float:
        odds = self.share / _GROSS_LEVEL
        return float(_GROSS * self.start * math.exp(self.excess * (odds ** (1 / self.n_fitted) - 1)))


def largest_scores(scores: np.ndarray, central: np.ndarray) -> np.ndarray:
    """Return [period, 2]: the largest size among the central series and among the others, or NaN."""
    sides = (np.abs(scores[:, marks]) for marks in (central, ~central))
    return np.column_stack([np.fmax.reduce(sizes, axis=1, initial=np.nan) for sizes in sides])


class Chance(NamedTuple):
    """Extremes, spreads and correlations have long tails. Apart from them, means need not pass their bar.

    Attributes:
        n_sums: The number of central series that vary.
    """

    central: Tail
    others: Tail
    n_sums: int

    @classmethod
    def of(cls, largest: np.ndarray, n_sums: int) -> Self:
        return cls(Tail.of(largest[:, 0]), Tail.of(largest[:, 1]), max(n_sums, 1))

    def of_errors(self, scores: np.ndarray, central: np.ndarray) -> np.ndarray:
        """Return p-values that are adjusted for the number of series."""
        sizes = np.fmax(np.abs(scores), 0)
        pvalues = self.central.beyond(sizes) / _OF_CENTRAL, self.others.beyond(sizes) / _OF_OTHERS
        return np.where(central, *pvalues).clip(_SMALLEST, 1)

    def are_gross(self, scores: np.ndarray, central: np.ndarray) -> np.ndarray:
        return np.abs(scores) > np.where(central, self.central.gross, self.others.gross)

    def of_sums(self, shifts: np.ndarray) -> np.ndarray:
        """Return p-values for sums of errors."""
        return self._of_student(shifts, self.n_sums * _SUM_TRIES / _OF_SUMS)

    def of_rescalings(self, sizes: np.ndarray) -> np.ndarray:
        """Return p-values for amounts that were multiplied. Past storms do not excuse so plain a change."""
        pvalues = self._of_student(sizes, len(sizes) / _OF_RESCALINGS)
        # Those that were multiplied at once share the verdict, or the noisiest would learn the fault.
        return np.where(sizes > 0, pvalues.min(initial=1), 1)

    def _of_student(self, sizes: np.ndarray, multiple: float) -> np.ndarray:
        freedom = len(self.central.largest)
        normal = np.sqrt((freedom - 0.5) * np.log1p(np.square(sizes) / freedom))
        tails = np.array([math.erfc(size / math.sqrt(2)) for size in normal.tolist()])
        return (tails * multiple).clip(_SMALLEST, 1)
