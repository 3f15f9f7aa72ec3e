"""The Gaussian graphical model."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import eye_array

from .._base import density_of
from .._quadratic import Sums
from .._sampling.diagnostics import Diagnostics
from .._sampling.integrable import refusal
from .base import Graph
from .edges import EdgeStatistics
from .pairwise import Pairwise, Terms, stack_terms


class ExactSampler:
    def __init__(self, precision: np.ndarray, linear: np.ndarray, rng: np.random.Generator) -> None:
        try:
            self.root = np.linalg.cholesky(precision)
        except np.linalg.LinAlgError:
            raise refusal("its precision matrix is not positive definite") from None
        self.mean, self.rng = np.linalg.solve(precision, linear), rng

    def rows(self, n: int) -> np.ndarray:
        noise = self.rng.standard_normal((n, len(self.mean)))
        return self.mean + solve_triangular(self.root, noise.T, trans="T", lower=True).T

    def draw(self, n: int) -> tuple[np.ndarray, Diagnostics]:
        return self.rows(n), Diagnostics("exact", n, None, float(n), True)


class GaussianDensity(Pairwise):
    FAMILY = "GaussianGraph"
    LOOPS = True
    ROWS_PER_COEFFICIENT = 1.5

    def sampler(self, rng: np.random.Generator) -> ExactSampler:
        return ExactSampler(-self.couplings[:, :, 0, 0], self.nodes[:, 0], rng)

    def mean(self) -> np.ndarray:
        # The linear term is zero, but for round-off, unless the standardisation came from other rows.
        if np.abs(self.nodes).max() < 1e-12 * np.abs(self.couplings).max():
            return self.location.copy()
        return self.location - self.scale * np.linalg.solve(self.couplings[:, :, 0, 0], self.nodes[:, 0])

    def terms(self, z: np.ndarray) -> Terms:
        return stack_terms(z, node=[(z, 1, 0)], edge=[(z, 1, 0)])

    def sums(self, z: np.ndarray) -> Sums:
        n, d = z.shape
        features = np.column_stack([np.ones(n), z])
        return Sums(
            n, (features.T @ features)[None], eye_array(d, d + 1, k=1, format="csr") * -n, np.zeros(d)
        )

    def grad(self, z: np.ndarray) -> np.ndarray:
        return z @ self.couplings[:, :, 0, 0] + self.nodes[:, 0]

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return np.tile(self.couplings[:, :, 0, 0].diagonal(), (len(z), 1))

    def node_design(self, terms: Terms, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        index, first, second = super().node_design(terms, j)
        second[:, 1 + j] = 1  # In a loop, both factors depend on column j.
        return index, first, second

    def dispersion(self, z: np.ndarray) -> np.ndarray:
        # At a minimum over any set of edges, this equals the mean square of the gradient.
        return np.abs(self.couplings[:, :, 0, 0].diagonal())

    def reported(self, couplings: np.ndarray) -> np.ndarray:
        matrix = np.outer(self.scale, self.scale)
        # In place, as the matrix may be large. Negating would leave signed zeros.
        return np.subtract(0.0, np.divide(couplings[:, :, 0, 0], matrix, out=matrix), out=matrix)

    def weights(self) -> np.ndarray:
        root = np.sqrt(np.abs(self.couplings[:, :, 0, 0].diagonal()))
        return self.couplings[:, :, 0, 0] / np.outer(root, root)

    def edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        """Row i's influence on the precision is `P - s_i s_i'`, so no system needs solving."""
        pairs = np.triu_indices(z.shape[1], 1)
        root = np.sqrt(-self.couplings[:, :, 0, 0].diagonal())
        u, rho = self.grad(z) / root, self.weights()[pairs]
        squares = u**2
        fourth, skewed = squares.T @ squares / len(z), (squares * u).T @ u / len(z)
        both, each = fourth[pairs], fourth.diagonal()
        spread = np.maximum(both - (u.T @ u)[pairs] ** 2 / len(z) ** 2, 1e-300) / freedom
        # The influence on a partial correlation is -(u_j u_k + rho (u_j^2 + u_k^2) / 2).
        variance = both + rho * (skewed + skewed.T)[pairs]
        variance += rho**2 * (each[pairs[0]] + each[pairs[1]] + 2 * both) / 4
        errors = np.diag(squares.std(axis=0) / np.sqrt(freedom))
        errors[pairs] = errors[pairs[::-1]] = np.sqrt(spread)
        errors *= np.outer(root, root)
        # Skewed columns give a small estimate of the variance just when their correlation is negative by
        # chance. So the test never uses less than the variance that independent residuals would give.
        wald = rho**2 / np.maximum(spread, 1 / freedom)
        return EdgeStatistics(wald, np.sqrt(np.maximum(variance, 0) / freedom), errors[:, :, None, None])


class GaussianGraph(Graph[GaussianDensity]):
    """log q(x) = -(x - location_)' precision_ (x - location_) / 2.

    Without a penalty the fit is the sample mean, and the inverse of the covariance with divisor n.
    An edge's weight is the partial correlation of its columns.

    Args:
        penalty: A number, "cv" or "ebic". With R the correlation matrix, the precision P of the standardised
            columns minimises `tr(P R P) / 2 - tr(P) + penalty * sum_{j != k} |P_jk|`. As in the graphical
            lasso, the first edge enters at the largest absolute correlation. Unlike there, a penalised P
            need not be positive definite.

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import GaussianGraph
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> x[:, 2] += x[:, 0]
        >>> GaussianGraph().fit(x).edges_[0].names
        ('0', '2')

    References:
        Lin, Drton and Shojaie (2016), Estimation of high-dimensional graphical models using regularized
        score matching, Electronic Journal of Statistics 10.
    """

    _DENSITY = GaussianDensity

    def __init__(self, penalty: float | str = 0.0) -> None:
        self.penalty = penalty

    @property
    def precision_(self) -> np.ndarray:
        """The inverse covariance matrix, in the units of the data."""
        return density_of(self).matrix()

    @property
    def location_(self) -> np.ndarray:
        """The mean."""
        return density_of(self).mean()
