"""The Gaussian graphical model."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from ..._arguments import Seed, one_of, resolve_seed
from ..._errors import InputError
from .._base import density_of
from .._em import expected_moments, fill, with_ones
from .._hidden.base import Hidden
from .._hidden.draws import imputed
from .._rows import ColumnSurvey, ModelRows
from .._sampling import Sampler
from .._sampling.integrable import refusal
from .base import Graph
from .pairwise import Terms, TermsDensity, stack_terms
from .partials import hidden_statistics, jackknife_statistics, row_statistics, weighted_row_statistics
from .precision import PrecisionProblem, Products
from .sandwich import EdgeStatistics
from .solver import GraphProblem, quadratic_forms

# A penalised fit is meant to be quick, and a row's influence on hidden columns costs their number cubed.
_MOST_TESTED_IF_PENALISED = 400


def _root(precision: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(precision)
    except np.linalg.LinAlgError:
        raise refusal("its precision matrix is not positive definite") from None


def _as_products(n: float, covariance: np.ndarray) -> Products:
    return Products(n, n * block_diag(1.0, covariance))


class GaussianSampler(Sampler):
    def __init__(self, precision: np.ndarray, linear: np.ndarray, rng: np.random.Generator) -> None:
        self.root = _root(precision)
        self.mean, self.rng = np.linalg.solve(precision, linear), rng

    def rows(self, n: int) -> np.ndarray:
        noise = self.rng.standard_normal((n, len(self.mean)))
        return self.mean + solve_triangular(self.root, noise.T, trans="T", lower=True).T


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianDensity(TermsDensity[Products]):
    """While edges are being tested, `hidden` is the training rows' estimate of any hidden columns."""

    FAMILY = "GaussianGraph"
    IMPUTES = False
    GIVEN = "adjust"
    LOOPS = True
    ROWS_PER_COEFFICIENT = 1.5

    hidden: Hidden | None = None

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

    def terms(self, z: np.ndarray, orders: int = 3) -> Terms:
        return stack_terms(z, orders, node=[(z, 1, 0)], edge=[(z, 1, 0)])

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
        if (hidden := rows.hidden) is not None:
            return graph._starting_from(hidden)
        if rows.blanks is None:
            return graph
        moments = expected_moments(graph.standardise(rows.with_blanks()))
        mean, sd = moments[0, 1:], np.sqrt(moments.diagonal()[1:] - moments[0, 1:] ** 2)
        return replace(graph, location=graph.in_user_units(mean), scale=graph.scale * sd)

    def _starting_from(self, hidden: Hidden) -> Self:
        graph = self if hidden.scale is None else replace(self, scale=hidden.scale)
        if hidden.slopes:
            # Each hidden column keeps the spread of its scores, which the thresholds of `sample` assume.
            scale, slopes = self.scale.copy(), np.array(self.preparation.slopes)
            for j, probit in hidden.slopes.items():
                scale[j] = np.sqrt((scale[j] ** 2 + slopes[:, j] @ slopes[:, j]) / (1 + probit @ probit))
                slopes[:, j] = scale[j] * probit
            graph = replace(graph, scale=scale, preparation=replace(self.preparation, hidden_slopes=slopes))
        if hidden.repaired:
            graph = graph.noting(
                "The estimated correlations did not fit together, and were made to. The rows say little of "
                "some columns, so weights may be far off. Merge rare values or parts, or set a penalty.",
                "method" if self.settings["penalty"] else "doubt",
            )
        if hidden.dense:
            graph = graph.noting(
                "Log-ratios decide the edges only if most pairs have none, and here most seem to have one. "
                "Other networks fit these rows equally well.",
                "doubt",
            )
        return graph

    def select(self, rows: ModelRows, z: np.ndarray, *, validate: bool = False, assess: bool = True) -> Self:
        graph = replace(self, hidden=rows.hidden)
        if (
            assess
            and rows.hidden
            and self.settings["penalty"]
            and len(self.names) > _MOST_TESTED_IF_PENALISED
        ):
            limit = f"this penalised fit can test at most {_MOST_TESTED_IF_PENALISED} columns"
            graph, assess = graph.noting(f"Edges have no standard errors or p-values: {limit}."), False
        fitted = super(GaussianDensity, graph).select(rows, z, validate=validate, assess=assess)
        return replace(fitted, hidden=None)

    def effective_rows(self, rows: ModelRows) -> np.ndarray:
        seen = np.ones(1) if rows.hidden is None else rows.hidden.reliability
        return np.maximum(super().effective_rows(rows) * seen * np.minimum(seen, seen.mean()), 1)

    def fold_sums(self, rows: ModelRows, split: bool) -> list[Products]:
        if (hidden := rows.hidden) is not None:
            n = rows.n if rows.weights is None else float(rows.weights.sum())
            if not split:
                return [_as_products(n, hidden.correlation)]
            folds = np.unique(rows.folds(np.arange(rows.n)), return_inverse=True)[1]
            shares, parts = np.bincount(folds, hidden.shares), hidden.totals(folds)
            covariances = hidden.correlation - parts.sum(axis=0) + parts / shares[:, None, None]
            return list(map(_as_products, (n * shares).tolist(), covariances))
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

    def _seen_couplings(self) -> np.ndarray:
        """Those of the rows' own density. For log-ratios, the amounts' total is integrated out."""
        couplings = self.couplings[:, :, 0, 0]
        if not self.preparation.log_ratios:
            return couplings
        along = couplings @ (1 / self.scale)
        return couplings - np.outer(along, along) / (along @ (1 / self.scale))

    def log_q(self, z: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", z @ self._seen_couplings(), z) / 2 + z @ self.nodes[:, 0]

    def grad(self, z: np.ndarray) -> np.ndarray:
        return z @ self._seen_couplings() + self.nodes[:, 0]

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return np.tile(self._seen_couplings().diagonal(), (len(z), 1))

    def node_design(self, terms: Terms, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        index, first, second = super().node_design(terms, j)
        second[:, 1 + j] = 1  # In a loop, both factors depend on column j.
        return index, first, second

    def measured(
        self, problem: GraphProblem, couplings: np.ndarray, sums: Products, z: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        matrix = couplings[:, :, 0, 0]
        squares = quadratic_forms(cast(PrecisionProblem, problem).gamma, matrix)
        # At a minimum over any set of edges, the precision's diagonal is the mean square of the gradient.
        return squares / 2 + matrix.diagonal(), np.abs(matrix.diagonal())

    def reported(self, couplings: np.ndarray) -> np.ndarray:
        matrix = np.outer(self.scale, self.scale)
        # In place, as the matrix may be large. Negating would leave signed zeros.
        return np.subtract(0.0, np.divide(couplings[:, :, 0, 0], matrix, out=matrix), out=matrix)

    def weights(self) -> np.ndarray:
        root = np.sqrt(np.abs(self.couplings[:, :, 0, 0].diagonal()))
        return self.couplings[:, :, 0, 0] / np.outer(root, root)

    def edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        return hidden_statistics(self.hidden, freedom) if self.hidden else row_statistics(self, z, freedom)

    def weighted_statistics(self, z: np.ndarray, weights: np.ndarray, freedom: int) -> EdgeStatistics:
        if self.hidden:
            return hidden_statistics(self.hidden, freedom)
        return weighted_row_statistics(self, z, weights, freedom)

    def unit_statistics(
        self, rows: ModelRows, sums: Products, labels: np.ndarray, independent: EdgeStatistics
    ) -> EdgeStatistics:
        if rows.hidden and rows.units is None:
            return independent  # Its influences allow for blanks already.
        return jackknife_statistics(self, rows, sums, labels, independent)


class GaussianGraph(Graph[GaussianDensity]):
    """log q(x) = -(x - location_)' precision_ (x - location_) / 2.

    Without a penalty the fit is the sample mean, and the inverse of the covariance with divisor n.
    An edge's weight is the partial correlation of its columns.

    Args:
        penalty: A number, "cv" or "ebic". With R the correlation matrix, the precision P of the standardised
            columns minimises `tr(P R P) / 2 - tr(P) + penalty * sum_{j != k} |P_jk|`. As in the graphical
            lasso, the first edge enters at the largest absolute correlation. Unlike there, a penalised P
            need not be positive definite.
        transform: "rank" fits a Gaussian copula, which suits skew, counts and ratings. Ties are taken as cuts
            of a hidden Gaussian. `log_q` and its gradient are those of the normal scores, and draws map back
            to the columns' own values. "log-ratio" takes the columns as shares or read counts, and fits the
            logarithms of the unseen amounts, assuming that most pairs have no edge. Its draws are shares.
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

    def impute(self, x: Any, rng: Seed = None) -> Any:
        density = density_of(self)
        if density.preparation.log_ratios:
            raise InputError(
                "A fit of log-ratios cannot fill in blanks, since the other shares of a row depend on them. "
                "Write 0 for a part that was not found."
            )
        if not density.preparation.tied:
            return super().impute(x, rng)
        if np.isnan((values := density.values(x))[:, len(density.names) :]).any():
            raise InputError("A covariate is blank, and the model cannot fill it in. Remove those rows.")
        density.require_integrable()
        return imputed(density, values, np.random.default_rng(resolve_seed(rng)))

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.get_params()["transform"] is not None:
            one_of(self.transform, "transform", ("rank", "log-ratio"))
        if self.get_params()["transform"] == "log-ratio" and self.incomplete == "model":
            raise InputError(
                "Log-ratios cannot model blanks. Write 0 for a part that was not found, or use "
                'incomplete="drop" (--incomplete drop).'
            )
