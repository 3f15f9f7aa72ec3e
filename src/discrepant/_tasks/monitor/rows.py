"""The baseline of rows: the latest batches are tested against the reference, as independent rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._checks.level import charged
from ..._checks.results import Break
from ..._errors import InputError
from ..._explain.results import ColumnResult
from ..._inference.autocorrelation import neighbour_correlations
from ..._inference.ranks import centred_ranks
from ..._notes import Note
from ..._progress import track
from ..._report.text import count, listed, quoted
from ..._sources.frame import Frame
from ..._table.schema import Schema
from ..._table.show import percent
from ..._table.table import Table
from .alike import breaks_given
from .batches import Held, digest, fingerprints, reference_schema, side_by_side
from .history import History
from .settings import Settings, places_of
from .steps import MOST_COLUMNS, Step, shades, size_break, unreadable_notes
from .windows import WINDOWS, Tested, compare_windows, resampling_for

# A batch has far too few or too many rows if it is off by this factor, and by so many sds of the logarithms
# of the earlier batches' sizes. A week of daily batches shows how those vary.
_SIZE_FACTOR, _SIZE_SDS = 3, 6
_FEWEST_SIZES, _MOST_SIZES = 7, 100
_RECOVERY_LEVEL = 0.05
_HEAD_ROWS = 4096  # enough to show dependence between neighbours
NO_UNTIL = "until applies only to a monitor that has a time column. Leave it out."


@dataclass(frozen=True)
class RowBaseline:
    """The steps from `first_step` on have been judged against `reference`.

    Attributes:
        recent: A sample of each of the latest batches, by the number of its step.
        recovered: The step at which a change last ended or gave way to another. The batches before it
            raise no further alarm.
    """

    settings: Settings
    schema: Schema
    given: tuple[str, ...]
    reference: tuple[Held, ...]
    notes: tuple[Note, ...]
    first_step: int = 0
    recent: dict[int, Held] = field(default_factory=dict)
    recovered: int = 0

    @classmethod
    def start(cls, frame: Frame, settings: Settings, first_step: int = 0) -> Self:
        baseline = cls._of([frame], settings, first_step)
        held = baseline.reference[0]
        notes = [*_autocorrelation(frame, baseline.schema, baseline.given), *baseline.notes]
        if held.frame.n_rows < frame.n_rows:
            notes.append(
                Note(f"A random {held.frame.n_rows:,} of the reference's {frame.n_rows:,} rows are kept.")
            )
        return replace(baseline, notes=tuple(notes))

    @classmethod
    def _of(cls, frames: Sequence[Frame], settings: Settings, first_step: int) -> Self:
        schema, notes = reference_schema(frames, settings, settings.given)
        names = [column.name for column in schema.columns]
        given = tuple(dict.fromkeys(names[j] for entry in settings.given for j in places_of(entry, names)))
        if len(given) == len(names):
            raise InputError("Every column is given, so none is left to watch. Give fewer.")
        rng = settings.rng()
        reference = tuple(Held.sample(frame, schema, rng, reference=True) for frame in frames)
        return cls(settings, schema, given, reference, tuple(notes), first_step)

    @property
    def reach(self) -> float:
        return self.settings.false_alarm_every

    def describe(self) -> str:
        return count(sum(held.frame.n_rows for held in self.reference), "row")

    def cut(self, frame: Frame) -> Iterator[Frame]:
        """Batches of `every` rows. Those that are left over join the last, if they are too few for one."""
        assert self.settings.every is not None
        size = int(self.settings.every.length)
        n_batches = max((frame.n_rows + size // 2) // size, 1)
        parts = np.split(np.arange(frame.n_rows), size * np.arange(1, n_batches))
        return track(map(frame.take, parts), "Judging batches", n_batches)

    def judge(self, frame: Frame | None, history: History, until: Any = None) -> tuple[Self, list[Step]]:
        if until is not None:
            raise InputError(NO_UNTIL)
        number = len(history)
        if frame is None:
            if number > self.first_step and not history[-1].n_rows:
                return self, [replace(history[-1], repeated=True)]
            empty = size_break(0, "a batch needs some")
            return self, [
                Step(
                    number=number,
                    when=number,
                    n_rows=0,
                    alarm=True,
                    pvalue=None,
                    since=number,
                    breaks=(empty,),
                )
            ]
        batch = self.schema.encode(frame, lenient=True)
        own_digest = digest(fingerprints(batch))
        if earlier := history.with_rows(own_digest):
            return self, [replace(earlier, repeated=True)]
        rng = self.settings.rng(number)
        recent = dict([*self.recent.items(), (number, Held.sample(frame, self.schema, rng))][-max(WINDOWS) :])
        baseline, tested = replace(self, recent=recent)._tested(history, rng)
        step = baseline._step(batch, tested, history, rng)
        source = None if frame.file is None else str(frame.file)
        return baseline, [replace(step, source=source, notes=(*step.notes, *frame.notes), _digest=own_digest)]

    def _tested(self, history: History, rng: np.random.Generator) -> tuple[Self, Tested | None]:
        """Test the windows. A change that has ended, but is still in them, raises no further alarm.

        Which batches are excused depends on the data. So an alarm also needs the test of them all, whose
        level is exact.
        """
        reference, level = [held.table for held in self.reference], 1 / self.reach

        def since(first: int, against: Sequence[Table] = reference, level: float = level) -> Tested | None:
            batches = {number: held.table for number, held in self.recent.items() if number >= first}
            return compare_windows(against, batches, self.given, level, rng, self.settings.embedder)

        tested, number = since(self.recovered), len(history)
        if tested is None or tested.pvalue > level:
            return self, tested
        if min(self.recent) < self.recovered and (whole := since(0)) and whole.pvalue > tested.pvalue:
            tested = tested._replace(pvalue=whole.pvalue)
        blamed = [held.table for n, held in self.recent.items() if tested.since <= n < number]
        if tested.pvalue <= level and blamed and any(history[n].alarm for n in range(tested.since, number)):
            alone = since(number)
            if alone is None:
                return self, tested
            # A batch that leans away from the reference may be more of the same, so it takes more evidence.
            needed = _RECOVERY_LEVEL if alone.pvalue > _RECOVERY_LEVEL else min(_RECOVERY_LEVEL, level)
            turned = since(number, blamed, needed)
            if turned and turned.pvalue <= needed:
                return replace(self, recovered=number), alone._replace(
                    pvalue=max(alone.pvalue, tested.pvalue)
                )
        return self, tested

    def _step(self, batch: Table, tested: Tested | None, history: History, rng: np.random.Generator) -> Step:
        number, n_rows, level = len(history), batch.sizes[0], 1 / self.reach
        table = side_by_side([[held.table for held in self.reference], [batch]])
        changed = [column.name for column in tested.columns] if tested else []
        found = breaks_given(table, self.given, changed, level, rng)
        breaks = [*found.found, *self._size_breaks(n_rows, history)]
        notes = [*unreadable_notes(batch, breaks), *found.notes]
        pvalue, columns, since = None, tested.columns if tested else (), number
        like = f"with like {listed(self.given)} in the reference"
        if tested is None and self.given:
            notes.append(f"Too few rows have a counterpart {like} for a test.")
        elif tested is None:
            notes.append("There are too few rows for a test that could raise an alarm. Feed larger batches.")
        else:
            notes += tested.doubts
            if tested.unmatched:
                share = percent(tested.unmatched / self.recent[number].frame.n_rows)
                notes.append(f"{share} of the rows have no counterpart {like}.")
            pvalue = charged(tested.pvalue, found.chance, bool(found.tested), resampling_for(level), rng)
            since = tested.since if tested.pvalue <= level else number
        alarm = pvalue is None or pvalue <= level or bool(breaks)
        if since < number:
            span = f"batches {since} to {number} together"
            columns = tuple(replace(column, summary=f"{column.summary} ({span})") for column in columns)
            pooled = n_rows + sum(step.n_rows for step in history.steps[since:])
            notes.append(f"The evidence and the columns' figures are for {span}, {count(pooled, 'row')}.")
        before = history[-1] if number > self.first_step else None
        # A change can outlast the longest window, and the shortest window sees a break as well as any.
        if before and before.alarm and (since < number or _share_a_cause(before, breaks, columns)):
            since = int(before.since or 0)
        return Step(
            number=number,
            when=number,
            n_rows=n_rows,
            alarm=alarm,
            pvalue=pvalue,
            since=since if alarm else None,
            columns=columns[:MOST_COLUMNS] if alarm else (),
            breaks=tuple(breaks),
            notes=tuple(notes),
            _shades=shades(tested.shades if tested else {}),
        )

    def _size_breaks(self, n_rows: int, history: History) -> list[Break]:
        earlier = history.steps[max(self.first_step, len(history) - _MOST_SIZES) :]
        sizes = [step.n_rows for step in earlier if all(found.column for found in step.breaks)]
        if len(sizes) < _FEWEST_SIZES:
            return []
        logs = np.log(sizes)
        if abs(math.log(n_rows) - logs.mean()) <= max(math.log(_SIZE_FACTOR), _SIZE_SDS * logs.std(ddof=1)):
            return []
        usual = " to ".join(dict.fromkeys(f"{size:,}" for size in (min(sizes), max(sizes))))
        return [size_break(n_rows, f"the last {len(sizes)} ordinary batches had {usual}")]

    def restarted(self, frame: Frame, settings: Settings, history: History) -> Self:
        return self.start(frame, settings, len(history))

    def accepted(self, change: Sequence[Step], history: History) -> Self:
        """With the kept rows of these steps as the reference, if they have the latest one's columns."""
        if not change[-1].n_rows:
            raise InputError(
                "An empty batch cannot be the new normal. Feed one that has rows, and accept then."
            )
        latest = self.recent[change[-1].number].frame

        def faults(step: Step) -> set[tuple[str, str]]:
            return {(found.kind, found.column) for found in step.breaks}

        # A batch that broke or changed in another way was not normal, even by the new standard.
        numbers = [
            step.number
            for step in change
            if step.number in self.recent
            and step.number >= self.recovered
            and faults(step) <= faults(change[-1])
        ]
        frames = [f for f in (self.recent[n].frame for n in numbers) if set(f.names) == set(latest.names)]
        unread = [t.name for t in self.schema.types if t.kind == "unread" and t.name in latest.names]
        settings = self.settings.for_columns(latest.names)
        baseline = self._of(frames, replace(settings, ignore=(*settings.ignore, *unread)), len(history))
        note = Note(f"The reference is {baseline.describe()} that were accepted, from batch {numbers[0]} on.")
        return replace(baseline, settings=self.settings, notes=(note, *baseline.notes))


def _share_a_cause(before: Step, breaks: Sequence[Break], columns: Sequence[ColumnResult]) -> bool:
    names = {found.column for found in breaks} | {column.name for column in columns}
    return bool(
        names & ({found.column for found in before.breaks} | {column.name for column in before.columns})
    )


def _autocorrelation(frame: Frame, schema: Schema, given: Sequence[str]) -> list[Note]:
    """A doubt if the reference's neighbouring rows are more alike than chance allows."""
    head = schema.encode(frame.take(np.arange(min(frame.n_rows, _HEAD_ROWS))), lenient=True)
    places = [j for j, c in enumerate(head.columns) if c.kind != "category" and c.name not in given]
    ranks = np.nan_to_num(centred_ranks(head.values[:, places]))
    correlations = neighbour_correlations(ranks) if places else np.zeros(1)
    if not correlations.any():
        return []
    name = quoted(head.columns[places[correlations.argmax()]].name)
    doubt = (
        f"The reference's rows look like a time series: in {name}, neighbours have correlation "
        f"{correlations.max():.2f}. Ordinary batches will then raise alarms. Give time= and every= "
        "(--time, --every), unless the rows are independent and merely sorted."
    )
    return [Note(doubt, "doubt")]
