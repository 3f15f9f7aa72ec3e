"""From the standing of the groups to what a reader is told of each group and each column."""

from dataclasses import replace

import numpy as np

from ..._engine.workers import Threads
from ..._explain.results import ColumnResult, Effect
from ..._inference.pvalues import step_down
from ..._pipeline.verdict import Verdict
from .apart import Standing
from .contrast import Contrasts
from .results import GroupResult

# The columns of the map, with the strongest evidence. They are also those that get a histogram.
_MAPPED_COLUMNS = 24
# A smaller table is explained in many short calls, over which threads only fight for the GIL.
_THREADED_VALUES = 2**20


def explain_groups(
    names: list[str],
    contrasts: Contrasts,
    verdict: Verdict,
    standing: Standing,
    alpha: float,
    rng: np.random.Generator,
    threads: Threads,
) -> tuple[tuple[GroupResult, ...], tuple[ColumnResult, ...]]:
    columns, evidence = contrasts.table.columns, verdict.columns.evidence
    given = contrasts.covariates.columns if contrasts.covariates else ()
    ranked = [c for c in np.argsort(-evidence[:, 0], kind="stable").tolist() if c not in given]
    mapped, oddest = ranked[:_MAPPED_COLUMNS], standing.cell_strength.argmax(axis=1)
    apart, generators = standing.groups <= alpha, rng.spawn(len(names))

    def explain(_: None, g: int) -> tuple[GroupResult, dict[int, ColumnResult]]:
        contrast, cells, effect = contrasts.of(g, generators[g]), {}, Effect(None, None, None)
        if contrast:
            wanted = [c for c in ranked if c in mapped or oddest[c] == g or standing.cells[c, g] <= alpha]
            drawn = frozenset(columns[c].name for c in mapped if oddest[c] == g)
            for c, found in zip(wanted, contrast.describe(wanted, verdict, drawn), strict=True):
                pvalue, size = float(standing.cells[c, g]), found.distance or (None, None, None)
                name = columns[c].name
                cells[c] = ColumnResult(name, pvalue, pvalue <= alpha, found.summary, found.histogram, *size)
            effect = contrast.effect(verdict, int(apart.sum()) if apart[g] else len(names), generators[g])
        strongest = sorted(cells, key=lambda c: -standing.cell_strength[c, g])
        group = GroupResult(
            name=names[g],
            n_rows=contrasts.table.sizes[g],
            pvalue=float(standing.groups[g]),
            reject=bool(apart[g]),
            auc=effect.auc,
            low=effect.low,
            high=effect.high,
            columns=tuple(cells[c] for c in strongest if cells[c].reject),
            _cells=tuple(cells[c] for c in mapped if c in cells),
        )
        return group, cells

    if contrasts.table.values.size < _THREADED_VALUES:
        threads = Threads(1)
    groups, cells = zip(*threads.map(explain, None, range(len(names))), strict=True)
    beaten, results = step_down(evidence), []
    for c in ranked:
        pvalue = max((1 + int(beaten[c])) / evidence.shape[1], verdict.pvalue)
        cell = cells[oddest[c]].get(c) or ColumnResult(columns[c].name, 1, False, "no rows to compare with")
        results.append(
            replace(
                cell, pvalue=pvalue, reject=pvalue <= alpha, summary=f"{names[oddest[c]]}: {cell.summary}"
            )
        )
    order = np.lexsort((-standing.strength, standing.groups))
    return tuple(groups[g] for g in order), tuple(results)
