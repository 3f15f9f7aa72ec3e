"""A report for standard output: wrapped and coloured by Rich on a terminal, and plain anywhere else."""

import os
import sys
from typing import TYPE_CHECKING

from . import plain
from .plain import TextGrid, TextLine

if TYPE_CHECKING:
    from rich.console import RenderableType

    from .report import Report

_WIDEST = 110  # Longer lines of prose are hard to read.
_NARROWEST_LAST_COLUMN = 18  # A grid runs past the edge of the terminal, rather than wrap tighter than this.


def render(report: "Report", *, colour: bool = True) -> str:
    if not sys.stdout.isatty():
        return plain.render(report)
    return "\n\n".join(_drawn(group, colour) for group in plain.outline(report))


def heading(text: str) -> str:
    return _drawn([TextLine(text)], colour=True) if sys.stdout.isatty() else text


def _drawn(parts: list[TextLine | TextGrid], colour: bool) -> str:
    from rich.console import Console

    # Under NO_COLOR, Rich alone would still write the escapes for bold.
    console = Console(color_system="auto" if colour and not os.environ.get("NO_COLOR") else None)
    lines = []
    for part in parts:
        options = console.options.update_width(max(min(console.width, _WIDEST), _least_width(part)))
        for line in console.render_lines(_renderable(part), options, pad=False):
            styled = [
                style.render(text) if style and console.color_system else text for text, style, _ in line
            ]
            lines.append("".join(styled).rstrip())
    return "\n".join(lines)


def _least_width(part: TextLine | TextGrid) -> int:
    if isinstance(part, TextLine):
        return 1
    *names, last = part.widths
    return part.indent + sum(names) + part.gap * len(names) + min(last, _NARROWEST_LAST_COLUMN)


def _renderable(part: TextLine | TextGrid) -> "RenderableType":
    """Every string goes in as a `Text`, in which Rich reads no markup. Only a grid's last column wraps."""
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    if isinstance(part, TextLine):
        return Text.assemble((part.lead, "bold red" if part.alarm else "bold"), part.text)
    table = Table.grid(padding=(0, part.gap, 0, 0))
    last = len(part.rows[0]) - 1
    for j in range(last + 1):
        table.add_column(justify="right" if j in part.right else "left", overflow="fold", no_wrap=j < last)
    for i, row in enumerate(part.rows):
        table.add_row(*map(Text, row), style="dim" if part.has_header and i == 0 else None)
    return Padding(table, (0, 0, 0, part.indent))
