"""Words and layout for the terminal. No markup is ever parsed, so users' text stays text."""

import os
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Sequence

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33"}


def safe(text: object, limit: int | None = None) -> str:
    """Text on one line, with control characters shown as escapes so that they cannot act."""
    line = str(text)
    if not line.isprintable():
        line = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in line)
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def uses_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if uses_colour() else text


def _width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 40), 110)


def wrap(text: str, indent: str = "", hang: str | None = None) -> str:
    """A paragraph, made safe. Later lines start with `hang`. A pipe gets one line, which can be searched."""
    if not sys.stdout.isatty():
        return indent + safe(text)
    return textwrap.fill(
        safe(text),
        _width(),
        initial_indent=indent,
        subsequent_indent=indent if hang is None else hang,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _cells(text: str) -> int:
    """The width of text on a terminal."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table(
    rows: Sequence[Sequence[object]], header: Sequence[str] | None = None, right: Sequence[int] = ()
) -> str:
    """Aligned columns. The last one wraps, and those numbered in `right` are aligned to the right."""
    cells = [
        [*(safe(c, 48) for c in row[:-1]), safe(row[-1])] for row in ([header, *rows] if header else rows)
    ]
    widths = [max(map(_cells, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _cells(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gaps[j] + cell if j in right else cell + gaps[j] for j, cell in enumerate(row)]
        lead = "  " + "".join(f"{cell}  " for cell in padded[:-1])
        if len(row) - 1 in right or not row[-1] or _cells(lead) > _width() - 20:
            lines.append((lead + padded[-1]).rstrip())
        else:
            lines.append(wrap(row[-1], lead, " " * _cells(lead)))
    if header:
        lines[0] = styled(lines[0], "dim")
    return "\n".join(lines)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def p_value(pvalue: float, n_resamples: int | None = None) -> str:
    text = f"p = {pvalue:.3g}"
    if n_resamples is not None and pvalue <= 1 / (1 + n_resamples):
        text += f" (the floor: {n_resamples:,} resamples cannot give less)"
    return text


def notes_section(notes: Sequence[str], limit: int = 25) -> str:
    if not notes:
        return ""
    lines = [styled("Notes", "bold"), *(wrap(note, "  - ", "    ") for note in notes[:limit])]
    if len(notes) > limit:
        lines.append(f"  and {len(notes) - limit:,} more, which --json lists")
    return "\n".join(lines)
