"""Telling headers, titles and notes from rows of data, by how they look."""

import re

import numpy as np
import polars as pl

from ..frame import positions
from ..spelling import is_missing, is_value
from .grid import Grid

EDGE = 60  # titles and notes are sought within this many rows of either end
_FOOTNOTE = re.compile(r"[(\[]?[0-9]{1,2}[.)\]]?")
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|average|mean) ?(:|\(.*\))?", re.IGNORECASE)


class SheetSurvey:
    """What the rows near both ends, and some between, look like. Rows are numbered within the survey.

    Attributes:
        cells, word: [row, column]: whether a cell is filled, and whether it is neither a value nor missing.
        blocks: A number for each row, which rises after every empty row.
        filled, typical: The number of filled cells in each row, and in a usual row.
        full: Whether each row has more than half the usual cells.
        typed: Whether each column holds mostly values: numbers, dates or booleans.
        values, strays: How many values, and how many words, each row has in the typed columns.
    """

    def __init__(self, grid: Grid, used: np.ndarray) -> None:
        n = len(used)
        ends = np.r_[np.arange(min(n, EDGE)), np.arange(max(n - EDGE, 0), n)]
        after_spaces = np.flatnonzero(np.diff(used) > 1)[:EDGE, None] + np.arange(1, 4)
        picks = np.unique(np.r_[ends, np.arange(0, n, n // EDGE + 1), after_spaces.ravel().clip(max=n - 1)])
        rows = used[picks]
        self.lines, self.widths = grid.lines[rows], grid.widths[rows]
        self.blocks = rows - picks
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
        self.values, self.strays = value[:, self.typed].sum(axis=1), self.word[:, self.typed].sum(axis=1)

    def first(self, row: int) -> str:
        return self.text[row, self.cells[row].argmax()]

    def recurring(self, row: int) -> int:
        """Return how many of a row's words are also elsewhere in their columns."""
        return int(((self.text == self.text[row]).sum(axis=0)[self.word[row]] > 1).sum())

    def is_prose(self, row: int) -> bool:
        return len(self.first(row).split()) > 2 or ":" in self.first(row)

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

    def counts_columns(self, row: int) -> bool:
        """Whether a row is 0, 1, 2, ... above fractions, as pandas heads an array."""
        cells = self.text[row, self.cells[row]].tolist()
        below = self.text[row + 1 : row + 6, self.cells[row]].ravel()
        fractions = len(below) > 0 and all("." in str(cell) for cell in below)
        return cells == positions(len(cells)) and (len(cells) > 3 or fractions)

    def is_short_header(self, row: int) -> bool:
        """Whether the row just above the data is a header with too few cells, and not a title."""
        adjacent = self.blocks[row] == self.blocks[row + 1]
        return bool(adjacent and not self.is_prose(row) and self.filled[row] > self.typed.any())

    def is_footer(self, row: int, start: int) -> bool:
        if _TOTAL.fullmatch(self.first(row)) and not self.recurring(row) and self.typed.any():
            return True
        last_block = self.blocks[row] > self.blocks[max(start, row - 10)]
        if self._is_footnote(row) and (last_block or self.strays[row]):
            return True
        # A last row with a label and no values is data, unless it is set apart or notes follow it directly.
        alone = row + 1 == len(self.lines) or self.blocks[row + 1] > self.blocks[row]
        shaped = self.widths[row] == self.widths[start] and not self.strays[row]
        if alone and shaped and not last_block and not self.is_prose(row):
            return False
        return self.is_aside(row, bool(last_block))

    def _is_footnote(self, row: int) -> bool:
        """Whether a row is a small number and a sentence, in a table that has more than such rows."""
        mark, *rest = self.text[row, self.cells[row]]
        sentence = len(rest) == 1 and len(rest[0].split()) > 1 and not self.recurring(row)
        return bool(sentence and _FOOTNOTE.fullmatch(mark) and (self.typical > 2 or self.strays[row]))

    def is_heading(self, row: int) -> bool:
        """Whether a row has words, and no values, in the typed columns."""
        return bool(self.strays[row] and not self.values[row])

    def second_table(self, start: int, stop: int, header: int | None) -> int | None:
        """Return the header of another table, if one starts just below an empty row."""
        for row in range(start + 1, stop - 1):
            spaced = self.blocks[row] > self.blocks[max(row - 3, start)]
            repeated = header is not None and (self.text[row] == self.text[header]).all()
            headed = self.is_heading(row) and self.filled[row] > 1 and not self.recurring(row)
            if spaced and headed and not repeated and self.values[row + 1]:
                return row
        return None

    def header(self) -> int | None:
        """Return the likeliest header at or above the first three consecutive rows of data, if any."""
        if not self.typed.any():
            lacks_corner = (self.filled == self.typical - 1) & ~self.cells[:, 0]
            row = int(((self.filled >= self.typical) | lacks_corner).argmax())
            return None if 2 * self.recurring(row) > self.filled[row] and len(self.lines) > 2 else row
        data = (self.values > 0) & (self.strays == 0) & self.full
        runs = np.flatnonzero(data[:-2] & data[1:-1] & data[2:])
        end = runs[0] if len(runs) else len(data) - 1 - int(data[::-1].argmax())
        rows = [row for row in range(min(end + 1, EDGE)) if self.full[row] and self._may_name(row, data)]
        return max(rows, key=self._merit, default=None)

    def _merit(self, row: int) -> tuple[int, ...]:
        """Prefer a row with no values, then the fullest, the last block, short names, and the topmost."""
        return not self.values[row], self.filled[row], self.blocks[row], not self.is_prose(row), -row

    def _may_name(self, row: int, data: np.ndarray) -> bool:
        if self.is_heading(row):
            return not (data[:row].any() and self.typed.sum() == 1 and self.recurring(row))
        if data[:row].any():
            return False
        if self.strays[row]:  # Words beside whole numbers, as in "land,2019,2020".
            numbers = self._numbers(row)
            return bool(self.strays[row] >= self.values[row] or not (numbers != np.round(numbers)).any())
        # Names can be dates, or numbers such as years and wavelengths.
        later = range(row + 1, min(row + 4, len(data)))
        if not later:
            return False
        if self.values[row] > 1 and not len(self._numbers(row)):
            return all(len(self._numbers(r)) == self.values[row] for r in later)
        return _are_labels(self._numbers(row)) and not any(_are_labels(self._numbers(r)) for r in later)

    def _numbers(self, row: int) -> np.ndarray:
        text = pl.Series(self.text[row, self.typed].tolist(), dtype=pl.String)
        return text.cast(float, strict=False).drop_nulls().to_numpy()


def _are_labels(numbers: np.ndarray) -> bool:
    """Whether numbers rise in equal steps, and are many or are years."""
    if len(numbers) < 2 or not np.isfinite(numbers).all():
        return False
    steps = np.diff(numbers)
    years = all(number in range(1900, 2100) for number in numbers[:6].tolist())
    return bool(steps[0] > 0 and np.allclose(steps, steps[0]) and (len(numbers) > 5 or years))
