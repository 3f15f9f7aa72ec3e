"""Giving one value to numbers that differ only by round-off. The rule sees the pooled values, and no labels.

Ranks magnify the least difference between ties: 0.3 in one sample lies below every 0.1 * 3 in the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .table import Column

# Relative errors: of float64 arithmetic or 15 digits, of a cast to float32, and of float32 arithmetic.
_TOLERANCES = (2.0**-44, 2.0**-23, 2.0**-20)
_MOST_VARIANTS = 16  # a longer run of close values is a fine measurement
_WIDEST = 1e-3  # relative, or around zero: so that a huge sentinel does not make all else look close
_MARGIN = 16  # variants stand apart: few other rows lie within so many times their own width
_RAREST_TIE = 1 / 5000  # splitting a smaller share of the rows moves no rank that a test could see
_SCREENED_ROWS = 2**16  # enough to hold a dozen rows of the rarest tie
_BLOCK_VALUES = 2**18  # are sorted at a time, and stay in the cache


@dataclass(frozen=True)
class RoundOff:
    """For each column that has them, sorted variants and the value that each stands for."""

    variants: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def find(cls, values: np.ndarray, columns: Sequence[Column]) -> Self:
        """Look in pooled rows [row, column]."""
        numeric = np.flatnonzero([column.kind == "number" for column in columns])
        found = {
            int(some[j]): _variants(ordered[j])
            for some, ordered in _sorted_columns(values, _with_ties(values, numeric))
            for j in _with_near_ties(ordered)
        }
        return cls({j: pair for j, pair in found.items() if len(pair[0])})

    def merge(self, values: np.ndarray) -> None:
        """Replace the variants in these rows, in place."""
        for j, (variants, targets) in self.variants.items():
            column = values[:, j]
            places = np.searchsorted(variants, column).clip(max=len(variants) - 1)
            values[:, j] = np.where(variants[places] == column, targets[places], column)


def _fewest_rows(n_rows: int) -> int:
    return max(2, int(n_rows * _RAREST_TIE))


def _sorted_columns(values: np.ndarray, columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few columns at a time, with their values in order [column, row]."""
    step = max(_BLOCK_VALUES // len(values), 1)
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        ordered = np.ascontiguousarray(values.T[some])
        ordered.sort(axis=1)
        yield some, ordered


def _with_ties(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The columns that may have a common value, judged by some rows, so that the rest need not be sorted."""
    if len(values) <= _SCREENED_ROWS:
        return columns
    rows = values[np.sort(np.random.default_rng(0).integers(len(values), size=_SCREENED_ROWS))]
    run, tied = _fewest_rows(len(rows)) // 2, []
    for some, ordered in _sorted_columns(rows, columns):
        tied += some[(ordered[:, run:] == ordered[:, :-run]).any(axis=1)].tolist()
    return np.array(tied, int)


def _with_near_ties(ordered: np.ndarray) -> np.ndarray:
    """Which sorted columns have two close values that `_variants` might merge. Most have none."""
    changes = ordered[:, 1:] > ordered[:, :-1]
    largest = np.fmax(-ordered[:, 0], np.fmax.reduce(ordered, axis=1))
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(ordered, axis=1)
    column, row = np.nonzero(changes & (steps <= _TOLERANCES[-1] * largest[:, None]))
    beside = np.clip([row - 1, row + 1], 0, changes.shape[1] - 1)
    tied = ~changes[column, beside].all(axis=0)
    return np.unique(column[tied | (steps[column, row] <= _TOLERANCES[0] * largest[column])])


def _variants(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, counts = np.unique(column[np.abs(column) < 1e300], return_counts=True)
    if len(distinct) < 2 or (distinct == np.floor(distinct)).all():
        return np.empty(0), np.empty(0)
    before, targets = np.r_[0, np.cumsum(counts)], distinct.copy()
    # Centring and scaling leave errors of the size of the column's large values, even in a zero.
    ends = distinct[before.searchsorted(np.array([0.02, 0.98]) * before[-1]) - 1]
    size = np.maximum(np.abs(distinct), np.abs(ends).max())
    for tolerance in _TOLERANCES:
        edges = np.flatnonzero(np.r_[True, np.diff(distinct) > tolerance * size[1:], True])
        runs = np.flatnonzero(np.diff(edges) > 1)
        starts, stops = edges[runs], edges[runs + 1]
        alike = _are_one_value(distinct, before, starts, stops)
        ties = before[stops] - before[starts] > stops - starts
        if tolerance > _TOLERANCES[0] and not (alike & ties).any():
            continue  # two fine measurements may well be this close by chance
        if tolerance > _TOLERANCES[0] and len(edges) == 2:
            # With no other value to set the scale, only a cast explains a difference.
            alike &= np.ptp(_as_float32(distinct)) == 0
        for start, stop in zip(starts[alike], stops[alike], strict=True):
            meant = [i for i in range(start, stop) if _is_meant(distinct[i])]
            if len(meant) < 2:
                targets[start:stop] = distinct[meant[0] if meant else start + counts[start:stop].argmax()]
    return distinct[targets != distinct], targets[targets != distinct]


def _are_one_value(
    distinct: np.ndarray, before: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Which runs of close values are short, narrow and apart. `before` counts the rows below each value."""
    rows, low, high = before[stops] - before[starts], distinct[starts], distinct[stops - 1]
    size = np.maximum(np.abs(low), np.abs(high))
    narrow = (high - low <= _WIDEST * size) | (size <= _WIDEST)
    margin = _MARGIN * (high - low)
    below, above = distinct.searchsorted(low - margin), distinct.searchsorted(high + margin, "right")
    apart = before[above] - before[below] - rows <= rows / 10
    return narrow & apart & (stops - starts <= _MOST_VARIANTS) & (rows >= _fewest_rows(before[-1]))


def _as_float32(values: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def _is_meant(value: float) -> bool:
    """Whether a number is whole or has few digits, which round-off does not bring about."""
    if value == np.floor(value):
        return True
    if value == float(f"{value:.6g}"):
        return True
    float32 = _as_float32(value)
    return value == float(f"{value:.12g}") and value not in (float(float32), float(str(float32)))
