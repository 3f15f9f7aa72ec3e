"""Deciding where the table in a grid begins and ends."""

from collections.abc import Sequence

import numpy as np

from ...._errors import InputError
from ...._notes import Note
from ...frame import File, Frame, quoted, reading_note
from .grid import Grid, Layout, as_table, skipped_rows_notes, table_rows, used_columns
from .survey import EDGE, Survey


def find_layout(grid: Grid, file: File, line_word: str = "line") -> Layout:
    used = np.flatnonzero((grid.filled() > 0) & (grid.lines > file.skip_lines))
    if not len(used):
        raise InputError(f"{file} is empty. Give a file with rows of data.")
    survey = Survey(grid, used)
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
    wordy = start + 1 < count and survey.strays[start] and not survey.values[start]
    if header is not None and wordy and survey.typed.sum() > 1:
        skipped(start, start + 1, "a second header, such as units")
        start += 1

    stop = count
    while stop > max(start + 1, count - EDGE) and survey.is_footer(stop - 1, start):
        stop -= 1
    skipped(stop, count, "below the table")
    if start >= stop:
        raise InputError(f"{file} has a header but no rows. Give a file with rows of data.")
    widths, counts = np.unique(survey.widths[start:stop], return_counts=True)
    width = int(widths[counts.argmax()])
    names = None
    if header is not None:
        names = tuple(survey.text[header, : survey.widths[header]])
        distinct = len(set(survey.text[start:stop, 0])) == stop - start > 1
        one_more = widths.tolist() == [len(names) + 1] and survey.cells[start:stop, width - 1].any()
        if one_more and distinct:
            names = (None, *names)
            notes.append(
                f"The header of {file} is one name short, so the first column is taken as row names."
            )
        width = len(names)
    first, last = survey.lines[[start, stop - 1]].tolist()
    return Layout(first, last, names, width, tuple(map(reading_note, notes)))


def find_table(grid: Grid, file: File, origin: str, notes: Sequence[Note] = ()) -> Frame:
    layout = find_layout(grid, file, "line" if origin == "text" else "row")
    rows, n_skipped = table_rows(grid, layout, file)
    notes = [*notes, *skipped_rows_notes(n_skipped, file)]
    return as_table(rows, layout, used_columns(rows, layout), file, origin, notes)
