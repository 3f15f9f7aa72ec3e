"""Shares of a whole, and how to recognise them in a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import log_softmax

from ..._report.text import listed
from . import Chart, Domain

# The spread of the parts' sum, over what it would be for independent parts, below which it is suspect.
_MOST_SPREAD = 0.2
# Measured parts, such as oxides in a rock, add up to 1 or 100 only this closely.
_MEASURED = 0.03
_EXACT = 1e-6  # which float32 passes
_FEWEST_ROWS = 8  # With fewer, a constant sum can be chance.
_LARGEST = 1e100  # whose square is finite
_MOST_ROWS, _MOST_SEARCHED_COLUMNS = 2000, 200


class Simplex(Domain):
    """`d` non-negative columns that sum to 1."""

    def __init__(self, d: int) -> None:
        super().__init__(np.zeros(d), np.ones(d), "simplex")

    def log_volume(self, scale: np.ndarray) -> float:
        """The other parts fix the last, so a density is of those."""
        return float(np.log(scale[:-1]).sum())

    def unfolded(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Chart]:
        """The points are log ratios to the largest part."""
        logs = np.log(z)
        largest = logs.mean(axis=0).argmax()

        def back(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_shares = log_softmax(np.insert(u, largest, 0.0, axis=1), axis=1)
            return np.exp(log_shares), log_shares.sum(axis=1)

        return np.delete(logs - logs[:, [largest]], largest, axis=1), back

    def outside(self, z: np.ndarray) -> np.ndarray:
        return z < 0

    def fold(self, z: np.ndarray) -> np.ndarray:
        return np.abs(z) / np.abs(z).sum(axis=-1, keepdims=True)

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        return self.fold(np.log1p(-u))

    def to_state(self) -> dict[str, list]:
        return {"simplex": [len(self.low)]}


class Composition(NamedTuple):
    """Columns that add up to `total` in every row. If `certain`, they do so but for their rounding."""

    columns: np.ndarray
    total: float
    certain: bool
    indicators: bool  # whether the parts are only 0 or 1

    def remark(self, names: Sequence[str]) -> str:
        is_subset = len(self.columns) < len(names)
        which = listed([names[j] for j in self.columns]) if is_subset else "The columns"
        fact = f"{which} add up to {'' if self.certain else 'about '}{self.total:.4g} in every row"
        if self.indicators:
            return f"{fact}, like indicators of categories. Fit the categories themselves with MixedGraph."
        return (
            f"{fact}, so they are a composition, and the constant sum alone would join every pair of them. "
            f"Fit {'those columns' if is_subset else 'them'} with "
            'GaussianGraph(transform="log-ratio") '
            "(--transform log-ratio), or with SimplexGraph (--family simplex)."
        )


def _decimal_step(x: np.ndarray) -> float:
    """The coarsest power of ten, from 1 down, of which every value is a multiple; or 0."""
    for digits in range(9):
        if np.allclose(x, x.round(digits), rtol=_EXACT, atol=0):
            return 10.0**-digits
    return 0.0


def as_composition(x: np.ndarray, columns: np.ndarray) -> Composition | None:
    """Whether these columns, taken together, have a constant sum."""
    parts = x[:_MOST_ROWS, columns]
    sums = parts.sum(axis=1)
    if (parts < 0).any() or not sums.std() < _MOST_SPREAD * np.sqrt(parts.var(axis=0).sum()):
        return None
    total = float(np.median(sums))
    whole = next((whole for whole in (1.0, 100.0) if abs(total / whole - 1) < _MEASURED), None)
    certain = np.ptp(sums) <= _EXACT * total + len(columns) * _decimal_step(parts)
    if certain or (whole and sums.std() < _MEASURED * whole):
        return Composition(columns, whole or total, bool(certain), bool(np.isin(parts, (0, 1)).all()))
    return None


def find_composition(x: np.ndarray) -> Composition | None:
    """Three or more columns with a constant sum: all of them, or some among other measurements."""
    if len(x) < _FEWEST_ROWS:
        return None
    x = x[:_MOST_ROWS]
    columns = np.flatnonzero(x[:_FEWEST_ROWS].min(axis=0) >= 0)  # A few rows rule out most signed columns.
    parts = x.T[columns]
    low, high = parts.min(axis=1), parts.max(axis=1)
    usable = (low >= 0) & (high < _LARGEST) & (high > low + 1 / _LARGEST)
    columns, parts = (columns, parts) if usable.all() else (columns[usable], parts[usable])
    if len(columns) < 3:
        return None
    if len(columns) > min(_MOST_SEARCHED_COLUMNS, len(x) / 2):
        return as_composition(x, columns)
    parts -= parts.mean(axis=1, keepdims=True)
    covariance = parts @ parts.T / len(x)
    spreads = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spreads, spreads)
    # No sum of columns is steady enough unless some eigenvalue is this small, which is quick to rule out.
    if not lapack.dpotrf(correlation - _MOST_SPREAD**2 * np.eye(len(columns)))[1]:
        return None
    if whole := as_composition(x, columns):
        return whole
    # A constant sum is the direction of least variance, along which each part has the same coefficient.
    axis = np.linalg.eigh(correlation)[1][:, 0]
    coefficients = axis / spreads
    summed = columns[np.abs(coefficients / coefficients[np.abs(axis).argmax()] - 1) < 0.5]
    return as_composition(x, summed) if len(summed) >= 3 else None
