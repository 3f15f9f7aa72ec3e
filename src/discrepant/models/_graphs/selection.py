"""Choosing a graph's penalty. The grid runs down from the empty graph until the criterion has turned."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import exprel

from ..._errors import InputError
from ..._progress import track
from .._chunks import slices
from .._quadratic import T, Totals, total, without
from .._summary import PenaltyPath
from .solver import GraphProblem, Solution, count_edges, support

if TYPE_CHECKING:
    from .network import GraphDensity

N = TypeVar("N", bound="GraphDensity")

_RATIO, _STEPS = 0.8, 42  # down to about 1/10,000 of the largest penalty
_PATIENCE, _FLOOD = 4, 500  # steps, and edges
_EBIC_GAMMA = 0.5
# Three standard errors of a tail effect, times the root of the rows. Gaussian columns are then left alone.
_TAIL_NOISE = 6.0
_DISPERSION_ROWS = 2000

PathStep = tuple[float, float]  # the criterion, and the number of edges


def grid(problem: GraphProblem, singular: bool) -> list[float]:
    """Penalties from the one at which the first edge enters, ending at 0 if that fit exists."""
    largest = float(problem.entry_penalties(problem.empty()).max())
    penalties = [largest * _RATIO**i for i in range(_STEPS)]
    return penalties if singular else [*penalties, 0.0]


def search(method: str, penalties: list[float], steps: Iterator[PathStep], flood: int) -> PenaltyPath:
    """Lower the penalty until several steps fail to improve, or one adds over `flood` useless edges."""
    criterion: list[float] = []
    n_edges: list[int] = []
    for value, count in track(steps, "Choosing the penalty", len(penalties)):
        criterion.append(float(value))
        n_edges.append(round(count))
        best = criterion.index(min(criterion))
        # Dense fits are by far the slowest, so a flood of useless edges ends the search sooner.
        patience = 1 if n_edges[-1] > 1.5 * n_edges[best] + flood else _PATIENCE
        if len(criterion) - best > patience and n_edges[-1] > n_edges[best]:
            break
    return PenaltyPath(method, tuple(penalties[: len(criterion)]), tuple(criterion), tuple(n_edges))


def _trial(problem: GraphProblem, penalty: float, start: np.ndarray | None, singular: bool) -> Solution:
    if not penalty:
        return problem.unpenalised()
    return problem.penalised(penalty, start, singular, problem.trial_tolerance(penalty))


def cross_validation(
    graph: "GraphDensity", folds: list[T], penalties: list[float], singular: bool
) -> Iterator[PathStep]:
    """The held-out loss at each penalty, for as long as every fold has a fit."""
    n = sum(fold.n for fold in folds)
    starts: list[csr_array | None] = [None] * len(folds)
    live: dict[int, tuple[GraphProblem, np.ndarray | None]] = {}
    # Folds' problems are rebuilt to save memory. Where that is slow, each build serves two penalties.
    visit = 1 if graph.LOOPS or graph.NEWTON else 2
    for first in range(0, len(penalties), visit):
        batch = penalties[first : first + visit]
        losses, edges = np.zeros(len(batch)), np.zeros(len(batch))
        for k, fold in enumerate(folds):
            if k in live:
                problem, start = live[k]
            else:
                problem, kept = graph.problem(without(folds, k)), starts[k]
                start = None if kept is None else kept.toarray().reshape(graph.couplings.shape)
            short = singular or problem.n <= problem.width
            for i, penalty in enumerate(batch):
                if not np.isfinite(losses[: i + 1]).all() or (short and not penalty):
                    losses[i:] = np.inf
                    break
                fit = _trial(problem, penalty, start, short)
                start = fit.couplings
                loss = graph.at(problem, fit.couplings).losses(fold).sum()
                losses[i] += loss * fold.n / n if fit.converged else np.inf
                edges[i] += count_edges(fit.couplings) / len(folds)
            if graph.NEWTON:
                live[k] = problem, start
            elif start is not None:
                starts[k] = csr_array(start.reshape(problem.d, -1))
            del problem
        for loss, count in zip(losses, edges, strict=True):
            if not np.isfinite(loss):
                return
            yield loss, count


def _tail_effects(z: np.ndarray, edges: np.ndarray) -> np.ndarray | float:
    """For each column, the most by which heavy tails inflate the variance of its `edges`' correlations."""
    if not edges.any():
        return 1.0
    effects, pairs = np.ones(len(edges)), np.argwhere(edges)
    for part in slices(len(pairs), 4 * len(z)):
        first, second = (z[:, ends] for ends in pairs[part].T)
        products = first * second
        gaussian = (first**2).mean(axis=0) * (second**2).mean(axis=0) + 2 * products.mean(axis=0) ** 2
        ratios = (products**2).mean(axis=0) / gaussian / (1 + _TAIL_NOISE / math.sqrt(len(z)))
        np.maximum.at(effects, pairs[part], ratios[:, None])
    return effects


def extended_bic(
    graph: "GraphDensity",
    problem: GraphProblem,
    sums: Totals,
    z: np.ndarray,
    counts: np.ndarray,
    penalties: list[float],
    singular: bool,
) -> Iterator[PathStep]:
    """The eBIC of each penalty's edges, refitted without the penalty, less that of the empty graph.

    The loss is not a log likelihood: a useless coefficient lowers a node's part by `tau chi^2 / 2n`, where
    tau grows as the node is pinned down. So each fall is divided by tau. For the Gaussian, the sum of the
    falls is then the deviance of the pseudo-likelihood, halved because every edge is counted twice.
    `counts` holds the independent rows that each column is worth. An edge that rests on a few outliers is
    worth fewer still.
    """
    sizes, edge_cost = graph.edge_sizes(), 4 * _EBIC_GAMMA * math.log(problem.d)
    pairs, coefficient_cost = ~np.tri(problem.d, dtype=bool), math.log(counts.mean())
    head = z[:_DISPERSION_ROWS]
    start, deviance = problem.empty(), 0.0
    unjudged = np.outer(*[graph.unbounded_columns()] * 2) & pairs
    losses, tau = graph.measured(problem, start, sums, head)
    for penalty in penalties:
        start = _trial(problem, penalty, start, singular).couplings
        edges = support(start)
        if singular and sizes.sum(axis=1, where=edges).max() > sums.n / 2:
            return
        refit = problem.unpenalised(edges)
        if not refit.converged:
            return
        new_losses, new_tau = graph.measured(problem, refit.couplings, sums, head)
        # The logarithmic mean integrates 1 / tau exactly when tau is linear in the loss.
        mean_tau = tau * exprel(np.log(new_tau / tau))
        deviance += counts @ ((new_losses - losses) / mean_tau / _tail_effects(z, edges & unjudged))
        losses, tau, unjudged = new_losses, new_tau, unjudged & ~edges
        present = sizes[edges & pairs]
        yield deviance + present.sum() * coefficient_cost + len(present) * edge_cost, len(present)


def choose_penalty(graph: N, method: str, folds: list[T], z: np.ndarray, counts: np.ndarray) -> N:
    """The graph with the `penalty` that `method` chooses, and the `path` of the search."""
    problem = graph.problem(total(folds))
    singular = bool(graph.obstacle(problem))
    penalties = grid(problem, singular)
    if not penalties[0]:
        return graph
    if method == "cv":
        del problem  # The folds' problems need the memory.
        steps = cross_validation(graph, folds, penalties, singular)
    else:
        steps = extended_bic(graph, problem, total(folds), z, counts, penalties, singular)
    # The held-out loss is smooth, unlike the eBIC, and Newton steps make even a few useless edges costly.
    flood = max(len(graph.names), 0 if graph.NEWTON and method == "cv" else _FLOOD)
    path = search(method, penalties, steps, flood)
    if not path.penalties:
        raise InputError(f"The rows are too few to choose a penalty by {method}. Give it as a number.")
    best = int(np.argmin(path.criterion))
    graph = replace(graph, penalty=penalties[best], path=path)
    if best == 0 and len(path.penalties) > 1:
        return graph.noting(
            "No edge improved the criterion, so the largest penalty, which keeps none, was chosen."
        )
    if best == len(path.penalties) - 1 and penalties[best]:
        return graph.noting(
            f"The chosen penalty, {penalties[best]:.3g}, lies at the end of the grid, which cannot be "
            "extended with these rows. The criterion was still improving; more rows would help.",
            "doubt",
        )
    return graph


def validate(graph: N, folds: list[T], singular: bool) -> N:
    """Cross-validate the fit's penalty, and the graph without edges."""
    losses = np.zeros((2, len(graph.names)))
    try:
        if len(folds) < 2:
            raise InputError
        for k in track(range(len(folds)), "Validating", len(folds)):
            sums = without(folds, k)
            problem = graph.problem(sums)
            short = singular or problem.n <= problem.width
            # Without a fold, the correlations of hidden columns may no longer fit together.
            if not graph.penalty and (short or (graph.LOOPS and graph.obstacle(problem))):
                raise InputError
            fitted, _ = graph.solve(sums, problem, graph.penalty, short, graph.couplings)
            losses[0] += folds[k].n * fitted.losses(folds[k])
            losses[1] += folds[k].n * graph.at(problem, problem.empty()).losses(folds[k])
    except InputError:
        return graph.noting("There are too few rows to hold some out.")
    loss, baseline = (graph.total_loss(row / sum(fold.n for fold in folds)) for row in losses)
    return replace(graph, validation=(loss, baseline)) if math.isfinite(loss + baseline) else graph
