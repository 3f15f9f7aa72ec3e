"""Reading each cell of one sample's column as a number and as a date, before the column has a kind.

Decimal marks and the order of dates can differ between files, so they are settled here, for each sample.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._report.text import quoted
from .._sources.frame import Frame
from .factorise import factorise
from .items.vectors import unpacked

_EXACT = 2**53  # float64 holds every integer up to here
# Text is read one distinct cell at a time if at least half of so many cells, spread over it, are repeats.
_PROBED_CELLS = 1024
_PROBE_STEP = 8  # the least; in a shorter column, finding the distinct cells costs more than it saves
_FLAGS = {
    "decimal": "--decimal point if a point marks decimals, or --decimal comma",
    "dates": "--dates dmy if the day comes first, or --dates mdy",
}


class Distinct(NamedTuple):
    """The distinct cells of a column, in the order in which they first appear."""

    cells: "Cells"
    which: np.ndarray  # each row's place among them


@dataclass
class Cells:
    """One column of one sample.

    Attributes:
        stored: "number", "boolean", "date", "text", "vector", "image", or "category" if the user says so.
        numbers, dates: Each cell read as such, with NaN where it is not one. None if no cell is.
        text: The stripped cells as a Polars series, if they were stored as text.
        remainder: The last digits of long integers, or the nanoseconds, that those floats cannot hold.
        units: Each number's unit, currency or percent sign as a Polars series, if any has one.
        conventions: The decimal mark and the order of dates that were used.
        doubts: For "number" and "date", why reading the column as that would be a guess.
        vectors: [row, dimension], if the cells are vectors or images.
        distinct: The distinct cells, if text repeats so much that it is quicker to work on those.
    """

    frame: Frame
    index: int
    stored: str
    present: np.ndarray
    numbers: np.ndarray | None = None
    dates: np.ndarray | None = None
    text: Any = None
    remainder: np.ndarray | None = None
    units: Any = None
    conventions: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    vectors: np.ndarray | None = None
    distinct: Distinct | None = None

    def holds(self, kind: str) -> np.ndarray:
        values = self.dates if kind == "date" else self.numbers
        return np.zeros(len(self.present), bool) if values is None else ~np.isnan(values)

    @property
    def percent(self) -> np.ndarray:
        if self.units is None:
            return np.zeros(len(self.present), bool)
        return (self.units == "%").fill_null(False).to_numpy()

    def words_like_missing(self) -> list[str]:
        """Return the distinct words, such as NA, that would be missing values among numbers."""
        if self.text is None or self.present.all():
            return []
        return sorted(word for word in self.text.filter(~self.present).unique() if word)

    def cite(self, row: int | np.integer) -> str:
        """Say where a cell is and what it holds, to open a message."""
        value = self.frame.columns[self.index][int(row)]
        return f"{self.frame.where(int(row), self.index)} holds {quoted(value)}"


def read_cells(
    frame: Frame, index: int, known: Mapping[str, str] | None = None, words: bool = False
) -> Cells:
    """Read one column. `known` holds the conventions that other rows of the same column have shown.

    If only its `words` are wanted, text is not searched for numbers and dates, which takes most of the time.
    """
    column = frame.columns[index]
    if not isinstance(column, np.ndarray) and column.dtype.is_nested():
        vectors, files = unpacked(column)
        stored, present = "vector" if files is None else "image", np.isfinite(vectors).all(axis=1)
        return Cells(frame, index, stored, present, text=files, vectors=vectors)
    if not isinstance(column, np.ndarray):
        if _repeats_much(column):
            return _read_repeats(frame, index, known, words)
        cells = _read_text(frame, index, known or {}, words)
    elif column.dtype.kind == "M":
        present = ~np.isnat(column)
        seconds = np.where(present, column.astype("M8[us]").astype(np.int64) / 1e6, np.nan)
        cells = Cells(frame, index, "date", present, dates=seconds)
        if column.dtype == "M8[ns]":
            cells.remainder = column.view(np.int64) % 1000 / 1e9
    else:
        numbers = column.astype(np.float64, copy=False)
        cells = Cells(
            frame, index, "boolean" if column.dtype == bool else "number", ~np.isnan(numbers), numbers
        )
    if cells.numbers is not None and has_long_integers(cells.numbers):
        cells.remainder = _lost_digits(column if cells.text is None else cells.text, cells.numbers)
    for word in frame.missing:
        with suppress(ValueError):  # a code such as -999 is missing however it is stored
            if cells.numbers is not None:
                cells.present = cells.present & (cells.numbers != float(word))
                cells.numbers = np.where(cells.present, cells.numbers, np.nan)
    return cells


def read_samples_cells(frames: Sequence[Frame], indices: Sequence[int]) -> list[Cells]:
    """Read one column of several samples. Many samples are first searched for numbers and dates together."""
    places = list(zip(frames, indices, strict=True))
    words = len(frames) > 2 and _are_words([frame.columns[j] for frame, j in places])
    return [read_cells(frame, j, words=words) for frame, j in places]


def _are_words(columns: Sequence[Any]) -> bool:
    """Whether all are columns of text in which no cell is a number or a date."""
    if any(isinstance(column, np.ndarray) or column.dtype.is_nested() for column in columns):
        return False
    import polars as pl

    from .._sources.spelling import is_value

    text = pl.concat([column.cast(pl.String) for column in columns])
    probes = text.head(_PROBED_CELLS), text.slice(_PROBED_CELLS)
    return not any(is_value(cells.unique().str.strip_chars()).any() for cells in probes)


def _repeats_much(column: Any) -> bool:
    """Whether a column of text mostly repeats. Plain numbers are quicker to read than to look up."""
    if len(column) < _PROBE_STEP * _PROBED_CELLS:
        return False
    probed = column.gather_every(len(column) // _PROBED_CELLS).cast(str)
    plain = probed.cast(float, strict=False).null_count() == probed.null_count()
    return bool(2 * probed.n_unique() <= len(probed) and not (plain and column.dtype == probed.dtype))


def _read_repeats(frame: Frame, index: int, known: Mapping[str, str] | None, words: bool) -> Cells:
    """Read each distinct cell of a column of text once, and give every row the reading of its cell."""
    column = frame.columns[index]
    firsts, which = factorise(column)
    # The other columns stay whole, since they may show how this file writes numbers and dates.
    columns = [*frame.columns[:index], column[firsts], *frame.columns[index + 1 :]]
    lines = firsts if frame.lines is None else frame.lines[firsts]
    cells = read_cells(replace(frame, columns=columns, lines=lines), index, known, words)
    by_cell = {name: getattr(cells, name) for name in ("present", "numbers", "dates", "remainder", "units")}
    by_row = {name: values[which] for name, values in by_cell.items() if values is not None}
    is_bare = cells.text.equals(columns[index], check_dtypes=True)
    by_row["text"] = column if is_bare else cells.text[which]
    return replace(cells, frame=frame, distinct=Distinct(cells, which), **by_row)


def has_long_integers(numbers: np.ndarray) -> bool:
    return bool(
        numbers.size and max(np.fmax.reduce(numbers, None), -float(np.fmin.reduce(numbers, None))) >= _EXACT
    )


def _lost_digits(column: Any, numbers: np.ndarray) -> np.ndarray | None:
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "f":
            return None
        low = column % 2**11  # the other 53 bits fit a float
        return ((column - low).astype(np.float64) - numbers) + low
    import polars as pl

    lost = column.cast(pl.Int128, strict=False) - pl.Series(numbers).cast(pl.Int128, strict=False)
    return lost.cast(pl.Float64).fill_null(0).to_numpy() if lost.is_not_null().any() else None


def without_units(cells: Cells) -> Cells:
    """Read the column again, with "12 kg" as 12."""
    if cells.text is None:
        return cells
    from .._sources.spelling import UNIT

    columns = list(cells.frame.columns)
    columns[cells.index] = cells.text.str.replace(f"([0-9]) ?{UNIT}$", "${1}")
    bare = read_cells(replace(cells.frame, columns=columns), cells.index, cells.conventions)
    units = cells.text.str.extract(f"[0-9] ?({UNIT})$")
    return replace(bare, frame=cells.frame, text=cells.text, units=units, distinct=None)


def _read_text(frame: Frame, index: int, known: Mapping[str, str], words: bool) -> Cells:
    import polars as pl

    from .._sources import spelling

    column = frame.columns[index]
    stored = "text" if column.dtype == pl.String else "category"
    text = column.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and not _may_mark_thousands(text):
        numbers = plain.to_numpy()
        conventions = {"decimal": "point"} if (numbers > np.floor(numbers)).any() else {}
        return Cells(frame, index, stored, ~np.isnan(numbers), numbers, text=text, conventions=conventions)

    text = text.str.strip_chars()
    present = ~spelling.is_missing(text, frame.missing)
    cells = Cells(frame, index, stored, present, text=text)
    if words or not text.str.contains("[0-9]").any():
        return cells
    values = text if present.all() else text.set(pl.Series(~present), None)
    plain = values.cast(pl.Float64, strict=False)
    if plain.null_count() == values.null_count() and not _may_mark_thousands(values):
        cells.numbers = plain.to_numpy()
        return cells
    cells.dates = spelling.read_iso_dates(values)
    if cells.dates is not None:
        cells.remainder = spelling.nanoseconds(values)
        return cells
    values = spelling.folded(values)
    cells.numbers = _settle(cells, spelling.read_numbers(values), "decimal", known)
    if cells.holds("number").any():
        signs = spelling.signs(text).set(pl.Series(~cells.holds("number")), None)
        cells.units = signs if signs.is_not_null().any() else None
    if (present & ~cells.holds("number")).any():
        cells.dates = _settle(cells, spelling.read_dates(values), "dates", known)
        cells.remainder = spelling.nanoseconds(values)
    return cells


def _may_mark_thousands(text: Any) -> bool:
    """Whether the cells have points, and each is placed as in 1.234."""
    pattern = r"^[+-]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"
    if not text.head(20).str.contains(pattern).all():
        return False
    return bool(text.str.contains(".", literal=True).any() and text.str.contains(pattern).all())


def _settle(cells: Cells, readings: Any, topic: str, known: Mapping[str, str]) -> np.ndarray:
    """Choose a convention by the column's own cells, then by the user's flag, then by the whole file."""
    frame, shown, ambiguous = cells.frame, readings.shown(), readings.ambiguous()
    choice = next(iter(shown)) if len(shown) == 1 else known.get(topic) or getattr(frame.file, topic, None)
    if choice is None and ambiguous.any():
        row = int(ambiguous.argmax())
        if not shown:
            choice = _file_shows(frame, topic) or _usual(frame, topic, cells.text.filter(ambiguous))
        if choice is None:
            remedy = f"Give {_FLAGS[topic]}." if frame.file else "Convert the column from text first."
            kind = "number" if topic == "decimal" else "date"
            cells.doubts[kind] = f"{cells.cite(row)}, which can be read as a {kind} in two ways. {remedy}"
    if choice:
        cells.conventions[topic] = choice
    return readings.values(choice)


def _file_shows(frame: Frame, topic: str) -> str | None:
    """Return the convention that cells anywhere in the sample require, if they agree on one."""
    from .._sources import spelling

    if topic not in frame.conventions:
        read = spelling.read_numbers if topic == "decimal" else spelling.read_dates
        shown: set[str] = set()
        for column in frame.columns:
            if not isinstance(column, np.ndarray) and not column.dtype.is_nested():
                text = spelling.folded(column.unique().cast(str).str.strip_chars())
                readings = read(text)
                # A column of words says nothing about how values are written.
                if 2 * np.isnan(readings.values())[~spelling.is_missing(text)].sum() < len(text):
                    shown |= readings.shown()
        if frame.origin == "excel" and "comma" in shown:
            shown = {"comma"}  # the points are from cells that are stored as numbers
        frame.conventions[topic] = shown
    return next(iter(frame.conventions[topic])) if len(frame.conventions[topic]) == 1 else None


def _usual(frame: Frame, topic: str, ambiguous: Any) -> str | None:
    """Return the reading that nearly everyone means: 1.234 is a decimal, and 03.04.2020 has the day first."""
    if not ambiguous.str.contains(r"^[^,/]*[0-9]\.[0-9][^,/]*$").all():
        return None
    if topic == "dates":
        return "dmy" if ambiguous.str.contains(r"^[0-9]+\.").all() else None
    # Files with semicolons come from countries where 1.234 may mean 1234.
    return None if frame.separator == ";" or frame.conventions[topic] else "point"


def vocabulary_of(cells: Cells) -> Cells | None:
    """The column's distinct words in all rows, if these cells are only some."""
    name = cells.frame.names[cells.index]
    words = cells.frame.vocabulary.get(name)
    if words is None:
        return None
    return read_cells(replace(cells.frame, names=[name], columns=[words], lines=None, conventions={}), 0)
