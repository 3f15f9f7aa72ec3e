"""Partial correlations: each row's influence on them, and their tests where the columns are hidden."""

from collections.abc import Iterator

import numpy as np

from .._chunks import slices
from .._em import expected_moments, expected_products, mean_and_precision, with_ones
from .._hidden.base import Hidden, made_positive
from .._rows import ModelRows
from .._units import members
from .centrality import ColumnParts, column_sums
from .precision import Products
from .sandwich import EdgeStatistics

MOST_LEVERAGE = 0.75  # This bounds the correction for a row that all but decides the fit.
# A row's influence costs the cube of the columns, so beyond this budget a random part of the rows is used.
_BUDGET, _FEWEST_ROWS, _MOST_ROWS = 3e10, 500, 50_000


def squared_t(rho: np.ndarray, inflation: np.ndarray | float, freedom: np.ndarray | int) -> np.ndarray:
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
    present = (~np.isnan(z)).astype(np.float64)
    if present.all():
        return 1.0
    return np.maximum(present.T @ present, 1)[np.triu_indices(z.shape[1], 1)] / len(z)


def row_parts(
    z: np.ndarray, u: np.ndarray, weights: np.ndarray, masses: np.ndarray, variances: np.ndarray
) -> ColumnParts:
    """Sum `from_scaled` over each column's pairs, by matrix products. `masses` scale the rows' squares."""
    rho, squares, root = weights * ~np.eye(len(weights), dtype=bool), u**2, np.sqrt(masses)[:, None]
    sums = [
        u * others + (squares * terms.sum(axis=0) + squares @ terms) / 2
        for others, terms in [(u @ np.sign(rho), np.abs(rho)), (u.sum(axis=1, keepdims=True) - u, rho)]
    ]
    return ColumnParts(np.hstack(sums) * root, variances, (z**2 - squares) * root)


def hidden_statistics(hidden: Hidden, freedom: int) -> EdgeStatistics:
    """Test the edges by the influences of independent rows."""
    partials, n, d = Partials(np.linalg.inv(hidden.correlation)), len(hidden.shares), len(hidden.correlation)
    rows = np.random.default_rng(0).permutation(n)[: int(np.clip(_BUDGET / d**3, _FEWEST_ROWS, _MOST_ROWS))]
    # A fit follows each row a little, by about its share of the weight times the coefficients of a node.
    coefficients = 1 / np.square(hidden.shares).sum() - freedom
    masses = 1 / (1 - np.minimum(hidden.shares * coefficients, MOST_LEVERAGE))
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
    inflation = np.maximum(variance * freedom / slope**2, hidden.least_inflation())
    errors = np.sqrt(entries.reshape(d, d)) * np.outer(partials.root, partials.root)
    root = np.sqrt(masses[rows, None])
    return EdgeStatistics(
        squared_t(partials.rho, inflation, freedom),
        slope * np.sqrt(inflation / freedom),
        errors[:, :, None, None],
        ColumnParts(sums[rows] * root, variance, unexplained[rows] * root),
    )


def observed_refits(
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


def hidden_refits(hidden: Hidden, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the precision without each label's rows. Only the correlations' change is taken as linear."""
    for part, share in zip(hidden.totals(labels), np.bincount(labels, hidden.shares), strict=True):
        rest = hidden.correlation - part / (1 - share)
        repaired = made_positive(rest, 1 / hidden.reliability - 1, 2 * len(labels))
        yield np.linalg.inv(rest if repaired is None else repaired)
