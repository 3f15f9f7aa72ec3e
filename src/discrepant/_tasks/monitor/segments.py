"""Sums, quantiles and ranks for every period at once, of rows that are in the order of their periods."""

from functools import cached_property
from typing import Self

import numpy as np

_LARGEST = 1e150  # infinity counts as this, so that squares stay finite


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


class Segments:
    """Period k has the rows from `bounds[k]` up to `bounds[k + 1]`. Some may have none."""

    def __init__(self, bounds: np.ndarray) -> None:
        self.bounds, self.sizes = bounds, np.diff(bounds)
        self.filled = self.sizes > 0
        self.firsts = bounds[:-1][self.filled]

    @classmethod
    def of(cls, period: np.ndarray, n_periods: int) -> Self:
        return cls(period.searchsorted(np.arange(n_periods + 1)))

    def among(self, rows: np.ndarray) -> "Segments":
        """Return the segments of some of the rows, given by their rising positions."""
        return Segments(rows.searchsorted(self.bounds))

    @cached_property
    def slices(self) -> list[slice]:
        return list(map(slice, self.firsts.tolist(), self.bounds[1:][self.filled].tolist()))

    @cached_property
    def untied_ranks(self) -> np.ndarray:
        """The ranks of sorted values, which all columns without ties or blanks share."""
        return self.ranks_at(np.arange(self.bounds[-1]) + 0.5, self)

    def ranks_at(self, places: np.ndarray, by_period: "Segments") -> np.ndarray:
        """Scale some rising places among the rows to run from -0.5 to 0.5 in each period."""
        return (places - by_period.by_row(self.bounds[:-1] + self.sizes / 2)) / by_period.by_row(self.sizes)

    def by_row(self, by_period: np.ndarray) -> np.ndarray:
        return np.repeat(by_period, self.sizes)

    def reduced(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce each period's values. A period without any gets 0."""
        reduced = np.zeros(len(self.sizes))
        reduced[self.filled] = function.reduceat(values, self.firsts)
        return reduced

    def total(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == bool:
            return self.among(np.flatnonzero(values)).sizes.astype(np.float64)
        return self.reduced(np.add, values)

    def means(self, values: np.ndarray) -> np.ndarray:
        return ratio(self.total(values), self.sizes)

    def order(self, values: np.ndarray) -> np.ndarray:
        """Return the rows in the order of their values within each period."""
        order = np.empty(len(values), np.int64)
        for rows in self.slices:
            np.add(values[rows].argsort(), rows.start, out=order[rows])
        return order


class Sorted:
    """One column's values without the missing ones, sorted within each period.

    Attributes:
        rows: The row of each value. They are kept only if `ranked`, since a plain sort is much quicker.
        runs: The place at which each run of equal values starts.
    """

    def __init__(self, values: np.ndarray, segments: Segments, ranked: bool = False) -> None:
        self.n_rows, present = len(values), None
        if (missing := np.isnan(values)).any():
            present = np.flatnonzero(~missing)
            values, segments = values[present], segments.among(present)
        values = values.clip(-_LARGEST, _LARGEST)
        if ranked:
            order = segments.order(values)
            values, self.rows = values[order], order if present is None else present[order]
        else:
            for rows in segments.slices:
                values[rows].sort()
        self.values, self.segments, self.counts = values, segments, segments.sizes
        changes = np.ones(len(values), bool)
        np.not_equal(values[1:], values[:-1], out=changes[1:])
        changes[segments.firsts] = True
        self.runs = np.flatnonzero(changes)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.runs, append=len(self.values))

    @cached_property
    def run_segments(self) -> Segments:
        return self.segments.among(self.runs)

    def quantile(self, share: float) -> np.ndarray:
        filled, quantiles = self.segments.filled, np.full(len(self.counts), np.nan)
        places = self.segments.firsts + np.round(share * (self.counts[filled] - 1)).astype(np.int64)
        quantiles[filled] = self.values[places]
        return quantiles

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.segments.means(self.values)
        deviations = self.segments.by_row(mean)
        deviations -= self.values
        squares = self.segments.total(np.square(deviations, out=deviations))
        squares *= self.quantile(0) != self.quantile(1)  # The round-off of a mean is no spread.
        return mean, np.sqrt(ratio(squares, self.counts - 1))

    def share_of(self, value: float) -> np.ndarray:
        """Return the share of each period's values that equal this one."""
        return ratio(self.run_segments.total(self.lengths * (self.values[self.runs] == value)), self.counts)

    def commonest_share(self) -> np.ndarray:
        if len(self.runs) == len(self.values):
            return ratio(np.ones(len(self.counts)), self.counts)
        return ratio(self.run_segments.reduced(np.maximum, self.lengths), self.counts)

    def repeated_share(self) -> np.ndarray:
        return 1 - ratio(self.run_segments.sizes, self.counts)

    def ranks(self) -> np.ndarray:
        """Return each row's rank in its period, from -0.5 to 0.5. Ties share one, and a blank has 0."""
        ranks = np.zeros(self.n_rows)
        if len(self.runs) == len(self.values):
            ranks[self.rows] = self.segments.untied_ranks
        else:
            middles = self.segments.ranks_at(self.runs + self.lengths / 2, self.run_segments)
            ranks[self.rows] = np.repeat(middles, self.lengths)
        return ranks
