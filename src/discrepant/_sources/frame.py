"""One sample as it was stored, before its columns have types."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import quoted, without_secrets

MAX_COLUMNS = 200_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_CATEGORIES = 100_000
NO_SEPARATOR = "\n"  # each line is one text
ANSWERS = ("none", "NONE", "nil", "Nil")  # among categories these are not missing, unlike Python's None
IMAGE, IMAGE_FILE = "image", "file"  # columns of a folder of images
# How a text starts if a spreadsheet would run it, or if it looks like such a text behind an apostrophe.
FORMULA = r"'*(?:\s*[=+@-]|[\t\r])"


@dataclass(frozen=True)
class File:
    """A path, an address or "-" for standard input, and how to read it. `discrepant.read` makes one."""

    path: str
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: int = 0
    decimal: str | None = None  # "point" or "comma"
    dates: str | None = None  # "dmy" or "mdy"
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    selection: str | None = None  # the table, the query or the condition, in words for a report
    members: tuple[str, ...] = ()  # the paths of a list, which `path` then joins

    @property
    def absolute(self) -> str:
        return os.path.abspath(os.path.expanduser(self.path))

    def __str__(self) -> str:
        name = "standard input" if self.path == "-" else without_secrets(self.path)
        part = " ".join(filter(None, (self.sheet, self.selection)))
        return f"{name} [{part}]" if part else name


@dataclass(frozen=True)
class Fetched(File):
    """Rows that were read once, and wait on disk as `pieces`. The path only names them."""

    pieces: tuple[Any, ...] = field(default=(), repr=False)
    width: int = field(default=0, repr=False)


def as_file(source: Any) -> File | None:
    """Return the file that `source` names, or None if it is data."""
    if isinstance(source, str | os.PathLike):
        return File(os.fsdecode(source))
    return source if isinstance(source, File) else None


@dataclass(frozen=True)
class Frame:
    """Columns of equal length: NumPy arrays of numbers, booleans or datetime64, or else Polars series.

    Attributes:
        label: What messages call the sample.
        named: False if the names are only positions.
        origin: The format or library that it came from.
        lines: The line or row number by which the user knows each row, if that is not its position.
        matrix: All the columns at once, where they came as one array of numbers. It may have further axes.
        title: What a report calls the sample, if it is a part of what `label` names.
        row_numbers: The columns that numbered the rows of a table from which this one was cut.
        vocabulary: The distinct cells of each column of repeated words in that table, as a Polars series.
        guessed_encoding: The bytes were not Unicode, and nobody said what they were.
        separator: What divided the fields, if the sample was delimited text.
        lists: The columns that were lists of numbers, and are here as name[0], name[1] and so on.
        zones: The time zone of each column of datetime64 that has one. Its values are in UTC.
        conventions: A cache of the decimal marks and the orders of dates that the whole sample shows.
    """

    label: str
    names: Sequence[str]
    columns: Any
    n_rows: int
    named: bool = True
    origin: str = "array"
    file: File | None = None
    lines: np.ndarray | None = None
    line_word: str = "row"
    matrix: np.ndarray | None = None
    title: str | None = None
    row_numbers: frozenset[str] = frozenset()
    notes: tuple[Note, ...] = ()
    vocabulary: dict[str, Any] = field(default_factory=dict)
    guessed_encoding: bool = False
    separator: str | None = None
    conventions: dict[str, set[str]] = field(default_factory=dict)
    lists: frozenset[str] = frozenset()
    zones: dict[str, str] = field(default_factory=dict)

    def where(self, row: int, column: int) -> str:
        number = row if self.lines is None else self.lines[row]
        name = quoted(self.names[column]) if self.named else column
        return f"{self.label}, {self.line_word} {number}, column {name}"

    @property
    def missing(self) -> tuple[str, ...]:
        """What the user has said to read as a missing value."""
        return self.file.missing if self.file else ()

    @property
    def typed(self) -> bool:
        """Whether the format has a missing value of its own, so that the text "NA" is text."""
        return self.origin not in ("text", "lines", "excel")

    def take(self, rows: np.ndarray) -> "Frame":
        lines = rows if self.lines is None else self.lines[rows]
        matrix = None if self.matrix is None else self.matrix[rows]
        columns = [c[rows] for c in self.columns] if matrix is None else flattened(matrix).T
        return replace(self, columns=columns, n_rows=len(rows), lines=lines, matrix=matrix)


def sample_labels(count: int) -> list[str]:
    return ["x", "y"][:count] if count <= 2 else [f"sample {number + 1}" for number in range(count)]


def reading_note(text: str) -> Note:
    return Note(text, "reading")


def flattened(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def positions(count: int) -> list[str]:
    return list(map(str, range(count)))


def check_width(label: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{label} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give one row for each observation, or fewer columns."
        )
