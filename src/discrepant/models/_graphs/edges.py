"""Standard errors and p-values for a graph's edges, from the sandwich covariance of its unpenalised fit."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from scipy import special

from ..._errors import InputError
from .._quadratic import Sums
from .solver import Problem

if TYPE_CHECKING:
    from .network import Network

N = TypeVar("N", bound="Network")

# Standard errors need Gamma whole. A penalised fit is meant to be quick, so it gives up on them sooner.
_MOST_PARAMETERS, _MOST_PARAMETERS_IF_PENALISED = 6000, 2500


class EdgeStatistics(NamedTuple):
    """One row for each pair of columns, in the order of `np.triu_indices`, but for the last."""

    wald: np.ndarray
    weight_errors: np.ndarray
    errors: np.ndarray  # shaped like the couplings


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjusted p-values that control the chance of any false edge, whatever their dependence."""
    order = np.argsort(pvalues)
    adjusted = np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.clip(adjusted, np.finfo(float).tiny, 1)


def adjusted_pvalues(wald: np.ndarray, size: int, freedom: int) -> np.ndarray:
    """Hotelling's reference for Wald statistics of `size` coefficients each, then Holm's adjustment."""
    rest = freedom - size + 1
    return holm(special.fdtrc(size, rest, wald * rest / (size * freedom)))


def sandwich(graph: "Network", z: np.ndarray, freedom: int) -> EdgeStatistics:
    """From the influence of the rows `z`, which may be a random part of the training rows."""
    d, _, k, _ = graph.couplings.shape
    coefficients = graph.couplings[np.triu_indices(d, 1)].reshape(-1, k * k)
    covariance = np.zeros((len(coefficients), k * k, k * k))
    third = np.zeros(len(coefficients))
    direction = coefficients / np.maximum(np.linalg.norm(coefficients, axis=1, keepdims=True), 1e-300)
    for psi in graph.influences(z):
        edges = psi[:, -coefficients.size :].T.reshape(*coefficients.shape, len(psi))
        covariance += edges @ edges.transpose(0, 2, 1)
        outward = np.einsum("ea,ean->en", direction, edges)
        third += np.einsum("en,en,en->e", outward, outward, outward)
    covariance /= len(z) * freedom

    wald = np.einsum("ea,eab,eb->e", coefficients, np.linalg.pinv(covariance, hermitian=True), coefficients)
    along = np.einsum("ea,eab,eb->e", direction, covariance, direction)
    # A sample that happens to lack the long tail of a skewed influence gets both an estimate far from zero
    # and a small variance. Hall's (1992) transformation undoes that, and is used only to weaken evidence.
    skew = third / len(z) / np.maximum(along * freedom, 1e-200) ** 1.5 / np.sqrt(freedom)
    bend = np.clip(skew * np.sqrt(wald) / 3, -1.5, 0)
    wald *= (1 + bend + bend**2 / 3) ** 2
    errors = np.zeros_like(graph.couplings)
    errors[np.triu_indices(d, 1)] = np.sqrt(np.einsum("eaa->ea", covariance)).reshape(-1, k, k)
    return EdgeStatistics(wald, np.sqrt(along), errors + errors.transpose(1, 0, 3, 2))


def assess_edges(graph: N, sums: Sums, problem: Problem, z: np.ndarray, obstacle: str | None) -> N:
    """Test every pair in the unpenalised fit, which stays valid however the edges were chosen."""
    needed = math.ceil(graph.ROWS_PER_COEFFICIENT * problem.width) + 10
    most = _MOST_PARAMETERS_IF_PENALISED if graph.penalty else _MOST_PARAMETERS
    if sums.n < needed:
        obstacle = f"they need {needed:,} rows for this many columns"
    elif not graph.LOOPS and graph.n_parameters > most:
        obstacle = f"the full graph has {graph.n_parameters:,} parameters, and the limit is {most:,}"
    if not obstacle:
        full, fit = graph.solve(sums, problem, 0.0, False, None) if graph.penalty else (graph, None)
        freedom = sums.n - problem.width
        try:
            if not (fit.converged if fit else graph.converged):
                raise InputError
            statistics = full.edge_statistics(z, freedom)
        except InputError:
            obstacle = "some columns nearly determine each other"
    if obstacle:
        return graph.noting(f"Edges have no standard errors or p-values: {obstacle}.")
    pvalues = adjusted_pvalues(statistics.wald, problem.k**2, freedom)
    if graph.penalty:
        return replace(graph, pvalues=pvalues).noting(
            "P-values come from the unpenalised fit of all pairs, so selection does not bias them. "
            "Weights chosen by a penalty have no valid standard errors."
        )
    # A norm is not smooth at zero, so its standard error means nothing for an edge that may be absent.
    smooth = (pvalues <= 0.05) | (problem.k == 1)
    weight_errors = np.where(smooth, statistics.weight_errors, np.nan)
    return replace(graph, pvalues=pvalues, weight_errors=weight_errors, errors=statistics.errors)
