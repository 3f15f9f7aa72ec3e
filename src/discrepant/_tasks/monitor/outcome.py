"""A monitor's latest steps as JSON, and as a report with its history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._report.blocks import (
    MOST_ROWS,
    Block,
    Caption,
    Cell,
    Course,
    Courses,
    Headline,
    Heatmap,
    Mark,
    Paragraph,
    Row,
    Section,
    TableBlock,
    Timeline,
)
from ..._report.report import Report
from ..._report.text import count, listed
from ..._results import SCHEMA, plain
from ..gates.rules import ROWS
from .history import History
from .metric_course import MetricCourse
from .periods import PeriodBaseline
from .rows import RowBaseline
from .steps import Step, headline

_MOST_STEPS = 750  # on a page, where each then has about a pixel
_MOST_MAPPED = 40  # columns
_SHOWN_ALARMS = 10
_NAMED = 3  # findings in one line about a step
_LASTING = 3  # earlier steps with the same change, after which a report says how to stop the alarms
_THRESHOLD = 0.75  # the height of the alarm line


@dataclass(frozen=True)
class Outcome:
    """`fed` holds the steps that a command has just made. Without it, the verdict is the latest step's."""

    baseline: PeriodBaseline | RowBaseline
    history: History
    fed: list[Step] | None = None
    course: MetricCourse | None = None

    @property
    def seed(self) -> int:
        return self.baseline.settings.seed

    @property
    def step(self) -> Step | None:
        """None if nothing has been judged against the present reference."""
        steps = self.fed or self.history.steps[self.baseline.first_step :][-1:]
        return headline(steps) if steps else None

    def to_dict(self) -> dict[str, Any]:
        settings, latest = self.baseline.settings, plain(self.step) or {}
        return {
            "schema": SCHEMA,
            "method": "monitor",
            "baseline": "rows" if isinstance(self.baseline, RowBaseline) else "periods",
            **{key: latest.get(key) for key in ("alarm", "pvalue", "when", "since", "repeated")},
            **{key: latest.get(key, []) for key in ("columns", "breaks")},
            "drifted": plain(self.latest.drifted if self.latest else ()),
            "time": settings.time,
            "every": settings.every and str(settings.every),
            "given": list(settings.given),
            "follow": settings.follow,
            "false_alarm_every": self.baseline.reach,
            "seed": self.seed,
            "notes": [*latest.get("notes", ()), *self._notes()],
            **(self.course.to_dict() if self.course else {}),
            "n_steps": len(self.history),
            "accepted": self.history.accepted,
            "steps": plain(self.history.steps if self.fed is None else self.fed),
        }

    def _notes(self) -> list[str]:
        """Return the notes of the latest steps that are not the headline, and those of the reference."""
        fed = self.fed or []
        steps = [step for step in fed if not step.repeated][-1:]
        steps += [step for step in fed[-1:] if step.repeated]
        others = [
            f"{step_name(step.when)}: {note}"
            for step in steps
            if step is not self.step
            for note in step.notes
        ]
        return [*others, *self.baseline.notes]

    def _counted(self, number: int) -> str:
        if isinstance(self.baseline, RowBaseline):
            return count(number, "batch", "batches")
        return count(number, self.baseline.reference.every.noun)

    def report(self, subject: str = "") -> Report:
        step, settings = self.step, self.baseline.settings
        blocks = [
            *self._findings(step),
            *(self.course.blocks() if self.course else ()),
            *self._drift(),
            *self._charts(),
            *self._alarms(),
        ]
        how = "independent rows: the latest 1, 2, 4 and 8 batches are tested against the reference"
        if isinstance(self.baseline, PeriodBaseline):
            judged = (
                "forecast from those before it" if settings.follow else "ranked among the reference's own"
            )
            how = f"periods: each {self.baseline.reference.every.noun} is {judged}"
        facts = [("Baseline", how), ("Reference", self.baseline.describe())]
        if settings.given:
            facts.append(("Given", ", ".join(settings.given)))
        bound = "about" if settings.follow else "at most"
        facts.append(("False alarms", f"{bound} one step in {self.baseline.reach:g}, if nothing changes"))
        accepted = [step_name(self.history[n - 1].when) for n in self.history.accepted if n]
        if accepted:
            facts.append(("New normal", f"accepted after {', '.join(accepted[-_SHOWN_ALARMS:])}"))
        facts.append(("Seed", str(self.seed)))
        return Report(
            self._verdict(step), blocks, facts, [*(step.notes if step else ()), *self._notes()], subject
        )

    def _verdict(self, step: Step | None) -> Headline:
        if step is None:
            return Headline(
                "Nothing has been judged " + ("against the new normal yet" if len(self.history) else "yet")
            )
        blocks = []
        if step.repeated and all(other.repeated for other in self.fed or ()):
            what = (
                "These rows were fed" if isinstance(self.baseline, RowBaseline) else "This period was judged"
            )
            blocks.append(Paragraph(f"{what} before. This is that judgement, and it was not counted again."))
        if self.fed and len(self.fed) > 1:
            alarms = sum(other.alarm for other in self.fed)
            title = f"{alarms:,} of {self._counted(len(self.fed))} raised an alarm"
            chance = f"{len(self.fed) / self.baseline.reach:.2g} would be expected by chance"
            chance += "" if self.baseline.settings.follow else ", at most"
            last = self.fed[-1]
            state = "raised one" if last.alarm else "raised none"
            if last.alarm and last.since != last.when:
                state += f", for a change since {step_name(last.since)}"
            blocks.append(Paragraph(f"The latest, {step_name(last.when)}, {state}."))
            blocks += self._advice(last)
            return Headline(title, chance, blocks, alarms > 0)
        evidence = "it could not be tested" if step.pvalue is None else f"p = {step.pvalue:.3g}"
        if step.alarm and step.pvalue is not None and step.pvalue * self.baseline.reach > 1:
            evidence = "something broke"
        if step.alarm and step.since != step.when:
            blocks.insert(0, Paragraph(f"The change seems to have begun with {step_name(step.since)}."))
        blocks += self._advice(step)
        title = f"{'Alarm' if step.alarm else 'No alarm'} for {step_name(step.when)}"
        rows = count(step.n_rows, "row")
        if isinstance(self.baseline, RowBaseline) and step.alarm and step.since != step.when:
            rows += " and the batches before"
        return Headline(title, f"{evidence}, on {rows}", blocks, step.alarm)

    def _advice(self, step: Step) -> list[Paragraph]:
        earlier = self.history.steps[max(step.number - _LASTING, 0) : step.number]
        if not step.alarm or sum(other.since == step.since for other in earlier) < _LASTING:
            return []
        return [
            Paragraph(
                "If the change is expected, take it as the new normal (--accept), or --ignore its columns."
            )
        ]

    def _findings(self, step: Step | None) -> list[Block]:
        if step is None or not step.alarm:
            return []
        where = f" in {step_name(step.when)}" if self.fed and len(self.fed) > 1 else ""
        blocks: list[Block] = []
        if step.breaks:
            rows = [Row((found.column or ROWS, found.kind, found.summary)) for found in step.breaks]
            table = TableBlock(("Column", "Kind", "Reference -> now"), rows, shown=_SHOWN_ALARMS)
            blocks.append(Section(f"What broke{where}", [table]))
        if step.columns:
            rows = [Row((column.name, f"{column.pvalue:.2g}", column.summary)) for column in step.columns]
            table = TableBlock(("Column", "Adjusted p", "Change"), rows, shown=_SHOWN_ALARMS)
            blocks.append(Section(f"Columns that changed{where}", [table]))
        return [*blocks, *self._traces(step, where)]

    def _traces(self, step: Step, where: str) -> list[Block]:
        if not step._traces or isinstance(self.baseline, RowBaseline):
            return []
        name, traces = self.baseline.reference.every.name, step._traces[:_SHOWN_ALARMS]
        first, last = min(trace.periods[0] for trace in traces), traces[0].periods[-1]
        span = max(last - first, 1)
        courses = [
            Course(
                trace.column,
                trace.label + (", in days" if trace.unit == "days" else ""),
                (np.array(trace.periods) - first) / span,
                np.array(trace.values, float),
                np.array([trace.low, trace.high], float),
                trace.unit == "share",
            )
            for trace in traces
        ]
        starts = [(period - first) / span for period in range(first, last + 1) if name(period) == step.since]
        marks = [Mark(f"Since {step.since}", start, start, 1.0, range(len(courses))) for start in starts]
        caption = (
            "Each line is a summary, and its band is what was expected. A red line marks the alarm's start."
        )
        charts = Courses(courses, marks, [name(first), name(last)])
        return [Section(f"Against what was expected{where}", [Caption(caption), charts], only="page")]

    @property
    def latest(self) -> Step | None:
        steps = self.fed or self.history.steps[self.baseline.first_step :]
        return steps[-1] if steps else None

    def _drift(self) -> list[Block]:
        """A monitor of rows has listed these columns already, as changed."""
        if not (self.latest and self.latest.drifted) or isinstance(self.baseline, RowBaseline):
            return []
        rows = [Row((column.name, f"{column.distance:.2f}")) for column in self.latest.drifted]
        table = TableBlock(("Column", "Distance"), rows, (1,), _SHOWN_ALARMS)
        return [Section(f"Drifted from the reference by {step_name(self.latest.when)}", [table])]

    def _height(self, pvalue: float) -> float:
        return min(_THRESHOLD * math.log(1 / pvalue) / math.log(self.baseline.reach), 1.0)

    def _charts(self) -> list[Block]:
        steps = self.history.steps[-_MOST_STEPS:]
        if not steps:
            return []
        names = [step_name(step.when) for step in steps]
        bars = []
        for step in steps:
            height = 0.0 if step.pvalue is None else self._height(step.pvalue)
            text = f"p = {step.pvalue:.2g}" if step.pvalue else "not tested"
            text = f"{text}; {_gist(step)}" if step.alarm else text
            bars.append(Cell(max(height, _THRESHOLD) if step.alarm else height, step.alarm, text))
        caption = "Each bar is the evidence of one step, on a log scale of 1 / p. Red bars raised an alarm."
        if len(steps) < len(self.history):
            caption += f" These are the latest {len(steps):,} of {len(self.history):,}."
        timeline = Timeline(names, bars, "Evidence", _THRESHOLD, "alarm")
        return [Section("Over time", [Caption(caption), timeline, *self._map(steps, names)], only="page")]

    def _map(self, steps: Sequence[Step], names: list[str]) -> list[Block]:
        flags = [
            {column.name: column.summary for column in step.columns}
            | {found.column or ROWS: found.summary for found in reversed(step.breaks)}
            for step in steps
        ]
        weights = dict.fromkeys((column.name for column in self.baseline.schema.columns), 0)
        for flagged in flags:
            for name in flagged:
                weights[name] = weights.get(name, 0) + 1
        columns = sorted(weights, key=lambda name: -weights[name])[:_MOST_MAPPED]

        def cell(name: str, step: Step, flagged: dict[str, str]) -> Cell:
            if name in flagged:
                return Cell(1.0, True, flagged[name])
            if step.pvalue is None or not step.n_rows:
                return Cell(None)
            return Cell(self._height(step._column_pvalues.get(name, 1.0)) / _THRESHOLD)

        cells = [[cell(name, *each) for each in zip(steps, flags, strict=True)] for name in columns]
        blocks: list[Block] = [
            Heatmap(columns, names, cells, ("ordinary", "nearly an alarm"), "alarm", ordered=True)
        ]
        if len(weights) > len(columns):
            blocks.append(
                Caption(f"These are the {len(columns)} of {len(weights):,} columns with the most alarms.")
            )
        return blocks

    def _alarms(self) -> list[Block]:
        """List the runs of consecutive alarms, latest first."""
        runs: list[list[Step]] = []
        for step in self.history.steps:
            if step.alarm and runs and runs[-1][-1].number == step.number - 1 and step.since != step.when:
                runs[-1].append(step)
            elif step.alarm:
                runs.append([step])
        rows = []
        for run in reversed(runs[-MOST_ROWS:]):
            span = " to ".join(dict.fromkeys(step_name(step.when) for step in (run[0], run[-1])))
            rows.append(Row((span, f"{len(run):,}", _gist(run[0]))))
        table = TableBlock(
            ("When", "Steps", "At first"),
            rows,
            (1,),
            _SHOWN_ALARMS,
            len(runs),
            "earlier, which --report lists",
        )
        is_daily = self.fed is not None and len(self.fed) == 1
        return [Section("Alarms", [table], only="page" if is_daily else None)] if runs else []


def step_name(when: str | int | None) -> str:
    return f"batch {when}" if isinstance(when, int) else str(when)


def _gist(step: Step) -> str:
    """Return one line on a step's alarm: its first finding, and the names of the others."""
    summaries = {broken.column: broken.summary for broken in reversed(step.breaks)}
    summaries = dict(reversed(summaries.items())) | {
        c.name: c.summary for c in step.columns if c.name not in summaries
    }
    if not summaries:
        return "no single column stands out"
    (name, summary), *others = summaries.items()
    rest = listed([other or ROWS for other, _ in others], _NAMED, quote=False)
    return (f"{name}: {summary}" if name else summary) + (f" (also {rest})" if others else "")
