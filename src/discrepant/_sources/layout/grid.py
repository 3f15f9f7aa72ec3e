"""A rectangle of text cells, and the table that a `Layout` cuts from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..._errors import InputError, NoRowsError
from ..._notes import Note
from ..._report.text import count
from ..frame import FORMULA, MAX_CELL_CHARACTERS, File, Frame, positions, reading_note
from ..names import distinct_names

# This many empty rows are read as missing values. The second number is enough in a small table.
MANY_EMPTY, FEWEST_EMPTY = 20, 5


@dataclass(frozen=True)
class Grid:
    """Cells as stripped text, with null for empty, and each row's line number and count of fields."""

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
        """Return the number of cells in each row that are not empty."""
        return self.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()

    def take(self, rows: np.ndarray) -> "Grid":
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return Grid(self.cells.slice(rows[0], len(rows)), self.lines[rows], self.widths[rows])
        return Grid(self.cells[rows], self.lines[rows], self.widths[rows])


def stacked(grids: list[Grid], file: File) -> Grid:
    if not grids:
        raise NoRowsError(f"{file} is empty. Give a file with rows of data.")
    lines, widths = (np.concatenate([getattr(grid, name) for grid in grids]) for name in ("lines", "widths"))
    check_padding(widths, lines, file)
    return Grid(pl.concat([grid.cells for grid in grids], how="diagonal"), lines, widths)


def check_padding(widths: np.ndarray, lines: np.ndarray, file: File) -> None:
    """Refuse one very long row now, since padding every other row to its length would fill the memory."""
    if len(widths) * int(widths.max()) > 10 * int(widths.sum()) + 10**7:
        raise ragged_row(file, lines[widths.argmax()], widths.max(), int(np.median(widths)))


def long_cell(label: str, line: int) -> InputError:
    return InputError(
        f"{label}, line {line} has a cell beyond the limit of {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten it, or close the quotation mark that opens it."
    )


@dataclass(frozen=True)
class Layout:
    """Where a table lies: its first and last line of data, and the columns that its header gives."""

    first_line: int
    last_value_line: int
    last_line: int  # This counts the empty rows that follow the last value.
    header: tuple[str | None, ...] | None
    width: int
    notes: tuple[Note, ...]
    short_rows: bool = False  # rows stop after their last value
    keeps_empty_rows: bool = False
    used: tuple[int, ...] = ()  # the columns that have a name or any value

    def covers(self, grid: Grid) -> np.ndarray:
        return (grid.lines >= self.first_line) & (grid.lines <= self.last_line)


def _has_values(grid: Grid, layout: Layout) -> np.ndarray:
    # In one column, "" is a missing value and not an empty line.
    return (grid.filled() > 0) | ((grid.widths == 1) & (layout.width == 1))


def is_empty_row(grid: Grid, layout: Layout) -> np.ndarray:
    """Whether each row lies within the table, and has every field and no value."""
    wide_enough = (grid.widths >= layout.width) | (layout.width == 1)
    return layout.covers(grid) & wide_enough & ~_has_values(grid, layout)


def _are_missing_values(empty_lines: np.ndarray, n_rows: int) -> bool:
    """Whether empty rows are data. Those that only space a table out are few, or come at even steps."""
    many = len(empty_lines) >= MANY_EMPTY or len(empty_lines) >= max(n_rows / 4, FEWEST_EMPTY)
    steps = np.diff(empty_lines)
    return many and not (steps[0] > 1 and (steps == steps[0]).all())


def with_empty_rows(layout: Layout, empty_lines: np.ndarray, n_rows: int, n_lines: int, file: File) -> Layout:
    """Decide whether empty rows are data, and note that. Of the table's `n_lines`, `n_rows` have values."""
    inner = empty_lines[empty_lines < layout.last_value_line]
    keep, notes = (n_rows == 0 and len(empty_lines) > 0) or _are_missing_values(inner, n_rows), []
    if keep:
        n_rows += len(empty_lines)
        text = (
            f"{len(empty_lines):,} empty rows of {file}, from number {empty_lines[0]} on, are read as "
            "missing values. If they only space the table out, delete them."
        )
        notes.append(reading_note(text))
    elif (n_trailing := len(empty_lines) - len(inner)) >= MANY_EMPTY:
        n_lines -= n_trailing
        text = (
            f"Skipped {n_trailing:,} empty rows at the end of {file}, as a spreadsheet leaves them. "
            "If they should hold values, the result does not show that loss."
        )
        notes.append(Note(text, "doubt"))
    if n_lines > n_rows:
        skipped = count(n_lines - n_rows, "empty or repeated header row")
        notes.append(reading_note(f"Skipped {skipped} within {file}."))
    return replace(layout, keeps_empty_rows=keep, notes=(*notes, *layout.notes))


def table_rows(grid: Grid, layout: Layout, file: File) -> Grid:
    """Return the rows of data in a grid, without repeated headers or spacing. Refuse a ragged row."""
    keep = layout.covers(grid) & _has_values(grid, layout)
    if layout.keeps_empty_rows:
        keep |= is_empty_row(grid, layout)
    if layout.header and layout.width <= grid.cells.width:
        first = next(j for j, name in enumerate(layout.header) if name)
        for row in (grid.cells[:, first] == layout.header[first]).arg_true() if layout.width > 1 else ():
            keep[row] &= grid.cells.row(row)[: layout.width] != layout.header
    rows = grid.take(np.flatnonzero(keep))
    needed = max(j + 1 for j, name in enumerate(layout.header) if name) if layout.header else layout.width
    ragged = (rows.widths < needed) & (rows.widths > 0) & (not layout.short_rows)
    for column in rows.cells[:, layout.width :] if rows.cells.width > layout.width else ():
        ragged |= column.is_not_null().to_numpy()
    if ragged.any():
        raise ragged_row(file, rows.lines[ragged.argmax()], rows.widths[ragged.argmax()], layout.width)
    return rows


def ragged_row(file: File, line: int, width: int, expected: int) -> InputError:
    remedy = (
        "Put quotation marks around cells that hold the separator"
        if width > expected
        else "If its last cells are empty, keep their separators. Otherwise complete or remove that row"
    )
    return InputError(
        f"{file}, line {line} has {count(width, 'field')}, but the table has "
        f"{count(expected, 'column')}. {remedy}, or give the right --separator."
    )


def as_table(grid: Grid, layout: Layout, file: File, origin: str, notes: Sequence[Note] = ()) -> Frame:
    rows, used = table_rows(grid, layout, file), layout.used
    names = positions(len(used))
    if layout.header:
        names = [" ".join((layout.header[j] or f"unnamed {k}").split()) for k, j in enumerate(used)]
        names[0] = names[0].removeprefix("# ")
        # An apostrophe only keeps a spreadsheet from running a name as a formula.
        names = [re.sub(f"^'(?={FORMULA})", "", name) for name in names]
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
