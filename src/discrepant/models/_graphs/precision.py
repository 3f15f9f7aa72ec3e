"""The Gaussian graph's loss, `tr(P R P) / 2 - tr(P)`, in which the couplings are minus the precision P."""

from dataclasses import dataclass

import numpy as np

from .._quadratic import Cholesky
from . import descent
from .solver import BlockProblem, EdgeSystem, Solution


@dataclass
class Products:
    """The sum of w w' over `n` rows, where w is a row after a leading 1."""

    n: float
    matrix: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray) -> "Products":
        matrix = np.empty((z.shape[1] + 1,) * 2)
        np.matmul(z.T, z, out=matrix[1:, 1:])
        matrix[0, 0] = len(z)
        matrix[0, 1:] = matrix[1:, 0] = z.sum(axis=0)
        return cls(len(z), matrix)

    def add(self, other: "Products") -> "Products":
        self.n += other.n
        self.matrix += other.matrix
        return self


class PrecisionProblem(BlockProblem):
    """All nodes share one block, the covariance R, and only the loops have a linear term."""

    k, loops = 1, True

    def __init__(self, sums: Products) -> None:
        self.n, self.d, self.width = sums.n, len(sums.matrix) - 1, len(sums.matrix)
        self.mean = sums.matrix[0, 1:] / sums.matrix[0, 0]
        covariance = np.multiply.outer(-sums.matrix[0, 0] * self.mean, self.mean)
        covariance += sums.matrix[1:, 1:]
        covariance /= sums.n
        self.gamma = covariance[None]
        self._entered: np.ndarray | None = None  # the couplings to which `_entry` belongs
        self._entry = np.empty((self.d, self.d))

    def linear_terms(self, system: EdgeSystem) -> np.ndarray:
        return system.joins - 1

    def nodes(self, couplings: np.ndarray) -> np.ndarray:
        return couplings[:, :, 0, 0] @ -self.mean[:, None]

    def dependent_column(self) -> int | None:
        return Cholesky(self.gamma[0]).lost

    def empty(self) -> np.ndarray:
        return np.diag(-1 / self.gamma[0].diagonal())[:, :, None, None]

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        # Each fit along a path starts by asking what the one before it asked last.
        if couplings is not self._entered:
            descent.block_products(self.gamma, couplings.reshape(self.d, self.d), self._entry)
            descent.mean_with_transpose(self._entry)
            self._entered = couplings
        return self._entry

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        if edges is not None:
            return super().unpenalised(edges)
        # Every node has the same block, so the separate solutions already agree on each edge.
        precision = Cholesky(self.gamma[0]).solve(np.eye(self.d))
        return Solution(((precision + precision.T) / -2)[:, :, None, None])
