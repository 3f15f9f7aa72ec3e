"""Edge tests for dependent or incomplete rows, from refits that each leave out one unit.

The usual clustered sandwich understates the variance when units are few or unequal.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..._errors import InputError
from ..._progress import track
from .._quadratic import Totals
from .._rows import base_precision
from .._units import JackknifeSpread, jackknife_parts
from .centrality import ColumnParts, column_sums
from .sandwich import EdgeStatistics, unskewed

if TYPE_CHECKING:
    from .network import GraphDensity

# As a share of an edge's largest deviation. Directions below it are those of its unused coefficients.
_UNUSED = 1e-6


def group_effects(terms: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[column, column]: how many times more an absent edge varies because the rows share groups.

    This is Moulton's factor, from the intraclass correlation of each column's `terms` [row, column, function]
    given the rest. Unlike a jackknife, it needs no group that happens to be extreme in both columns.
    """
    n, d, _ = terms.shape
    z = (terms - terms.mean(axis=0)).reshape(n, -1)
    z /= np.maximum(z.std(axis=0), 1e-300)
    residuals, sizes = z @ base_precision(z), np.bincount(groups)
    between = np.array([np.square(np.bincount(groups, column)).sum() for column in residuals.T])
    excess = np.maximum(between / np.square(residuals).sum(axis=0) - 1, 0).reshape(d, -1).mean(axis=1)
    return 1 + np.outer(excess, excess) / max(sizes @ sizes / n - 1, 1 / n)


def jackknife(
    graph: "GraphDensity",
    sums: Totals,
    z: np.ndarray,
    labels: np.ndarray,
    independent: EdgeStatistics,
    row_weights: np.ndarray | None,
    *,
    bounded: bool = False,
) -> EdgeStatistics:
    """Test an unpenalised graph's edges. The evidence is never stronger than that of `independent` rows.

    If that already allows for the units and for heavy tails, it is `bounded`, and skew needs no allowance.
    """
    count, pairs = labels.max() + 1, np.triu_indices(len(graph.names), 1)
    couplings, weights, estimates = [], [], JackknifeSpread(graph.estimates())
    for unit in track(range(count), "Leaving out each unit", count):
        rest = graph.sums_without(sums, z, labels == unit, row_weights)
        problem = graph.problem(rest)
        if graph.obstacle(problem):
            raise InputError
        fit, solution = graph.solve(rest, problem, 0.0, False, graph.couplings)
        if not solution.converged:
            raise InputError
        couplings.append(fit.couplings[pairs])
        estimates.add(fit.estimates())
        weights.append(fit.weights()[pairs])

    by_edge = jackknife_parts(couplings).reshape(count, len(pairs[0]), -1).transpose(1, 2, 0)
    coefficients = graph.couplings[pairs].reshape(len(by_edge), -1, 1)
    wald = np.square(np.linalg.pinv(by_edge, _UNUSED) @ coefficients).sum(axis=(1, 2))
    if not bounded:
        outward = -(by_edge * coefficients).sum(axis=1)  # Leaving a unit out reverses its influence.
        wald = unskewed(wald, (outward**3).sum(axis=1) / np.maximum((outward**2).sum(axis=1) ** 1.5, 1e-300))
        # A few dozen units often miss a long tail altogether. The likelihood ratio's form is safer.
        wald = count * np.log1p(wald / count)
    on_weights = jackknife_parts(weights)
    parts = ColumnParts(on_weights @ column_sums(graph.weights()), np.square(on_weights).sum(axis=0))
    return EdgeStatistics(
        np.minimum(wald, independent.wald), np.sqrt(parts.variances), estimates.error(), parts
    )
