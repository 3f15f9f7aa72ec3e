"""The Gaussian graphical model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from ..._arguments import one_of
from ..._errors import InputError
from ..._progress import track
from .._base import density_of
from .._em import expected_moments, fill, mean_and_precision, with_ones
from .._rows import ColumnSurvey, ModelRows
from .._sampling import Sampler
from .._sampling.integrable import refusal
from .._units import JackknifeSpread, members
from .base import Graph
from .edges import EdgeStatistics
from .pairwise import Terms, TermsDensity, stack_terms
from .precision import PrecisionProblem, Products
from .solver import quadratic_forms

# A precision of a standardised column beyond this means that the others determine it.
_DETERMINED = 1e9
_MOST_LEVERAGE = 0.75  # This bounds the correction for a row that all but decides the fit.


def _root(precision: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(precision)
    except np.linalg.LinAlgError:
        raise refusal("its precision matrix is not positive definite") from None


def _squared_t(rho: np.ndarray, inflation: np.ndarray | float, freedom: np.ndarray | int) -> np.ndarray:
    """The exact statistic of a partial correlation, once its Fisher's z is shrunk for extra variance."""
    return freedom * np.sinh(np.arctanh(rho) / np.sqrt(inflation)) ** 2


class GaussianSampler(Sampler):
    def __init__(self, precision: np.ndarray, linear: np.ndarray, rng: np.random.Generator) -> None:
        self.root = _root(precision)
        self.mean, self.rng = np.linalg.solve(precision, linear), rng

    def rows(self, n: int) -> np.ndarray:
        noise = self.rng.standard_normal((n, len(self.mean)))
        return self.mean + solve_triangular(self.root, noise.T, trans="T", lower=True).T


class GaussianDensity(TermsDensity[Products]):
    FAMILY = "GaussianGraph"
    MODELS_BLANKS = True
    GIVEN = "adjust"
    LOOPS = True
    ROWS_PER_COEFFICIENT = 1.5

    def sampler(self, rng: np.random.Generator) -> GaussianSampler:
        return GaussianSampler(-self.couplings[:, :, 0, 0], self.nodes[:, 0], rng)

    def require_integrable(self) -> None:
        if self.penalty:
            _root(-self.couplings[:, :, 0, 0])

    def exact_log_z(self, covariates: np.ndarray) -> np.ndarray:
        root = _root(-self.couplings[:, :, 0, 0])
        shift = solve_triangular(root, self.nodes[:, 0], lower=True)
        return np.full(
            len(covariates), shift @ shift / 2 + np.log(np.sqrt(2 * np.pi) / root.diagonal()).sum()
        )

    def complete(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return fill(z, self.sampler(rng).rows(len(z)), -self.couplings[:, :, 0, 0])

    def mean(self) -> np.ndarray:
        # The linear term is zero, but for round-off, unless the standardisation came from other rows.
        if np.abs(self.nodes).max() < 1e-12 * np.abs(self.couplings).max():
            return self.location.copy()
        return self.location - self.scale * np.linalg.solve(self.couplings[:, :, 0, 0], self.nodes[:, 0])

    def terms(self, z: np.ndarray) -> Terms:
        return stack_terms(z, node=[(z, 1, 0)], edge=[(z, 1, 0)])

    def sums(self, z: np.ndarray) -> Products:
        return Products.of(z)

    def weighted_sums(self, z: np.ndarray, weights: np.ndarray) -> Products:
        scaled = with_ones(z) * np.sqrt(weights)[:, None]
        return Products(float(weights.sum()), scaled.T @ scaled)

    def problem(self, sums: Products, pinned: np.ndarray | None = None) -> PrecisionProblem:
        return PrecisionProblem(sums)

    def losses(self, sums: Products) -> np.ndarray:
        squares = quadratic_forms(sums.matrix[None], self.node_coefficients())
        return squares / (2 * sums.n) + self.couplings[:, :, 0, 0].diagonal()

    @classmethod
    def start(cls, settings: dict[str, Any], rows: ModelRows, survey: ColumnSurvey) -> Self:
        graph = super().start(settings, rows, survey)
        if rows.blanks is None:
            return graph
        moments = expected_moments(graph.standardise(rows.with_blanks()))
        mean, sd = moments[0, 1:], np.sqrt(moments.diagonal()[1:] - moments[0, 1:] ** 2)
        return replace(graph, location=graph.in_user_units(mean), scale=graph.scale * sd)

    def fold_sums(self, rows: ModelRows, split: bool) -> list[Products]:
        if rows.blanks is None:
            return super().fold_sums(rows, split)
        z = self.standardise(rows.with_blanks())
        moments = expected_moments(z)
        if not split:
            return [Products(rows.n, rows.n * moments)]
        # A fold's expected sums would leak the other folds, so take what the total loses without the fold.
        folds = rows.folds(np.arange(rows.n))
        sizes = np.unique(folds, return_counts=True)[1]
        rests = [z[folds != k] for k in np.unique(folds)]
        parts = np.array([rows.n * moments - len(rest) * expected_moments(rest, moments) for rest in rests])
        parts += (sizes / rows.n)[:, None, None] * (rows.n * moments - parts.sum(axis=0))
        return list(map(Products, sizes.tolist(), parts))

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
        u = self.grad(z) / root
        squares = u**2
        fourth, skewed = squares.T @ squares / len(z), (squares * u).T @ u / len(z)
        errors = np.diag(squares.std(axis=0) / np.sqrt(freedom))
        spread = np.maximum(fourth[pairs] - (u.T @ u)[pairs] ** 2 / len(z) ** 2, 1e-300) / freedom
        errors[pairs] = errors[pairs[::-1]] = np.sqrt(spread)
        return self._from_moments(fourth, skewed, errors, len(z), freedom)

    def weighted_statistics(self, z: np.ndarray, weights: np.ndarray, freedom: int) -> EdgeStatistics:
        """Each influence is weighted, and raised for its leverage: a heavy row draws the fit to itself."""
        gradient, shares = self.grad(z), weights / weights.sum()
        leverage = shares * (1 - np.einsum("ij,ij->i", gradient, z))
        masses = freedom * (shares / (1 - np.minimum(leverage, _MOST_LEVERAGE))) ** 2
        u, mean = gradient / np.sqrt(-self.couplings[:, :, 0, 0].diagonal()), -self.weights()
        tilted = u * masses[:, None]
        fourth, skewed = (tilted * u).T @ u**2, (tilted * u**2).T @ u
        spread = fourth - 2 * mean * (tilted.T @ u) + masses.sum() * mean**2
        errors = np.sqrt(np.maximum(spread + spread.T, 1e-300) / (2 * freedom))
        return self._from_moments(fourth, skewed, errors, len(z), freedom)

    def _from_moments(
        self, fourth: np.ndarray, skewed: np.ndarray, errors: np.ndarray, n: int, freedom: int
    ) -> EdgeStatistics:
        """Take the means of u_j^2 u_k^2 and u_j^3 u_k, and the standard errors of those of u_j u_k.

        Here u is the gradient at unit variance.
        """
        pairs, root = np.triu_indices(len(fourth), 1), np.sqrt(-self.couplings[:, :, 0, 0].diagonal())
        rho, both, single = self.weights()[pairs], fourth[pairs], fourth.diagonal()
        # The influence on a partial correlation is -(u_j u_k + rho (u_j^2 + u_k^2) / 2).
        odd, even = (skewed + skewed.T)[pairs], single[pairs[0]] + single[pairs[1]] + 2 * both
        variance = both + rho * odd + rho**2 * even / 4
        errors *= np.outer(root, root)
        # Two ratios of the edge's variance to that for Gaussian columns. The first is too small when a few
        # outliers have made the edge, so the second assumes that it is absent. Its mean pools all pairs.
        absent = ((1 + rho**2) ** 2 * both + 2 * rho * (1 + rho**2) * odd + rho**2 * even) / (1 + 2 * rho**2)
        ratios = np.clip([variance, absent] / (1 - rho**2) ** 2, 0, n)
        wald = _squared_t(rho, np.maximum(ratios.max(axis=0), max(ratios[1].mean(), 1)), freedom)
        return EdgeStatistics(wald, np.sqrt(np.maximum(variance, 0) / freedom), errors[:, :, None, None])

    def unit_statistics(
        self, rows: ModelRows, sums: Products, labels: np.ndarray, independent: EdgeStatistics
    ) -> EdgeStatistics:
        """The jackknife of Fisher's z. Each refit is one inverse, and adjusts for the covariates afresh."""
        d, q, parts = len(self.names), rows.n_covariates, members(labels)
        pairs, z = np.triu_indices(d, 1), self.standardise(rows.with_blanks())
        z = z if rows.covariates is None else np.hstack([rows.covariates, z])
        weights, whole = (
            np.ones(rows.n) if rows.weights is None else rows.weights,
            -self.couplings[:, :, 0, 0],
        )
        moments, total = (
            expected_moments(z) if rows.weights is None else sums.matrix / sums.n,
            weights.sum(),
        )
        rho = self.weights()[pairs]
        precisions, fishers = JackknifeSpread(whole), JackknifeSpread(np.arctanh(rho))
        for part in track(parts, "Leaving out each unit", len(parts)):
            if rows.blanks is None:
                left_out = with_ones(z[part]) * np.sqrt(weights[part, None])
                rest = (total * moments - left_out.T @ left_out) / (total - weights[part].sum())
            else:
                rest = expected_moments(np.delete(z, part, axis=0), moments)
            precision = mean_and_precision(rest)[1][q:, q:]
            if not 0 < precision.diagonal().min() <= precision.diagonal().max() < _DETERMINED:
                raise InputError
            root = np.sqrt(precision.diagonal())
            precisions.add(precision)
            fishers.add(np.arctanh(-precision[pairs] / (root[pairs[0]] * root[pairs[1]])))

        ceiling = independent.wald
        if rows.blanks is not None:
            present = (~rows.blanks).astype(np.float64)
            complete = _squared_t(rho, 1.0, np.maximum((present.T @ present)[pairs] - d - q - 1, 0))
            ceiling = np.minimum(ceiling, complete) if rows.is_series else complete
        wald = np.minimum((np.arctanh(rho) / fishers.error()) ** 2, ceiling)
        return EdgeStatistics(wald, (1 - rho**2) * fishers.error(), precisions.error()[:, :, None, None])


class GaussianGraph(Graph[GaussianDensity]):
    """log q(x) = -(x - location_)' precision_ (x - location_) / 2.

    Without a penalty the fit is the sample mean, and the inverse of the covariance with divisor n.
    An edge's weight is the partial correlation of its columns.

    Args:
        penalty: A number, "cv" or "ebic". With R the correlation matrix, the precision P of the standardised
            columns minimises `tr(P R P) / 2 - tr(P) + penalty * sum_{j != k} |P_jk|`. As in the graphical
            lasso, the first edge enters at the largest absolute correlation. Unlike there, a penalised P
            need not be positive definite.
        transform: "rank" fits the columns' normal scores, a Gaussian copula, which suits skew, counts and
            ratings. Coefficients, `log_q` and its gradient are then those of the scores, and draws map back
            to the columns' own values.
        incomplete: What to do with rows that have blanks: "error", "drop", or "model", which uses every
            value that is present, by maximum likelihood.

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

    def __init__(
        self, penalty: float | str = 0.0, *, transform: str | None = None, incomplete: str = "error"
    ) -> None:
        self.penalty = penalty
        self.transform = transform
        self.incomplete = incomplete

    # scikit-learn takes anything with a `transform` for a transformer, so None is not shown as an attribute.

    @property
    def transform(self) -> str | None:
        """The setting, unless it is None."""
        if self.__dict__["transform"] is None:
            raise AttributeError("This GaussianGraph has no transform.")
        return self.__dict__["transform"]

    @transform.setter
    def transform(self, value: str | None) -> None:
        self.__dict__["transform"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings.

        Returns:
            Each argument of the constructor, by name.
        """
        return {
            "incomplete": self.incomplete,
            "penalty": self.penalty,
            "transform": self.__dict__["transform"],
        }

    @property
    def precision_(self) -> np.ndarray:
        """The inverse covariance matrix, in the units of the data."""
        return density_of(self).matrix()

    @property
    def location_(self) -> np.ndarray:
        """The mean."""
        return density_of(self).mean()

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.get_params()["transform"] is not None:
            one_of(self.transform, "transform", ("rank",))
