"""A table put in order: by row, by time, or by period, less the columns that only tell the time."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from ..._inference.changepoints.search import FEWEST_STEPS
from ..._inference.changepoints.series import YEAR, Series
from ..._inference.ranks import centred_ranks
from ..._notes import Note
from ..._pipeline.run import Run
from ..._report.text import count, listed, quoted
from ..._sources.names import one_column
from ..._sources.source import Source
from ..._table.dataset import Dataset
from ..._table.roles import Roles
from ..._table.show import show
from ..._table.stream import overview, spaced_rows
from ..._table.table import Column, ColumnType, Table
from ..._table.tally import Tally
from ..monitor.batches import Feed
from ..monitor.reference import whole_periods
from ..monitor.settings import Settings, places_of
from ..monitor.steadiness import period_series
from ..monitor.stretches import Stretches
from ..monitor.summaries import Cut, Summariser
from ..monitor.timing import read_timed, zone_of
from .calendar import calendar_columns

_IN_ORDER = 0.9  # the rank correlation with the row from which dates only tell the time
_PROBED_ROWS = 20_000
_TELLS_TIME = "it follows from the time"


@dataclass(frozen=True)
class Axis:
    """The steps along which changes are sought, and what was read to get them.

    Attributes:
        rows: The position in the table of each step's first row.
        times: Each step's time, or else its number.
        name: Gives a step's time in words, or None.
        noun: What to call a step.
        years: Each row's time in years, if rows were sorted by their dates.
    """

    rows: np.ndarray
    times: np.ndarray
    name: Callable[[int], str | None]
    noun: str
    time: str | None
    n_rows: int
    columns: tuple[Column, ...]
    types: tuple[ColumnType, ...]
    notes: tuple[Note, ...]
    years: np.ndarray | None = None


class Ordered(NamedTuple):
    """The values [row, column] in order. Step s holds the rows from `starts[s]` to `starts[s + 1]`."""

    axis: Axis
    values: np.ndarray
    starts: np.ndarray


def by_row(source: Source, time: str | None, roles: Roles, run: Run) -> Ordered:
    if time is not None:
        time = one_column(time, source.head, "to take the time from")
    _require_steps(source.n_rows, f"{source.title} has {count(source.n_rows, 'row')}", "Give more rows.")
    wanted = replace(roles, include=(*roles.include, time)) if time is not None else roles
    table = Dataset.open([source], wanted, run.machine.workers, run.choosing).held().rows_in_memory()[0]
    columns, values, notes = table.columns, table.values, list(table.notes)
    names, order = [column.name for column in columns], np.arange(len(values))
    included = {names[j] for entry in roles.include for j in places_of(entry, names)}
    starts, times = np.arange(len(values) + 1), order.astype(np.float64)
    clock = names.index(time) if time in names else None
    if time is not None:
        if clock is None or columns[clock].kind not in ("date", "number"):
            raise InputError(
                f"Column {quoted(time)} holds no dates or numbers, so it cannot order the rows. Give another "
                "column, or sort the rows and leave out time."
            )
        order = np.argsort(values[:, clock], kind="stable")
        order = order[np.isfinite(values[order, clock])]
        if lost := len(values) - len(order):
            notes.append(Note(f"Left out {count(lost, 'row')} with no {quoted(time)}.", "left_out"))
        values = values[order]
        starts = np.r_[np.flatnonzero(np.diff(values[:, clock], prepend=-np.inf)), len(values)]
        times = values[starts[:-1], clock]
        remedy = "Rows of one time stay together. To compare so few times, use compare_groups (compare --by)."
        _require_steps(len(times), f"{quoted(time)} has {count(len(times), 'distinct value')}", remedy)

    probed = values[:: len(values) // _PROBED_ROWS + 1]
    directions = {c: _direction(probed[:, c]) for c, column in enumerate(columns) if column.kind == "date"}
    dates = sorted((c for c in directions if directions[c]), key=lambda c: -directions[c])
    left_out = {names[c]: _TELLS_TIME for c in dates if names[c] not in included}
    if clock is None:  # Dates that run with the rows still name the steps.
        clock = next((c for c in dates if names[c] in left_out), None)
        if dates and directions[dates[0]] < 0:
            order, values = order[::-1], values[::-1].copy()
            falling = quoted(names[dates[0]])
            notes.append(Note(f"The rows were read from last to first, since {falling} falls along them."))
        elif directions and not dates:
            notes += _unordered_notes(
                [names[c] for c in directions if len(Tally.of(probed[:, c]).values) > 1]
            )
    stamps = times if clock is None else values[starts[:-1], clock]
    if clock is not None:
        if columns[clock].kind == "date":
            # The calendar and the steps' names go by the local clock.
            zone, origin = zone_of(source, names[clock]), columns[clock].origin
            stamps += zone.offsets(stamps + origin)
            instants = probed[:, clock] + origin
            following = calendar_columns(columns, probed, instants + zone.offsets(instants))
            left_out |= dict.fromkeys(following - included, _TELLS_TIME)
        left_out[names[clock]] = "it gives the time"
    kept = [c for c, name in enumerate(names) if name not in left_out]
    _require_columns(kept, left_out)

    def name(step: int) -> str | None:
        return None if clock is None else _shown(columns[clock], stamps[step])

    axis = Axis(
        rows=order[starts[:-1]],
        times=times,
        name=name,
        noun="row" if len(times) == len(values) else "step",
        time=None if clock is None else names[clock],
        n_rows=len(values),
        years=times / YEAR if time is not None and columns[names.index(time)].kind == "date" else None,
        columns=tuple(columns[c] for c in kept),
        types=_with_reasons(table.types, left_out),
        notes=(*notes, *_time_notes([name for name in left_out if left_out[name] == _TELLS_TIME])),
    )
    return Ordered(axis, values.take(kept, axis=1) if left_out else values, starts)


def by_period(source: Source, settings: Settings) -> tuple[Axis, Series]:
    if not source.streamed:
        source = Source.of(settings.roles.prepared([source.frame()])[0], "")
    schema, clock, _, notes = read_timed(spaced := overview(source), settings)
    placed, every, feed = clock.place(source, schema), clock.every, Feed(source, schema, spaced)
    held = len(np.unique(placed.period))
    remedy = f"Give more rows, or a shorter period than {every}."
    _require_steps(held, f"The rows fill {count(held, every.noun)}", remedy)
    first, last, *_ = whole_periods(placed, clock)
    _require_steps(last - first + 1, f"The rows fill {count(last - first + 1, 'whole period')}", remedy)
    periods = np.arange(first, last + 1)
    if cut_off := [
        every.name(p) for p in (placed.period.min(), placed.period.max()) if not first <= p <= last
    ]:
        notes.append(
            Note(f"Left out {' and '.join(cut_off)}, which the rows cover only in part.", "left_out")
        )
    if placed.strays.any():
        strays = count(int(placed.strays.sum()), "row has", "rows have")
        notes.append(
            Note(f"{strays} no usable {quoted(clock.name)}. Each joins the period of the row above.")
        )

    rows, cut = placed.take(spaced_rows(source)).cut(first, last, every)
    table = feed.table.take(rows)
    summariser = Summariser.fit(table, cut, clock.name, (), settings.embedder)
    stretches = Stretches(feed, placed, range(first, last + 1), every)
    summaries = np.concatenate(list(stretches.map(partial(_summarised, summariser))))
    following: set[str] = set()
    if every.unit != "number":
        starts = every.start(np.arange(first, last + 2))
        probed = np.flatnonzero(~cut.strays)[:: len(rows) // _PROBED_ROWS + 1]
        times = starts[cut.period] + cut.progress * np.diff(starts)[cut.period]
        following = calendar_columns(table.columns, table.values[probed], times[probed].round())
        following -= {
            name for name in following if any(places_of(entry, [name]) for entry in settings.include)
        }

    # An empty period is known by the first row after it.
    order = np.lexsort((placed.progress, placed.strays, placed.period))
    axis = Axis(
        rows=order[placed.period[order].searchsorted(periods).clip(0, len(order) - 1)],
        times=periods.astype(np.float64),
        name=lambda step: every.name(first + step),
        noun=every.noun,
        time=clock.name,
        n_rows=int(np.count_nonzero((first <= placed.period) & (placed.period <= last))),
        columns=table.columns,
        types=_with_reasons(schema.types, dict.fromkeys(following, _TELLS_TIME)),
        notes=(*notes, *_time_notes([column.name for column in table.columns if column.name in following])),
    )
    return axis, period_series(summariser.keys, summaries, periods, every, following)


def _summarised(summariser: Summariser, table: Table, rows: np.ndarray, cut: Cut) -> np.ndarray:
    return summariser(table.take(rows), cut)


def _direction(dates: np.ndarray) -> int:
    """Return 1 if dates rise with the rows, -1 if they fall, and 0 if they are in no order."""
    ranks = centred_ranks(dates[~np.isnan(dates), None])[:, 0]
    correlation = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] if ranks.any() else 0.0
    return int(np.sign(correlation)) if abs(correlation) > _IN_ORDER else 0


def _unordered_notes(names: list[str]) -> list[Note]:
    text = (
        f"The rows were searched in their own order, which is not that of {listed(names, 3)}. To search "
        "through time, name the column with time= (--time)."
    )
    return [Note(text, "decisive")] if names else []


def _shown(column: Column, time: float) -> str:
    return show(column, time) if column.kind == "date" or column.origin else f"{time:.15g}"


def _with_reasons(types: tuple[ColumnType, ...], reasons: dict[str, str]) -> tuple[ColumnType, ...]:
    return tuple(replace(t, left_out=reasons[t.name]) if t.name in reasons else t for t in types)


def _time_notes(names: list[str]) -> list[Note]:
    text = f"Left out {listed(names, 30)}: {'for each, ' if len(names) > 1 else ''}{_TELLS_TIME}."
    return [Note(f"{text} To search one, use include= (--include).", "left_out")] if names else []


def _require_steps(number: int, fact: str, remedy: str) -> None:
    if number < FEWEST_STEPS:
        raise InputError(
            f"{fact}, and at least {FEWEST_STEPS} are needed to judge whether it changed. {remedy}"
        )


def _require_columns(kept: list[int], left_out: Collection[str]) -> None:
    if not kept:
        raise InputError(
            f"No column is left to search, since {listed(list(left_out))} can only tell the time. Add one."
        )
