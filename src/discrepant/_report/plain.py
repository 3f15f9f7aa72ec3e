"""A report as lines and grids, and those as plain text. A paragraph is one line, so it can be searched."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .blocks import Block, Change, Changes, Examples, Faults, Paragraph, Row, Section, TableBlock
from .text import safe

if TYPE_CHECKING:
    from .report import Report

_MOST_FINDINGS, _MOST_NOTES = 15, 25
_MOST_EXAMPLES, _LONGEST_EXAMPLE = 4, 100
# Characters of a cell that has others to its right, and of each name where a cell joins several.
_LONGEST_CELL, _LONGEST_JOINED_NAME = 48, 22


@dataclass(frozen=True)
class TextLine:
    """`lead` is stressed, as an `alarm` or a heading, and `text` follows it."""

    lead: str = ""
    text: str = ""
    alarm: bool = False


@dataclass(frozen=True)
class TextGrid:
    """Aligned cells, `gap` spaces apart. The columns numbered in `right` are aligned to the right."""

    rows: Sequence[Sequence[str]]
    has_header: bool = False
    right: Sequence[int] = ()
    indent: int = 2
    gap: int = 2

    @property
    def widths(self) -> list[int]:
        return [max(map(_width, column)) for column in zip(*self.rows, strict=True)]


def outline(report: "Report") -> list[list[TextLine | TextGrid]]:
    """What text shows of a report, in groups that blank lines divide. Its strings are safe to print."""
    verdict = report.verdict
    evidence = f": {verdict.evidence}." if verdict.evidence else "."
    groups = [[TextLine(safe(verdict.title), safe(evidence), verdict.alarm), *_parts(verdict.blocks)]]
    groups += [list(_parts([block])) for block in report.blocks]
    if report.facts:
        groups.append([TextGrid([_cells(fact) for fact in report.facts], indent=0)])
    if report.notes:
        notes = TextGrid([("-", safe(note)) for note in report.notes[:_MOST_NOTES]], gap=1)
        groups.append(
            [TextLine("Notes"), notes, *_rest(len(report.notes) - _MOST_NOTES, "more, which --json lists")]
        )
    return [group for group in groups if group]


def _parts(blocks: Sequence[Block]) -> Iterator[TextLine | TextGrid]:
    for block in blocks:
        if block.only == "page":
            continue
        match block:
            case Section(folded=False):
                yield TextLine(safe(block.title), safe(f" {block.aside}").rstrip())
                yield from _parts(block.blocks)
            case Paragraph():
                yield TextLine(text=safe(block.text))
            case Changes():
                measured = any(finding.distance for finding in block.findings)
                rows = [_finding(finding, measured) for finding in block.findings[:_MOST_FINDINGS]]
                yield from _table(TableBlock((), rows, total=len(block.findings)))
            case Faults():
                yield from _faults(block)
            case Examples():
                yield TextLine(text=f"  {safe(block.title)}")
                yield TextGrid(
                    [[safe(text, _LONGEST_EXAMPLE)] for text in block.texts[:_MOST_EXAMPLES]], indent=4
                )
            case TableBlock():
                yield from _table(block)


def _faults(block: Faults) -> list[TextLine | TextGrid]:
    rows = []
    for fault in block.faults[:_MOST_FINDINGS]:
        rows.append(_cells([fault.name, fault.summary]))
        if fault.rows:
            rows.append(_cells(["", f"{fault.extent}: {fault.rows}"]))
    return [TextGrid(rows), *_rest(len(block.faults) - _MOST_FINDINGS, TableBlock.rest)]


def _finding(finding: Change, measured: bool) -> Row:
    limit = _LONGEST_JOINED_NAME if len(finding.names) > 1 else None
    name = " & ".join(safe(name, limit) for name in finding.names)
    cells = [name, "" if finding.pvalue is None else f"p = {finding.pvalue:.2g}"]
    if measured:
        cells.append(f"distance {finding.distance[0]:.2f}" if finding.distance else "")
    return Row([*cells, finding.summary])


def _table(table: TableBlock) -> list[TextLine | TextGrid]:
    rows = [_cells(row.cells) for row in table.rows[: table.shown]]
    if not rows:
        return []
    header = [_cells(table.header)] if table.header else []
    left_out = (table.total or len(table.rows)) - len(rows)
    return [TextGrid(header + rows, bool(header), table.numbers), *_rest(left_out, table.rest)]


def _cells(cells: Sequence[str]) -> list[str]:
    return [*(safe(cell, _LONGEST_CELL) for cell in cells[:-1]), safe(cells[-1])]


def _rest(left_out: int, description: str) -> list[TextLine]:
    return [TextLine(text=f"  and {left_out:,} {description}")] if left_out > 0 else []


def render(report: "Report") -> str:
    return "\n\n".join(
        "\n".join(_aligned(part) if isinstance(part, TextGrid) else part.lead + part.text for part in group)
        for group in outline(report)
    )


def _aligned(grid: TextGrid) -> str:
    widths, lines = grid.widths, []
    for row in grid.rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gaps[j] + cell if j in grid.right else cell + gaps[j] for j, cell in enumerate(row)]
        lines.append((" " * grid.indent + (" " * grid.gap).join(padded)).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    """The width in a fixed-width font. Rich has this too, but a piped run does not pay for importing it."""
    spacing = [character for character in text if not unicodedata.combining(character)]
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)
