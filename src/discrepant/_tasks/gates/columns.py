"""The gates on single columns, which comparisons and monitors share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._checks.results import Break
from ..._report.gates import GateResult, Status
from ..._table.table import ColumnType
from .evidence import GROSS, given_evidence
from .rules import ROWS, ColumnRule, Rules

_MOST_BREAKS = 3  # in one summary
_REMEDY = "Ignore such a column, merge its rare values, or give more independent rows."


class Moved(NamedTuple):
    """How far one column has moved.

    Attributes:
        distance: None if it could not be estimated.
        is_significant: Whether the rows show that it has moved, beyond chance.
        low: The least distance that they allow.
        is_precise: Whether they would have shown a gross change.
        group: The group that this is about, if there are many.
        is_usual: It has no distance because a monitor found it within its usual range.
    """

    distance: float | None
    is_significant: bool = True
    low: float = 0.0
    is_precise: bool = True
    group: str | None = None
    is_usual: bool = False


def distance_gates(
    rules: Rules, types: Sequence[ColumnType], moves: Mapping[str, Sequence[Moved]], breaks: Sequence[Break]
) -> list[GateResult]:
    """Judge each column that has a limit by the worst of its `moves`. The farthest columns come first."""
    outcomes, gone = [], {found.column for found in breaks if found.kind == "gone"}
    for name in (column.name for column in types if column.kind != "unread" or column.name in gone):
        limit, action = rules.setting(name, "max_distance")
        if limit is None:
            continue
        own = rules.columns.get(name, ColumnRule())
        if name in moves and name not in gone:
            each = [_distance_gate(rules, name, moved) for moved in moves[name]]
            outcomes.append(max(each, key=lambda outcome: (outcome.status != "passed", outcome.value or 0)))
        elif own.max_distance is not None and not (name in gone and "gone" in (own.allowed_breaks or ())):
            # Only the defaults may skip a column: a limit of its own must not lapse unseen.
            shared = "There is a limit for {names}, which was not compared. Include it, or remove the limit."
            summary = shared.format(names="this column")
            outcomes.append(
                GateResult("distance", "unknown", summary, name, None, action, None, limit, shared)
            )
    return sorted(outcomes, key=lambda outcome: -(outcome.value or 0))


def _distance_gate(rules: Rules, name: str, moved: Moved) -> GateResult:
    (limit, action), distance = rules.setting(name, "max_distance"), moved.distance

    def outcome(status: Status, summary: str, shared: str = "") -> GateResult:
        summary = summary if moved.group is None else f"{moved.group}: {summary}"
        return GateResult("distance", status, summary, name, moved.group, action, distance, limit, shared)

    if moved.is_usual:
        return given_evidence(outcome("passed", "It has not drifted."), moved.is_precise)
    if distance is None:
        unknown = "The distance could not be estimated"
        return outcome("unknown", f"{unknown}. {_REMEDY}", f"{unknown} in {{names}}. {_REMEDY}")
    if distance <= limit:
        within = outcome("passed", f"The distance is {distance:.3g}, within {limit:g}.")
        return given_evidence(within, moved.is_precise)
    summary, shared = f"The distance is {distance:.3g}, above {limit:g}", f"The distance is above {limit:g}"
    if moved.is_significant or moved.low > limit:
        return outcome("failed", f"{summary}.", f"{shared} in {{names}}.")
    # Small samples show a distance by chance alone. If chance can explain a gross one, they show nothing.
    excuse = "but with so few rows that may be chance."
    excused = outcome("passed", f"{summary}, {excuse}", f"{shared} in {{names}}, {excuse}")
    return given_evidence(excused, moved.is_precise and distance < GROSS)


def owner_of(name: str, types: Sequence[ColumnType]) -> str:
    """Return the column whose rule judges a break. The gap between two dates belongs to the later one."""
    if any(column.name == name for column in types):
        return name
    return next((column.name for column in types if name.endswith(f" to {column.name}")), name)


def break_gates(
    rules: Rules, types: Sequence[ColumnType], breaks: Sequence[tuple[str | None, Break]], is_enough: bool
) -> Iterator[GateResult]:
    """Judge each column that may not show every break. Each break comes with its group or step, if any."""
    found = defaultdict(list)
    for part, each in breaks:
        found[each.column or ROWS].append((part, each))
    checked = [column.name for column in types if column.kind != "unread"]
    for name in dict.fromkeys([*found, *checked]):
        allowed, action = rules.setting(owner_of(name, types) if found[name] else name, "allowed_breaks")
        if allowed == "any":
            continue
        forbidden = [(part, each) for part, each in found[name] if each.kind not in (allowed or ())]
        if forbidden:
            words = [each.summary if part is None else f"{part}: {each.summary}" for part, each in forbidden]
            kinds = ", ".join(dict.fromkeys(each.kind for _, each in forbidden))
            summary = f"It is broken ({kinds}): {'; '.join(words[:_MOST_BREAKS])}."
            yield GateResult(
                "breaks", "failed", summary, name, None, action, _shared="{count} broken: {names}."
            )
        else:
            summary = "Its breaks are of kinds that are allowed." if found[name] else "No break was found."
            yield given_evidence(GateResult("breaks", "passed", summary, name, None, action), is_enough)
