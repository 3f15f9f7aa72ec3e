"""The core of every closed form: when log q is linear in theta, the loss is a quadratic in it.

With F = d grad_j / d theta, F' its derivative along column j, and b the part of log q that has no parameter,
the loss is `theta' Gamma theta / 2 - g' theta + c`, where `Gamma = mean h F F'` (an outer product) and
`g = -mean((h db + dh) F + h F')`.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, Self, TypeVar

import numpy as np
from scipy import linalg

from ._rows import ModelRows

# A direction counts as dependent on the others when they leave only this share of its variance.
SINGULAR = 1e-11


class Totals(Protocol):
    """What a loss needs to know of `n` rows."""

    @property
    def n(self) -> float:
        """The number of rows, or the sum of their survey weights."""

    def add(self, other: Self) -> Self:
        """Return the totals of both sets of rows. These totals may be overwritten."""


T = TypeVar("T", bound=Totals)


@dataclass
class QuadraticSums:
    """Totals over `n` rows, which add up over chunks and folds.

    The loss has one part for each row of `g`. `gamma` has one block for each part.
    """

    n: float
    gamma: np.ndarray
    g: np.ndarray
    constant: np.ndarray

    def add(self, other: "QuadraticSums") -> "QuadraticSums":
        self.n += other.n
        self.gamma += other.gamma
        self.g += other.g
        self.constant += other.constant
        return self


def total(parts: list[T]) -> T:
    """The sum of `parts`, which are left as they are."""
    return parts[0] if len(parts) == 1 else reduce(lambda a, b: a.add(b), parts[1:], deepcopy(parts[0]))


def without(folds: list[T], k: int) -> T:
    """The sum of all folds but fold `k`."""
    return total(folds[:k] + folds[k + 1 :])


def accumulate(
    rows: ModelRows,
    standardise: Callable[[np.ndarray], np.ndarray],
    sums_of: Callable[..., T],
    split: bool,
) -> list[T]:
    """Add up `sums_of(z)` over all rows: one total for each fold if `split`, else a single one.

    If the rows have weights, the call is `sums_of(z, weights)`.
    """
    totals: dict[int, T] = {}
    for start, x in rows.chunks("Summing"):
        z = standardise(x)
        folds = rows.folds(np.arange(start, start + len(z))) if split else None
        by_row = [z] if rows.weights is None else [z, rows.weights[start : start + len(z)]]
        for k in [0] if folds is None else np.unique(folds):
            part = sums_of(*(array[folds == k] if split else array for array in by_row))
            totals[k] = totals[k].add(part) if k in totals else part
    return [totals[k] for k in sorted(totals)]


class Cholesky:
    """Solves with a positive definite matrix, which is scaled first so that units do not matter."""

    def __init__(self, matrix: np.ndarray, *, overwrite: bool = False) -> None:
        """`lost` is the first row that depends on those before it, or None if there is none."""
        diagonal = matrix.diagonal()
        self.unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        scaled = np.multiply(matrix, self.unit, out=matrix if overwrite else None)
        scaled *= self.unit[:, None]
        self.lower, failed_at = linalg.lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
        pivots = self.lower.diagonal()[: failed_at - 1 if failed_at else None]
        weak = (~(pivots**2 > SINGULAR)).nonzero()[0]
        self.lost: int | None = int(weak[0]) if len(weak) else failed_at - 1 if failed_at else None

    def inverse(self) -> np.ndarray:
        inverse = linalg.lapack.dpotri(self.lower, lower=True)[0].T  # with zeros below the diagonal
        inverse *= self.unit
        inverse *= self.unit[:, None]
        np.fill_diagonal(inverse, inverse.diagonal() / 2)
        return inverse + inverse.T

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The solution for each row of `right`."""
        if not right.size:  # LAPACK refuses an empty system.
            return right
        return linalg.lapack.dpotrs(self.lower, (right * self.unit).T, lower=True)[0].T * self.unit
