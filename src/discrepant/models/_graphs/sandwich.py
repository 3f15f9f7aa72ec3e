"""The evidence for each edge of an unpenalised fit, from the sandwich covariance of its rows' influences."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .centrality import ColumnParts, column_sums

if TYPE_CHECKING:
    from .network import GraphDensity


class EdgeStatistics(NamedTuple):
    """`wald` and `weight_errors` have one entry for each pair, in the order of `np.triu_indices`."""

    wald: np.ndarray
    weight_errors: np.ndarray
    errors: np.ndarray  # what the graph's `reported` takes
    parts: ColumnParts


def unskewed(wald: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Hall's (1992) transformation, used only to weaken evidence. `skew` is the estimate's, away from zero.

    A sample that lacks the long tail of a skewed influence gets both a far estimate and a small variance.
    """
    bend = np.clip(skew * np.sqrt(wald) / 3, -1.5, 0)
    return wald * (1 + bend + bend**2 / 3) ** 2


class EdgeMoments:
    """Sums over rows of the influences on edges of one size. `coefficients` is [edge, coefficient]."""

    def __init__(self, coefficients: np.ndarray, freedom: int) -> None:
        count, size = coefficients.shape
        self.coefficients, self.freedom, self.n = coefficients, freedom, 0
        lengths = np.linalg.norm(coefficients, axis=1, keepdims=True)
        self._direction = coefficients / np.maximum(lengths, 1e-300)
        self._second, self._third = np.zeros((count, size, size)), np.zeros(count)

    def add(self, psi: np.ndarray) -> np.ndarray:
        """`psi` is [edge, coefficient, row]. Return [edge, row]: the influences on the edges' norms."""
        self.n += psi.shape[2]
        self._second += psi @ psi.transpose(0, 2, 1)
        outward = np.einsum("ea,ean->en", self._direction, psi)
        self._third += np.einsum("en,en,en->e", outward, outward, outward)
        return outward

    def covariance(self) -> np.ndarray:
        return self._second / (self.n * self.freedom)

    def norm_errors(self) -> np.ndarray:
        return np.sqrt(np.einsum("ea,eab,eb->e", self._direction, self.covariance(), self._direction))

    def wald(self, covariance: np.ndarray) -> np.ndarray:
        inverse = np.linalg.pinv(covariance, hermitian=True)
        return np.einsum("ea,eab,eb->e", self.coefficients, inverse, self.coefficients)

    def skew(self) -> np.ndarray:
        """Return the skewness of each edge's estimated norm."""
        variance = np.maximum(self.norm_errors() ** 2 * self.freedom, 1e-200)
        return self._third / self.n / variance**1.5 / np.sqrt(self.freedom)


def _absent_covariance(inverse: np.ndarray, noise: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """[edge, coefficient, coefficient]: the covariance of a row's influence, were the pair independent.

    It pairs every value of one column with every value of the other, so it knows how large an influence can
    be even if no row happens to be extreme in both. `inverse` holds each edge's block of the inverse of
    Gamma, and the rest are the graph's `residual_moments`.
    """

    def kronecker(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("eac,ebd->eabcd", left, right).reshape(inverse.shape)

    first, second = np.triu_indices(len(noise), 1)
    to_noise = np.linalg.cholesky(noise) @ np.linalg.inv(np.linalg.cholesky(slopes))
    same = np.broadcast_to(np.eye(noise.shape[1]), noise.shape)
    # Each column's residuals act on half of the edge's curvature. Stein's identity gives the cross term.
    halves = kronecker(to_noise[first], same[second]), kronecker(same[first], to_noise[second])
    curvature = np.linalg.inv(inverse)
    middle = sum(half @ curvature @ half.mT for half in halves) / 2
    return inverse @ (middle + 2 * kronecker(slopes[first], slopes[second])) @ inverse


def sandwich(
    graph: "GraphDensity",
    z: np.ndarray,
    freedom: int,
    weights: np.ndarray | None = None,
    residual_moments: tuple[np.ndarray, np.ndarray] | None = None,
) -> EdgeStatistics:
    """Test the edges by the influence of the rows `z`, which may be a random part of the training rows.

    Under heavy tails the sandwich is often too small by chance. With `residual_moments`, an edge must also
    stand out against the variance of an absent one. Otherwise its evidence is weakened for skew, which
    costs far more power.
    """
    d, _, k, _ = graph.couplings.shape
    pairs = np.triu_indices(d, 1)
    possible = graph.edge_sizes()[pairs] > 0
    pairs = pairs[0][possible], pairs[1][possible]
    coefficients = graph.couplings[pairs].reshape(-1, k * k)
    moments = EdgeMoments(coefficients, freedom)
    to_columns, sums = column_sums(graph.weights(), of_sizes=True)[np.flatnonzero(possible)], []
    solve = graph.hessian_solver(z) if weights is None else None
    for psi in graph.influences(z, solve) if weights is None else graph.weighted_influences(z, weights):
        outward = moments.add(psi[:, -coefficients.size :].T.reshape(*coefficients.shape, len(psi)))
        sums.append(outward.T @ to_columns)
    covariance, errors = moments.covariance(), np.zeros_like(graph.couplings)
    wald, weight_errors = np.zeros((2, len(possible)))
    if solve and residual_moments:
        size, count = coefficients.size, len(coefficients)
        inverse = solve(np.eye(size, graph.n_parameters, graph.n_parameters - size))[:, -size:]
        blocks = np.einsum("eaeb->eab", inverse.reshape(count, k * k, count, k * k))
        absent = _absent_covariance(blocks, *residual_moments) / freedom
        wald = np.minimum(moments.wald(covariance), moments.wald(absent))
    else:
        wald[possible] = unskewed(moments.wald(covariance), moments.skew())
    weight_errors[possible] = moments.norm_errors()
    errors[pairs] = np.sqrt(np.einsum("eaa->ea", covariance)).reshape(-1, k, k)
    parts = ColumnParts(np.concatenate(sums) / np.sqrt(moments.n * freedom), weight_errors**2)
    return EdgeStatistics(wald, weight_errors, errors + errors.transpose(1, 0, 3, 2), parts)
