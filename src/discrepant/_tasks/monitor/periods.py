"""The baseline of periods: which periods a batch brings, corrects or skips, and their steps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..._progress import track
from ..._report.text import count
from ..._sources.names import lookup
from ..._sources.source import Source
from ..._table.schema import Schema
from ..._table.stream import overview
from ..._table.table import Table
from .appraisal import RECENT, Expectation
from .batches import Feed, ignoring
from .drift import Binning, Drift
from .due import early_rows, noted, require_near, require_no_pass
from .findings import has_other_columns
from .fingerprints import digest, fingerprints
from .fixed import Fixed
from .following import Following
from .forgetting import Remnant, people_as_identifiers, without_rare_levels
from .history import History
from .lasting import Change
from .ranking import Batch, Standard, step_of
from .reference import ReferencePeriods, learn, measured, patterns, without_faults
from .settings import Settings
from .steadiness import change_notes
from .steps import Step
from .stretches import Stretches
from .summaries import Cut, Summariser
from .timing import Clock, Placed, read_timed
from .unlinked import UnlinkedColumns

_MOST_STEPS = 20_000  # from one table; more is a wrong time or a wrong period


def _summarised(
    summariser: Summariser, binning: Binning, table: Table, rows: np.ndarray, cut: Cut
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[Note, ...], bool]:
    """Return all rows' fingerprints, what is `measured` of the periods of `rows`, and how the table read."""
    summaries, counts = measured(summariser, binning, table, rows, cut)
    return fingerprints(table), summaries, counts, table.notes, has_other_columns(table)


def _too_short(reference: ReferencePeriods, rate: float) -> list[Note]:
    reach, noun = len(reference.periods) + 1, reference.every.noun
    doubt = (
        f"The reference is too short for one false alarm in {rate:g}: its {reach - 1:,} {noun}s can reach "
        f"one in {reach:,}, which is the rate to expect. For the stated rate, give a reference of "
        f"{math.ceil(rate) - 1:,} {noun}s."
    )
    return [Note(doubt, "doubt")] if reach < rate else []


@dataclass(frozen=True)
class PeriodBaseline:
    """The periods after `end` have been judged up to `last`. They are the steps from `first_step` on.

    Attributes:
        columns: Those of a sample of the reference, which only serve to say what broke.
        reference: The periods that it was started on, as moved by `accept`.
        latest: What `accept` needs of the latest period that had rows, if it raised an alarm.
        drift: None in a monitor of format 1, which counted no bins.
    """

    settings: Settings
    schema: Schema
    reference: ReferencePeriods
    columns: UnlinkedColumns
    end: int
    last: int
    first_step: int
    notes: tuple[Note, ...]
    expectation: Expectation
    latest: Remnant | None = None
    drift: Drift | None = None

    @classmethod
    def start(cls, source: Source, settings: Settings, first_step: int = 0, after: int | None = None) -> Self:
        """Learn a reference. The periods up to `after` have been judged already, against an earlier one."""
        schema, clock, given, notes = read_timed(spaced := overview(source), settings)
        settings = replace(settings, every=clock.every)
        words = [word for entry in settings.given for word in entry.split(",")]
        cycles = tuple(c for c in clock.every.cycles() if c in words and not lookup(c, source.head.names))
        placed = clock.place(source, schema)
        feed = Feed(source, schema, spaced)
        schema, left_out = people_as_identifiers(feed, settings)
        feed, notes = (Feed(source, schema) if left_out else feed), [*notes, *left_out]
        reference, drift, more = learn(feed, placed, clock, given, cycles, settings.embedder)
        ordinary, faults = without_faults(reference, feed, placed)
        end = int(placed.period.max()) if after is None else max(int(placed.period.max()), after)
        sound = np.flatnonzero(np.isin(placed.period, ordinary.periods))
        sample = feed.take(sound[feed.drawn(len(sound), settings.rng(), reference=True)])
        columns, notes = UnlinkedColumns.of(sample, reference.summariser), [*notes, *more, *faults]
        notes += change_notes(reference)
        expectation: Expectation = Fixed()
        if settings.follow:
            schema, reference = without_rare_levels(schema, reference)
            expectation = Following.start(reference, np.setdiff1d(reference.periods, ordinary.periods))
        else:
            notes = [*_too_short(ordinary, settings.false_alarm_every), *notes, *patterns(ordinary, given)]
            schema, reference = without_rare_levels(schema, ordinary)
        return cls(
            settings,
            schema,
            reference,
            columns,
            end,
            end,
            first_step,
            tuple(notes),
            expectation,
            drift=replace(drift, last=end),
        )

    @cached_property
    def standard(self) -> Standard:
        return Standard(self.reference, self.schema, self.columns.table(self.schema))

    @property
    def reach(self) -> float:
        """One false alarm is expected in so many periods. A rank can reach no further than their number."""
        rate = self.settings.false_alarm_every
        return rate if self.settings.follow else min(rate, len(self.reference.periods) + 1)

    @property
    def clock(self) -> Clock:
        return Clock.of(self.schema, self.reference.summariser.time, self.reference.every)

    def describe(self) -> str:
        every, periods = self.reference.every, self.reference.periods
        return (
            f"{count(len(periods), every.noun)}, from {every.name(periods[0])} to {every.name(periods[-1])}"
        )

    def _following(self, source: Source | None) -> Self:
        """Follow any change of the clock that the batch's offsets show."""
        if (
            source is None
            or (every := self.clock.following(source, self.schema).every) == self.reference.every
        ):
            return self
        settings, reference = replace(self.settings, every=every), replace(self.reference, every=every)
        return replace(self, settings=settings, reference=reference)

    def _number(self, period: int) -> int:
        return self.first_step + period - self.end - 1

    def judge(self, source: Source | None, history: History, until: Any = None) -> tuple[Self, list[Step]]:
        """Judge the periods that `source` brings or skips, and all that end by `until`."""
        self = self._following(source)
        if source is not None and (earlier := self._before_accepting(source, history, until)):
            return self, earlier
        if until is None:
            return self.judge_part(source, history)
        if source is None:
            advanced, steps = self.close(history, until)
            require_no_pass("the batch", steps[-1])
            return advanced, steps
        due, placed = self._due(until), self.clock.place(source, self.schema)
        notes = early_rows(placed, due, self.reference.every)
        advanced, steps = self, list[Step]()
        if due > self.last or (placed.period <= due).any():
            advanced, steps = self._judged(source, placed, due, history, until)
        if not steps or steps[-1].number != self._number(due):
            steps.append(replace(history[self._number(due)], repeated=True))
        if all(step.repeated for step in steps) and due not in placed.period:
            require_no_pass(source.title, steps[-1])
        return advanced, noted(steps, [*notes, *self._overrun(due)])

    def judge_part(
        self, source: Source | None, history: History, until: Any = None
    ) -> tuple[Self, list[Step]]:
        """Judge the periods that `source` brings or skips, but none that ends after `until`."""
        if source is None:
            if self.last > self.end and history[-1].alarm and not history[-1].n_rows:
                return self, [replace(history[-1], repeated=True)]
            return self._without_rows(history, self.last + 1)
        self = self._following(source)
        placed = self.clock.place(source, self.schema)
        if until is None:
            require_near(source.title, placed, self.last, self.reference)
            last, notes = self._last_whole(placed)
        else:
            due = self._due(until)
            last = int(placed.period[placed.period <= due].max(initial=self.end))
            notes = early_rows(placed, due, self.reference.every)
        advanced, steps = self._judged(source, placed, last, history, until)
        return advanced, noted(steps, notes)

    def close(self, history: History, until: Any) -> tuple[Self, list[Step]]:
        """Judge as empty the periods that end by `until` and never came. If all came, repeat the last."""
        due = self._due(until)
        if due > self.last:
            return self._without_rows(history, due)
        return self, noted([replace(history[self._number(due)], repeated=True)], self._overrun(due))

    def _before_accepting(self, source: Source, history: History, until: Any) -> list[Step]:
        """Return the earlier steps of a batch that was judged before the latest new normal, if any."""
        if not self.first_step or (until is not None and self.clock.period_of(until, "until") - 1 > self.end):
            return []
        if self.clock.place(source, self.schema).period.max() > self.end:
            return []
        batch = digest(Feed(source, self.schema).hashes())
        return [replace(step, repeated=True) for step in history.steps if step._batch == batch]

    def _due(self, until: Any) -> int:
        """Return the last period that is over by `until`."""
        due = self.clock.period_of(until, "until") - 1
        if due <= self.end:
            raise InputError(
                f"No period after {self.reference.every.name(self.end)}, where the reference ends, is over "
                f"by {until}. Give a later until, or feed the rows when one is."
            )
        return due

    def _overrun(self, due: int) -> list[Note]:
        if self.last <= due:
            return []
        name = self.reference.every.name
        text = (
            f"The history runs to {name(self.last)}, past {name(due)}, the last period that is over by "
            "until. If until is the present, an earlier batch was misdated."
        )
        return [Note(text)]

    def _judged(
        self, source: Source, placed: Placed, last: int, history: History, until: Any
    ) -> tuple[Self, list[Step]]:
        """Judge the new and corrected periods up to `last`. If there are none, repeat the earlier steps."""
        every, notes = self.reference.every, []
        first = min(max(int(placed.period.min()), self.end + 1), self.last + 1)
        if last < first:
            raise InputError(self._nothing_to_judge(source, placed, until))
        self._require_few(last)
        feed, hashes, parts = Feed(source, self.schema), np.empty(source.n_rows, np.uint64), []
        stretches = Stretches(feed, placed, range(first, last + 1), every)
        binning = self.drift.binning if self.drift else Binning({}, {})
        summarised = stretches.map(partial(_summarised, self.reference.summariser, binning))
        for rows, (prints, *part) in zip(stretches.rows, summarised, strict=True):
            hashes[rows] = prints
            parts.append(part)
        *measures, readings, differ = zip(*parts, strict=True)
        summaries, counts = map(np.concatenate, measures)
        pieces = dict(zip(range(first, last + 1), placed.split(range(first, last + 2)), strict=True))
        wanted, late = self._wanted(pieces, hashes, history)
        batch = digest(hashes)
        if not wanted:
            if placed.period.max() <= self.end:
                raise InputError(self._nothing_to_judge(source, placed, until))
            numbers = [self._number(period) for period, some in pieces.items() if len(some)]
            return self, self._repeats(source, [history[number] for number in numbers], batch, late)
        if self.end not in placed.period:  # Otherwise the batch is the whole table, reference and all.
            late += int(np.count_nonzero(placed.period < self.end))
        if late:
            notes.append(Note(f"{count(late, 'row')} came late, for earlier periods, and did not count."))

        # Only the whole table shows whether a further column just numbers its rows.
        checked = Batch(stretches, any(differ) and has_other_columns(feed.table))
        advanced, steps = self._stepped(
            {p: (summaries[p - first], counts[p - first], pieces[p]) for p in wanted}, checked, history
        )
        for period, (number, step) in zip(wanted, steps.items(), strict=True):
            steps[number] = replace(
                step, source=feed.file, _digest=digest(hashes[pieces[period]]), _batch=batch
            )
        steps[number] = replace(steps[number], notes=(*step.notes, *notes, *dict.fromkeys(chain(*readings))))
        filled = [period for period in wanted if len(pieces[period]) and period >= self.last]
        if filled:
            number, rows, latest = self._number(filled[-1]), pieces[filled[-1]], None
            if steps[number].alarm:
                sample = stretches.take(rows[feed.drawn(len(rows), self.settings.rng(number))])
                latest = Remnant.of(sample, self.reference.summariser)
            advanced = replace(advanced, latest=latest)
        return advanced, list(steps.values())

    def _last_whole(self, placed: Placed) -> tuple[int, list[Note]]:
        """Return the last period to judge. One that is still filling waits, unless it is the only new one."""
        last, name = int(placed.period.max()), self.reference.every.name
        is_alone = not ((self.last < placed.period) & (placed.period < last)).any()
        if is_alone or placed.end(last) >= self.reference.usual_end:
            return last, []
        note = (
            f"{name(last)} is not judged yet, since its rows stop early. If it is complete, give "
            f"until={name(last + 1)!r} (--until)."
        )
        return last - 1, [Note(note)]

    def _require_few(self, last: int) -> None:
        if last - self.last > _MOST_STEPS:
            name = self.reference.every.name
            raise InputError(
                f"There are {last - self.last:,} periods from {name(self.last + 1)} to {name(last)}, and one "
                f"table may bring {_MOST_STEPS:,}. Correct the times, or feed the table in parts."
            )

    def _nothing_to_judge(self, source: Source, placed: Placed, until: Any) -> str:
        name = self.reference.every.name
        if placed.period.max() > self.end:
            return f"No period of {source.title} is over by {until}. Give a later until, or feed it then."
        return (
            f"The rows of {source.title} end at {name(placed.period.max())}, and only periods after "
            f"{name(self.end)} are judged, where the reference ends. Give later rows."
        )

    def _wanted(
        self, pieces: dict[int, np.ndarray], hashes: np.ndarray, history: History
    ) -> tuple[list[int], int]:
        """Return the periods that are new or corrected, and how many rows are merely late."""
        wanted, late = [], 0
        brings_new = max(pieces) > self.last
        for period, rows in pieces.items():
            if period > self.last:
                wanted.append(period)
                continue
            earlier = history[self._number(period)]
            if not len(rows) or digest(hashes[rows]) == earlier._digest:
                continue
            if len(rows) >= earlier.n_rows or (earlier.alarm and not brings_new):
                wanted.append(period)
            else:
                late += len(rows)
        return wanted, late

    def _repeats(self, source: Source, steps: list[Step], batch: str, late: int) -> list[Step]:
        """Give a batch that is fed again the steps that it made the first time."""
        same = [step for step in steps if step._batch == batch]
        if not steps or (late and not same):
            raise InputError(
                f"{source.title} has only {count(late, 'row')} of periods that were already judged "
                "on more. Give each period's rows together. To correct a period, give all its rows again."
            )
        return [replace(step, repeated=True) for step in same or steps[-1:]]

    def _without_rows(self, history: History, last: int) -> tuple[Self, list[Step]]:
        """Judge the new periods up to `last`, none of which has rows."""
        self._require_few(last)
        summary = np.full(len(self.reference.summariser.keys), np.nan)
        summary[self.reference.scorer.of["empty"]] = 1
        periods = dict.fromkeys(range(self.last + 1, last + 1), (summary, None, np.empty(0, int)))
        advanced, steps = self._stepped(periods, None, history)
        return advanced, list(steps.values())

    def _stepped(
        self,
        periods: Mapping[int, tuple[np.ndarray, np.ndarray | None, np.ndarray]],
        batch: Batch | None,
        history: History,
    ) -> tuple[Self, dict[int, Step]]:
        """Judge and learn periods in order, given each one's summary, counts by bin and rows of the batch."""
        expectation, drift, steps = self.expectation, self.drift, dict[int, Step]()
        for period, (summary, counts, rows) in track(periods.items(), "Judging periods", len(periods)):
            number, appraisal = (
                self._number(period),
                expectation.appraise(self.reference, self.reach, period, summary),
            )
            step = step_of(self.standard, appraisal, number, period, summary, batch, rows)
            # An unusual number of rows may recur with the calendar, and so be learned.
            expectation = appraisal.learned({found.column for found in step.breaks if found.kind != "rows"})
            if drift := drift and drift.with_period(period, counts):
                step = self._with_drift(step, drift, expectation)
            if number < len(history):
                earlier = history[number]
                raised = "an alarm" if earlier.alarm else "no alarm"
                note = f"This replaces a judgement of {count(earlier.n_rows, 'row')}, which raised {raised}."
                step = replace(step, notes=(*step.notes, note))
            before = steps.get(number - 1) or history[number - 1] if number > self.first_step else None
            # A run of alarms has one start, unless a lasting shift has been traced further back.
            is_traced = any(first < period - 1 for first in appraisal.since.values())
            if step.alarm and before and before.alarm and (before.since != before.when or not is_traced):
                step = replace(step, since=before.since)
            steps[number] = step
        return replace(self, last=max(self.last, *periods), expectation=expectation, drift=drift), steps

    def _with_drift(self, step: Step, drift: Drift, expectation: Expectation) -> Step:
        if drifted := drift.drifted():
            watched = {column.name for column in self.schema.columns} - expectation.dated(self.reference)
            drifted = tuple(column for column in drifted if column.name in watched)
        return replace(step, drifted=drifted or (), _is_drift_known=drifted is not None)

    def restarted(self, source: Source, settings: Settings, history: History) -> Self:
        return self.start(source, settings, len(history), self.last)

    def accepted(self, change: Sequence[Step], history: History) -> "PeriodBaseline":
        """Move the reference to fit the columns that are still changed in the last of these steps."""
        periods = {self.last - (len(history) - 1 - step.number): step for step in change}
        recent = {
            period: summary
            for period, summary in list(self.expectation.recent.items())[-RECENT:]
            if period in periods and periods[period].n_rows
        }
        if self.latest is None or not recent or not change[-1].n_rows:
            raise InputError(
                "Periods with no rows cannot be the new normal. Feed one that has rows, and accept then."
            )
        adopted = Change.of(self.reference, recent, periods, self.latest)
        reference, notes = adopted.adopted(self.reference)
        return replace(
            self,
            schema=ignoring(self.schema, adopted.lost),
            reference=reference,
            columns=self.latest.columns,
            end=self.last,
            first_step=len(history),
            notes=(*self.notes, *notes),
            expectation=self.expectation.accepted(self.reference, reference, adopted),
            latest=None,
        )
