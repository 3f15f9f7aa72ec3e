"""The baseline of rows: the latest batches are tested against the reference, as independent rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._checks.level import pvalue_with_breaks
from ..._checks.results import Break
from ..._checks.tallies import Tallies
from ..._errors import InputError
from ..._explain.results import ColumnResult
from ..._inference.autocorrelation import autocorrelation_doubt, leading_ranks
from ..._notes import Note
from ..._progress import track
from ..._report.text import count, listed
from ..._sources.source import Source
from ..._table.schema import Schema
from ..._table.show import percent
from ..._table.stream import overview
from ..._table.table import Table
from .batches import Feed, reference_schema
from .breaks import breaks_since, count_reference
from .fingerprints import digest
from .history import History
from .settings import Settings, places_of
from .steps import MOST_COLUMNS, Drifted, Step, size_break, worth_mapping
from .windows import WINDOWS, WindowTest, compare_windows, resampling_for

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
        tallies: Coarse counts of the whole reference, if only some of its rows are kept.
    """

    settings: Settings
    schema: Schema
    given: tuple[str, ...]
    reference: tuple[Feed, ...]
    notes: tuple[Note, ...]
    first_step: int = 0
    recent: dict[int, Feed] = field(default_factory=dict)
    recovered: int = 0
    tallies: Tallies | None = None

    @classmethod
    def start(cls, source: Source, settings: Settings, first_step: int = 0) -> Self:
        baseline = cls._of([source], settings, first_step)
        n_kept, tallies = baseline.reference[0].frame.n_rows, None
        notes = [*_autocorrelation(source, baseline.schema, baseline.given), *baseline.notes]
        if n_kept < source.n_rows:
            notes.append(Note(f"A random {n_kept:,} of the reference's {source.n_rows:,} rows are kept."))
            tallies = count_reference(Feed(source, baseline.schema))
        return replace(baseline, notes=tuple(notes), tallies=tallies)

    @classmethod
    def _of(cls, sources: Sequence[Source], settings: Settings, first_step: int) -> Self:
        frames = [overview(source) for source in sources]
        schema, notes = reference_schema(frames, settings, settings.given)
        names = [column.name for column in schema.columns]
        given = tuple(dict.fromkeys(names[j] for entry in settings.given for j in places_of(entry, names)))
        if len(given) == len(names):
            raise InputError("Every column is given, so none is left to watch. Give fewer.")
        rng = settings.rng()
        reference = tuple(Feed(source, schema).sample(rng, reference=True) for source in sources)
        return cls(settings, schema, given, reference, tuple(notes), first_step)

    @property
    def reach(self) -> float:
        return self.settings.false_alarm_every

    def describe(self) -> str:
        return count(sum(held.frame.n_rows for held in self.reference), "row")

    def cut(self, source: Source) -> Iterator[Source]:
        """Yield batches of `every` rows. Those left over join the last, if they are too few for one."""
        assert self.settings.every is not None
        size = int(self.settings.every.length)
        n_batches = max((source.n_rows + size // 2) // size, 1)
        parts = np.split(np.arange(source.n_rows), size * np.arange(1, n_batches))
        return track((source.take(rows).held_if_small() for rows in parts), "Judging batches", n_batches)

    def judge(self, source: Source | None, history: History, until: Any = None) -> tuple[Self, list[Step]]:
        if until is not None:
            raise InputError(NO_UNTIL)
        number = len(history)
        if source is None:
            if number > self.first_step and not history[-1].n_rows:
                return self, [replace(history[-1], repeated=True)]
            empty = size_break(0, "a batch needs some")
            step = Step(number=number, when=number, n_rows=0, alarm=True, pvalue=None, since=number)
            return self, [replace(step, breaks=(empty,))]
        batch = Feed(source, self.schema)
        own_digest = digest(batch.hashes())
        if earlier := history.with_rows(own_digest):
            return self, [replace(earlier, repeated=True)]
        rng = self.settings.rng(number)
        recent = dict([*self.recent.items(), (number, batch.sample(rng))][-max(WINDOWS) :])
        baseline, tested = replace(self, recent=recent)._tested(history, rng)
        step = baseline._step(batch, tested, history, rng)
        notes = (*step.notes, *batch.frame.notes)
        return baseline, [replace(step, source=batch.file, notes=notes, _digest=own_digest)]

    def _tested(self, history: History, rng: np.random.Generator) -> tuple[Self, WindowTest | None]:
        """Test the windows. A change that has ended, but is still in them, raises no further alarm.

        Which batches are excused depends on the data. So an alarm also needs the test of them all, whose
        level is exact.
        """
        reference, level = [held.table for held in self.reference], 1 / self.reach

        def since(
            first: int, against: Sequence[Table] = reference, level: float = level
        ) -> WindowTest | None:
            batches = {number: held.table for number, held in self.recent.items() if number >= first}
            return compare_windows(
                against, batches, replace(self.settings.roles, given=self.given), level, rng
            )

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

    def _step(
        self, batch: Feed, tested: WindowTest | None, history: History, rng: np.random.Generator
    ) -> Step:
        number, n_rows, level = len(history), batch.source.n_rows, 1 / self.reach
        found = breaks_since([held.table for held in self.reference], batch, self.given, level, self.tallies)
        # Words in the reference are no fault of a batch that lacks them.
        breaks = [b for b in found.by_sample[1] if (b.kind, b.sample) != ("type", "x")]
        breaks, notes = [*breaks, *self._size_breaks(n_rows, history)], list[str](found.notes)
        pvalue, columns, since = None, tested.columns if tested else (), number
        like = f"with like {listed(self.given)} in the reference"
        if tested is None and self.given:
            notes.append(f"Too few rows have a counterpart {like} for a test.")
        elif tested is None:
            notes.append("There are too few rows for a test that could raise an alarm. Feed larger batches.")
        else:
            if tested.unmatched:
                share = percent(tested.unmatched / self.recent[number].frame.n_rows)
                notes.append(f"{share} of the rows have no counterpart {like}.")
            pvalue = pvalue_with_breaks(
                tested.pvalue, found.chance, bool(found.tested), resampling_for(level), rng
            )
            since = tested.since if tested.pvalue <= level else number
        alarm = pvalue is None or pvalue <= level or bool(breaks)
        if since < number:
            span = f"batches {since} to {number} together"
            columns = tuple(replace(column, summary=f"{column.summary} ({span})") for column in columns)
            pooled = n_rows + sum(step.n_rows for step in history.steps[since:])
            notes.append(f"The evidence and the columns' figures are for {span}, {count(pooled, 'row')}.")
        drifted = [Drifted(column.name, column.distance) for column in columns if column.distance is not None]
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
            drifted=tuple(sorted(drifted, key=lambda column: -column.distance)),
            _is_drift_known=pvalue is not None and len(drifted) == len(columns),
            notes=tuple(notes),
            _column_pvalues=worth_mapping(tested.column_pvalues if tested else {}),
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

    def restarted(self, source: Source, settings: Settings, history: History) -> Self:
        return self.start(source, settings, len(history))

    def accepted(self, change: Sequence[Step], history: History) -> Self:
        """Take the kept rows of these steps as the reference, if they have the latest one's columns."""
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
        sources = [Source.of(frame, frame.label) for frame in frames]
        baseline = self._of(sources, replace(settings, ignore=(*settings.ignore, *unread)), len(history))
        note = Note(f"The reference is {baseline.describe()} that were accepted, from batch {numbers[0]} on.")
        return replace(baseline, settings=self.settings, notes=(note, *baseline.notes))


def _share_a_cause(before: Step, breaks: Sequence[Break], columns: Sequence[ColumnResult]) -> bool:
    names = {found.column for found in breaks} | {column.name for column in columns}
    return bool(
        names & ({found.column for found in before.breaks} | {column.name for column in before.columns})
    )


def _autocorrelation(source: Source, schema: Schema, given: Sequence[str]) -> list[Note]:
    head = schema.encode(source.take(np.arange(min(source.n_rows, _HEAD_ROWS))), lenient=True)
    places = [j for j, c in enumerate(head.columns) if c.kind != "category" and c.name not in given]
    advice = (
        "If the reference is a time series, ordinary batches will raise alarms: give time= and every= "
        "(--time, --every)."
    )
    ranks = leading_ranks(head.values[:, places])
    return autocorrelation_doubt([ranks], advice, [head.columns[j].name for j in places]) if places else []
