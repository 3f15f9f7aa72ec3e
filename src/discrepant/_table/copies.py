"""Rows that occur more than once."""

from typing import NamedTuple

import numpy as np

from .._engine.median import row_hashes
from .._inference.scan import binomial_log_ratio
from .factorise import factorise

# A row that occurs more often is a common value, which independent draws bring about again and again.
_MOST_COPIES = 4
# Where more than this share of rows are repeats within their own sample, equal rows are no sign of a copy.
_COMMON_REPEATS = 0.3
# Copies are reported beyond this log likelihood ratio, which chance reaches about once in 1,000.
_SURE = 5.0
# float32 keeps at least ten bits of the differences in a column whose range is this share of its size.
_NARROW = 2.0**-14


def _hashes(values: np.ndarray) -> np.ndarray:
    """Hash rows in float32, so that a copy survives round-off. Columns too fine for that keep float64."""
    with np.errstate(invalid="ignore", over="ignore"):
        single = values.astype(np.float32)
        low, high = np.fmin.reduce(single[:256]), np.fmax.reduce(single[:256])
        coarse = (high - low > _NARROW * np.abs(high)) & (high - low > 1e-30) & np.isfinite(high - low)
    return row_hashes(single if coarse.all() else np.where(coarse, single, values))


class Copies(NamedTuple):
    """Each row's first occurrence, and how often it occurs in each sample."""

    first: np.ndarray  # [row]
    counts: np.ndarray  # [row, sample], at the first occurrences, and 0 elsewhere

    @classmethod
    def of(cls, values: np.ndarray, sample: np.ndarray) -> "Copies":
        first, which = factorise(_hashes(values))
        first, width = first[which], int(sample.max()) + 1
        counts = np.bincount(width * first + sample, minlength=width * len(first))
        return cls(first, counts.reshape(-1, width))

    def rare(self) -> np.ndarray:
        return self.counts.sum(axis=1)[self.first] <= _MOST_COPIES

    def originals(self) -> np.ndarray:
        """Return, for each row, the row that it is a copy of, or else itself."""
        itself = np.arange(len(self.first))
        repeats = np.maximum(self.counts - 1, 0).sum()
        return (
            itself if repeats >= _COMMON_REPEATS * len(itself) else np.where(self.rare(), self.first, itself)
        )

    def _repeated(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts of the repeated rows, and the chance that each sample would hold all copies."""
        repeated = self.counts[self.counts.sum(axis=1) > 1]
        shares = self.counts.sum(axis=0) / len(self.first)
        return repeated, shares ** repeated.sum(axis=1, keepdims=True)

    def shared_beyond_chance(self) -> int:
        """Count the second sample's rows that are in the first, or return 0 if chance explains them."""
        repeated, alone = self._repeated()
        shared = repeated.min(axis=1) > 0
        return int(repeated[shared, 1].sum()) if _beyond_chance(shared, 1 - alone.sum(axis=1)) else 0

    def repeats_beyond_chance(self, sample: int) -> int:
        """Count a sample's repeated rows, or return 0 if rows repeat as often across the samples."""
        repeated, alone = self._repeated()
        confined = repeated[:, sample] == repeated.sum(axis=1)
        return (
            int((repeated[confined, sample] - 1).sum()) if _beyond_chance(confined, alone[:, sample]) else 0
        )


def _beyond_chance(happened: np.ndarray, chances: np.ndarray) -> bool:
    observed, expected, total = float(happened.sum()), float(chances.sum()), float(len(happened))
    return observed > expected and binomial_log_ratio(observed, total, expected / total) >= _SURE


def without_copies(values: np.ndarray) -> np.ndarray:
    """Return the rows in their order, with each rare one only once.

    A view that was fitted to both copies of a row would fit that row more closely than the rest, and a table
    would then seem to differ from a subsample of itself.
    """
    copies = Copies.of(values, np.zeros(len(values), np.int64))
    kept = (copies.first == np.arange(len(values))) | ~copies.rare()
    return values if kept.all() else values[kept]
