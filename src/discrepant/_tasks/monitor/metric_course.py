"""A model's main metric through a monitor's steps: as a line of text, a chart, JSON and a gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._report.blocks import Block, Caption, Course, Courses, Paragraph, Section
from ..._report.gates import GateResult
from ..._report.text import count
from ..._results import plain
from ..impact.gate import MaxDrop
from ..impact.metrics import METRICS
from ..impact.report import formatter
from .history import History
from .steps import Step

_MOST_STEPS = 750
_MOST_LINES = 3


@dataclass(frozen=True)
class MetricCourse:
    """`fed` holds the steps of a command's run, and `late` numbers earlier ones that gained outcomes."""

    metric: str
    history: History
    fed: Sequence[Step] | None
    late: Sequence[int]

    @property
    def steps(self) -> list[Step]:
        """Those that this run concerns, as they now stand, or else the latest."""
        numbers = sorted({*self.late, *(step.number for step in self.fed or self.history.steps[-1:])})
        return [self.history[number] for number in numbers]

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "metrics": plain(self.steps[-1].metrics) if self.steps else {},
            "late_outcomes": plain([self.history[number] for number in self.late]),
        }

    def judged_by(self, gate: MaxDrop) -> list[GateResult]:
        """Judge each step of the run, the latest first."""
        outcomes = []
        for step in reversed(self.steps):
            main = step.metrics[self.metric]
            outcome = gate.judge_metric(self.metric, main, step.doubts, step.n_rows)
            reason = [main.reason] if main.reason and main.change is None else []
            summary = " ".join([f"{_name(step)}:", outcome.summary, *reason])
            outcomes.append(replace(outcome, part=_name(step), summary=summary))
        return outcomes

    def blocks(self) -> list[Block]:
        if not self.steps:
            return []
        late = [step for step in self.steps[:-1] if step.number in self.late][-_MOST_LINES:]
        lines = [Paragraph(self._line(step)) for step in (*late, self.steps[-1])]
        return [Section("The model", lines), *self._chart()]

    def _line(self, step: Step) -> str:
        kind, main = METRICS[self.metric], step.metrics[self.metric]
        write, figures = formatter(main, kind.is_loss), []
        if main.estimate is not None:
            figures.append(
                f"estimated {write(main.estimate)} (95% interval {write(main.low)} to {write(main.high)})"
            )
        if main.observed is not None:
            figures.append(f"observed {write(main.observed)} on {count(step.n_outcomes, 'outcome')}")
        figures.append(f"{write(main.reference)} on the reference")
        remarks = dict.fromkeys(filter(None, [main.reason, *step.doubts]))
        return " ".join([f"{_name(step)}: {kind.label} {', '.join(figures)}.", *remarks])

    def _chart(self) -> list[Block]:
        steps, label = self.history.steps[-_MOST_STEPS:], METRICS[self.metric].label
        metrics = [step.metrics[self.metric] for step in steps]
        estimate, low, high, observed = np.array(
            [(m.estimate, m.low, m.high, m.observed) for m in metrics], float
        ).T
        if len(steps) < 2 or np.isnan([estimate, observed]).all():
            return []
        course = Course(
            label,
            "estimated",
            np.linspace(0, 1, len(steps)),
            estimate,
            np.array([low, high]),
            points=observed,
        )
        caption = "The line is the estimate, and the band its 95% interval. Dots are the observed values."
        chart = Courses([course], [], [_name(steps[0]), _name(steps[-1])])
        return [Section(f"The model's {label} over time", [Caption(caption), chart], only="page")]


def _name(step: Step) -> str:
    return f"Batch {step.when}" if isinstance(step.when, int) else step.when
