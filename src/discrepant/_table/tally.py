"""A column as its distinct values and their counts. Tallies add up, so the rows may come in any pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._engine.jit import compiled, compiled_or

BOTH = 2  # the row of `Pooled.below` that counts the two samples together
_STRIDE = 16  # values, over which the search for a knot steps at once


# The loops fill arrays that NumPy allocates: it asks for huge pages, which halves the time of a long column.
def _plain_runs(ordered: np.ndarray, counts: np.ndarray) -> int:
    ends = np.ones(len(ordered) + 1, bool)
    ends[1:-1] = ordered[1:] != ordered[:-1]
    edges = np.flatnonzero(ends)
    size = len(edges) - 1
    ordered[:size], counts[:size] = ordered[edges[:-1]], edges[1:] - edges[:-1]
    return size


@compiled_or(_plain_runs)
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


def _plain_merge(x: np.ndarray, y: np.ndarray, values: np.ndarray, below: np.ndarray) -> int:
    values[:] = np.sort(np.concatenate([x, y]), kind="stable")
    size = _plain_runs(values, below[BOTH])
    below[:, 0] = 0
    below[:BOTH, 1 : size + 1] = (
        x.searchsorted(values[:size], "right"),
        y.searchsorted(values[:size], "right"),
    )
    return size


@compiled_or(_plain_merge)
def _merge(x: np.ndarray, y: np.ndarray, values: np.ndarray, below: np.ndarray) -> int:
    """Fill `values`, and return their number. `below` takes the numbers of each sample's distinct values."""
    # Each step waits for the last, so it does the least it can: unsigned indices need no check for wrapping
    # around, and arithmetic stands in for branches, which would be mispredicted every other time.
    i = j = size = np.uint64(0)
    one, n_x, n_y = np.uint64(1), np.uint64(len(x)), np.uint64(len(y))
    below[:, 0] = 0
    while i < n_x and j < n_y:
        values[size] = min(x[i], y[j])
        i, j, size = i + np.uint64(x[i] <= y[j]), j + np.uint64(y[j] <= x[i]), size + one
        below[0, size], below[1, size] = i, j
    while i < n_x or j < n_y:
        values[size] = x[i] if i < n_x else y[j]
        i, j, size = i + np.uint64(i < n_x), j + np.uint64(j < n_y), size + one
        below[0, size], below[1, size] = i, j
    return int(size)


def _plain_count_rows(
    x_counts: np.ndarray, y_counts: np.ndarray, size: int, below: np.ndarray, repeated: np.ndarray
) -> int:
    x, y, both = below[:, : size + 1]
    for places, counts in ((x, x_counts), (y, y_counts)):
        places[:] = np.concatenate([[0], counts.cumsum()])[places]
    both[:] = x + y
    shared = np.flatnonzero(both[1:] - both[:-1] > 1)
    repeated[: len(shared)] = shared
    return len(shared)


@compiled_or(_plain_count_rows)
def _count_rows(
    x_counts: np.ndarray, y_counts: np.ndarray, size: int, below: np.ndarray, repeated: np.ndarray
) -> int:
    """Turn the numbers of values in `below` into numbers of rows. Fill `repeated`, and return its length."""
    i = j = in_x = in_y = n_repeated = 0
    for k in range(1, size + 1):
        new_x = (below[0, k] - i) * (x_counts[i] if i < len(x_counts) else 0)
        new_y = (below[1, k] - j) * (y_counts[j] if j < len(y_counts) else 0)
        i, j, in_x, in_y = below[0, k], below[1, k], in_x + new_x, in_y + new_y
        below[0, k], below[1, k], below[BOTH, k] = in_x, in_y, in_x + in_y
        if new_x + new_y > 1:
            repeated[n_repeated] = k - 1
            n_repeated += 1
    return n_repeated


@compiled
def _cell_edges(ordered: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Cut a sorted array below and above each knot. Return 0, and the end of each cell that is not empty."""
    edges, size, end = np.zeros(2 * len(knots) + 2, np.int64), 1, 0
    for cut in range(2 * len(knots)):
        knot = knots[cut // 2]
        while end + _STRIDE < len(ordered) and ordered[end + _STRIDE] < knot:
            end += _STRIDE
        while end < len(ordered) and (ordered[end] <= knot if cut % 2 else ordered[end] < knot):
            end += 1
        edges[size] = end
        size += end > edges[size - 1]
    edges[size] = len(ordered)
    return edges[: size + (end < len(ordered))]


@dataclass(frozen=True)
class Tally:
    """One column of one sample."""

    values: np.ndarray  # distinct and rising
    counts: np.ndarray
    missing: int = 0

    @classmethod
    def of(
        cls, column: np.ndarray, copies: np.ndarray | None = None, knots: np.ndarray | None = None
    ) -> "Tally":
        """Count a column of float64, in which NaN is missing. Each cell may stand for so many `copies`.

        With `knots` the tally comes `thinned`, which spares counting each distinct value.
        """
        if copies is not None:
            values = cls.of(column, knots=knots).values
            counts = np.bincount(values.searchsorted(column), copies, len(values) + 1).astype(np.int64)
            return cls(values, counts[:-1], int(counts[-1]))
        ordered = np.sort(column)
        present = int(ordered.searchsorted(np.nan))
        if knots is not None:
            edges = _cell_edges(ordered[:present], knots)
            return cls(ordered[edges[1:] - 1], edges[1:] - edges[:-1], len(ordered) - present)
        counts = np.empty(present, np.int64)
        size = _runs(ordered[:present], counts)
        return cls(ordered[:size], counts[:size], len(ordered) - present)

    def __add__(self, other: "Tally") -> "Tally":
        if not len(other.values):
            return Tally(self.values, self.counts, self.missing + other.missing)
        pooled = Pooled.of(self, other)
        return Tally(pooled.values.copy(), np.diff(pooled.below[BOTH]), self.missing + other.missing)

    def __sub__(self, part: "Tally") -> "Tally":
        counts = self.counts.copy()
        counts[self.values.searchsorted(part.values)] -= part.counts
        return Tally(self.values[counts > 0], counts[counts > 0], self.missing - part.missing)

    def twins(self) -> int:
        """Count the rows whose value another row has too."""
        return int(self.counts[self.counts > 1].sum())

    def where(self, kept: np.ndarray) -> "Tally":
        places = np.flatnonzero(kept)
        return Tally(self.values[places], self.counts[places])

    def thinned(self, knots: np.ndarray, reference: "Tally | None" = None) -> "Tally":
        """Keep the `knots`, and count all that lies between two of them as its largest value.

        With `reference`, a thinned tally that includes this one, the largest value is the reference's.
        """
        if not len(self.values):
            return self
        edges = _cell_edges(self.values, knots)
        values = self.values[edges[1:] - 1]
        if reference is not None:
            values = reference.values[reference.values.searchsorted(values)]
        return Tally(values, np.add.reduceat(self.counts, edges[:-1]), self.missing)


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
        size = _merge(x.values, y.values, values, below)
        n_repeated = _count_rows(x.counts, y.counts, size, below, repeated)
        return cls(
            values[:size], below[:, : size + 1], repeated[:n_repeated], np.array([x.missing, y.missing])
        )

    @classmethod
    def weighted(cls, samples: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> "Pooled":
        """Count each row as its weight. Integers stand for copies of the row, and floats do not."""
        pooled = cls.of(*(Tally.of(x[w > 0]) for x, w in zip(samples, weights, strict=True)))
        counts = np.zeros((2, len(pooled.values) + 1), weights[0].dtype)  # NaN falls past the last value
        for row, x, w in zip(counts, samples, weights, strict=True):
            np.add.at(row, pooled.values.searchsorted(x[w > 0]), w[w > 0])
        below = np.pad(counts[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))
        repeated = (
            np.flatnonzero(counts[:, :-1].sum(axis=0) > 1) if counts.dtype.kind == "i" else pooled.repeated
        )
        return cls(pooled.values, np.vstack([below, below.sum(axis=0)]), repeated, counts[:, -1])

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
        """Return the counts [sample, place] of some values, without forming all the `counts`."""
        return self.below[:BOTH, places + 1] - self.below[:BOTH, places]

    def ranked(self, sample: int, ranks: np.ndarray) -> np.ndarray:
        """Return the values at these ranks, from 0, in one sample or in BOTH."""
        # Weighted rows may add up to less than a rank.
        last = self.below[sample].searchsorted(self.below[sample, -1])
        return self.values[np.minimum(self.below[sample].searchsorted(ranks, "right"), last) - 1]

    def quantiles(self, sample: int, shares: np.ndarray) -> np.ndarray:
        """Return values that the sample holds, at or just below these quantiles."""
        return self.ranked(sample, (shares * (self.below[sample, -1] - 1)).astype(np.int64))

    def up_to(self, limits: np.ndarray) -> np.ndarray:
        """Count the rows [sample, limit] at or below each limit."""
        return self.below[:BOTH, self.values.searchsorted(limits, "right")]
