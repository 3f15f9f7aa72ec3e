"""Partial correlations: each row's influence on them, and the evidence for a Gaussian graph's edges."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._errors import InputError
from ..._progress import track
from .._chunks import slices
from .._em import expected_moments, expected_products, mean_and_precision, with_ones
from .._hidden.base import Hidden, made_positive
from .._rows import ModelRows, shared_rows
from .._units import JackknifeSpread, jackknife_parts, members
from .centrality import ColumnParts, column_sums
from .precision import Products
from .sandwich import EdgeStatistics

if TYPE_CHECKING:
    from .network import GraphDensity

# A precision of a standardised column beyond this means that the others determine it.
_DETERMINED = 1e9
# The errors of centralities come from this many products of two values, or from this many rows if more.
_PRODUCTS, _FEWEST_FOR_CENTRALITY = 5 * 10**7, 200
_MOST_ROW_LEVERAGE = 0.75  # This bounds the correction for a row that all but decides the fit.
# A row's influence on hidden columns costs their number cubed, so beyond this budget some rows stand for all.
_BUDGET, _FEWEST_ROWS, _MOST_ROWS = 3e10, 500, 50_000


def _squared_t(rho: np.ndarray, inflation: np.ndarray | float, freedom: np.ndarray | int) -> np.ndarray:
    """The exact statistic of a partial correlation, once its Fisher's z is shrunk for extra variance."""
    return freedom * np.sinh(np.arctanh(rho) / np.sqrt(inflation)) ** 2


class Partials:
    """The partial correlations `rho` of a precision matrix, in the order of `np.triu_indices`."""

    def __init__(self, precision: np.ndarray) -> None:
        self.precision, self.pairs = precision, np.triu_indices(len(precision), 1)
        self.root = np.sqrt(precision.diagonal())
        self.rho = -(precision / np.outer(self.root, self.root))[self.pairs]

    def scaled(self, changes: np.ndarray) -> np.ndarray:
        """Return minus the relative changes in the precision, from those in the covariance."""
        to_u = self.precision / self.root
        return to_u.T @ changes @ to_u

    def from_scaled(self, products: np.ndarray) -> np.ndarray:
        """With u the gradient at unit variance, a row moves rho_jk by u_j u_k + rho (u_j^2 + u_k^2) / 2."""
        (first, second), squares = self.pairs, products.diagonal(axis1=1, axis2=2)
        return products[:, first, second] + self.rho * (squares[:, first] + squares[:, second]) / 2

    def moved(self, changes: np.ndarray) -> np.ndarray:
        """Return [change, pair], from small changes [change, column, column] in the covariance."""
        return self.from_scaled(self.scaled(changes))

    def influence(self, centred: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return [unit, pair], where unit u holds the rows offsets[u] to offsets[u + 1]. Blanks are NaN."""
        complete, influence = not np.isnan(centred).any(), np.empty((len(offsets) - 1, len(self.rho)))
        for part in slices(len(influence), self.precision.size):
            units = (centred[a:b] for a, b in zip(offsets[:-1][part], offsets[1:][part], strict=True))
            sums = [rows.T @ rows if complete else expected_products(rows, self.precision) for rows in units]
            influence[part] = self.moved(np.array(sums))
        return influence


def present_shares(z: np.ndarray) -> np.ndarray | float:
    """For each edge, about the share of its information that blanks leave."""
    blanks = np.isnan(z)
    if not blanks.any():
        return 1.0
    return np.maximum(shared_rows(blanks), 1)[np.triu_indices(z.shape[1], 1)] / len(z)


def _unit_gradients(graph: "GraphDensity", z: np.ndarray) -> np.ndarray:
    """Return u, the gradient at unit variance, as [column, row], since long rows are the faster."""
    root = np.sqrt(-graph.couplings[:, :, 0, 0].diagonal())[:, None]
    u = graph.couplings[:, :, 0, 0] / root @ z.T
    u += graph.nodes / root
    return u


def _row_parts(
    z: np.ndarray, u: np.ndarray, weights: np.ndarray, masses: np.ndarray, variances: np.ndarray
) -> ColumnParts:
    """Sum `from_scaled` over each column's pairs, by matrix products. `masses` scale the rows' squares.

    `u` is overwritten, since a fresh array of its size costs more than the arithmetic does.
    """
    d, root, identity = len(weights), np.sqrt(masses), np.eye(len(weights))
    rho, work = weights * (1 - identity), u**2
    sizes, signed = ((terms + identity * terms.sum(axis=0)) / 2 for terms in (np.abs(rho), rho))
    sums = np.vstack([sizes, signed - identity]) @ work
    sums[:d] += np.multiply(np.matmul(np.sign(rho), u, out=work), u, out=work)
    sums[d:] += np.multiply(u, u.sum(axis=0), out=work)
    np.subtract(np.square(z.T, out=work), np.square(u, out=u), out=work)
    sums *= root
    work *= root
    return ColumnParts(sums.T, variances, work.T)


def row_statistics(graph: "GraphDensity", z: np.ndarray, freedom: int) -> EdgeStatistics:
    """Row i's influence on the precision is `P - s_i s_i'`, so no system needs solving."""
    u = _unit_gradients(graph, z)
    powers = u**2
    fourth = powers @ powers.T / len(z)
    skewed = np.multiply(powers, u, out=powers) @ u.T / len(z)
    del powers
    errors = np.sqrt(np.maximum(fourth - (u @ u.T / len(z)) ** 2, 1e-300) / freedom)
    count = min(len(z), max(_PRODUCTS // errors.size, _FEWEST_FOR_CENTRALITY))
    return _from_moments(graph, (fourth, skewed, errors), z, u, np.full(count, 1 / count), freedom)


def weighted_row_statistics(
    graph: "GraphDensity", z: np.ndarray, weights: np.ndarray, freedom: int
) -> EdgeStatistics:
    """Each influence is weighted, and raised for its leverage: a heavy row draws the fit to itself."""
    shares = weights / weights.sum()
    leverage = shares * (1 - np.vecdot(graph.grad(z), z))
    masses = freedom * (shares / (1 - np.minimum(leverage, _MOST_ROW_LEVERAGE))) ** 2
    u, mean = _unit_gradients(graph, z), -graph.weights()
    tilted = u * masses
    fourth, skewed = (tilted * u) @ u.T**2, (tilted * u**2) @ u.T
    spread = fourth - 2 * mean * (tilted @ u.T) + masses.sum() * mean**2
    errors = np.sqrt(np.maximum(spread + spread.T, 1e-300) / (2 * freedom))
    return _from_moments(graph, (fourth, skewed, errors), z, u, masses, freedom)


def _from_moments(
    graph: "GraphDensity",
    moments: tuple[np.ndarray, np.ndarray, np.ndarray],
    z: np.ndarray,
    u: np.ndarray,
    masses: np.ndarray,
    freedom: int,
) -> EdgeStatistics:
    """Take the means of u_j^2 u_k^2 and u_j^3 u_k, and the standard errors of those of u_j u_k.

    `masses` weigh the first rows of z in such a mean.
    """
    (fourth, skewed, errors), weights = moments, graph.weights()
    pairs, root = ~np.tri(len(weights), dtype=bool), np.sqrt(-graph.couplings[:, :, 0, 0].diagonal())
    rho, both, single = weights[pairs], fourth[pairs], fourth.diagonal()
    # The influence on a partial correlation is -(u_j u_k + rho (u_j^2 + u_k^2) / 2).
    odd, even = (skewed + skewed.T)[pairs], np.add.outer(single, single)[pairs] + 2 * both
    variance = both + rho * odd + rho**2 * even / 4
    errors *= np.outer(root, root)
    # Two ratios of the edge's variance to that for Gaussian columns. The first is too small when a few
    # outliers have made the edge, so the second assumes that it is absent. Its mean pools all pairs.
    absent = ((1 + rho**2) ** 2 * both + 2 * rho * (1 + rho**2) * odd + rho**2 * even) / (1 + 2 * rho**2)
    ratios = np.clip([variance, absent] / (1 - rho**2) ** 2, 0, len(z))
    wald = _squared_t(rho, np.maximum(ratios.max(axis=0), max(ratios[1].mean(), 1)), freedom)
    variance = np.maximum(variance, 0) / freedom
    parts = _row_parts(z[: len(masses)], u[:, : len(masses)], weights, masses / freedom, variance)
    return EdgeStatistics(wald, np.sqrt(variance), errors[:, :, None, None], parts)


def hidden_statistics(hidden: Hidden, freedom: int) -> EdgeStatistics:
    """Test the edges of hidden columns by the influences of independent rows."""
    partials, n, d = Partials(np.linalg.inv(hidden.correlation)), len(hidden.shares), len(hidden.correlation)
    rows = np.random.default_rng(0).permutation(n)[: int(np.clip(_BUDGET / d**3, _FEWEST_ROWS, _MOST_ROWS))]
    # A fit follows each row a little, by about its share of the weight times the coefficients of a node.
    coefficients = 1 / np.square(hidden.shares).sum() - freedom
    masses = 1 / (1 - np.minimum(hidden.shares * coefficients, _MOST_ROW_LEVERAGE))
    masses *= np.square(hidden.shares).sum() / np.square(hidden.shares[rows]).sum()
    variance, entries = np.zeros(len(partials.rho)), np.zeros(d * d)
    to_columns = column_sums(-partials.precision)
    sums, unexplained = np.empty((n, 2 * d)), np.empty((n, d))
    for some, parts in hidden.parts(rows):
        products = partials.scaled(parts)
        moved = partials.from_scaled(products)
        variance += masses[some] @ moved**2
        sums[some] = moved @ to_columns
        unexplained[some] = parts.diagonal(axis1=1, axis2=2) - products.diagonal(axis1=1, axis2=2)
        entries += masses[some] @ products.reshape(len(some), -1) ** 2
    slope = 1 - partials.rho**2
    inflation = (
        np.maximum(variance * freedom / slope**2, hidden.least_inflation()) + freedom * hidden.ambiguity
    )
    errors = np.sqrt(entries.reshape(d, d)) * np.outer(partials.root, partials.root)
    root = np.sqrt(masses[rows, None])
    return EdgeStatistics(
        _squared_t(partials.rho, inflation, freedom),
        slope * np.sqrt(inflation / freedom),
        errors[:, :, None, None],
        ColumnParts(sums[rows] * root, variance, unexplained[rows] * root),
    )


def _observed_refits(
    z: np.ndarray, rows: ModelRows, sums: Products, labels: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the precision without each label's rows. Each refit adjusts for the covariates afresh."""
    q = rows.n_covariates
    z = z if rows.covariates is None else np.hstack([rows.covariates, z])
    weights = np.ones(rows.n) if rows.weights is None else rows.weights
    moments, total = expected_moments(z) if rows.weights is None else sums.matrix / sums.n, weights.sum()
    for part in members(labels):
        if rows.blanks is None:
            left_out = with_ones(z[part]) * np.sqrt(weights[part, None])
            rest = (total * moments - left_out.T @ left_out) / (total - weights[part].sum())
        else:
            rest = expected_moments(np.delete(z, part, axis=0), moments)
        yield mean_and_precision(rest)[1][q:, q:]


def _hidden_refits(hidden: Hidden, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the precision without each label's rows. Only the correlations' change is taken as linear."""
    for part, share in zip(hidden.totals(labels), np.bincount(labels, hidden.shares), strict=True):
        rest = hidden.correlation - part / (1 - share)
        repaired = made_positive(rest, 1 / hidden.reliability - 1, 2 * len(labels))
        yield np.linalg.inv(rest if repaired is None else repaired)


def jackknife_statistics(
    graph: "GraphDensity", rows: ModelRows, sums: Products, labels: np.ndarray, independent: EdgeStatistics
) -> EdgeStatistics:
    """The jackknife of Fisher's z. Each refit is one inverse."""
    d, q, pairs = len(graph.names), rows.n_covariates, np.triu_indices(len(graph.names), 1)
    rho = graph.weights()[pairs]
    precisions, fishers = JackknifeSpread(-graph.couplings[:, :, 0, 0]), JackknifeSpread(np.arctanh(rho))
    refits = (
        _observed_refits(graph.standardise(rows.with_blanks()), rows, sums, labels)
        if rows.hidden is None
        else _hidden_refits(rows.hidden, labels)
    )
    covariance, to_columns = np.linalg.inv(precisions.estimate), column_sums(graph.weights())
    by_column, unexplained = [], []
    for precision in track(refits, "Leaving out each unit", labels.max() + 1):
        if not 0 < precision.diagonal().min() <= precision.diagonal().max() < _DETERMINED:
            raise InputError
        root = np.sqrt(precision.diagonal())
        precisions.add(precision)
        fishers.add(np.arctanh(refit := -precision[pairs] / (root[pairs[0]] * root[pairs[1]])))
        by_column.append(refit @ to_columns)
        # To first order in the variances, which saves an inverse.
        falls = (covariance @ precision * covariance).sum(axis=1) / covariance.diagonal()
        unexplained.append(-np.log(precision.diagonal() / falls))

    ceiling = independent.wald
    if rows.blanks is not None and rows.hidden is None:
        complete = _squared_t(rho, 1.0, np.maximum(shared_rows(rows.blanks)[pairs] - d - q - 1, 0))
        ceiling = np.minimum(ceiling, complete) if rows.is_series else complete
    spread = np.sqrt(fishers.error() ** 2 + (rows.hidden.ambiguity if rows.hidden else 0))
    wald, errors = np.minimum((np.arctanh(rho) / spread) ** 2, ceiling), (1 - rho**2) * spread
    variances = ((1 - rho**2) * fishers.error()) ** 2
    parts = ColumnParts(jackknife_parts(by_column), variances, jackknife_parts(unexplained))
    return EdgeStatistics(wald, errors, precisions.error()[:, :, None, None], parts)
