"""Which rows a finding is about. Only findings need this second look at the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from .._engine.workers import Workers
from .._inference.clusters import Clusters
from .._progress import track
from .._table.table import Column, Table
from .findings import Finding

MOST_ROWS = 100  # listed for each break


class Piece(Protocol):
    """Consecutive rows of one sample, such as a partition of a file."""

    @property
    def sample(self) -> int: ...
    @property
    def start(self) -> int: ...
    def table(self) -> Table: ...


class HeldSample(NamedTuple):
    """One sample of a table in memory, as a piece."""

    whole: Table
    sample: int
    start: int = 0

    def table(self) -> Table:
        fields = tuple(replace(field, parts=(field.parts[self.sample],)) for field in self.whole.fields)
        values = self.whole.split(self.whole.values)[self.sample]
        return Table(self.whole.columns, values, (len(values),), fields=fields)


class Located(NamedTuple):
    rows: list[int]  # the first of them
    marked: np.ndarray  # [sample, cluster]: the rows that the test by unit counts
    sizes: np.ndarray  # [sample, cluster]: the rows that could have been marked


class _Search(NamedTuple):
    findings: Sequence[tuple[Column, Finding]]
    clusters: Clusters | None


def _search(search: _Search, piece: Piece) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each finding, its first rows, and [marked or eligible, cluster]."""
    parts = {field.column.name: field.parts[0] for field in piece.table().fields if field.parts[0]}
    found = []
    clusters, of_rows = search.clusters, None
    for column, finding in search.findings:
        part, rows, counts = parts[column.name], np.empty(0, int), np.zeros((2, 0), int)
        if finding.sample == piece.sample:
            rows = piece.start + np.flatnonzero(finding.marks.select(column, part))[:MOST_ROWS]
        if clusters is not None:
            if of_rows is None:
                of_rows = clusters(piece.sample, piece.start + np.arange(len(part.values)))
            marks = finding.marks if finding.fair is None else finding.fair[piece.sample]
            eligible = (
                of_rows if marks.facet in ("missing", "unreadable") else of_rows[~np.isnan(part.values)]
            )
            counts = np.array([clusters.tally(of_rows[marks.select(column, part)]), clusters.tally(eligible)])
        found.append((rows, counts))
    return found


def locate(
    findings: Sequence[tuple[Column, Finding]],
    pieces: Iterable[Piece],
    clusters: Clusters | None,
    workers: Workers,
) -> list[Located]:
    """`pieces` cover both samples, each in order."""
    needed = {finding.sample for _, finding in findings}
    pieces = [piece for piece in pieces if needed and (clusters is not None or piece.sample in needed)]
    shape = 2, 0 if clusters is None else clusters.count
    located = [Located([], np.zeros(shape, int), np.zeros(shape, int)) for _ in findings]
    results = workers.map(_search, _Search(findings, clusters), pieces)
    for piece, found in zip(pieces, track(results, "Finding broken rows", len(pieces)), strict=True):
        for total, (rows, counts) in zip(located, found, strict=True):
            total.rows.extend(rows[: MOST_ROWS - len(total.rows)].tolist())
            total.marked[piece.sample] += counts[0]
            total.sizes[piece.sample] += counts[1]
    return located
