"""Rows as the monitor reads them: the reference's schema, a table that is fed, and the kept sample."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeVar

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..._report.text import listed
from ..._sources.frame import Frame
from ..._sources.source import Source
from ..._table.items.known import refuse_items
from ..._table.load import build_table
from ..._table.round_off import RoundOff
from ..._table.schema import Schema
from ..._table.stream import Partition, overview, partitions
from ..._table.table import ColumnType, Table
from .fingerprints import fingerprints
from .settings import Settings, places_of

T = TypeVar("T")
# What is kept of the reference: so many values, but a number of rows within these bounds.
_HELD_VALUES = 2**20
_HELD_ROWS = 1024, 8192
_BATCH_SHARE = 4  # each recent batch keeps this many times fewer
_DATES = "dates move on with time"


def reference_schema(
    frames: Sequence[Frame], settings: Settings, needed: Sequence[str]
) -> tuple[Schema, list[Note]]:
    """Decide how to code the reference and every batch. The `needed` columns are always read."""
    table, schema = build_table(frames, replace(settings.roles, given=tuple(needed)))
    names = [column.name for column in schema.columns]
    wanted = {names[j] for name in (*settings.include, *needed) for j in places_of(name, names)}
    refuse_items([c for c in schema.columns if any(places_of(name, [c.name]) for name in needed)])
    dates = [c.name for c in schema.columns if c.kind == "date" and c.name not in wanted]
    notes = list(table.notes)
    if dates:
        remedy = "To watch one that should stay alike, such as a date of birth, use include= (--include)."
        notes.append(Note(f"Only breaks are watched in {listed(dates)}: {_DATES}. {remedy}", "left_out"))
    return uncompared(schema, dates, _DATES), notes


def uncompared(schema: Schema, names: Collection[str], reason: str) -> Schema:
    """Return the schema with these columns as marks of the period, which are only checked for breaks."""
    moved = [s for s in schema.sources if s.coding.column.name in names]
    sources = tuple(s for s in schema.sources if s.coding.column.name not in names)
    if not sources:
        raise InputError(f"No column is left to watch: {listed(list(names))} only tell the time. Add one.")
    others = (*schema.others, *(replace(source, role="period", left_out=reason) for source in moved))
    types = tuple(replace(t, left_out=reason) if t.name in names else t for t in schema.types)
    return replace(schema, sources=sources, others=others, types=types)


def ignoring(schema: Schema, names: Collection[str]) -> Schema:
    """Return the schema with these columns unread, whether or not it knew them."""
    sources, others = (
        tuple(s for s in some if s.coding.column.name not in names)
        for some in (schema.sources, schema.others)
    )
    if not sources:
        raise InputError("No column would be left to watch. Give a new reference.")
    types = {t.name: t for t in schema.types} | {n: ColumnType(n, "unread", "it was ignored") for n in names}
    return replace(schema, sources=sources, others=others, types=tuple(types.values()))


@dataclass(frozen=True)
class Feed:
    """A table that is given to a monitor, which codes it by the reference's schema. It may be streamed."""

    source: Source
    schema: Schema
    spaced: Frame | None = None  # the source's `overview`, if that has been read

    @classmethod
    def of(cls, frame: Frame, schema: Schema) -> Self:
        return cls(Source.of(frame, frame.label), schema)

    @cached_property
    def frame(self) -> Frame:
        """All the rows, or evenly spaced ones if the source is streamed."""
        return self.schema.gathered(self.spaced or overview(self.source))

    @cached_property
    def table(self) -> Table:
        """The same rows, coded."""
        return self.schema.encode(self.frame, lenient=True)

    @property
    def file(self) -> str | None:
        return str(self.source.head.file) if self.source.head.file else None

    def drawn(self, n_rows: int, rng: np.random.Generator, *, reference: bool = False) -> np.ndarray:
        """Choose a bounded number of `n_rows` rows for the state."""
        most = int(np.clip(_HELD_VALUES // len(self.schema.types), *_HELD_ROWS))
        return np.sort(
            rng.choice(n_rows, min(most // (1 if reference else _BATCH_SHARE), n_rows), replace=False)
        )

    def sample(self, rng: np.random.Generator, *, reference: bool = False) -> Self:
        """Copy random rows for the state of a monitor of rows, with nothing of the ignored columns.

        They are kept as they came, so that a later release reads them as it reads a new batch.
        """
        source, schema = self.source, self.schema
        rows = self.drawn(source.n_rows, rng, reference=reference)
        frame = schema.gathered(source.take(rows).frame())
        read = {column.coding.column.name for column in (*schema.sources, *schema.others)}
        unread = {j for name, j in schema.places(frame).items() if name not in read}
        blank = np.full(frame.n_rows, np.nan)
        columns = [blank if j in unread else column for j, column in enumerate(frame.columns)]
        return self.of(replace(frame, columns=columns, matrix=None, lines=None, notes=()), schema)

    def take(self, rows: np.ndarray) -> Table:
        if self.source.streamed:
            return self.schema.encode(self.source.take(rows), lenient=True)
        return self.table.take(rows)

    def fields_only(self) -> Table:
        """Code all the rows, as a table without `values`."""
        if not self.source.streamed:
            return replace(self.table, values=self.table.values[:, :0])
        frame = self.source.frame()
        return replace(self.schema.fields_only(frame), notes=frame.notes)

    def with_forms_only(self) -> Self:
        """Skip, where the format allows it, the columns of plain numbers, which have no words or units."""
        if not self.source.streamed:
            return self
        frame, places = self.frame, self.schema.places(self.frame)
        numbers = {places.get(column.name) for column in self.schema.columns if column.kind == "number"}
        plain = {j for j in numbers if j is not None and isinstance(frame.columns[j], np.ndarray)}
        names = [name for j, name in enumerate(frame.names) if j not in plain]
        return (
            replace(self, source=narrowed(self.source, names)) if frame.named and self.schema.named else self
        )

    def map(self, function: Callable[[Table], T], rows: np.ndarray | None = None) -> Iterable[T]:
        """Apply `function` to the fields of all the rows, or of some sorted ones, a piece at a time."""
        if not self.source.streamed:
            return [function(self.fields_only() if rows is None else self.fields_only().take(rows))]
        source = self.source if rows is None else self.source.take(rows)
        return source.map(partial(_of_fields, function, self.schema))

    def hashes(self) -> np.ndarray:
        """Return the fingerprint of every row."""
        return np.concatenate(list(self.map(fingerprints)))

    def pieces(self, sample: int, round_off: RoundOff) -> Sequence[Partition]:
        """Return the partitions of a streamed source, as those of the sample with this number."""
        cut = partitions(
            [self.source], [self.frame], self.schema.adapted(self.frame, lenient=True), round_off
        )
        return [replace(p, portions=[p.portions[0]._replace(sample=sample)]) for p in cut]


def _of_fields(function: Callable[[Table], T], schema: Schema, frame: Frame) -> T:
    return function(schema.fields_only(frame))


def narrowed(source: Source, names: Sequence[str]) -> Source:
    """Return a source that has at least these columns, and reads no others if its format allows."""
    return replace(source, pieces=[piece.only(names) for piece in source.pieces])
