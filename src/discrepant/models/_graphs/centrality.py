"""Intervals for a graph's weights and its columns' centralities, from the errors of its unpenalised fit."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import squareform

from ..._arguments import ceil_div
from .._summary import Centrality
from .predictability import Unexplained

if TYPE_CHECKING:
    from .network import GraphDensity

MEASURES = ("strength", "expected_influence", "predictability")
_TAIL = 0.025
# The shares of the rows that are dropped, and the correlation to be kept, as Epskamp and others (2018) have.
_DROPPED, _LEAST_CORRELATION = np.arange(1, 16) / 20, 0.7
_STEPS, _MOST_TANGENT = np.sqrt(_DROPPED / (1 - _DROPPED)), np.tan(np.arccos(_LEAST_CORRELATION))
_DRAWS, _BINS = 400, 50
# Within this many errors of zero, the lower bound on a weight's size is a parabola. A narrower one would
# vary more than the weight itself does.
_ROUNDED = 1.5


class ColumnParts(NamedTuple):
    """Each independent unit's part in the errors of sums over a column's edges. Squares add to variances.

    Attributes:
        sums: [unit, 2 * column], as `column_sums` gives them.
        variances: [pair]: those of the weights, from the same parts.
        unexplained: [unit, column]: the parts in log(1 - R^2), where the weights are partial correlations.
    """

    sums: np.ndarray
    variances: np.ndarray
    unexplained: np.ndarray | None = None


def column_sums(weights: np.ndarray, *, of_sizes: bool = False) -> sparse.csr_array:
    """Return [pair, 2 * column]: the strengths' and then the expected influences' derivatives.

    They are taken in the weights, or else in the weights' sizes.
    """
    d = len(weights)
    first, second = np.triu_indices(d, 1)
    signs, ones = np.sign(weights[first, second]), np.ones(len(first))
    signs, ones = (ones, signs) if of_sizes else (signs, ones)
    slopes, places = np.c_[signs, signs, ones, ones], np.c_[first, second, d + first, d + second]
    return sparse.csr_array(
        (slopes.ravel(), places.ravel(), 4 * np.arange(len(first) + 1)), (len(first), 2 * d)
    )


def by_column(values: np.ndarray) -> np.ndarray:
    """Add up the pairs' `values` over each column's pairs."""
    return squareform(values, checks=False).sum(axis=0)


def weight_intervals(
    weights: np.ndarray, errors: np.ndarray, sizes: np.ndarray, freedom: int, *, correlations: bool
) -> np.ndarray:
    """Return [estimate or low or high, pair]. A weight is the norm of `sizes` coefficients, if several."""
    reach = -special.stdtrit(freedom, _TAIL) * errors
    if correlations:
        fisher, reach = np.arctanh(weights), reach / (1 - weights**2)
        return np.array([weights, np.tanh(fisher - reach), np.tanh(fisher + reach)])
    low, high = weights - reach, weights + reach
    # Noise lengthens a norm. The low end leaves zero where Hotelling's test rejects, and far from zero it
    # is the usual one. An edge with more coefficients than degrees of freedom gets NaN.
    norms, size = sizes > 1, sizes[sizes > 1]
    rest = np.where(size <= freedom, freedom - size + 1, np.nan)
    critical = special.fdtri(size, rest, 1 - 2 * _TAIL) * size * freedom / rest
    squares = weights[norms] ** 2 - critical * errors[norms] ** 2 + reach[norms] ** 2
    low[norms] = np.maximum(np.sqrt(np.maximum(squares, 0)) - reach[norms], 0)
    return np.array([weights, low, np.where(np.isnan(low), np.nan, high)])


def _understated_sizes(weights: np.ndarray, errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Estimate each weight's size so that the mean is never too large, and is zero for an absent edge.

    For any field u no longer than 1, Stein's identity makes `w'u - variance * div u` unbiased for the truth's
    product with u, which is at most its size. Here u is the estimate's direction, shortened near zero.
    """
    size, near = np.abs(weights), _ROUNDED * np.sqrt(sizes) * errors
    return (size**2 - (sizes - (size > near)) * errors**2) / np.maximum(np.maximum(size, near), 1e-300)


@cache
def _normal_draws() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_DRAWS, _BINS))


def _order_stability(values: np.ndarray, parts: np.ndarray, errors: np.ndarray) -> float:
    """The largest share of the units that can be dropped while `values` keep their order, or NaN.

    Dropping a share p moves an estimate by sqrt(p / (1 - p)) times a draw of its error, with no refit.
    """
    known = np.isfinite(values + errors) & (errors > 0)
    if len(values := values[known]) < 3 or values.min() == values.max():
        return np.nan
    bins = np.add.reduceat(parts, np.arange(0, len(parts), ceil_div(len(parts), _BINS)))[:, known]
    bins *= errors[known] / np.maximum(np.linalg.norm(bins, axis=0), 1e-300)
    bins, centred = bins - bins.mean(axis=1, keepdims=True), values - values.mean()
    moves, length = _normal_draws()[:, : len(bins)] @ bins, np.sqrt(centred @ centred)
    along = moves @ centred / length
    # The correlation is the cosine of the angle through which a move turns the values.
    turns = np.sqrt(np.maximum(np.vecdot(moves, moves) - along**2, 0)) / _MOST_TANGENT - along
    turns.sort()
    return float(_DROPPED[_STEPS * turns[-1 - round(2 * _TAIL * _DRAWS)] <= length].max(initial=0))


def totals(weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return [strength or expected influence, column], with NaN where there are no edges or no signs."""
    apart = ~np.eye(len(weights), dtype=bool)
    widest, weights = (sizes * apart).max(axis=1), weights * apart
    return np.where([widest > 0, widest == 1], [np.abs(weights).sum(axis=1), weights.sum(axis=1)], np.nan)


def centrality_intervals(
    weights: np.ndarray,
    errors: np.ndarray,
    sizes: np.ndarray,
    parts: ColumnParts,
    unexplained: Unexplained | None,
    freedom: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return [measure, estimate or low or high, column], and the stability of each measure's order.

    `weights` and `sizes` are matrices, and `errors` has an entry for each pair.
    """
    d, quantile = len(weights), -special.stdtrit(freedom, _TAIL)
    centres, sums = totals(weights, sizes), (parts.sums[:, :d], parts.sums[:, d:])
    # What an edge's error gained to agree with its test is taken as noise of its own.
    added = by_column(np.maximum(errors**2 - parts.variances, 0))
    spreads = np.sqrt(np.vecdot(parts.sums.T, parts.sums.T).reshape(2, d) + added)
    pairs = ~np.tri(d, dtype=bool)
    least = by_column(_understated_sizes(weights[pairs], errors, sizes[pairs]))
    low, high = np.array([least, centres[1]]) - quantile * spreads, centres + quantile * spreads
    low[0] = np.maximum(low[0], 0)
    table, stability = np.full((3, 3, d), np.nan), np.full(3, np.nan)
    table[:2] = np.where(np.isnan(centres), np.nan, [centres, low, high]).transpose(1, 0, 2)
    stability[:2] = list(map(_order_stability, centres, sums, spreads))
    if unexplained:
        spread = np.sqrt(np.vecdot(unexplained.parts.T, unexplained.parts.T))
        steps = np.outer([0, -1, 1], special.stdtrit(unexplained.freedom, _TAIL) * spread)
        table[2] = np.maximum(1 - unexplained.shares * np.exp(steps), 0)
        stability[2] = _order_stability(table[2, 0], unexplained.parts, unexplained.shares * spread)
    return table, stability


def known(values: np.ndarray) -> list[Any]:
    """Return Python's floats, with None for NaN."""
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def centrality_findings(graph: "GraphDensity") -> dict[str, Any]:
    """Return the fields of `FitSummary` that describe the columns."""
    table, sizes, missing = graph.centrality, graph.edge_sizes(), []
    if table is None:
        table = np.full((3, 3, len(graph.names)), np.nan)
        if not graph.penalty:
            table[:2, 0] = totals(graph.weights(), sizes)
        lacking = "centralities" if graph.penalty else "predictabilities"
        why = "they need the p-values of an unpenalised fit, and this model has none"
        if graph.pvalues is not None:
            why = "the release that saved this model did not compute them. Fit it again"
        missing.append(f"There are no intervals or {lacking}: {why}.")
    elif np.isnan(table[2]).all():
        why = "complete rows" if graph.NEWTON else "a column to be Gaussian or discrete, given the rest"
        missing.append(f"There is no predictability: in {graph.FAMILY} it would need {why}.")
    if (sizes > 1).any():
        missing.append("A column has no expected influence if any of its edges has no sign.")
    if not sizes.any(axis=1).all():
        missing.append("A column that can have no edges has no centrality.")
    order = np.full(3, np.nan) if graph.order_stability is None else graph.order_stability
    return {
        "centrality": tuple(map(Centrality, graph.names, *map(known, table.reshape(9, -1)))),
        "order_stability": dict(zip(MEASURES, known(order), strict=True)),
        "not_estimated": tuple(missing),
    }
