"""Finding the table in a grid of cells: its header, and the titles, notes and gaps around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from .._errors import InputError
from .frame import MAX_CELL_CHARACTERS, File, Frame, positions, quoted
from .names import distinct_names
from .spelling import is_missing, is_value

_EDGE = 60  # titles and notes are sought within this many rows of either end
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|average|mean) ?(:|\(.*\))?", re.IGNORECASE)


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
    notes: tuple[str, ...]


class _Survey:
    """What the rows near both ends, and some between, look like. Rows are numbered within the survey."""

    def __init__(self, grid: Grid, used: np.ndarray) -> None:
        n = len(used)
        picks = np.r_[np.arange(min(n, _EDGE)), np.arange(max(n - _EDGE, 0), n), np.arange(0, n, n // 60 + 1)]
        rows = used[np.unique(picks)]
        self.lines, self.widths = grid.lines[rows], grid.widths[rows]
        self.blocks = rows - np.unique(picks)  # rises at each empty row
        flat = pl.concat([column.alias("cell") for column in grid.cells[rows]], rechunk=True)

        def shaped(values: np.ndarray) -> np.ndarray:
            return values.reshape(-1, len(rows)).T

        self.text = shaped(flat.to_numpy())
        self.cells = shaped(flat.is_not_null().to_numpy())
        boolean = flat.str.to_lowercase().is_in(["true", "false"]).fill_null(False).to_numpy()
        value = shaped(is_value(flat) | boolean)
        self.word = ~value & ~shaped(is_missing(flat))
        self.filled = self.cells.sum(axis=1)
        self.typical = int(np.quantile(self.filled, 0.75, method="higher"))
        self.full = 2 * self.filled > self.typical
        values, words = value[self.full].sum(axis=0), self.word[self.full].sum(axis=0)
        self.typed = (values > 0) & (values >= words)
        # In the columns of numbers and dates, each row's values and the words that do not belong there.
        self.values, self.strays = value[:, self.typed].sum(axis=1), self.word[:, self.typed].sum(axis=1)

    def first(self, row: int) -> str:
        return self.text[row, self.cells[row].argmax()]

    def recurring(self, row: int) -> int:
        """How many of a row's words are also elsewhere in their columns."""
        return int(((self.text == self.text[row]).sum(axis=0)[self.word[row]] > 1).sum())

    def is_prose(self, row: int) -> bool:
        return len(self.first(row).split()) > 2 or self.first(row).startswith("#") or ":" in self.first(row)

    def is_aside(self, row: int, apart: bool) -> bool:
        """Whether a row at either end is a title or a note. `apart` says that an empty row sets it off."""
        if not self.word[row, self.cells[row].argmax()] or self.recurring(row):
            return False
        if self.typical == 1:
            return bool(self.strays[row] and (apart or self.is_prose(row)))
        sparse = self.filled[row] < self.typical
        if self.values[row]:
            signs = (apart, self.strays[row] > 0, self.first(row).endswith(":"), sparse)
            return sum(map(bool, signs)) >= 2
        return bool(not self.full[row] or (self.strays[row] and sparse) or (apart and self.is_prose(row)))

    def header(self) -> int | None:
        if not self.typed.any():
            lacks_corner = (self.filled == self.typical - 1) & ~self.cells[:, 0]
            row = int(((self.filled >= self.typical) | lacks_corner).argmax())
            return None if 2 * self.recurring(row) > self.filled[row] and len(self.lines) > 2 else row
        data = (self.values > 0) & (self.strays == 0) & self.full
        runs = np.flatnonzero(data[:-2] & data[1:-1] & data[2:])
        end = runs[0] if len(runs) else len(data) - 1 - int(data[::-1].argmax())
        rows = [row for row in range(min(end + 1, _EDGE)) if self.full[row] and self._may_name(row, data)]
        return max(rows, key=self._merit, default=None)

    def _merit(self, row: int) -> tuple[int, ...]:
        pure = not self.values[row]
        return pure, self.filled[row], pure and self.blocks[row], not self.is_prose(row), -row

    def _may_name(self, row: int, data: np.ndarray) -> bool:
        if self.strays[row] and not self.values[row]:
            return not (data[:row].any() and self.typed.sum() == 1 and self.recurring(row))
        if data[:row].any():
            return False
        if self.strays[row]:
            numbers = self._numbers(row)
            return bool(self.strays[row] >= self.values[row] or not (numbers != np.round(numbers)).any())
        # Names can be dates, or numbers such as years and wavelengths.
        later = range(row + 1, min(row + 4, len(data)))
        if later and self.values[row] > 1 and not len(self._numbers(row)):
            return all(len(self._numbers(r)) == self.values[row] for r in later)
        return (
            bool(later)
            and _are_labels(self._numbers(row))
            and not any(_are_labels(self._numbers(r)) for r in later)
        )

    def _numbers(self, row: int) -> np.ndarray:
        return (
            pl.Series(self.text[row, self.typed].tolist(), dtype=pl.String)
            .cast(float, strict=False)
            .drop_nulls()
            .to_numpy()
        )


def _are_labels(numbers: np.ndarray) -> bool:
    """Whether numbers rise in equal steps, and are many or are years."""
    if len(numbers) < 2 or not np.isfinite(numbers).all():
        return False
    steps = np.diff(numbers)
    years = all(number in range(1900, 2100) for number in numbers[:6].tolist())
    return bool(steps[0] > 0 and np.allclose(steps, steps[0]) and (len(numbers) > 5 or years))


def find_layout(grid: Grid, file: File, line_word: str = "line") -> Layout:
    used = np.flatnonzero((grid.filled() > 0) & (grid.lines > file.skip_lines))
    if not len(used):
        raise InputError(f"{file} is empty. Give a file with rows of data.")
    survey = _Survey(grid, used)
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
        top = next((row for row in range(min(count, _EDGE)) if not survey.is_aside(row, False)), 0)
        if file.header or (file.header is None and _counts_columns(survey, top)):
            header = top
        elif file.header is None and top and _is_short_header(survey, top - 1):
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
    while stop > max(start + 1, count - _EDGE) and _is_footer(survey, stop - 1, start):
        stop -= 1
    skipped(stop, count, "below the table")
    if start >= stop:
        raise InputError(f"{file} has a header but no rows. Give a file with rows of data.")
    widths, counts = np.unique(survey.widths[start:stop], return_counts=True)
    width = int(widths[counts.argmax()])
    names = None
    if header is not None:
        names = tuple(survey.text[header, : survey.widths[header]])
        numbered = len(set(survey.text[start:stop, 0])) == stop - start > 1
        if (
            len(widths) == 1
            and width == len(names) + 1
            and survey.cells[start:stop, width - 1].any()
            and numbered
        ):
            names = (None, *names)
            notes.append(
                f"The header of {file} is one name short, so the first column is taken as row names."
            )
        width = len(names)
    return Layout(int(survey.lines[start]), int(survey.lines[stop - 1]), names, width, tuple(notes))


def _counts_columns(survey: _Survey, row: int) -> bool:
    """Whether a row is 0, 1, 2, ... above fractions, as pandas heads an array."""
    cells = survey.text[row, survey.cells[row]].tolist()
    below = survey.text[row + 1 : row + 6, survey.cells[row]].ravel()
    return cells == positions(len(cells)) and (
        len(cells) > 3 or (len(below) > 0 and all("." in str(c) for c in below))
    )


def _is_short_header(survey: _Survey, row: int) -> bool:
    """Whether the row just above the data is a header with too few cells, and not a title."""
    adjacent = survey.blocks[row] == survey.blocks[row + 1]
    return bool(adjacent and not survey.is_prose(row) and survey.filled[row] > survey.typed.any())


def _is_footer(survey: _Survey, row: int, start: int) -> bool:
    if _TOTAL.fullmatch(survey.first(row)) and not survey.recurring(row) and survey.typed.any():
        return True
    last_block = survey.blocks[row] > survey.blocks[max(start, row - 10)]
    # A name whose measurements are all missing is data, unless notes follow it closely.
    alone = row + 1 == len(survey.lines) or survey.blocks[row + 1] > survey.blocks[row]
    shaped = survey.widths[row] == survey.widths[start] and not survey.strays[row]
    if alone and shaped and not last_block and not survey.is_prose(row):
        return False
    return survey.is_aside(row, bool(last_block))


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
        f"{file}, line {line} has {found:,} field{'s' * int(found != 1)}, but the table has "
        f"{expected:,} column{'s' * int(expected != 1)}. {remedy}, or give the right --separator."
    )


def used_columns(rows: Grid, layout: Layout) -> list[int]:
    """The columns that have a name or any value."""
    names = layout.header or (None,) * layout.width
    empty = rows.cells.null_count().row(0)
    return [j for j, name in enumerate(names) if name or (j < len(empty) and empty[j] < len(rows.lines))]


def as_table(
    rows: Grid, layout: Layout, used: Sequence[int], file: File, origin: str, notes: Sequence[str] = ()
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


def gap_notes(gaps: int, file: File) -> list[str]:
    return [f"Skipped {gaps:,} empty or repeated header row{'s' * (gaps > 1)} within {file}."] if gaps else []


def find_table(grid: Grid, file: File, origin: str, notes: Sequence[str] = ()) -> Frame:
    layout = find_layout(grid, file, "line" if origin == "text" else "row")
    rows, gaps = table_rows(grid, layout, file)
    return as_table(rows, layout, used_columns(rows, layout), file, origin, [*notes, *gap_notes(gaps, file)])
