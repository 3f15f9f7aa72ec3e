"""Where two samples differ: the columns, and the most typical rows."""

from typing import NamedTuple

import numpy as np

from .._checks.find import Breaks
from .._engine.workers import Threads
from .._inference.clusters import Clusters
from .._inference.pvalues import step_down_pvalues
from .._notes import Note
from .._report.text import listed
from .._table.dataset import Dataset
from .._table.items.known import item_columns
from .._table.show import show
from .._views.columns import Marginals
from .._views.evidence import ByBlock
from .describe import Describer
from .distance import Distance
from .folds import Scored
from .items import examples
from .results import ColumnResult, PairResult, TypicalRow

_HISTOGRAMS = 60  # more than a page shows
_TYPICAL_ROWS = 5
_SHOWN_COLUMNS = 8
# Columns and pairs share alpha, so that all that is named is right in 1 - alpha of runs.
PAIRS_SHARE = 0.2


class Naming(NamedTuple):
    """How firm the evidence must be for a column to be named."""

    least: float  # the verdict's p-value, since nothing is named more firmly than the verdict itself
    alpha: float
    share: float = 1.0  # of alpha, which the columns may use


def describer_of(dataset: Dataset, by_column: ByBlock, clusters: Clusters | None = None) -> Describer:
    """Return a describer that draws the columns with the most evidence."""
    strongest = np.argsort(-by_column.evidence[:, 0], kind="stable")[:_HISTOGRAMS]
    return Describer(dataset, by_column.observed, [dataset.columns[c].name for c in strongest], clusters)


def distances(dataset: Dataset, clusters: Clusters | None, threads: Threads) -> dict[str, Distance | None]:
    """Return how far each column has moved, where no test has been run."""
    no_evidence = np.zeros((len(dataset.columns), len(Marginals.families)))
    described = Describer(dataset, no_evidence, (), clusters).columns(threads)
    return {column.name: each.distance for column, each in zip(dataset.columns, described, strict=True)}


def changed_columns(
    describer: Describer, by_column: ByBlock, naming: Naming, threads: Threads, breaks: Breaks | None = None
) -> tuple[ColumnResult, ...]:
    """Return every compared column with its step-down p-value, its distance and its sentence."""
    evidence, names = by_column.evidence, [column.name for column in describer.table.columns]
    order = np.argsort(-evidence[:, 0], kind="stable")
    pvalues = step_down_pvalues(evidence, naming.least, naming.share).tolist()
    largest = {found.column: found for found in reversed(breaks.by_sample[1] if breaks else ())}
    descriptions = describer.columns(threads, {*largest, *(names[c] for c in order[:_HISTOGRAMS])})
    results = []
    for c in order:
        name, description = names[c], descriptions[c]
        pvalue = pvalues[c]
        words = description.with_break(largest.get(name), pvalue <= naming.alpha)
        if breaks and (1, name) in breaks.tested:
            pvalue = naming.least
        size = description.distance or (None, None, None)
        results.append(
            ColumnResult(name, pvalue, bool(pvalue <= naming.alpha), words, description.histogram, *size)
        )
    return tuple(sorted(results, key=lambda column: column.pvalue))


def unknown_distances(columns: tuple[ColumnResult, ...]) -> list[Note]:
    names = [column.name for column in columns if column.distance is None]
    reason = "too few independent rows share a value"
    return [Note(f"No distance could be estimated for {listed(names)}: {reason}.")] if names else []


def typical_rows(
    dataset: Dataset,
    rows: Scored,
    witness: np.ndarray,
    columns: tuple[ColumnResult, ...],
    pairs: tuple[PairResult, ...],
) -> tuple[TypicalRow, ...]:
    """Return the rows with the most extreme witness on their own side."""
    names = [column.name for column in columns if column.reject]
    names += [name for pair in pairs if pair.reject for name in pair.names]
    names = list(dict.fromkeys(names + [column.name for column in columns]))[:_SHOWN_COLUMNS]
    table = dataset.subsample
    place = {column.name: c for c, column in enumerate(table.columns)}
    images = {c: column for c, column in item_columns(table.columns).items() if column.kind == "image"}
    names = [name for name in names if table.columns[place[name]].kind != "vector"]
    found = []
    for side, sign in ((0, 1), (1, -1)):
        own = np.flatnonzero((rows.sample == side) & (sign * witness > 0))
        for i in own[np.argsort(-sign * witness[own], kind="stable")[:_TYPICAL_ROWS]]:
            values = {
                name: show(table.columns[place[name]], table.values[rows.row[i], place[name]])
                for name in names
            }
            index = int(dataset.rows[rows.row[i]]) - side * dataset.sizes[0]
            pictures = tuple(
                p for c, own in images.items() for p in examples(own, table.values[[rows.row[i]], c]).pictures
            )
            found.append(TypicalRow("xy"[side], index, float(witness[i]), values, pictures))
    return tuple(found)
