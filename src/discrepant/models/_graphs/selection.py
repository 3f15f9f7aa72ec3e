"""Choosing a graph's penalty. The grid runs down from the empty graph until the criterion has turned."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from .._errors import InputError
from .._progress import track
from ._quadratic import Sums, total, without
from ._solver import TRIAL_TOLERANCE, Problem, Solution, count_edges, node_losses, support
from ._summary import PenaltyPath

if TYPE_CHECKING:
    from ._graph import Graph

_RATIO, _STEPS = 0.8, 42  # down to about 1/10,000 of the largest penalty
_PATIENCE = 4
_EBIC_GAMMA = 0.5

Step = tuple[float, float]  # the criterion, and the number of edges


def grid(problem: Problem, singular: bool) -> list[float]:
    """Penalties from the one at which the first edge enters, ending at 0 if that fit exists."""
    largest = float(problem.pressure(problem.empty()).max())
    penalties = [largest * _RATIO**i for i in range(_STEPS)]
    return penalties if singular else [*penalties, 0.0]


def search(method: str, penalties: list[float], steps: Iterator[Step], d: int) -> PenaltyPath:
    """Take steps until several in a row fail to improve on the best."""
    criterion: list[float] = []
    n_edges: list[int] = []
    for value, count in track(steps, "Choosing the penalty", len(penalties)):
        criterion.append(float(value))
        n_edges.append(round(count))
        best = int(np.argmin(criterion))
        # Dense fits are by far the slowest, so a flood of useless edges ends the search sooner.
        patience = 1 if n_edges[-1] > 1.5 * n_edges[best] + max(d, 500) else _PATIENCE
        if len(criterion) - best > patience and n_edges[-1] > n_edges[best]:
            break
    return PenaltyPath(method, tuple(penalties[: len(criterion)]), tuple(criterion), tuple(n_edges))


def _trial(problem: Problem, penalty: float, start: np.ndarray | None, singular: bool) -> Solution:
    if not penalty:
        return problem.unpenalised()
    return problem.penalised(penalty, start, singular, min(TRIAL_TOLERANCE, penalty / 1000))


def cross_validation(
    graph: "Graph", folds: list[Sums], penalties: list[float], singular: bool
) -> Iterator[Step]:
    """The held-out loss at each penalty, for as long as every fold has a fit."""
    n = sum(fold.n for fold in folds)
    starts: list[csr_array | None] = [None] * len(folds)
    # Only one fold's problem is in memory at a time, and one with a block for each node is slow to form.
    visit = 1 if graph._LOOPS else 2
    for first in range(0, len(penalties), visit):
        batch = penalties[first : first + visit]
        losses, edges = np.zeros(len(batch)), np.zeros(len(batch))
        for k, fold in enumerate(folds):
            problem = graph._problem(without(folds, k))
            short = singular or problem.n <= problem.width
            start = None if (kept := starts[k]) is None else kept.toarray().reshape(graph._couplings.shape)
            for i, penalty in enumerate(batch):
                if not np.isfinite(losses[: i + 1]).all() or (short and not penalty):
                    losses[i:] = np.inf
                    break
                fit = _trial(problem, penalty, start, short)
                start = fit.couplings
                loss = node_losses(fold, problem.nodes(fit.couplings), fit.couplings).sum()
                losses[i] += loss * fold.n / n if fit.converged else np.inf
                edges[i] += count_edges(fit.couplings) / len(folds)
            starts[k] = None if start is None else csr_array(start.reshape(problem.d, -1))
            del problem
        for loss, count in zip(losses, edges, strict=True):
            if not np.isfinite(loss):
                return
            yield loss, count


def extended_bic(
    graph: "Graph", sums: Sums, z: np.ndarray, penalties: list[float], singular: bool
) -> Iterator[Step]:
    """The eBIC of each penalty's edges, refitted without the penalty, less that of the empty graph.

    The loss is not a log likelihood: a useless coefficient lowers a node's part by `tau chi^2 / 2n`, where
    tau grows as the node is pinned down. So each fall is divided by tau. For the Gaussian, the sum of the
    falls is then the deviance of the pseudo-likelihood, halved because every edge is counted twice.
    """
    problem = graph._problem(sums)
    cost = problem.k**2 * math.log(sums.n) + 4 * _EBIC_GAMMA * math.log(problem.d)

    def measure(couplings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nodes = problem.nodes(couplings)
        return node_losses(sums, nodes, couplings), graph._with(nodes, couplings)._dispersion(z)

    start, deviance = problem.empty(), 0.0
    losses, tau = measure(start)
    for penalty in penalties:
        start = _trial(problem, penalty, start, singular).couplings
        edges = support(start)
        if singular and edges.sum(axis=1).max() * problem.k**2 > sums.n / 2:
            return
        refit = problem.unpenalised(edges)
        if not refit.converged:
            return
        new_losses, new_tau = measure(refit.couplings)
        # The logarithmic mean integrates 1 / tau exactly when tau is linear in the loss.
        growth = np.log(new_tau / tau)
        mean_tau = tau * np.divide(np.expm1(growth), growth, out=np.ones_like(tau), where=growth != 0)
        deviance += sums.n * ((new_losses - losses) / mean_tau).sum()
        losses, tau = new_losses, new_tau
        yield deviance + cost * count_edges(start), count_edges(start)


def choose_penalty(graph: "Graph", folds: list[Sums], z: np.ndarray) -> float:
    """Search the grid by the method that `graph.penalty` names, and record the search in `graph.path_`."""
    problem = graph._problem(total(folds))
    singular = bool(graph._obstacle(problem))
    penalties = grid(problem, singular)
    del problem
    if not penalties[0]:
        return 0.0
    if graph.penalty == "cv":
        steps = cross_validation(graph, folds, penalties, singular)
    else:
        steps = extended_bic(graph, total(folds), z[:2000], penalties, singular)
    graph.path_ = search(str(graph.penalty), penalties, steps, graph.n_features_in_)
    if not graph.path_.penalties:
        raise InputError(f"The rows are too few to choose a penalty by {graph.penalty}. Give it as a number.")
    best = int(np.argmin(graph.path_.criterion))
    if best == 0:
        graph._note("No edge improved the criterion, so the largest penalty, which keeps none, was chosen.")
    elif best == len(graph.path_.penalties) - 1 and penalties[best]:
        graph._note(
            f"The chosen penalty, {penalties[best]:.3g}, lies at the end of the grid, which cannot be "
            "extended with these rows. The criterion was still improving; more rows would help.",
            doubt=True,
        )
    return penalties[best]


def validate(graph: "Graph", folds: list[Sums], singular: bool) -> None:
    """Cross-validate the fit's penalty, and the graph without edges."""
    losses = np.zeros((2, graph.n_features_in_))
    try:
        for k in track(range(len(folds)), "Validating", len(folds)):
            sums = without(folds, k)
            problem = graph._problem(sums)
            short = singular or problem.n <= problem.width
            if short and not graph.penalty_:
                raise InputError
            fitted, _ = graph._solve(sums, graph.penalty_, short, graph._couplings, problem)
            empty = problem.empty()
            losses[0] += folds[k].n * node_losses(folds[k], fitted._nodes, fitted._couplings)
            losses[1] += folds[k].n * node_losses(folds[k], problem.nodes(empty), empty)
    except InputError:
        graph._note("There are too few rows to hold some out.")
        return
    loss, baseline = (graph._in_user_units(row / graph.n_rows_) for row in losses)
    graph._validation = (loss, baseline) if math.isfinite(loss + baseline) else (None, None)
