"""Applying rules to a comparison of two samples, or of many groups."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

from ..._notes import Note
from ..._report.gates import GateResult
from .columns import Moved, break_gates, distance_gates
from .evidence import LARGEST_ERROR, could_show_break, given_evidence, share_error
from .rules import NO_RULES, Rules

if TYPE_CHECKING:
    from ..._explain.results import ColumnResult
    from ..compare.results import CompareResult
    from ..groups.results import GroupsResult


def judge_samples(result: "CompareResult", rules: Rules) -> "CompareResult":
    """Return the result with the outcome of each gate."""
    if rules is NO_RULES:
        return result
    rules = rules.for_columns([column.name for column in result.types])
    enough, enough_for_breaks = _evidence(result.columns, result.n_x, result.n_y, result.unit)
    moves = {column.name: [_moved(column, result)] for column in result.columns}
    gates = [
        *break_gates(rules, result.types, [(None, found) for found in result.breaks], enough_for_breaks),
        *_unsettled(result, rules),
        *distance_gates(rules, result.types, moves, result.breaks),
        *(given_evidence(gate, enough) for gate in _difference(result, result.effect.auc, rules)),
    ]
    return replace(result, gates=tuple(gates))


def judge_groups(result: "GroupsResult", rules: Rules, levels: Sequence[str]) -> "GroupsResult":
    """Judge each column by the group that differs most in it. `levels` names every group, however small."""
    if rules is NO_RULES:
        return result
    rules = rules.for_columns([column.name for column in result.types])
    moves = defaultdict(list)
    for group in result.groups:
        for cell in group.columns:
            moves[cell.name].append(_moved(cell, result, group.name))
    for column in result.columns:
        # Which groups are too small is said below, once for all the columns.
        moves.setdefault(column.name, [_moved(column, result)._replace(is_precise=True)])
    aucs = [group.auc for group in result.groups if group.reject] or [group.auc for group in result.groups]
    auc = None if None in aucs else max(auc or 0 for auc in aucs)
    gates = [
        *break_gates(rules, result.types, [(found.group, found) for found in result.breaks], True),
        *_unsettled(result, rules),
        *distance_gates(rules, result.types, moves, result.breaks),
        *_difference(result, auc, rules),
    ]
    total = sum(group.n_rows for group in result.groups)
    # A group has no cells if it has one row, or none that can be matched.
    evidence = {
        group.name: _evidence(group._cells, total - group.n_rows, group.n_rows, result.unit)
        for group in result.groups
        if group._cells
    }
    for gate in dict.fromkeys(outcome.gate for outcome in gates):
        stops = any(outcome.on_failure == "stop" for outcome in gates if outcome.gate == gate)
        for name in levels:
            enough, enough_for_breaks = evidence.get(name, (False, False))
            if not (enough_for_breaks if gate == "breaks" else enough):
                unseen = GateResult(gate, "passed", "", None, name, "stop" if stops else "warn")
                gates.append(given_evidence(unseen, False))
    return replace(result, gates=tuple(gates))


def _evidence(columns: Sequence["ColumnResult"], n_x: int, n_y: int, unit: str) -> tuple[bool, bool]:
    """Say whether the rows could have shown a gross change in a typical column, and a gross break."""
    if known := [column._precision for column in columns if column._precision]:
        error, units = median(each.error for each in known), max(each.units for each in known)
    else:
        error, units = share_error(n_x, n_y) if unit in ("row", "bin") else math.inf, (n_x, n_y)
    enough = error <= LARGEST_ERROR
    return enough, enough and could_show_break(n_y, units, unit == "pair")


def _moved(column: "ColumnResult", result: "CompareResult | GroupsResult", group: str | None = None) -> Moved:
    if column.low is None or column._precision is None:
        return Moved(None, group=group)
    # A design that the rows chose raises p-values, which must not excuse a distance.
    significant = column.reject or (result.pvalue_if_independent is not None and column.low > 0)
    return Moved(column.distance, significant, column.low, column._precision.error <= LARGEST_ERROR, group)


def _unsettled(result: "CompareResult | GroupsResult", rules: Rules) -> Iterator[GateResult]:
    allowed, action = rules.setting("", "allowed_breaks")
    if allowed != "any" and any(isinstance(note, Note) and note.kind == "unsettled" for note in result.notes):
        summary = "Two groups cannot show whether what sets them apart is a fault."
        yield GateResult("breaks", "unknown", summary, on_failure=action)


def _difference(
    result: "CompareResult | GroupsResult", auc: float | None, rules: Rules
) -> Iterator[GateResult]:
    if not rules.fail_if_different:
        return
    least = rules.min_auc
    outcome = GateResult("difference", "failed", "The samples differ.", None, None, rules.on_difference)
    # A design that the rows chose may raise the p-value, but excuses neither a break nor a size.
    by_row = (result.pvalue_if_independent or 1) <= result.alpha
    if not (result.reject or (by_row and (result.breaks or least is not None))):
        yield replace(outcome, status="passed", summary=f"No difference was found: p = {result.pvalue:.3g}.")
    elif least is None:
        yield outcome
    elif auc is None:
        yield replace(
            outcome, status="unknown", summary="The samples differ, and the AUC could not be estimated."
        )
    elif auc >= least:
        summary = f"The samples differ, with an AUC of at least {least:g}."
        yield replace(outcome, summary=summary, value=auc, limit=least)
    else:
        summary = f"The samples differ, but the AUC is below {least:g}."
        if result.breaks:  # A fault in 5% of the rows cannot lift the AUC above 0.53.
            summary += " The AUC hardly sees broken rows. To stop them, add --fail-if-broken."
        yield replace(outcome, status="passed", summary=summary, value=auc, limit=least, _shared=summary)
