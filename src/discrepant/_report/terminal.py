"""A report as text. On a terminal it is wrapped and coloured. Elsewhere a paragraph is one line."""

import os
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import gates
from .blocks import LISTED_ELSEWHERE, Block, Change, Changes, Examples, Faults, Paragraph, Section, TableBlock
from .text import safe

if TYPE_CHECKING:
    from .report import Report

MOST_FINDINGS, MOST_NOTES = 15, 25
MOST_EXAMPLES, LONGEST_EXAMPLE = 4, 100
# The most characters in a cell that has others to its right, and in each name where a cell joins several.
_LONGEST_CELL, _LONGEST_JOINED_NAME = 48, 22
_WIDEST = 110  # Longer lines of prose are hard to read.
_NARROWEST_TEXT = 18  # A line runs past the edge of the terminal, rather than wrap tighter than this.


class _Line(NamedTuple):
    """`margin`, then `lead` and `text`. Those two wrap beside the margin, and `style` applies to the lead."""

    text: str = ""
    lead: str = ""
    margin: str = ""
    style: str = "bold"


def render(report: "Report", remarks: Sequence[str] = (), *, colour: bool = True) -> str:
    """Return the report's text, as it suits standard output. It ends with `remarks`, and then the gates."""
    verdict = report.verdict
    evidence = f": {verdict.evidence}." if verdict.evidence else "."
    title = _Line(safe(evidence), safe(verdict.title), style="bold red" if verdict.alarm else "bold")
    groups = [[title, *_lines(verdict.blocks)], *(list(_lines([block])) for block in report.blocks)]
    groups.append(_grid(report.facts, indent=0))
    if report.notes:
        notes = [_Line(safe(note), margin="  - ") for note in report.notes[:MOST_NOTES]]
        rest = _rest(len(report.notes) - MOST_NOTES, "more, which --json lists")
        groups.append([_Line(lead="Notes"), *notes, *rest])
    groups.append([_Line(safe(line)) for line in (*remarks, *gates.verdict(report.gates))])
    return "\n\n".join(_joined(group, colour) for group in groups if group)


def heading(text: str) -> str:
    return _joined([_Line(lead=text)], colour=True)


def _lines(blocks: Sequence[Block]) -> Iterator[_Line]:
    for block in blocks:
        if block.only == "page":
            continue
        match block:
            case Section(folded=False):
                yield _Line(safe(f" {block.aside}"), safe(block.title))
                yield from _lines(block.blocks)
            case Paragraph():
                yield _Line(safe(block.text))
            case Changes():
                measured = any(finding.distance for finding in block.findings)
                yield from _grid([_cells(finding, measured) for finding in block.findings[:MOST_FINDINGS]])
                yield from _rest(len(block.findings) - MOST_FINDINGS)
            case Faults():
                rows: list[Sequence[str]] = []
                for fault in block.faults[:MOST_FINDINGS]:
                    rows.append([fault.name, fault.summary])
                    if fault.rows:
                        rows.append(["", f"{fault.extent}: {fault.rows}"])
                yield from _grid(rows)
                yield from _rest(len(block.faults) - MOST_FINDINGS)
            case Examples():
                yield _Line(safe(block.title), margin="  ")
                for text in block.texts[:MOST_EXAMPLES]:
                    yield _Line(safe(text, LONGEST_EXAMPLE), margin="    ")
            case TableBlock() if rows := [row.cells for row in block.rows[: block.shown]]:
                yield from _grid([block.header, *rows] if block.header else rows, block.numbers)
                yield from _rest((block.total or len(block.rows)) - len(rows), block.rest)


def _cells(finding: Change, measured: bool) -> list[str]:
    limit = _LONGEST_JOINED_NAME if len(finding.names) > 1 else None
    name = " & ".join(safe(name, limit) for name in finding.names)
    cells = [name, "" if finding.pvalue is None else f"p = {finding.pvalue:.2g}"]
    if measured:
        cells.append(f"distance {finding.distance[0]:.2f}" if finding.distance else "")
    return [*cells, finding.summary]


def _rest(left_out: int, description: str = LISTED_ELSEWHERE) -> list[_Line]:
    return [_Line(f"and {left_out:,} {description}", margin="  ")] if left_out > 0 else []


def _grid(rows: Sequence[Sequence[str]], right: Sequence[int] = (), indent: int = 2) -> list[_Line]:
    """Align cells in columns, of which only the last can wrap. Those in `right` are aligned to the right."""
    rows = [[*(safe(cell, _LONGEST_CELL) for cell in row[:-1]), safe(row[-1])] for row in rows]
    widths, lines = [max(map(_width, column)) for column in zip(*rows, strict=True)], []
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        *first, last = [gaps[j] + cell if j in right else cell + gaps[j] for j, cell in enumerate(row)]
        lines.append(_Line(last.rstrip(), margin=" " * indent + "".join(f"{cell}  " for cell in first)))
    return lines


def _width(text: str) -> int:
    """Return the width in a fixed-width font. Rich has this too, but a piped run does not import Rich."""
    spacing = [character for character in text if not unicodedata.combining(character)]
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _joined(lines: list[_Line], colour: bool) -> str:
    if not sys.stdout.isatty():
        return "\n".join((line.margin + line.lead + line.text).rstrip() for line in lines)
    from rich.console import Console
    from rich.text import Text

    # Under NO_COLOR, Rich alone would still write the escapes for bold.
    console = Console(color_system="auto" if colour and not os.environ.get("NO_COLOR") else None)
    with console.capture() as capture:
        for text, lead, margin, style in lines:
            room = max(min(console.width, _WIDEST) - _width(margin), _NARROWEST_TEXT)
            # Rich reads no markup in a `Text`.
            for part in Text.assemble((lead, style), text).wrap(console, room):
                part.rstrip()
                console.print(Text(margin) + part, soft_wrap=True)
                margin = " " * _width(margin)
    return capture.get().removesuffix("\n")
