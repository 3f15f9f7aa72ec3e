"""A model's metrics for each step of a monitor: estimated when the rows come, and observed later.

The baseline never sees the target. So outcomes that come late are no break, and teach it nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._arguments import MOST_RESAMPLES, Resampling, one_of
from ..._engine.hardware import hardware
from ..._errors import InputError
from ..._pipeline.run import Run
from ..._progress import track
from ..._report.text import count, listed
from ..._sources.source import Source
from ..._table.identifiers import tells_time
from ..._table.schema import Schema
from ..._table.show import percent
from ..._table.table import ITEM_KINDS
from ..impact.assessment import NEARLY_ALL, Assessment
from ..impact.doubts import early_outcomes
from ..impact.estimator import FEWEST_ROWS, MOST_UNCOVERED, Estimator, Observed
from ..impact.metrics import Problem, UndefinedError
from ..impact.outputs import (
    RARE_CLASS,
    ModelColumns,
    ModelRoles,
    Outputs,
    read_later_columns,
    read_model_columns,
)
from ..impact.results import MetricResult
from ..impact.rows import Rows
from . import contents
from .batches import Feed
from .fingerprints import digest
from .history import History
from .periods import PeriodBaseline
from .rows import RowBaseline
from .sketch import Sketch, plain_rows
from .steps import Step

_MOST_ROWS = 50_000  # of the reference, and of a step
_ALPHA = 0.05  # of the test by which early outcomes correct an estimate
_PARTIAL = (
    "Outcomes came with only a part of this period's rows, and were not judged. Feed all its rows together, "
    "or leave these outcomes blank."
)
_ESTIMATED, _CHANGED = ("estimate", "low", "high", "expected"), ("change", "change_low", "change_high")


@dataclass(frozen=True)
class WatchedModel:
    """What is known of the model, in plain values.

    Attributes:
        roles, metric: As the user gave them.
        target, score, prediction, threshold: As they were found in the reference.
        schema: How the inputs are read, which stays the same when a change is accepted.
        clocks: The inputs that move on with time, whose range is therefore not checked.
        reference: Each metric on the reference.
    """

    roles: ModelRoles
    metric: str | None
    problem: Problem
    target: str
    score: tuple[str, ...]
    prediction: str | None
    threshold: float | None
    schema: Schema
    clocks: tuple[str, ...]
    reference: dict[str, float]
    seed: int

    @property
    def columns(self) -> ModelColumns:
        return ModelColumns(self.problem, [], self.target, self.score, self.prediction, self.threshold)

    @property
    def main(self) -> str:
        return self.metric or self.problem.metrics[0]

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*self.score, *filter(None, [self.prediction]))

    @property
    def places(self) -> list[int]:
        """Those of the inputs among the schema's columns."""
        return [j for j, column in enumerate(self.schema.columns) if column.name not in self.outputs]

    def run(self, *key: int) -> tuple[Resampling, np.random.Generator]:
        """Return draws that depend on the key alone, so that a reload changes nothing."""
        return Resampling(_ALPHA, MOST_RESAMPLES, self.seed), np.random.default_rng([self.seed, *key])

    def inputs(self, feed: Feed, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return [row, input] for some sorted rows, and [row, column] the values whose range is checked."""
        values = feed.take(rows).values[:, self.places]
        bounded = values.copy()
        for c, j in enumerate(self.places):
            column = self.schema.columns[j]
            if column.kind == "category":  # The codes of other levels differ from batch to batch.
                values[:, c] = np.minimum(values[:, c], len(column.levels))
                bounded[:, c] = values[:, c] // max(len(column.levels), 1)
            elif column.kind in ITEM_KINDS:
                values[:, c] = bounded[:, c] = np.floor(values[:, c])
            if column.name in self.clocks:
                bounded[:, c] = 0
        return values, bounded


@dataclass(frozen=True)
class Performance:
    model: WatchedModel
    sketch: Sketch

    @classmethod
    def start(
        cls, source: Source, roles: ModelRoles, metric: Any, baseline: PeriodBaseline | RowBaseline
    ) -> Self:
        """Learn from a reference that has its outcomes."""
        columns = read_model_columns([source], roles)
        problem, (outputs,) = columns.problem, columns.tables
        if metric is not None:
            one_of(metric, "For these columns, metric", tuple(problem.metrics))
        rows = np.flatnonzero(~np.isnan(outputs.target + outputs.prediction))
        if len(rows) < FEWEST_ROWS:
            raise InputError(
                f"{source.title} has {count(len(rows), 'row')} with both an outcome and the model's output. "
                f"Give a reference with at least {FEWEST_ROWS}, and better thousands."
            )
        sizes = [np.count_nonzero(outputs.target == k) for k in range(len(problem.classes))]
        pairs = zip(problem.classes, sizes, strict=True)
        names = tuple(name if size >= contents.FEWEST_ROWS else RARE_CLASS for name, size in pairs)
        problem = replace(problem, classes=names)

        schema, feed = baseline.schema, Feed(source.without(columns.target), baseline.schema)
        clocks = tuple(
            column.name
            for column, steps in zip(schema.columns, np.diff(feed.table.values, axis=0).T, strict=True)
            if tells_time(column) or (column.kind == "number" and (steps >= 0).all() and steps.any())
        )
        named = columns.target, columns.score, columns.prediction, columns.threshold
        model = WatchedModel(roles, metric, problem, *named, schema, clocks, {}, baseline.settings.seed)
        whole = _rows(np.empty((len(rows), 0)), outputs, rows)
        for name in problem.metrics:
            with suppress(UndefinedError):
                model.reference[name] = float(Observed.of(problem, name, whole).value)
        rng = model.run(0)[1]
        rows = np.sort(rng.permutation(rows)[:_MOST_ROWS])
        values, bounded = model.inputs(feed, rows)
        is_category = np.array([schema.columns[j].kind == "category" for j in model.places], bool)
        with hardware(None) as machine:
            estimator = Estimator.fit(
                problem, _rows(values, outputs, rows), is_category, rng, machine.threads
            )
            return cls(model, Sketch.of(estimator, bounded))

    @cached_property
    def estimator(self) -> Estimator:
        """It is fitted again after each load, so that a state holds nothing of scikit-learn's."""
        rows, problem = self.sketch.reference, self.model.problem
        with hardware(None) as machine:
            is_category = np.zeros(rows.inputs.shape[1], bool)
            return Estimator.fit(problem, rows, is_category, self.model.run(1)[1], machine.threads)

    def assessed(
        self,
        source: Source | None,
        baseline: PeriodBaseline | RowBaseline,
        judged: Sequence[Step],
        history: History,
    ) -> list[Step]:
        """Give metrics to the new steps among those `judged`, and to earlier ones that have new outcomes.

        A retry returns the same earlier steps as its first run did, so that a gate judges them again.
        """
        new = {step.number: step for step in judged if not step.repeated}
        steps = {n: self._without_estimate(step, "there are no rows") for n, step in new.items()}
        if source is None:
            return list(steps.values())
        outputs, is_unreadable = read_later_columns(source, self.model.columns)
        source = source.without(self.model.target)
        hashes, feed = Feed(source, baseline.schema).hashes(), Feed(source, self.model.schema)
        # NaN has many bit patterns, so a blank outcome is hashed as a number that no real one is.
        outcomes = np.where(is_unreadable, np.inf, np.nan_to_num(outputs.target, nan=-np.pi))
        of_table = digest(outcomes.view(np.uint64) ^ hashes)
        known = (dict(enumerate(history.steps)) | new).values()
        by_digest, by_period = {s._digest: s for s in known}, {s.when: s for s in known}
        parts = list(_parts(source, baseline))
        for period, rows in track(parts, "Estimating metrics", len(parts)):
            step = by_digest.get(digest(hashes[rows])) or (by_period.get(period) if period else None)
            if step is None:  # The period is the reference's, or is not due yet.
                continue
            n_outcomes = int(np.count_nonzero(~np.isnan(outputs.target[rows])))
            n_unreadable, is_late = int(is_unreadable[rows].sum()), step.number not in new
            if is_late and not n_outcomes and not n_unreadable:
                continue
            # The order of the rows must not matter.
            rows = rows[np.lexsort((outcomes[rows], hashes[rows]))]
            of_outcomes = digest(outcomes[rows].view(np.uint64) ^ hashes[rows])
            if len(rows) < NEARLY_ALL * step.n_rows:
                # Without their hash, any outcomes that come with all the rows are new, and lift the doubt.
                step = replace(step, doubts=tuple(dict.fromkeys((*step.doubts, _PARTIAL))), _outcomes="")
            elif of_outcomes != step._outcomes:
                doubts = (_unreadable(n_unreadable),) if n_unreadable else ()
                step = replace(step, n_outcomes=n_outcomes, _outcomes=of_outcomes, doubts=doubts)
                step = self._with_metrics(step, feed, outputs, rows)
            elif step._brought_by != of_table and not n_unreadable:
                continue  # Another table brought these outcomes, and its run judged them.
            steps[step.number] = replace(step, _brought_by=of_table) if is_late else step
        return list(steps.values())

    def _with_metrics(self, step: Step, feed: Feed, outputs: Outputs, rows: np.ndarray) -> Step:
        model, (resampling, rng) = self.model, self.model.run(2, step.number)
        is_scored = ~np.isnan(outputs.prediction[rows])
        obstacle = None
        if broken := self._broken(step):
            obstacle = f"{listed(broken)} {'is' if len(broken) == 1 else 'are'} broken"
        elif 1 - is_scored.mean() > MOST_UNCOVERED:
            obstacle = f"{percent(1 - is_scored.mean())} of the rows lack a valid output of the model"
        if not is_scored.any():
            return self._without_estimate(step, obstacle or "")
        rows = rng.permutation(rows[is_scored])[:_MOST_ROWS]
        # A feed reads sorted rows, which are then put back into the order of the draw.
        values, bounded = (each[rows.argsort().argsort()] for each in model.inputs(feed, np.sort(rows)))
        estimator = self.estimator
        with hardware(None) as machine:
            batch = self.sketch.recoded(_rows(values, outputs, rows), bounded)
            assessment = Assessment.of(estimator, batch, model.main, Run.of(resampling, machine, rng))
            metrics = {
                name: self._rebased(name, assessment.metric(name)) for name in estimator.problem.metrics
            }
        step = replace(
            step,
            metrics=metrics,
            basis=assessment.basis,
            uncovered=min(assessment.forecast.uncovered, 1.0) if assessment.forecast else None,
            doubts=(*step.doubts, *early_outcomes(assessment, _ALPHA)),
        )
        return self._without_estimate(step, obstacle) if obstacle else step

    def _broken(self, step: Step) -> list[str]:
        """Name the broken inputs and outputs. Other shares of the predicted classes are no fault."""
        model = self.model
        watched = {*model.outputs, *(column.name for column in model.schema.columns)}
        classes = model.prediction if model.problem.classes else None
        names = (found.column for found in step.breaks if found.column != classes or found.kind == "missing")
        return [name for name in dict.fromkeys(names) if name in watched]

    def _rebased(self, name: str, metric: MetricResult) -> MetricResult:
        """Measure the change from the reference itself, whose value differs slightly from its sketch's."""
        exact = self.model.reference.get(name)
        if exact is None or metric.reference is None:
            return metric
        changes = {key: getattr(metric, key) for key in _CHANGED if metric.change is not None}
        moved: dict[str, Any] = {
            key: float(value + metric.reference - exact) for key, value in changes.items()
        }
        return replace(metric, reference=exact, **moved)

    def _without_estimate(self, step: Step, reason: str) -> Step:
        """Keep only what was observed."""
        unknown: dict[str, Any] = dict.fromkeys(
            _ESTIMATED if step.basis == "observed" else _ESTIMATED + _CHANGED
        )
        metrics = {
            name: replace(
                step.metrics.get(name) or MetricResult(reference=self.model.reference.get(name)),
                **unknown,
                reason=f"No estimate: {reason}.",
            )
            for name in self.model.problem.metrics
        }
        # Observed outcomes do not excuse a fault in the rows that they belong to.
        doubts = (*step.doubts, f"No estimate: {reason}.") if step.basis == "observed" else step.doubts
        return replace(step, metrics=metrics, doubts=doubts)


def _rows(inputs: np.ndarray, outputs: Outputs, rows: np.ndarray) -> Rows:
    return plain_rows(inputs, outputs.score[rows], outputs.prediction[rows], outputs.target[rows])


def _unreadable(n_rows: int) -> str:
    return (
        f"The target is unlike the reference's in {count(n_rows, 'row')}. Write the outcomes alike "
        "everywhere, and leave those that have not come blank."
    )


def _parts(source: Source, baseline: PeriodBaseline | RowBaseline) -> Iterator[tuple[str | None, np.ndarray]]:
    """Yield the name and the rows of each period, or no name and the rows of the one batch."""
    if isinstance(baseline, RowBaseline):
        yield None, np.arange(source.n_rows)
        return
    periods = baseline.clock.place(source, baseline.schema).period
    order = np.argsort(periods, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(periods[order])) + 1):
        yield baseline.reference.every.name(int(periods[rows[0]])), rows
