"""From the verdict on many groups to what a reader is told of each group and each column."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.workers import Threads
from ..._explain.columns import PAIRS_SHARE
from ..._explain.pairs import changed_pairs
from ..._explain.results import ColumnResult, Effect
from ..._explain.segments import find_segments
from ..._inference.flips import effective_rows
from ..._inference.pvalues import step_down_pvalues
from ..._inference.statistic import labelling_of
from ..._pipeline.judge import Judgement
from ..._pipeline.run import Run
from ..compare.report import segment_in_table
from .apart import Standing, among, stand_apart
from .beside import Ordinary
from .contrast import GroupsVerdict
from .differences import differences
from .results import GroupBreak, GroupDifference, GroupPair, GroupResult, GroupSegment

# The columns of the map, with the strongest evidence. They are also those that get a histogram.
_MAPPED_COLUMNS = 24
# A smaller table is explained in many short calls, over which threads only fight for the GIL.
_THREADED_VALUES = 2**20
# Rows a side for a group's figures, and for its pairs and segments.
_DESCRIBED_ROWS, _SEARCHED_ROWS = 4000, 50_000
_MOST_SEARCHED = 5  # groups


class Explained(NamedTuple):
    groups: tuple[GroupResult, ...]
    differences: tuple[GroupDifference, ...]
    columns: tuple[ColumnResult, ...]
    breaks: tuple[GroupBreak, ...]
    pairs: tuple[GroupPair, ...]
    segments: tuple[GroupSegment, ...]


def explain_groups(names: list[str], judgement: Judgement[GroupsVerdict], run: Run) -> Explained:
    standing = _standing(judgement, run)
    apart = standing.groups <= run.resampling.alpha
    ordinary = Ordinary(judgement.tested, apart)
    order = np.lexsort((-standing.strength, standing.groups)).tolist()
    groups, columns = _groups_and_columns(
        names, judgement, standing, Ordinary(judgement.as_named, apart), run
    )
    numbers = judgement.tested.dataset.numbers
    breaks = [
        GroupBreak(**vars(replace(found, rows=tuple(numbers(g, found.rows)))), group=names[g])
        for g in order
        for found in judgement.breaks.by_sample[g]
    ]
    searched = [g for g in order if ordinary.apart[g]][:_MOST_SEARCHED]
    if judgement.tested.dataset.weights:
        searched = []
    within = [_pairs_and_segments(g, groups[g], len(searched), ordinary, run) for g in searched]
    return Explained(
        tuple(groups[g] for g in order),
        _differences(names, judgement, run.resampling.alpha),
        columns,
        tuple(sorted(breaks, key=lambda found: -found.share)),
        tuple(pair for pairs, _ in within for pair in pairs),
        tuple(segment for _, segments in within for segment in segments),
    )


def _standing(judgement: Judgement[GroupsVerdict], run: Run) -> Standing:
    """Say which groups stand apart, and in which columns. A group with a break gets the least p-value."""
    (dataset, design, _, _, sums, verdict), _, breaks, pvalue, *_ = judgement
    alpha, threads = run.resampling.alpha, run.machine.threads
    standing = stand_apart(verdict.first_round, sums, design.units, pvalue, alpha, run.explaining, threads)
    places = {column.name: c for c, column in enumerate(dataset.columns)}
    for g, name in breaks.tested:
        standing.groups[g] = pvalue
        if name in places:
            standing.cells[places[name], g], standing.cell_strength[places[name], g] = pvalue, np.inf
    return standing


def _differences(
    names: list[str], judgement: Judgement[GroupsVerdict], alpha: float
) -> tuple[GroupDifference, ...]:
    dataset, design, _, covariates, sums, _ = judgement.tested
    found = differences(sums, design.units, covariates is not None, judgement.pvalue, alpha)
    return tuple(
        GroupDifference(
            (names[a], names[b]), p, p <= alpha, dataset.columns[c].name if p <= alpha and c >= 0 else None
        )
        for (a, b), p, c in zip(*(part.tolist() for part in found), strict=True)
    )


def _groups_and_columns(
    names: list[str], judgement: Judgement[GroupsVerdict], standing: Standing, ordinary: Ordinary, run: Run
) -> tuple[tuple[GroupResult, ...], tuple[ColumnResult, ...]]:
    (dataset, _, _, covariates, _, verdict), alpha = judgement.tested, run.resampling.alpha
    columns, evidence, apart = dataset.columns, verdict.columns.evidence, ordinary.apart
    pvalues = step_down_pvalues(evidence, judgement.pvalue)
    pvalues[np.isinf(standing.cell_strength.max(axis=1))] = judgement.pvalue
    given = covariates.columns if covariates else ()
    ranked = [c for c in np.lexsort((-evidence[:, 0], pvalues)).tolist() if c not in given]
    mapped, oddest = ranked[:_MAPPED_COLUMNS], standing.cell_strength.argmax(axis=1)
    generators = run.rounding.spawn(len(names))

    def explain(_: None, g: int) -> tuple[GroupResult, dict[int, ColumnResult]]:
        beside, cells, effect = (
            ordinary.beside(g, _DESCRIBED_ROWS, generators[g]),
            {},
            Effect(None, None, None),
        )
        if beside:
            wanted = [c for c in ranked if c in mapped or oddest[c] == g or standing.cells[c, g] <= alpha]
            drawn = {columns[c].name for c in mapped if oddest[c] == g}
            largest = {found.column: found for found in reversed(judgement.breaks.by_sample[g])}
            for c, description in zip(wanted, beside.describe(wanted, verdict, drawn), strict=True):
                name, pvalue, size = columns[c].name, float(standing.cells[c, g]), description.distance
                shifted = size is not None and size.low > 0 and pvalue <= alpha
                words, bars = description.with_break(largest.get(name), shifted), description.histogram
                cells[c] = ColumnResult(name, pvalue, pvalue <= alpha, words, bars, *(size or (None,) * 3))
            effect = beside.effect(verdict, int(apart.sum()) if apart[g] else len(names), generators[g])
        strongest = sorted(cells, key=lambda c: -standing.cell_strength[c, g])
        group = GroupResult(
            name=names[g],
            n_rows=dataset.sizes[g],
            pvalue=float(standing.groups[g]),
            reject=bool(apart[g]),
            **vars(effect),
            effective_rows=effective_rows(dataset.weights[g]) if dataset.weights else None,
            columns=tuple(cells[c] for c in strongest if cells[c].reject),
            _cells=tuple(cells[c] for c in mapped if c in cells),
        )
        return group, cells

    threads = run.machine.threads if ordinary.table.values.size >= _THREADED_VALUES else Threads(1)
    groups, cells = zip(*threads.map(explain, None, range(len(names))), strict=True)
    results = []
    for c in ranked:
        cell = cells[oddest[c]].get(c) or ColumnResult(columns[c].name, 1, False, "no rows to compare with")
        pvalue, summary = float(pvalues[c]), f"{names[oddest[c]]}: {cell.summary}"
        results.append(replace(cell, pvalue=pvalue, reject=pvalue <= alpha, summary=summary))
    return groups, tuple(results)


def _pairs_and_segments(
    g: int, group: GroupResult, n_searched: int, ordinary: Ordinary, run: Run
) -> tuple[list[GroupPair], list[GroupSegment]]:
    """Search one group that stands apart. The p-values allow for the number of groups that are searched."""
    _, design, _, covariates, sums, verdict = ordinary.tested
    alpha, threads = run.resampling.alpha, run.machine.threads
    beside = ordinary.beside(g, _SEARCHED_ROWS, run.explaining)
    if beside is None:
        return [], []
    candidates, share = verdict.views.pairs.candidates, PAIRS_SHARE / n_searched
    if covariates:
        candidates = covariates.free_pairs(candidates, verdict.encoding)
    pairs = changed_pairs(
        beside.dataset, beside.design, verdict.encoding, candidates, share, group.pvalue, alpha, threads
    )

    compared = np.union1d(np.flatnonzero(ordinary.others(g)), [g])
    kept, units = among(design.units, compared, run.explaining)
    labelling = labelling_of(replace(units, labels=units.labels == compared.searchsorted(g)))
    scans = {view: view.scan(counts[kept], labelling, threads) for view, counts in sums.neighbours.items()}
    least = group.pvalue / n_searched
    segments = find_segments(
        beside.dataset, replace(verdict, scans=scans), least, alpha / n_searched, threads
    )
    placed = (segment_in_table(segment, beside.dataset.positions) for segment in segments)
    return (
        [GroupPair(**vars(pair), group=group.name) for pair in pairs if pair.reject],
        [GroupSegment(**vars(replace(s, pvalue=s.pvalue * n_searched)), group=group.name) for s in placed],
    )
