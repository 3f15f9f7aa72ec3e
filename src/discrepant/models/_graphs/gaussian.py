"""The Gaussian graphical model."""

import numpy as np
from scipy.sparse import eye_array

from ._edges import EdgeStatistics
from ._graph import Graph
from ._pairwise import Terms, stack_terms
from ._quadratic import Sums


class GaussianGraph(Graph):
    """log q(x) = -(x - location_)' precision_ (x - location_) / 2.

    Without a penalty the fit is the sample mean, and the inverse of the covariance with divisor n.
    An edge's weight is the partial correlation of its columns.

    Args:
        penalty: A number, "cv" or "ebic". With R the correlation matrix, the precision P of the standardised
            columns minimises `tr(P R P) / 2 - tr(P) + penalty * sum_{j != k} |P_jk|`. As in the graphical
            lasso, the first edge enters at the largest absolute correlation. Unlike there, a penalised P
            need not be positive definite.

    Attributes:
        penalty_: The penalty used.
        path_: The penalties that "cv" or "ebic" tried, with their criterion; otherwise None.
    """

    _LOOPS = True
    _ROWS_PER_COEFFICIENT = 1.5

    def __init__(self, penalty: float | str = 0.0) -> None:
        self.penalty = penalty

    @property
    def precision_(self) -> np.ndarray:
        """The inverse covariance matrix, in the units of the data."""
        self._require_fit()
        return self._reported(self._couplings)

    @property
    def location_(self) -> np.ndarray:
        """The mean."""
        self._require_fit()
        # The linear term is zero, but for round-off, unless the standardisation came from other rows.
        if np.abs(self._nodes).max() < 1e-12 * np.abs(self._couplings).max():
            return self._location.copy()
        return self._location - self._scale * np.linalg.solve(self._couplings[:, :, 0, 0], self._nodes[:, 0])

    def _terms(self, z: np.ndarray) -> Terms:
        return stack_terms(z, node=[(z, 1, 0)], edge=[(z, 1, 0)])

    def _sums(self, z: np.ndarray) -> Sums:
        n, d = z.shape
        features = np.column_stack([np.ones(n), z])
        return Sums(
            n, (features.T @ features)[None], eye_array(d, d + 1, k=1, format="csr") * -n, np.zeros(d)
        )

    def _grad(self, z: np.ndarray) -> np.ndarray:
        return z @ self._couplings[:, :, 0, 0] + self._nodes[:, 0]

    def _curvature(self, z: np.ndarray) -> np.ndarray:
        return np.tile(self._couplings[:, :, 0, 0].diagonal(), (len(z), 1))

    def _node_design(self, terms: Terms, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        index, first, second = super()._node_design(terms, j)
        second[:, 1 + j] = 1  # In a loop, both factors depend on column j.
        return index, first, second

    def _dispersion(self, z: np.ndarray) -> np.ndarray:
        # At a minimum over any set of edges, this equals the mean square of the gradient.
        return np.abs(self._couplings[:, :, 0, 0].diagonal())

    def _reported(self, couplings: np.ndarray) -> np.ndarray:
        matrix = np.outer(self._scale, self._scale)
        # In place, as the matrix may be large. Negating would leave signed zeros.
        return np.subtract(0.0, np.divide(couplings[:, :, 0, 0], matrix, out=matrix), out=matrix)

    def _weights(self) -> np.ndarray:
        root = np.sqrt(np.abs(self._couplings[:, :, 0, 0].diagonal()))
        return self._couplings[:, :, 0, 0] / np.outer(root, root)

    def _edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        """Row i's influence on the precision is `P - s_i s_i'`, so no system needs solving."""
        pairs = np.triu_indices(z.shape[1], 1)
        root = np.sqrt(-self._couplings[:, :, 0, 0].diagonal())
        u, rho = self._grad(z) / root, self._weights()[pairs]
        squares = u**2
        fourth, skewed = squares.T @ squares / len(z), (squares * u).T @ u / len(z)
        both, each = fourth[pairs], fourth.diagonal()
        spread = np.maximum(both - (u.T @ u)[pairs] ** 2 / len(z) ** 2, 1e-300) / freedom
        # The influence on a partial correlation is -(u_j u_k + rho (u_j^2 + u_k^2) / 2).
        variance = both + rho * (skewed + skewed.T)[pairs]
        variance += rho**2 * (each[pairs[0]] + each[pairs[1]] + 2 * both) / 4
        errors = np.sqrt(spread) * root[pairs[0]] * root[pairs[1]]
        # Skewed columns give a small estimate of the variance just when their correlation is negative by
        # chance. So the test never uses less than the variance that independent residuals would give.
        wald = rho**2 / np.maximum(spread, 1 / freedom)
        return EdgeStatistics(wald, np.sqrt(np.maximum(variance, 0) / freedom), errors)

    def _coefficient_errors(self, statistics: EdgeStatistics, z: np.ndarray, freedom: int) -> np.ndarray:
        errors = super()._coefficient_errors(statistics, z, freedom)
        np.fill_diagonal(errors[:, :, 0, 0], (self._grad(z) ** 2).std(axis=0) / np.sqrt(freedom))
        return errors
