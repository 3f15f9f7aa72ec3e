"""A rectangle of text cells, and the table that a `Layout` cuts from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...._errors import InputError
from ...._notes import Note
from ...frame import MAX_CELL_CHARACTERS, File, Frame, positions, reading_note
from ...names import distinct_names


@dataclass(frozen=True)
class Grid:
    """Stripped text with null for empty, each row's line number, and the fields that each row had."""

    cells: pl.DataFrame
    lines: np.ndarray
    widths: np.ndarray

    @classmethod
    def tidied(cls, cells: pl.DataFrame, lines: np.ndarray, widths: np.ndarray, label: str) -> "Grid":
        cells.columns = positions(cells.width)
        text = pl.all().str.strip_chars()
        cells = cells.select(pl.when(text != "").then(text))
        longest = cells.select(pl.max_horizontal(pl.all().str.len_bytes())).to_series().fill_null(0)
        if (longest > MAX_CELL_CHARACTERS).any():
            raise long_cell(label, lines[longest.to_numpy().argmax()])
        return cls(cells, lines, widths)

    def filled(self) -> np.ndarray:
        """The number of cells in each row that are not empty."""
        return self.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()

    def take(self, rows: np.ndarray) -> "Grid":
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return Grid(self.cells.slice(rows[0], len(rows)), self.lines[rows], self.widths[rows])
        return Grid(self.cells[rows], self.lines[rows], self.widths[rows])


def long_cell(label: str, line: int) -> InputError:
    return InputError(
        f"{label}, line {line} has a cell beyond the limit of {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten it, or close the quotation mark that opens it."
    )


@dataclass(frozen=True)
class Layout:
    """Where a table lies: its first and last line of data, and the columns that its header gives."""

    first_line: int
    last_line: int
    header: tuple[str | None, ...] | None
    width: int
    notes: tuple[Note, ...]


def table_rows(grid: Grid, layout: Layout, file: File) -> tuple[Grid, int]:
    """The data in all or part of a file, and the number of empty rows and repeated headers within it."""
    inside = (grid.lines >= layout.first_line) & (grid.lines <= layout.last_line)
    # In one column, "" is a missing value and not an empty line.
    keep = inside & ((grid.filled() > 0) | ((grid.widths == 1) & (layout.width == 1)))
    if layout.header and layout.width <= grid.cells.width:
        first = next(j for j, name in enumerate(layout.header) if name)
        for row in (grid.cells[:, first] == layout.header[first]).arg_true() if layout.width > 1 else ():
            keep[row] &= grid.cells.row(row)[: layout.width] != layout.header
    rows = grid.take(np.flatnonzero(keep))
    needed = max(j + 1 for j, name in enumerate(layout.header) if name) if layout.header else layout.width
    ragged = rows.widths < needed
    for column in rows.cells[:, layout.width :] if rows.cells.width > layout.width else ():
        ragged |= column.is_not_null().to_numpy()
    if ragged.any():
        raise ragged_row(file, rows.lines[ragged.argmax()], rows.widths[ragged.argmax()], layout.width)
    return rows, int(inside.sum() - keep.sum())


def ragged_row(file: File, line: int, found: int, expected: int) -> InputError:
    remedy = (
        "Put quotation marks around cells that hold the separator"
        if found > expected
        else "Complete or remove that row"
    )
    return InputError(
        f"{file}, line {line} has {_counted(found, 'field')}, but the table has "
        f"{_counted(expected, 'column')}. {remedy}, or give the right --separator."
    )


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def used_columns(rows: Grid, layout: Layout) -> list[int]:
    """The columns that have a name or any value."""
    names = layout.header or (None,) * layout.width
    empty = rows.cells.null_count().row(0)
    return [j for j, name in enumerate(names) if name or (j < len(empty) and empty[j] < len(rows.lines))]


def as_table(
    rows: Grid, layout: Layout, used: Sequence[int], file: File, origin: str, notes: Sequence[Note] = ()
) -> Frame:
    names = positions(len(used))
    if layout.header:
        names = [" ".join((layout.header[j] or f"unnamed {k}").split()) for k, j in enumerate(used)]
        names[0] = names[0].removeprefix("# ")
        # An apostrophe only keeps a spreadsheet from running a name as a formula.
        names = [re.sub(r"^'(?=[=+@-])", "", name) for name in names]
    names, repeats = distinct_names(names, str(file))
    columns = rows.cells.get_columns()
    absent = pl.Series(dtype=pl.String).extend_constant(None, len(rows.lines))
    return Frame(
        str(file),
        names,
        [columns[j] if j < len(columns) else absent for j in used],
        len(rows.lines),
        named=names != positions(len(names)),
        origin=origin,
        file=file,
        lines=rows.lines,
        line_word="line" if origin == "text" else "row",
        notes=(*notes, *layout.notes, *repeats),
    )


def skipped_rows_notes(count: int, file: File) -> list[Note]:
    text = f"Skipped {_counted(count, 'empty or repeated header row')} within {file}."
    return [reading_note(text)] if count else []
