"""The outcome of each gate, which every medium reads, and the sentences that sum the outcomes up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .blocks import MOST_ROWS, Block, Paragraph, Row, Section, TableBlock
from .text import count, listed

Status = Literal["passed", "failed", "unknown"]
Action = Literal["stop", "warn"]

_MOST_NAMED, _MOST_SENTENCES, _SHOWN_GATES = 5, 8, 25


@dataclass(frozen=True)
class GateResult:
    """What one gate found, in one column or in the table as a whole.

    Attributes:
        gate: What it limits: "distance", "breaks", "difference", "alarm", "drop", "leaks" or "change".
        status: "unknown" if the rows could not settle it, which counts as a failure.
        summary: The reason, in words.
        column: None if the gate is about the whole table.
        part: The group, generator or step that the outcome is about, if there are several.
        on_failure: Whether a failure stops the run, or only warns.
        value, limit: The figure that was judged and the most that is allowed, where there is one.
    """

    gate: str
    status: Status
    summary: str
    column: str | None = None
    part: str | None = None
    on_failure: Action = "stop"
    value: float | None = None
    limit: float | None = None
    # A sentence that columns with a like outcome share, with places for `names` and their `count`.
    # An outcome that passes has one only if a reader might expect it to fail.
    _shared: str = field(default="", repr=False, metadata={"json": False})

    @property
    def stops(self) -> bool:
        return self.status != "passed" and self.on_failure == "stop"

    @property
    def warns(self) -> bool:
        return self.status != "passed" and self.on_failure == "warn"


def passed(gates: Sequence[GateResult]) -> bool:
    return not any(gate.stops for gate in gates)


def verdict(gates: Sequence[GateResult]) -> list[str]:
    """Return a line of any warnings, and then one on whether the run passes. Without gates, none."""
    lines = []
    if not passed(gates):
        lines.append(f"This run fails. {reasons([gate for gate in gates if gate.stops])}")
    elif gates:
        excused = [gate for gate in gates if gate.status == "passed" and gate._shared]
        lines.append(f"This run passes. {reasons(excused)}".rstrip())
    if warnings := [gate for gate in gates if gate.warns]:
        lines.insert(0, f"Warning: {reasons(warnings)}")
    return lines


def reasons(gates: Sequence[GateResult]) -> str:
    """Join the outcomes' reasons, with one sentence for all the columns that share a reason."""
    alike = defaultdict(list)
    for gate in gates:
        alike[gate._shared or gate.summary].append(gate)
    sentences = []
    for text, some in alike.items():
        names = listed(list(map(_named, some)), _MOST_NAMED, quote=False)
        number = count(len(some), "column is", "columns are")
        sentences.append(text.format(names=names, count=number) if some[0]._shared else text)
    if more := len(sentences[_MOST_SENTENCES:]):
        return " ".join([*sentences[:_MOST_SENTENCES], f"And {more:,} more, which --json lists."])
    return " ".join(sentences)


def _subject(gate: GateResult) -> str:
    return " of ".join(name for name in (gate.column, gate.part) if name is not None)


def _named(gate: GateResult) -> str:
    return _subject(gate) + ("" if gate.value is None else f" ({gate.value:.3g})")


def gate_blocks(gates: Sequence[GateResult]) -> list[Block]:
    """Return the verdict of the gates, and a table of those that did not pass."""
    blocks: list[Block] = [*map(Paragraph, reversed(verdict(gates)))]
    unmet = sorted((gate for gate in gates if gate.status != "passed"), key=lambda gate: gate.warns)
    rows = [
        Row([_subject(gate), gate.gate, "stops" if gate.stops else "warns", gate.summary], gate.stops)
        for gate in unmet[:MOST_ROWS]
    ]
    if rows:
        blocks.append(TableBlock(["Where", "Gate", "Outcome", "Why"], rows, (), _SHOWN_GATES, len(unmet)))
    title = f"{len(gates) - len(unmet):,} of {count(len(gates), 'gate')} passed"
    return [Section(title, blocks)] if gates else []
