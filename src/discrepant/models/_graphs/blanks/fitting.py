"""A graph that is fitted to all the fillings of a table's blanks at once, and the tests of its edges."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...._errors import InputError
from ...._report.text import listed, quoted
from ..._em import with_ones
from ..._rows import ModelRows, in_memory, shared_rows, survey_columns
from ..._units import visible_shares
from .imputations import Imputations

if TYPE_CHECKING:
    from ..network import GraphDensity
    from ..sandwich import EdgeStatistics

# EM slows down, and leans ever more on its model, as a pair's share of the rows falls.
_LEAST_SHARE, _SPARE_ROWS = 0.05, 10
# Beyond this, independent rows are summed in random sets, which keeps their variance and bounds the memory.
_MOST_SETS = 5000


def sparsest_pair(rows: ModelRows) -> tuple[int, str]:
    """Return the fewest rows that hold some pair of columns, and a clause that says so."""
    assert rows.blanks is not None
    shared = shared_rows(rows.blanks)
    emptiest = int(shared.diagonal().argmin())
    pair = (emptiest,) if shared[emptiest, emptiest] == shared.min() else divmod(shared.argmin(), len(shared))
    names = " and ".join(quoted(rows.names[j]) for j in pair)
    return int(shared.min()), f"only {shared.min():,.0f} rows hold {names}"


def imputed_rows(family: "type[GraphDensity]", settings: dict[str, Any], rows: ModelRows) -> ModelRows:
    """Return the rows with their `imputations`, the first of which the loaders give."""
    if settings["penalty"] == "cv":
        raise InputError(
            f"{family.FAMILY} cannot cross-validate with modelled blanks, as each fold's blanks are drawn "
            'with help from the others. Use penalty="ebic" (--penalty ebic), or incomplete="drop".'
        )

    def terms_of(x: np.ndarray) -> list[np.ndarray]:
        filled = replace(in_memory(x, rows.names), preparation=rows.preparation)
        graph = family.start(settings, filled, survey_columns(filled))
        terms, (least, clause) = graph.edge_terms(graph.standardise(x)), sparsest_pair(rows)
        needed = max(sum(each.shape[1] for each in terms) + _SPARE_ROWS, math.ceil(_LEAST_SHARE * rows.n))
        if least < needed:
            raise InputError(
                f"The blanks cannot be modelled: {clause}, and {needed:,} are needed. Leave a column out."
            )
        return terms

    imputations = Imputations.of(rows.with_blanks(), terms_of)
    if sparse := [rows.names[j] for j in imputations.harm.too_sparse]:
        raise InputError(
            f"The blanks cannot be modelled: the other columns nearly determine {listed(sparse)}, and the "
            "values that are present lie too far apart to stand in for the rest. Keep one of each set of "
            'near copies, use GaussianGraph, or use incomplete="drop" (--incomplete drop).'
        )
    return replace(rows, loaders=in_memory(imputations.x[0], rows.names).loaders, imputations=imputations)


def imputed_statistics(
    graph: "GraphDensity",
    rows: ModelRows,
    z: np.ndarray,
    labels: np.ndarray | None,
    freedom: int,
    complete: "EdgeStatistics",
) -> "EdgeStatistics":
    """Test an unpenalised graph's edges by influences that count the missing information.

    `complete` takes one filled table as if it had been observed. It holds the family's guards against a
    sandwich that is small by chance, so no edge gets more evidence than it gives the rows that hold the pair.
    """
    imputations = rows.imputations
    assert imputations is not None
    sets = np.random.default_rng(0).permutation(rows.n) % _MOST_SETS if labels is None else labels
    gradients = imputations.gradients(
        lambda x: graph.row_gradients(graph.standardise(x)), graph.n_parameters, sets
    )
    solve = graph.hessian_solver(graph.standardise(imputations.stacked[: max(graph.affordable_rows, rows.n)]))
    influences = -solve(gradients - gradients.mean(axis=0)) * np.sqrt(len(gradients) / rows.n)
    if labels is not None:
        # A large group draws the fit towards itself. This is about what leaving it out would do.
        design = with_ones(np.hstack(graph.edge_terms(graph.standardise(rows.whole()))))
        influences /= visible_shares(design[np.argsort(labels)], np.r_[0, np.bincount(labels).cumsum()])
    statistics = replace(graph, known_influences=influences).edge_statistics(z, freedom)
    wald = statistics.wald if labels is None else len(gradients) * np.log1p(statistics.wald / len(gradients))
    pairs = np.triu_indices(len(graph.names), 1)
    wald = np.minimum(wald, complete.wald * shared_rows(imputations.blanks)[pairs] / rows.n)
    t, bias = np.sqrt(wald), imputations.harm.bias[pairs]
    return statistics._replace(
        # Below 1 the evidence falls in proportion, as an error that agrees with none would be infinite.
        wald=np.maximum(t - bias, t / (1 + bias)) ** 2,
        weight_errors=statistics.weight_errors * np.hypot(1, bias),
    )
