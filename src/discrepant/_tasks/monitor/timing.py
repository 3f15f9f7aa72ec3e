"""Reading a table's time column, and cutting its rows into periods."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..._report.text import listed, quoted
from ..._sources.frame import Frame
from ..._sources.names import lookup, unknown_column
from ..._sources.source import Source, as_frame, places_in_piece
from ..._table.coding import Coding
from ..._table.schema import Schema, SchemaColumn
from ..._table.table import Column
from .batches import reference_schema, uncompared
from .calendar import Every, place_rows
from .settings import Settings, places_of
from .summaries import Cut


class Placed(NamedTuple):
    """Each row's period, how far into it the row lies, and whether it has no usable time of its own."""

    period: np.ndarray
    progress: np.ndarray
    strays: np.ndarray

    def cut(self, first: int, last: int, every: Every) -> tuple[np.ndarray, Cut]:
        """Return the rows of these periods, and how they divide."""
        rows = np.flatnonzero((first <= self.period) & (self.period <= last))
        starts = every.start(np.arange(first, last + 1))
        return rows, Cut(self.period[rows] - first, self.progress[rows], starts, self.strays[rows])

    def take(self, rows: np.ndarray) -> "Placed":
        return Placed(self.period[rows], self.progress[rows], self.strays[rows])

    def end(self, period: int) -> float:
        """Return how far into a period its last row lies."""
        return float(self.progress[(self.period == period) & ~self.strays].max())


@dataclass(frozen=True)
class Clock:
    """The time column, and the length of a period."""

    source: SchemaColumn
    every: Every

    @property
    def name(self) -> str:
        return self.source.coding.column.name

    @classmethod
    def of(cls, schema: Schema, name: str, every: Every) -> Self:
        return cls(next(source for source in schema.others if source.coding.column.name == name), every)

    def _times(self, frame: Frame, name: str) -> np.ndarray:
        (index,) = places_in_piece(frame, [name])
        # What the user says of this file outranks what the reference showed.
        known = {k: v for k, v in self.source.conventions[0].items() if not getattr(frame.file, k, None)}
        coding = replace(self.source.coding, lenient=True)
        part = replace(self.source, coding=coding, conventions=(known,)).read(frame, index)
        return part.values + self.source.coding.column.origin

    def place(self, source: Source, schema: Schema) -> Placed:
        frame = source.head
        index = schema.places(frame).get(self.name)
        if index is None:
            raise InputError(
                f"{frame.label} lacks the time column {quoted(self.name)}, so its rows belong to no period. "
                f"It has {listed(frame.names, 20)}."
            )
        times = np.concatenate(list(source.map(partial(self._times, name=frame.names[index]))))
        if not self.every.usable(times).any():
            raise InputError(
                f"Column {quoted(self.name)} of {frame.label} holds no {self.source.coding.column.kind}s. "
                "Give a column of dates with a period such as day, or one of numbers with a period such as 1."
            )
        period, placed = place_rows(times, self.every)
        return Placed(period, self.every.progress(times, period), ~placed)

    def period_of(self, moment: Any, name: str) -> int:
        """Return the period that holds a time which the user gave as the argument `name`."""
        time = self._times(as_frame({self.name: [str(moment)]}, name), self.name)
        if not self.every.usable(time).all():
            kind = "a number" if self.every.unit == "number" else "a date such as 2024-03-01"
            raise InputError(f"{name} must be {kind}, not {moment!r}.")
        return int(self.every.period(time)[0])


def read_timed(frame: Frame, settings: Settings) -> tuple[Schema, Clock, list[str], list[Note]]:
    """Return a reference's schema and clock, the given columns' names, and notes on the reading."""
    every, (frame,) = settings.every, settings.roles.prepared([frame])
    assert every is not None
    name = _column(settings.time, frame, "to take the time from")
    given = []
    for entry in settings.given:
        for word in [entry] if lookup(entry, frame.names) else entry.split(","):
            if lookup(word, frame.names) or word not in every.cycles():
                cycles = f", and it is none of {listed(every.cycles())}" if every.cycles() else ""
                given.append(_column(word, frame, f"to adjust for{cycles}"))
    if name in given:
        raise InputError(
            f"{quoted(name)} is the time column. To adjust for time, give one of {listed(every.cycles())}."
        )
    ignored = {frame.names[j] for entry in settings.ignore for j in places_of(entry, frame.names)}
    if clash := [each for each in (name, *given) if each in ignored]:
        raise InputError(f"{quoted(clash[0])} is needed as the time or as given, so it cannot be ignored.")
    schema, notes = reference_schema([frame], settings, [name, *given])
    (source,) = (s for s in (*schema.sources, *schema.others) if s.coding.column.name == name)
    if every.unit == "number" and source.coding.column.kind == "date":
        raise InputError(f"{quoted(name)} holds dates, so every needs a unit, such as {every}d or {every}h.")
    if source.coding.column.kind != ("number" if every.unit == "number" else "date"):
        # Numbers such as 20240301, and seconds since 1970, are dates when the period is.
        coding = Coding(Column(name, "number" if every.unit == "number" else "date"), lenient=True)
        sources = tuple(replace(s, coding=coding) if s is source else s for s in schema.sources)
        schema = replace(schema, sources=sources)
    schema = uncompared(schema, [name], "it marks the period")
    return schema, Clock.of(schema, name, every), given, notes


def _column(name: Any, frame: Frame, purpose: str) -> str:
    found = lookup(name, frame.names)
    if len(found) != 1:
        raise unknown_column(name, frame.names, purpose)
    return frame.names[found[0]]
