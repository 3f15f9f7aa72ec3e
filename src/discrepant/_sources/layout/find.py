"""Deciding where the table in a grid begins and ends."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._errors import InputError, NoRowsError
from ..._report.text import quoted
from ..frame import File, reading_note
from .grid import FEWEST_EMPTY, Grid, Layout, is_empty_row, stacked, table_rows, with_empty_rows
from .survey import EDGE, SheetSurvey

HEAD_LINES = 200  # enough to show the separator and the header
_MORE_HEADERS = 3  # the most rows below the names that are skipped, such as units or a survey's questions


def _find_layout(grid: Grid, file: File, line_word: str) -> Layout:
    """Find the header, and the first and last row of data. Whatever is skipped gets a note."""
    used = np.flatnonzero((grid.filled() > 0) & (grid.lines > file.skip_lines))
    if not len(used):
        raise NoRowsError(f"{file} is empty. Give a file with rows of data.")
    survey = SheetSurvey(grid, used)
    count, notes = len(survey.lines), []

    def skipped(start: int, stop: int, reason: str) -> None:
        if start < stop:
            first, last = survey.lines[start], survey.lines[stop - 1]
            span = f"{line_word} {first}" if first == last else f"{line_word}s {first} to {last}"
            notes.append(f"Skipped {span} of {file} ({quoted(survey.first(start), 40)}): {reason}.")

    header = None if file.header is False else survey.header()
    if file.header and file.skip_lines:
        header = 0
    top = header
    if top is None:
        top = next((row for row in range(min(count, EDGE)) if not survey.is_aside(row, False)), 0)
        if file.header or (file.header is None and survey.counts_columns(top)):
            header = top
        elif file.header is None and top and survey.is_short_header(top - 1):
            header = top = top - 1
        elif file.header is None:
            notes.append(f"{file} has no header. If its first {line_word} names the columns, give --header.")
    skipped(0, top, "above the table")
    start = top + (header is not None)
    # With a single typed column, a word below the header is as likely to be a bad value as a unit.
    if header is not None and survey.typed.sum() > 1:
        while start + 1 < count and start <= header + _MORE_HEADERS and survey.is_heading(start):
            if survey.recurring(start) and (survey.text[start] != survey.text[header]).any():
                break
            start += 1
        skipped(header + 1, start, "more of the header, such as units")

    stop = count
    while stop > max(start + 1, count - EDGE) and survey.is_footer(stop - 1, start):
        stop -= 1
    skipped(stop, count, "below the table")
    # Empty rows with every field may follow the last value, and be rows of missing values too.
    trailing = grid.lines[(grid.lines > survey.lines[stop - 1]) & (grid.widths >= max(survey.widths[top], 2))]
    trailing = trailing if stop == count else trailing[:0]
    if start >= stop and len(trailing) < FEWEST_EMPTY:
        raise NoRowsError(f"{file} has a header but no rows. Give a file with rows of data.")
    if (second := survey.second_table(start, stop, header)) is not None:
        line = survey.lines[second]
        raise InputError(
            f"{file}, {line_word} {line} starts a second table. Save each table by itself, or give "
            f"--skip-lines {line - 1} for the second."
        )
    last_value = int(survey.lines[stop - 1])
    last = int(trailing.max(initial=last_value))
    if header is None:
        width = int(np.bincount(survey.widths[start:stop]).argmax())
        return Layout(
            int(survey.lines[start]), last_value, last, None, width, tuple(map(reading_note, notes))
        )

    names = tuple(survey.text[header, : survey.widths[header]])
    if _has_row_names(survey, start, stop, len(names)):
        names = (None, *names)
        notes.append(f"The header of {file} is one name short, so the first column is taken as row names.")
    short_rows = _omits_last_fields(survey, start, stop, len(names))
    if short_rows:
        notes.append(f"Some rows of {file} stop short, so their last cells are read as missing.")
    first = int(survey.lines[start - 1]) + 1  # the first rows may be empty
    return Layout(first, last_value, last, names, len(names), tuple(map(reading_note, notes)), short_rows)


def _has_row_names(survey: SheetSurvey, start: int, stop: int, n_names: int) -> bool:
    """Whether every row starts with a name that has no cell in the header, as R writes them."""
    if set(survey.widths[start:stop]) != {n_names + 1} or not survey.cells[start:stop, n_names].any():
        return False
    distinct = len(set(survey.text[start:stop, 0])) == stop - start > 1
    return distinct or bool(survey.word[start:stop, 0].all() and not survey.word[start:stop, 1].any())


def _omits_last_fields(survey: SheetSurvey, start: int, stop: int, width: int) -> bool:
    """Whether rows end at their last value: several are short, and none ends in a separator."""
    widths, cells = survey.widths[start:stop], survey.cells[start:stop]
    ends_in_value = cells[np.arange(len(widths)), widths - 1].all()
    return bool(ends_in_value and np.sum(widths < width) >= 3 and (widths == width).any())


def measure_table(blocks: Iterator[Grid], file: File, line_word: str = "line") -> tuple[Layout, list[int]]:
    """Return the layout of a table that comes in blocks, and its rows in each. Few are held at a time."""
    head = []
    for grid in blocks:
        head.append(grid)
        if np.count_nonzero(grid.filled()[grid.lines > file.skip_lines]) > HEAD_LINES:
            break
    layout = _find_layout(stacked(head, file), file, line_word)
    # The last blocks wait until it is known where the table ends and its notes begin.
    waiting, counts = list(head), []
    for grid in blocks:
        waiting.append(grid)
        while len(waiting) > 2:
            counts.append(_counted(waiting.pop(0), replace(layout, last_line=2**62), file))
    if later := waiting[max(len(head) - len(counts), 0) :]:
        layout = _find_layout(stacked(head + later, file), file, line_word)
    filled, covered, empty, used = zip(*counts, *(_counted(g, layout, file) for g in waiting), strict=True)
    layout = with_empty_rows(layout, np.concatenate(empty), sum(filled), sum(covered), file)
    sizes = [n + len(lines) * layout.keeps_empty_rows for n, lines in zip(filled, empty, strict=True)]
    return replace(layout, used=tuple(sorted(set().union(*used)))), sizes


def _counted(grid: Grid, layout: Layout, file: File) -> tuple[int, int, np.ndarray, list[int]]:
    """Return a block's rows with values, its lines within the table, its empty rows, and its used columns."""
    rows, names = table_rows(grid, layout, file), layout.header or (None,) * layout.width
    blanks = rows.cells.null_count().row(0)
    used = [j for j, name in enumerate(names) if name or (j < len(blanks) and blanks[j] < len(rows.lines))]
    return len(rows.lines), int(layout.covers(grid).sum()), grid.lines[is_empty_row(grid, layout)], used
