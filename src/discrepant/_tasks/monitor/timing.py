"""Reading a table's time column, and cutting its rows into periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..._errors import InputError
from ..._inference.units import narrowest, order_of
from ..._notes import Note
from ..._report.text import listed, quoted
from ..._sources.frame import Frame
from ..._sources.names import lookup, one_column
from ..._sources.parquet import with_path_columns
from ..._sources.source import Source, as_frame, places_in_piece
from ..._table.cells import read_cells
from ..._table.coding import LEAST_TIMESTAMP, Coding
from ..._table.schema import Schema, SchemaColumn
from ..._table.stream import overview
from ..._table.table import Column
from .batches import narrowed, reference_schema, uncompared
from .calendar import Every, place_rows
from .settings import Settings, places_of
from .summaries import Cut
from .zones import UTC, Zone


class Placed(NamedTuple):
    """Each row's period, how far into it the row lies, and whether it has no usable time of its own."""

    period: np.ndarray
    progress: np.ndarray
    strays: np.ndarray

    def within(self, periods: range) -> np.ndarray:
        return (periods.start <= self.period) & (self.period < periods.stop)

    def split(self, edges: Sequence[int]) -> list[np.ndarray]:
        """Return the sorted rows of the periods from each of these rising `edges` up to the next."""
        rows = np.flatnonzero(self.within(range(edges[0], edges[-1])))
        parts = narrowest(np.arange(len(edges) - 1))
        which = parts.repeat(np.diff(edges))[self.period[rows] - edges[0]]
        order = order_of(which)
        return np.split(rows[order], which[order].searchsorted(parts[1:]))

    def cut(self, first: int, last: int, every: Every) -> tuple[np.ndarray, Cut]:
        """Return the rows of these periods, and how they divide."""
        rows = np.flatnonzero(self.within(range(first, last + 1)))
        periods = np.arange(first, last + 1)
        gained = np.full(len(periods), np.nan)
        for k in np.flatnonzero(every.gained(periods)).tolist():
            gained[k] = self._gained_rows(first + k, every)
        starts = every.first_instant(periods)
        return rows, Cut(self.period[rows] - first, self.progress[rows], starts, self.strays[rows], gained)

    def _gained_rows(self, period: int, every: Every) -> float:
        """Estimate the rows of the hour that a change of the clock adds to a period, or takes from it.

        It counts as the quieter of the two hours beside the change. Scaling by the period's length would be
        wrong for a shop that is closed at night, and for rows that are all dated at midnight.
        """
        (start, stop), (gain,) = every.first_instant(period + np.arange(2)), every.gained(np.array([period]))
        hours = np.arange(start, stop, abs(gain))
        if not len(hours):
            return 0.0
        elapsed = np.round(self.progress[(self.period == period) & ~self.strays] * (stop - start), 3)
        counts = np.histogram(elapsed, np.r_[hours, stop] - start)[0]
        offsets = every.zone.offsets(hours)
        before = max(int(np.argmax(offsets != offsets[0])) - 1, 0)
        return float(np.sign(gain) * counts[before : before + 2].min())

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

    def _read(self, frame: Frame, name: str) -> np.ndarray:
        """Return the column's times as if those without a zone were in UTC."""
        (index,) = places_in_piece(frame, [name])
        # What the user says of this file outranks what the reference showed.
        known = {k: v for k, v in self.source.conventions[0].items() if not getattr(frame.file, k, None)}
        coding = replace(self.source.coding, lenient=True)
        part = replace(self.source, coding=coding, conventions=(known,)).read(frame, index)
        return part.values + self.source.coding.column.origin

    def _times(self, frame: Frame, name: str) -> np.ndarray:
        """Return the column's instants. A time that has no zone is a wall time in the zone of `every`."""
        times = self._read(frame, name)
        if self.every.zone == UTC:
            return times
        local = np.flatnonzero(_are_wall_times(frame, name))
        first, last = self.every.zone.instants(times[local])
        # Nothing says in which pass of a repeated hour a row lies, so the two share its rows.
        repeated = np.flatnonzero(first < last)
        second = repeated[np.argsort(first[repeated], kind="stable")[1::2]]
        first[second] = last[second]
        times[local] = first
        return times

    def _sighted(self, frame: Frame, name: str) -> np.ndarray:
        """Return [2, row]: the instants and offsets of the times that are written with a local offset."""
        offsets, is_utc = _offsets(frame, name)
        if (is_utc | np.isnan(offsets)).all():
            return np.empty((2, 0))
        times = self._read(frame, name)
        rows = np.flatnonzero(self.every.usable(times) & ~np.isnan(offsets))
        if len(rows):  # A placeholder such as the year 1 has an offset that says nothing.
            periods = replace(self.every, zone=UTC).period(times[rows])
            rows = rows[place_rows(periods, np.ones(len(rows), bool))[1]]
        return np.array([times[rows], offsets[rows]])

    def in_zone_of(self, frame: Frame) -> Self:
        """Take the zone of a reference's times, unless one has been chosen."""
        if self.every.unit == "number":
            return replace(self, every=replace(self.every, zone=UTC))
        if self.every.zone.name:
            return self
        zone, sighted = Zone(frame.zones.get(self.name, "UTC")), self._sighted(frame, self.name)
        if not zone.exists():
            raise InputError(
                f"Column {quoted(self.name)} of {frame.label} is in the time zone {quoted(zone.name)}, which "
                "is not known. Name one with zone= (--zone), such as Europe/London."
            )
        return replace(self, every=replace(self.every, zone=zone.fitted(*sighted)))

    def following(self, source: Source, schema: Schema) -> Self:
        """Follow a change of the clock in a batch's offsets, if the zone is only known by its offsets."""
        zone, index = self.every.zone, schema.places(source.head).get(self.name)
        if not zone.sightings or index is None:
            return self
        name = source.head.names[index]
        sighted = np.hstack(list(narrowed(source, [name]).map(partial(self._sighted, name=name))))
        return replace(self, every=replace(self.every, zone=zone.fitted(*sighted)))

    def _placed(self, frame: Frame, name: str) -> Placed:
        """Place each row by its own time alone."""
        times = self._times(frame, name)
        strays = ~self.every.usable(times)
        period = self.every.period(np.where(strays, 0, times))
        return Placed(period, self.every.progress(times, period), strays)

    def place(self, source: Source, schema: Schema) -> Placed:
        frame = source.head
        is_stored = self.name in schema.places(frame)
        if not is_stored:
            frame = with_path_columns(frame, [self.name])
        index = schema.places(frame).get(self.name)
        if index is None:
            raise InputError(
                f"{frame.label} lacks the time column {quoted(self.name)}, so its rows belong to no period. "
                f"It has {listed(frame.names, 20)}."
            )
        name = frame.names[index]
        period, progress, strays = (np.empty(source.n_rows, kind) for kind in (np.int64, np.float64, bool))
        if is_stored:
            rows = slice(0)
            for part in narrowed(source, [name]).map(partial(self._placed, name=name)):
                rows = slice(rows.stop, rows.stop + len(part.period))
                period[rows], progress[rows], strays[rows] = part
        else:
            period[:], progress[:], strays[:] = self._placed(frame.take(np.arange(1)), name)
        if strays.all():
            raise InputError(
                f"Column {quoted(self.name)} of {frame.label} holds no {self.source.coding.column.kind}s. "
                "Give a column of dates with a period such as day, or one of numbers with a period such as 1."
            )
        period, placed = place_rows(period, ~strays)
        progress[~placed] = 1
        return Placed(period, progress, ~placed)

    def period_of(self, moment: Any, name: str) -> int:
        """Return the period that holds a time which the user gave as the argument `name`."""
        time = self._times(as_frame({self.name: [str(moment)]}, name), self.name)
        if not self.every.usable(time).all():
            kind = "a number" if self.every.unit == "number" else "a date such as 2024-03-01"
            raise InputError(f"{name} must be {kind}, not {moment!r}.")
        return int(self.every.period(time)[0])


def _offsets(frame: Frame, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset that is written after each time, or NaN, and whether it is a name for UTC."""
    column = frame.columns[frame.names.index(name)]
    if isinstance(column, np.ndarray) or column.dtype.is_nested():
        return np.full(frame.n_rows, np.nan), np.zeros(frame.n_rows, bool)
    from ..._sources.spelling import written_offsets  # That module imports Polars, which is slow.

    return written_offsets(column.cast(str))


def _are_wall_times(frame: Frame, name: str) -> np.ndarray:
    """Return which times have no zone or offset, and do not count seconds since 1970."""
    if name in frame.zones:
        return np.zeros(frame.n_rows, bool)
    numbers = read_cells(frame, frame.names.index(name)).numbers
    is_count = False if numbers is None else np.abs(numbers) > LEAST_TIMESTAMP
    return np.isnan(_offsets(frame, name)[0]) & ~np.asarray(is_count)


def _zone_notes(frame: Frame, clock: Clock, settings: Settings) -> list[Note]:
    name, zone = quoted(clock.name), clock.every.zone
    if settings.zone is not None and zone != UTC and _are_wall_times(frame, clock.name).all():
        text = (
            f"The times in {name} have no zone, so they are taken as local times in {zone.name}. If they are "
            "in UTC, give the column that zone, or write Z after each."
        )
        return [Note(text)]
    if settings.zone is None and zone == UTC and np.nan_to_num(_offsets(frame, clock.name)[0]).any():
        text = f"The times in {name} are cut in UTC, since no one zone has all their offsets."
        return [Note(f"{text} To cut them in another zone, give zone= (--zone).")]
    return []


def read_timed(frame: Frame, settings: Settings) -> tuple[Schema, Clock, list[str], list[Note]]:
    """Return a reference's schema and clock, the given columns' names, and notes on the reading."""
    every, (frame,) = settings.every, settings.roles.prepared([frame])
    assert every is not None
    name = one_column(settings.time, frame, "to take the time from")
    given = []
    for entry in settings.given:
        for word in [entry] if lookup(entry, frame.names) else entry.split(","):
            if lookup(word, frame.names) or word not in every.cycles():
                cycles = f", and it is none of {listed(every.cycles())}" if every.cycles() else ""
                given.append(one_column(word, frame, f"to adjust for{cycles}"))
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
    clock = Clock.of(schema, name, every).in_zone_of(frame)
    return schema, clock, given, [*notes, *_zone_notes(frame, clock, settings)]


def placed_rows(source: Source, settings: Settings) -> tuple[Clock, Placed]:
    """Find each row's period, in a table whose other columns are not wanted yet."""
    head = source.head
    stored = [head.columns[j] for j in lookup(settings.time, head.names)]
    # Only text and numbers need rows from all over the table to show how they write the time.
    if all(isinstance(column, np.ndarray) and column.dtype.kind == "M" for column in stored):
        frame = source.pieces[0].read()
    else:
        frame = overview(source)
    schema, clock, *_ = read_timed(frame, settings)
    return clock, clock.place(source, schema)


def zone_of(source: Source, name: str) -> Zone:
    """Return the zone in which a column's dates are stored or written, or UTC if they have none."""
    settings = Settings.checked(name, "day", (), (), (), false_alarm_every=100, rng=0)
    return read_timed(overview(source), settings)[1].every.zone
