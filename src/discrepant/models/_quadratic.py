"""The core of every closed form: when log q is linear in theta, the loss is a quadratic in it.

With F = d grad_j / d theta, F' its derivative along column j, and b the part of log q that has no parameter,
the loss is `theta' Gamma theta / 2 - g' theta + c`, where `Gamma = mean h F F'` (an outer product) and
`g = -mean((h db + dh) F + h F')`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from .._errors import InputError
from ._base import Model
from ._rows import Rows, folds_of, slices

# A direction is lost when so little of its variance remains, given the others.
SINGULAR = 1e-11


@dataclass
class Sums:
    """Totals over `n` rows, which add up over chunks and folds.

    The loss has one part for each row of `g`. `gamma` has one block for each part, or one for all.
    """

    n: int
    gamma: np.ndarray
    g: Any  # dense or sparse
    constant: np.ndarray

    def add(self, other: "Sums") -> "Sums":
        self.n += other.n
        self.gamma += other.gamma
        self.g += other.g
        self.constant += other.constant
        return self


def total(parts: list[Sums]) -> Sums:
    """The sum of `parts`, which are left as they are."""
    first = parts[0]
    if len(parts) == 1:
        return first
    result = Sums(first.n, first.gamma.copy(), first.g.copy(), first.constant.copy())
    for part in parts[1:]:
        result.add(part)
    return result


def without(folds: list[Sums], k: int) -> Sums:
    """The sum of all folds but fold `k`."""
    return total(folds[:k] + folds[k + 1 :])


def accumulate(model: Model, rows: Rows, sums_of: Callable[[np.ndarray], Sums], split: bool) -> list[Sums]:
    """Add up `sums_of(z)` over all rows: one total for each fold if `split`, else a single one."""
    totals: dict[int, Sums] = {}
    for start, x in rows.chunks("Summing"):
        z = model._standardise(x)
        folds = folds_of(np.arange(start, start + len(z))) if split else np.zeros(len(z), int)
        for k in np.unique(folds):
            part = sums_of(z[folds == k] if split else z)
            totals[k] = totals[k].add(part) if k in totals else part
    return [totals[k] for k in sorted(totals)]


class Factor:
    """Solves with a positive definite matrix, which is scaled first so that units do not matter."""

    def __init__(self, matrix: np.ndarray, *, overwrite: bool = False) -> None:
        """`lost` is the first row that depends on those before it, or None if there is none."""
        diagonal = np.diag(matrix)
        self.unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        scaled = np.multiply(matrix, self.unit, out=matrix if overwrite else None)
        scaled *= self.unit[:, None]
        self.lower, failed_at = linalg.lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
        pivots = np.diag(self.lower)[: failed_at - 1 if failed_at else None]
        weak = np.flatnonzero(~(pivots**2 > SINGULAR))
        self.lost: int | None = int(weak[0]) if len(weak) else failed_at - 1 if failed_at else None

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The solution for each row of `right`."""
        return linalg.cho_solve((self.lower, True), (right * self.unit).T, check_finite=False).T * self.unit


class Parametric(Model):
    """A model with a sandwich covariance: row i moves the estimate by `psi_i / n = -Gamma^-1 r_i / n`.

    Here r_i is the gradient of row i's loss, and Gamma the Hessian of the mean loss. The defaults hold
    when log q is linear in theta.
    """

    @property
    def _n_parameters(self) -> int:
        raise NotImplementedError

    def _designs(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each column: the parameters on which its gradient depends, with F and F' for those."""
        raise NotImplementedError

    def _jacobians(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((index, first) for index, first, _ in self._designs(z))

    def _hessian(self, z: np.ndarray) -> np.ndarray:
        gamma = np.zeros((self._n_parameters,) * 2)
        for part in slices(len(z), 16 * z.shape[1]):
            h = self._weight(z[part])[0]
            for j, (index, first, _) in enumerate(self._designs(z[part])):
                gamma[np.ix_(index, index)] += first.T @ (first * h[:, j, None]) / len(z)
        return gamma

    def _row_gradients(self, z: np.ndarray) -> np.ndarray:
        h, dh = self._weight(z)
        pull = h * self._grad(z) + dh
        gradients = np.zeros((self._n_parameters, len(z)))
        for j, (index, first, second) in enumerate(self._designs(z)):
            gradients[index] += (first * pull[:, j, None] + second * h[:, j, None]).T
        return gradients.T

    def _influences(self, z: np.ndarray) -> Iterator[np.ndarray]:
        """psi, a chunk of rows at a time."""
        factor = Factor(self._hessian(z), overwrite=True)
        if factor.lost is not None:
            raise InputError("These rows do not determine every parameter of the model. Use more rows.")
        for part in slices(len(z), self._n_parameters):
            yield -factor.solve(self._row_gradients(z[part]))

    def _influence(self, z: np.ndarray) -> np.ndarray:
        return np.concatenate(list(self._influences(z)))
