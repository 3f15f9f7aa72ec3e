"""Samples that are too large to hold. A subsample decides the columns, and every piece is coded to match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from .._progress import track
from .._sources.frame import MAX_CATEGORIES, Frame
from .._sources.pieces import Piece, joined
from .._sources.source import Source, by_table, places_in_piece
from .factorise import factorise
from .identifiers import numbers_rows
from .round_off import RoundOff
from .schema import ABSENT, Schema, sharing_values
from .table import Table

_TYPING_VALUES = 2_000_000


class Portion(NamedTuple):
    """The rows of a piece that belong to one sample, in which they are consecutive from `start`."""

    sample: int
    start: int
    rows: np.ndarray | None = None  # None for all
    coded_as: int = 0  # the sample in the schema whose columns and conventions these rows have


@dataclass(frozen=True)
class Partition:
    """One piece of a table, with all that a worker needs to code it as the subsample was coded."""

    piece: Piece
    portions: Sequence[Portion]
    names: Sequence[str] = field(repr=False)  # of all the table's columns, to which the schema points
    schema: Schema = field(repr=False)
    round_off: RoundOff = field(default_factory=RoundOff, repr=False)

    def tables(self) -> Iterator[tuple[Portion, Table]]:
        """Read the piece, and yield each portion. A category that no level names has code `len(levels)`."""
        whole = self.schema.gathered(self.piece.read())
        # Groups of one table that are read alike are coded together, since each call has a cost.
        for _, alike in groupby(self.portions, self._reading):
            portions = list(alike)
            rows = [portion.rows for portion in portions if portion.rows is not None]
            table = self._coded(whole.take(np.concatenate(rows)) if rows else whole, portions[0].coded_as)
            parts = table.cut(list(map(len, rows))) if len(rows) > 1 else [table]
            yield from zip(portions, parts, strict=True)

    def _reading(self, portion: Portion) -> list[tuple[int, dict[str, str]]]:
        columns, sample = (*self.schema.sources, *self.schema.others), portion.coded_as
        return [(column.indices[sample], column.conventions[sample]) for column in columns]

    def _coded(self, frame: Frame, sample: int) -> Table:
        others = tuple(column for column in self.schema.others if column.indices[sample] != ABSENT)
        indices = np.array([column.indices[sample] for column in (*self.schema.sources, *others)])
        present = indices != ABSENT
        indices[present] = places_in_piece(frame, [self.names[j] for j in indices[present]])
        table = replace(self.schema, others=others).table(frame, indices.tolist(), sample)
        self.round_off.merge(table.values)
        # The fields' own columns are quicker to tally, but they would lack that merger.
        return sharing_values(table) if self.round_off.variants else table

    def only(self, columns: Sequence[int]) -> Self:
        """Narrow the partition to some compared columns, so that no others need be read or coded."""
        schema = replace(self.schema, sources=tuple(self.schema.sources[c] for c in columns), others=())
        variants = {
            j: self.round_off.variants[c] for j, c in enumerate(columns) if c in self.round_off.variants
        }
        places = [source.indices[self.portions[0].coded_as] for source in schema.sources]
        piece = self.piece.only([self.names[j] for j in places if j != ABSENT])
        return replace(self, piece=piece, schema=schema, round_off=RoundOff(variants))


class HeldSample(NamedTuple):
    """One sample of a table in memory, which can stand wherever a partition can."""

    table: Table
    sample: int

    @property
    def portions(self) -> Sequence[Portion]:
        return [Portion(self.sample, 0)]

    def tables(self) -> Iterator[tuple[Portion, Table]]:
        fields = tuple(replace(field, parts=(field.parts[self.sample],)) for field in self.table.fields)
        values = self.table.split(self.table.values)[self.sample]
        yield self.portions[0], Table(self.table.columns, values, (len(values),), fields=fields)

    def only(self, columns: Sequence[int]) -> "HeldSample":
        return self._replace(table=replace(self.table, values=self.table.values[:, columns], fields=()))


def partitions(
    sources: Sequence[Source], frames: Sequence[Frame], schema: Schema, round_off: RoundOff
) -> list[Partition]:
    """Cut the samples into partitions. `schema` was decided from `frames`, which hold some rows of each."""
    found, first = [], 0
    for members in by_table(sources):
        starts = [0] * len(members)
        for selections in zip(*(member.selections() for member in members), strict=True):
            portions = []
            for m, (piece, rows) in enumerate(selections):
                n_rows = piece.n_rows if rows is None else len(rows)
                portions += [Portion(first + m, starts[m], rows, first + m)] if n_rows else []
                starts[m] += n_rows
            if portions:
                found.append(Partition(piece, portions, frames[first].names, schema, round_off))
        first += len(members)
    return found


def _pick(_: None, job: tuple[Piece, np.ndarray | None]) -> Frame:
    """Return some rows of a piece, with its vocabulary and row numbers, which only all its rows show."""
    piece, rows = job
    frame = piece.read()
    numbering = (name for j, name in enumerate(frame.names) if frame.n_rows < 5 or numbers_rows(frame, j))
    vocabulary = {
        name: column[factorise(column)[0][: MAX_CATEGORIES + 1]].cast(str)
        for name, column in zip(frame.names, frame.columns, strict=True)
        if _may_be_words(column)
    }
    chosen = frame if rows is None else frame.take(rows)
    return replace(chosen, row_numbers=frozenset(numbering), vocabulary=vocabulary)


def _may_be_words(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return False
    head = column.drop_nulls().head(100)
    return column.dtype != head.cast(str).dtype or head.cast(float, strict=False).has_nulls()


def read_subsample(source: Source) -> Frame:
    """Read the few rows of `source`, and learn from all its table's rows what is needed to type them."""
    n_rows, jobs = sum(piece.n_rows for piece in source.pieces), source.selections()
    frames = []
    words: dict[str, Any] = {}
    for frame in track(source.workers.map(_pick, None, jobs), "Sampling rows", len(jobs)):
        for name, more in frame.vocabulary.items():
            known = words.setdefault(name, more.clear())
            if len(known) <= MAX_CATEGORIES:
                words[name] = known.append(more).unique()
        frames.append(replace(frame, vocabulary={}))
    numbering = (
        frozenset.intersection(*(frame.row_numbers for frame in frames)) if n_rows >= 5 else frozenset()
    )
    vocabulary = {name: some for name, some in words.items() if len(some) <= min(MAX_CATEGORIES, n_rows / 2)}
    whole = replace(joined(frames), row_numbers=numbering, vocabulary=vocabulary)
    return replace(whole, **source.changes)


def spaced_rows(source: Source) -> np.ndarray:
    """Return evenly spaced rows that are enough to type the columns: all, unless the source is streamed."""
    step = source.n_rows * len(source.head.names) // _TYPING_VALUES if source.streamed else 1
    return np.arange(0, source.n_rows, max(step, 1))


def overview(source: Source) -> Frame:
    """Read the `spaced_rows` of a source."""
    if not source.streamed:
        return source.frame()
    return read_subsample(source.take(spaced_rows(source)))
