"""Applying rules to a monitor's run: its alarms, its breaks, and how far it has drifted."""

from collections.abc import Iterator

from ..._report.gates import GateResult
from ..gates.columns import Moved, break_gates, distance_gates
from ..gates.evidence import LARGEST_ERROR, could_show_break, given_evidence, share_error
from ..gates.rules import Rules
from .outcome import Outcome, step_name
from .rows import RowBaseline
from .steps import Step
from .windows import WINDOWS


def judge_run(outcome: Outcome, rules: Rules) -> Iterator[GateResult]:
    """Judge every step of the run for alarms and breaks, and the latest for drift."""
    if (latest := outcome.latest) is None:
        return
    baseline, steps = outcome.baseline, outcome.fed or [latest]
    # A period is judged by its summaries among other periods, where too few rows are themselves a break.
    enough = enough_for_breaks = True
    if isinstance(baseline, RowBaseline):
        n_reference = sum(held.frame.n_rows for held in baseline.reference)
        n_rows = sum(step.n_rows for step in steps[-max(WINDOWS) :])
        enough = share_error(n_reference, n_rows) <= LARGEST_ERROR
        n_rows = max(step.n_rows for step in steps)  # Breaks are counted in one batch at a time.
        enough_for_breaks = enough and could_show_break(n_rows, (n_reference, n_rows))
    breaks = [(step_name(step.when), found) for step in reversed(steps) for found in step.breaks]
    yield from break_gates(rules, baseline.schema.types, breaks, enough_for_breaks)
    yield from _drift_gates(outcome, latest, rules, enough)
    if rules.fail_if_different:
        alarms = [step_name(step.when) for step in steps if step.alarm]
        summary = f"There is an alarm for {alarms[-1]}." if alarms else "No alarm was raised."
        alarm = GateResult("alarm", "failed" if alarms else "passed", summary, on_failure=rules.on_difference)
        yield given_evidence(alarm, enough)


def _drift_gates(outcome: Outcome, latest: Step, rules: Rules, enough: bool) -> list[GateResult]:
    baseline = outcome.baseline
    names = [column.name for column in baseline.schema.columns]
    if isinstance(baseline, RowBaseline):
        names = [name for name in names if name not in baseline.given]
    elif baseline.drift is not None:
        names = baseline.drift.binning.names
    # Only the columns that have drifted have a distance. The others lie within their usual range.
    known = latest._is_drift_known
    moves = {name: [Moved(None, is_usual=known, is_precise=enough)] for name in names}
    moves |= {column.name: [Moved(column.distance, is_precise=enough)] for column in latest.drifted}
    gates = distance_gates(rules, baseline.schema.types, moves, latest.breaks)
    if gates and not isinstance(baseline, RowBaseline) and baseline.drift is None:
        summary = "This state is too old to measure distances. Give it a --reference, with --accept."
        return [GateResult("distance", "unknown", summary)]
    return gates
