"""From the evidence for a graph's edges to their standard errors, p-values and intervals."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np
from scipy import special

from ..._errors import InputError
from ..._report.text import listed
from .._quadratic import SINGULAR, Totals
from .._rows import ModelRows, serial_effects
from .._units import FEWEST_UNITS, MOST_UNITS, degrees_of_freedom, merged
from .blanks.fitting import imputed_statistics, sparsest_pair
from .centrality import ColumnParts, by_column, centrality_intervals, weight_intervals
from .predictability import Unexplained, from_losses
from .solver import BlockProblem, GraphProblem

if TYPE_CHECKING:
    from .network import GraphDensity

N = TypeVar("N", bound="GraphDensity")

# Standard errors need all of Gamma. A penalised fit is meant to be quick, so it gives up on them sooner.
_MOST_PARAMETERS, _MOST_PARAMETERS_IF_PENALISED = 6000, 2500
# Each block costs a refit. Fewer blocks would widen the far tail of the t distribution, and lose power.
_RANDOM_BLOCKS = 50
_LEVEL = 0.05
# A column is nearly determined if the others leave less than this share of its variance.
_LEAST_UNEXPLAINED = 1e-3


class PairTests(NamedTuple):
    """What the unpenalised fit says of each pair, in the order of `np.triu_indices`.

    A signed weight over its error has a t distribution with `freedom`, and agrees with its p-value.
    """

    weights: np.ndarray
    weight_errors: np.ndarray
    pvalues: np.ndarray
    freedom: int
    errors: np.ndarray  # what the graph's `reported` takes
    interval_errors: np.ndarray  # `weight_errors`, with those of the norms that may be zero
    parts: ColumnParts


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjusted p-values that control the chance of any false edge, whatever their dependence."""
    order = np.argsort(pvalues)
    adjusted = np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.clip(adjusted, np.finfo(float).tiny, 1)


def adjusted_pvalues(wald: np.ndarray, sizes: np.ndarray, freedom: int) -> np.ndarray:
    """Hotelling's reference for Wald statistics of `sizes` coefficients, then Holm's adjustment.

    An edge without coefficients, or with too many for `freedom`, gets NaN.
    """
    pvalues, tested = np.full(len(wald), np.nan), (sizes > 0) & (sizes <= freedom)
    # A statistic of at most 4 has a p-value over 1 / 23, so Holm's method takes 23 or more of them all to 1.
    weak = tested & (wald <= 4)
    needed = tested & ~weak if weak.sum() >= 23 else tested
    size = sizes[needed]
    rest = freedom - size + 1
    pvalues[tested] = 1
    pvalues[needed] = special.fdtrc(size, rest, wald[needed] * rest / (size * freedom))
    pvalues[tested] = holm(pvalues[tested])
    return pvalues


def _jackknife_labels(rows: ModelRows, graph: "GraphDensity") -> np.ndarray | None:
    """Return each row's unit for the jackknife, or None if the sandwich covariance is enough."""
    if rows.units is not None:
        return merged(rows.units, MOST_UNITS)
    # One heavy row can decide an unbounded influence, and only the Gaussian's sandwich corrects for that.
    swayed = rows.weights is not None and not (graph.LOOPS or graph.bounded_influence)
    if (rows.blanks is None or graph.IMPUTES) and rows.n > graph.JACKKNIFE_ROWS and not swayed:
        return None
    return np.random.default_rng(0).permutation(rows.n) % _RANDOM_BLOCKS


def _shortfall(weights: np.ndarray, errors: np.ndarray, wald: np.ndarray, freedom: int) -> np.ndarray:
    """The factor, of 1 or more, by which each signed weight's error must grow to agree with its test.

    A test guards against more than the plain error does. So until it rejects, a weight may be no more errors
    from zero than the test says. Beyond that the bound fades, and a clear edge keeps its plain error.
    """
    evidence, critical = np.sqrt(wald), -special.stdtrit(freedom, _LEVEL / 2 / len(wald))
    bound = errors * evidence * np.maximum(evidence / critical, 1)
    return np.maximum(np.divide(np.abs(weights), bound, out=np.ones(len(wald)), where=bound > 0), 1)


def pair_tests(
    full: "GraphDensity",
    rows: ModelRows,
    sums: Totals,
    z: np.ndarray,
    labels: np.ndarray | None,
    freedom: int,
) -> PairTests:
    """Test every pair of an unpenalised fit, by the jackknife if the rows have `labels`."""
    pairs = np.triu_indices(len(full.names), 1)
    if rows.weights is None:
        statistics = full.edge_statistics(z, freedom)
    else:
        statistics = full.weighted_statistics(full.standardise(rows.whole()), rows.weights, freedom)
    if rows.is_series:
        effects = serial_effects(full.standardise(rows.whole()))[pairs]
        statistics = statistics._replace(wald=statistics.wald / effects)
    if rows.imputations is not None:
        statistics = imputed_statistics(full, rows, z, labels, freedom, statistics)
        freedom -= rows.n - sparsest_pair(rows)[0]
    elif labels is not None:
        statistics = full.unit_statistics(rows, sums, labels, statistics)
    if labels is not None:
        freedom = min(freedom, degrees_of_freedom(labels, rows.weights))
    wald, weight_errors, errors, parts = statistics
    weights, sizes = full.weights()[pairs], full.edge_sizes()[pairs]
    pvalues = adjusted_pvalues(wald, sizes, freedom)
    # A partial correlation is tested, and gets its interval, on Fisher's z scale.
    tested, slope = (np.arctanh(weights), 1 - weights**2) if full.LOOPS else (weights, 1)
    shortfall = _shortfall(tested, weight_errors / slope, wald, freedom)
    growth = np.where(sizes == 1, shortfall, 1)
    if errors.shape == full.couplings.shape and not full.LOOPS:  # The weights are these couplings.
        errors[pairs] *= growth[:, None, None]
        errors[pairs[::-1]] *= growth[:, None, None]
    # A norm is not smooth at zero, so its standard error means nothing for an edge that may be absent.
    smooth = (pvalues <= _LEVEL) | (sizes == 1)
    shown = np.where(smooth, weight_errors * growth, np.nan)
    return PairTests(weights, shown, pvalues, freedom, errors, weight_errors * shortfall, parts)


def _with_intervals(graph: N, full: N, tests: PairTests, rows: ModelRows, problem: GraphProblem) -> N:
    sizes, errors, freedom = full.edge_sizes(), tests.interval_errors, tests.freedom
    by_pair = sizes[~np.tri(len(sizes), dtype=bool)]
    intervals = weight_intervals(tests.weights, errors, by_pair, freedom, correlations=full.LOOPS)
    intervals[1:] = intervals[1:].clip(-full.MOST_WEIGHT, full.MOST_WEIGHT)
    weights, parts, unexplained = full.weights(), tests.parts, None
    if parts.unexplained is not None:
        precisions = -full.couplings[:, :, 0, 0].diagonal()
        variances = cast(BlockProblem, problem).gamma[0].diagonal()
        chance = by_column(parts.variances / (1 - tests.weights**2) ** 2)
        unexplained = Unexplained((1 + chance) / (precisions * variances), parts.unexplained, freedom)
    elif full.NEWTON and rows.blanks is None:
        unexplained = from_losses(full, full.at(problem, problem.empty()), rows)
    table, order = centrality_intervals(weights, errors, sizes, parts, unexplained, freedom)
    return replace(graph, intervals=intervals, centrality=table, order_stability=order)


def _determined_columns(full: "GraphDensity", z: np.ndarray) -> list[str]:
    """The columns that are all but a linear function of the others."""
    d = len(full.names)
    if full.COMPOSITIONS == "fit":
        return []
    if full.LOOPS:
        precisions = -full.couplings[:, :, 0, 0].diagonal()
    else:
        shapes = full.shapes(full.joined_columns(z))
        precisions = np.linalg.inv(shapes.conj().T @ shapes + SINGULAR * np.eye(d)).diagonal().real
    return [full.names[j] for j in np.flatnonzero(precisions * _LEAST_UNEXPLAINED > 1)]


def assess_edges(
    graph: N, rows: ModelRows, sums: Totals, problem: GraphProblem, z: np.ndarray, obstacle: str | None
) -> N:
    """Test every pair in the unpenalised fit, which stays valid however the edges were chosen."""
    is_part = (part := rows.affordable()) is not rows
    if is_part:
        graph = graph.noting(f"Standard errors and p-values come from {part.n:,} rows, chosen at random.")
        rows, (sums,) = part, graph.fold_sums(part, split=False)
        problem, z = graph.problem(sums), z[: part.n]
        obstacle = obstacle or graph.obstacle(problem)
    needed = math.ceil(graph.ROWS_PER_COEFFICIENT * problem.width) + 10 + rows.n_covariates
    labels = _jackknife_labels(rows, graph)
    most = _MOST_PARAMETERS_IF_PENALISED if graph.penalty else _MOST_PARAMETERS
    if round(sums.n) < needed:
        counted = "rows" if rows.weights is None else "effective rows"
        obstacle = f"they need {needed:,} {counted} for this many columns"
    elif rows.imputations is not None and (sparsest := sparsest_pair(rows))[0] < needed:
        obstacle = f"{sparsest[1]}, and they need {needed:,} for this many columns"
    elif labels is not None and labels.max() + 1 < FEWEST_UNITS:
        obstacle = f"they need {FEWEST_UNITS} independent groups or blocks"
    elif not graph.LOOPS and graph.n_parameters > most:
        obstacle = f"the full graph has {graph.n_parameters:,} parameters, and the limit is {most:,}"
    if not obstacle:
        full, fit = (
            graph.solve(sums, problem, 0.0, False, None) if graph.penalty or is_part else (graph, None)
        )
        if determined := _determined_columns(full, z):
            graph = graph.noting(
                f"The other columns nearly determine {listed(determined)}. Such columns stand in for each "
                "other, which hides their edges to the rest. Keep one of each set of near copies."
            )
        try:
            if not (fit.converged if fit else graph.converged):
                raise InputError
            tests = pair_tests(full, rows, sums, z, labels, round(sums.n) - problem.width - rows.n_covariates)
        except InputError:
            obstacle = "some columns nearly determine each other"
            obstacle += "" if labels is None else ", or vary in only one group or block"
    if obstacle:
        return graph.noting(f"Edges have no standard errors or p-values: {obstacle}.")
    graph = _with_intervals(graph, full, tests, rows, problem)
    if graph.penalty:
        return replace(graph, pvalues=tests.pvalues).noting(
            "P-values, intervals and centralities come from the unpenalised fit of all pairs, so selection "
            "does not bias them. Weights chosen by a penalty have no valid standard errors."
        )
    return replace(graph, pvalues=tests.pvalues, weight_errors=tests.weight_errors, errors=tests.errors)
