"""Which rows a finding is about, and how they fall into clusters and strata. Only findings need this pass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._engine.workers import Workers
from .._inference.clusters import Clusters
from .._progress import track
from .._table.stream import HeldSample, Partition
from .._table.table import Column, Part
from .base import Finding
from .gaps import Gap, gap_fields
from .whole_rows import WholeRows, whole_rows

MOST_ROWS = 100  # listed for each break


class Suspect(NamedTuple):
    """A finding in one column, from checking the sample `y` against all the others."""

    column: Column
    y: int
    finding: Finding


class CellCounts(NamedTuple):
    """Rows by [x or y, cell], where the cells are clusters or strata."""

    marked: np.ndarray
    blind: np.ndarray  # picked by the finding's rule that ignores the labels
    eligible: np.ndarray  # all that could have been picked


class Located(NamedTuple):
    rows: list[int]  # the first of them, within their sample
    counts: list[CellCounts]  # for each way of dividing the rows
    weighted: CellCounts  # with two cells, the sums of the weights and of their squares; 0 without weights


class _Search(NamedTuple):
    suspects: Sequence[Suspect]
    gaps: Sequence[Gap]
    divisions: Sequence[Clusters]
    weights: Sequence[np.ndarray]


def _moments(weights: np.ndarray) -> np.ndarray:
    return np.array([weights.sum(), weights @ weights])


def _counts(suspect: Suspect, side: int, part: Part, tally: Callable, cells: np.ndarray) -> np.ndarray:
    column, _, finding = suspect
    blind = finding.marks if finding.blind is None else finding.blind[side]
    eligible = cells[~np.isnan(part.values)] if blind.needs_value else cells
    # All rows are as common in x as in y, so a finding about the whole column is tested by its blind rule.
    marked = blind if finding.marks.picks_every_value else finding.marks
    picked = [cells[marks.select(column, part)] for marks in (marked, blind)]
    return np.array([tally(rows) for rows in (*picked, eligible)])


def _search(search: _Search, piece: Partition | HeldSample) -> list[tuple[int, int, np.ndarray, list]]:
    """Return for each suspect and portion: the suspect's number, the side, the first rows and the counts."""
    found = []
    for (sample, start, *_), table in piece.tables():
        fields = (*table.fields, *gap_fields(table.fields, search.gaps))
        if any(isinstance(suspect.column, WholeRows) for suspect in search.suspects):
            fields += whole_rows(table)
        parts = {field.column.name: field.parts[0] for field in fields if field.parts[0]}
        numbers = start + np.arange(table.sizes[0])
        cells: list[tuple[Callable, np.ndarray]] = [(d.tally, d(sample, numbers)) for d in search.divisions]
        if search.weights:
            cells.append((_moments, search.weights[sample][numbers]))
        for s, suspect in enumerate(search.suspects):
            if sample in suspect.finding.aside:
                continue
            side, part, rows = int(sample == suspect.y), parts[suspect.column.name], np.empty(0, int)
            if side == suspect.finding.sample:
                rows = start + np.flatnonzero(suspect.finding.marks.select(suspect.column, part))[:MOST_ROWS]
            counts = [_counts(suspect, side, part, *pair) for pair in cells]
            found.append((s, side, rows, counts))
    return found


def locate(
    suspects: Sequence[Suspect],
    pieces: Sequence[Partition | HeldSample],
    gaps: Sequence[Gap],
    divisions: Sequence[Clusters],
    workers: Workers,
    weights: Sequence[np.ndarray] = (),
) -> list[Located]:
    """Find the rows of each suspect, and count them in the cells of each of the `divisions`."""

    def is_needed(sample: int) -> bool:
        return any(
            divisions or weights or (sample == suspect.y) == suspect.finding.sample for suspect in suspects
        )

    pieces = [piece for piece in pieces if any(is_needed(portion.sample) for portion in piece.portions)]
    rows: list[list[int]] = [[] for _ in suspects]
    totals = [[np.zeros((3, 2, division.count), int) for division in divisions] for _ in suspects]
    # The last totals are those of the weights. Without any, no piece returns them and they stay 0.
    totals = [[*by_division, np.zeros((3, 2, 2))] for by_division in totals]
    results = workers.map(_search, _Search(suspects, gaps, divisions, weights), pieces)
    for found in track(results, "Finding broken rows", len(pieces)):
        for s, side, first_rows, counts in found:
            rows[s] += first_rows[: MOST_ROWS - len(rows[s])].tolist()
            for total, more in zip(totals[s], counts, strict=bool(weights)):
                total[:, side] += more
    return [
        Located(first, [CellCounts(*t) for t in counts], CellCounts(*weighted))
        for first, (*counts, weighted) in zip(rows, totals, strict=True)
    ]
