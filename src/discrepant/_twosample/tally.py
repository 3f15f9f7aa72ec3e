"""A column as its distinct values and their counts. Tallies add up, so the rows may come in any pieces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._engine.jit import compiled

BOTH = 2  # the row of `Pooled.below` that counts the two samples together


# The loops fill arrays that NumPy allocates: it asks for huge pages, which halves the time of a long column.
@compiled
def _runs(ordered: np.ndarray, counts: np.ndarray) -> int:
    """Move the distinct values of a sorted array to its front, count each, and return their number."""
    size = 0
    for value in ordered:
        if size and value == ordered[size - 1]:
            counts[size - 1] += 1
        else:
            ordered[size], counts[size] = value, 1
            size += 1
    return size


@compiled
def _merge(
    x: np.ndarray,
    x_counts: np.ndarray,
    y: np.ndarray,
    y_counts: np.ndarray,
    values: np.ndarray,
    below: np.ndarray,
    repeated: np.ndarray,
) -> tuple[int, int]:
    """Fill the last three as in `Pooled`, and return the numbers of values and of repeated ones."""
    i = j = size = n_repeated = in_x = in_y = 0
    below[:, 0] = 0
    while i < len(x) or j < len(y):
        if i < len(x) and j < len(y):
            # Arithmetic in place of branches, which would be mispredicted every other time.
            from_x, from_y = x[i] <= y[j], y[j] <= x[i]
            values[size] = min(x[i], y[j])
            new_x, new_y = x_counts[i] * from_x, y_counts[j] * from_y
        elif i < len(x):
            from_x, from_y = True, False
            values[size], new_x, new_y = x[i], x_counts[i], 0
        else:
            from_x, from_y = False, True
            values[size], new_x, new_y = y[j], 0, y_counts[j]
        repeated[n_repeated] = size
        n_repeated += new_x + new_y > 1
        i, j, size = i + from_x, j + from_y, size + 1
        in_x, in_y = in_x + new_x, in_y + new_y
        below[0, size], below[1, size], below[BOTH, size] = in_x, in_y, in_x + in_y
    return size, n_repeated


@dataclass(frozen=True)
class Tally:
    """One column of one sample."""

    values: np.ndarray  # distinct and rising
    counts: np.ndarray
    missing: int = 0

    @classmethod
    def of(cls, column: np.ndarray) -> "Tally":
        """Count a column of float64, in which NaN is missing."""
        ordered = np.sort(column)
        present = int(ordered.searchsorted(np.nan))
        counts = np.empty(present, np.int64)
        size = _runs(ordered[:present], counts)
        return cls(ordered[:size], counts[:size], len(ordered) - present)

    def __add__(self, other: "Tally") -> "Tally":
        pooled = Pooled.of(self, other)
        return Tally(pooled.values.copy(), np.diff(pooled.below[BOTH]), self.missing + other.missing)

    def where(self, kept: np.ndarray) -> "Tally":
        return Tally(self.values[kept], self.counts[kept])

    def thinned(self, knots: np.ndarray, reference: "Tally | None" = None) -> "Tally":
        """Keep the `knots`, and count all that lies between two of them as its largest value.

        With `reference`, a thinned tally that includes this one, the largest value is the reference's.
        """
        if not len(self.values):
            return self
        cuts = np.union1d(self.values.searchsorted(knots), self.values.searchsorted(knots, "right"))
        starts = np.union1d([0], cuts[cuts < len(self.values)])
        values = self.values[np.r_[starts[1:], len(self.values)] - 1]
        if reference is not None:
            values = reference.values[reference.values.searchsorted(values)]
        return Tally(values, np.add.reduceat(self.counts, starts), self.missing)


@dataclass(frozen=True)
class Pooled:
    """One column of two samples, on the values that either holds."""

    values: np.ndarray  # distinct and rising
    below: np.ndarray  # [x, y or BOTH; value + 1]: the rows below each value, and lastly all with a value
    repeated: np.ndarray  # the places of the values that more than one row holds
    missing: np.ndarray  # [sample]

    @classmethod
    def of(cls, x: Tally, y: Tally) -> "Pooled":
        most = len(x.values) + len(y.values)
        values, repeated = np.empty(most), np.empty(most, np.int64)
        below = np.empty((3, most + 1), np.int64)
        size, n_repeated = _merge(x.values, x.counts, y.values, y.counts, values, below, repeated)
        return cls(
            values[:size], below[:, : size + 1], repeated[:n_repeated], np.array([x.missing, y.missing])
        )

    @cached_property
    def present(self) -> np.ndarray:
        """[sample]: the rows that have a value."""
        return self.below[:BOTH, -1].copy()

    @cached_property
    def sizes(self) -> np.ndarray:
        """[sample]: all rows."""
        return self.present + self.missing

    @cached_property
    def counts(self) -> np.ndarray:
        """[sample, value]"""
        return np.diff(self.below[:BOTH])

    def counts_at(self, places: np.ndarray) -> np.ndarray:
        """[sample, place], without forming `counts`."""
        return self.below[:BOTH, places + 1] - self.below[:BOTH, places]

    def ranked(self, sample: int, ranks: np.ndarray) -> np.ndarray:
        """The values at these ranks, from 0, in one sample or in BOTH."""
        return self.values[self.below[sample].searchsorted(ranks, "right") - 1]

    def quantiles(self, sample: int, shares: np.ndarray) -> np.ndarray:
        """Values that the sample holds, at or just below these quantiles."""
        return self.ranked(sample, (shares * (self.below[sample, -1] - 1)).astype(np.int64))

    def up_to(self, limits: np.ndarray) -> np.ndarray:
        """[sample, limit]: the rows at or below each limit."""
        return self.below[:BOTH, self.values.searchsorted(limits, "right")]
