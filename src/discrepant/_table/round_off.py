"""Giving one value to numbers that differ only by round-off. The rule sees the pooled values, and no labels.

Ranks magnify the least difference between ties: 0.3 in one sample lies below every 0.1 * 3 in the other.
A run is a set of consecutive distinct values that are close. Its variants are replaced by one target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .table import Column

# Relative errors: of float64 arithmetic or 15 digits, of a cast to float32, and of float32 arithmetic.
_TOLERANCES = (2.0**-44, 2.0**-23, 2.0**-20)
_MOST_VARIANTS = 16  # A longer run is a precise measurement.
_WIDEST = 1e-3  # of a run, relative or around zero, or one huge value would make all others look close
_MARGIN = 16  # Few other rows may lie within this many times a run's width.
_RAREST_TIE = 1 / 5000  # splitting a smaller share of the rows moves no rank that a test could see
_SCREENED_ROWS = 2**16  # enough to hold a dozen rows of the rarest tie


@dataclass(frozen=True)
class RoundOff:
    """For each column that has them, sorted variants and the value that each stands for."""

    variants: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def find(cls, values: np.ndarray, columns: Sequence[Column]) -> Self:
        """Find the variants in pooled rows [row, column]."""
        # Most columns have no common value. In a large table, a subsample shows that without a full sort.
        screened = None
        if len(values) > _SCREENED_ROWS:
            screened = values[np.sort(np.random.default_rng(0).integers(len(values), size=_SCREENED_ROWS))]
        pairs = {
            j: _variants(values[:, j])
            for j, column in enumerate(columns)
            if column.kind == "number"
            and (screened is None or _has_common_value(screened[:, j]))
            and _has_near_ties(values[:, j])
        }
        return cls({j: pair for j, pair in pairs.items() if len(pair[0])})

    def merge(self, values: np.ndarray) -> None:
        """Replace the variants in these rows, in place."""
        for j, (variants, targets) in self.variants.items():
            column = values[:, j]
            places = np.searchsorted(variants, column).clip(max=len(variants) - 1)
            rows = np.flatnonzero(variants[places] == column)
            column[rows] = targets[places[rows]]


def _fewest_rows(n_rows: int) -> int:
    return max(2, int(n_rows * _RAREST_TIE))


def _has_common_value(column: np.ndarray) -> bool:
    ordered, run = np.sort(column), _fewest_rows(len(column)) // 2
    return bool((ordered[run:] == ordered[:-run]).any())


def _has_near_ties(column: np.ndarray) -> bool:
    """Whether two values are close enough that `_variants` might merge them. This is much quicker."""
    ordered = np.sort(column)
    largest = np.fmax(-ordered[0], np.fmax.reduce(ordered))
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(ordered)
    close = np.flatnonzero((steps > 0) & (steps <= _TOLERANCES[-1] * largest))
    beside_tie = ~(steps.take([close - 1, close + 1], mode="clip") > 0).all(axis=0)
    return bool((beside_tie | (steps[close] <= _TOLERANCES[0] * largest)).any())


def _variants(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted values that should be replaced, and the target of each."""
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
            continue  # Without ties, two precise measurements may well be this close by chance.
        if tolerance > _TOLERANCES[0] and len(edges) == 2:
            # With no other value to set the scale, only a cast explains a difference.
            alike &= np.ptp(_as_float32(distinct)) == 0
        for start, stop in zip(starts[alike], stops[alike], strict=True):
            deliberate = [i for i in range(start, stop) if _is_deliberate(distinct[i])]
            if len(deliberate) < 2:
                targets[start:stop] = distinct[
                    deliberate[0] if deliberate else start + counts[start:stop].argmax()
                ]
    return distinct[targets != distinct], targets[targets != distinct]


def _are_one_value(
    distinct: np.ndarray, before: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Return which runs are short, narrow and apart. `before` counts the rows below each value."""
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


def _is_deliberate(value: float) -> bool:
    """Whether a number is whole or has few digits, which round-off does not bring about."""
    if value in (np.floor(value), float(f"{value:.6g}")):
        return True
    float32 = _as_float32(value)
    return value == float(f"{value:.12g}") and value not in (float(float32), float(str(float32)))
