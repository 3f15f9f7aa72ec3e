"""Any number of samples as one set of typed columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._notes import Note

Kind = Literal["number", "date", "boolean", "category", "text", "vector", "image"]
ITEM_KINDS = "text", "vector", "image"  # their values are keys, as `items` describes
Role = Literal[
    "compared",
    "row_number",
    "identifier",
    "text",
    "period",  # dates that only say when each sample was taken
    "empty",
    "lone",  # some sample lacks it
]


@dataclass(frozen=True)
class ColumnType:
    """What one column was read as, and why it was left out if it was."""

    name: str
    kind: str
    left_out: str | None = None


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # a category's names by code, sorted so that codes ignore the row order
    origin: int = 0  # taken from numbers or seconds that float64 could not otherwise tell apart


@dataclass(frozen=True)
class Part:
    """One sample's cells of one column.

    Attributes:
        values: Coded as in `Table.values`.
        stored: "number", "boolean", "date", "text", "category", "vector" or "image", as it was held.
        text: The stripped cells as a Polars series, if they were stored as text. For images, their files.
        units: Each cell's unit, currency or percent sign as a Polars series, if any cell has one.
        unreadable: The cells that are not of the column's kind, if there are any. Their values are NaN.
        vectors: [row, place], in a column of vectors or images.
        repeats: If categories repeat much, a code from 0 for each cell. Cells with one code are the same.
    """

    values: np.ndarray
    stored: str = "number"
    text: Any = None
    units: Any = None
    unreadable: np.ndarray | None = None
    vectors: np.ndarray | None = None
    repeats: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Part":
        cells = (self.text, self.units, self.unreadable, self.vectors, self.repeats)
        return Part(self.values[rows], self.stored, *(None if each is None else each[rows] for each in cells))

    def condensed(self) -> tuple["Part", np.ndarray | None]:
        """Return a few cells that stand for all and each row's place among them, or else itself and None."""
        if self.repeats is None or (count := int(self.repeats.max(initial=0)) + 1) >= len(self.repeats):
            return self, None
        which, rows = self.repeats, np.zeros(count, np.intp)
        rows[which] = np.arange(len(which))  # A code that no row has stands for the first row again.
        return self.take(rows), which


@dataclass(frozen=True)
class Field:
    """A column that was not ignored, whether or not it is compared. A sample that lacks it has no part."""

    column: Column
    role: Role
    left_out: str | None
    parts: tuple[Part | None, ...]


@dataclass(frozen=True)
class Table:
    """The pooled rows, one sample after another, each in its original order.

    `values` is float64 [row, column], with NaN for missing. Numbers may be infinite. Dates are seconds
    since 1970, booleans 0 or 1, and categories codes into their `levels`. A text, a vector or an image is
    its size plus a hash.
    """

    columns: tuple[Column, ...]
    values: np.ndarray
    sizes: tuple[int, ...]  # the rows in each sample
    groups: np.ndarray | None = None  # a code from 0 for each row; one name has one code in all samples
    types: tuple[ColumnType, ...] = ()
    notes: tuple[Note, ...] = ()
    fields: tuple[Field, ...] = ()  # those of `columns` in their order, and then the rest
    subject: str | None = None  # the field that plainly names each row's subject, if the user named no groups

    @property
    def sample(self) -> np.ndarray:
        """Each row's sample, counted from 0."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def split(self, by_row: np.ndarray) -> list[np.ndarray]:
        """Cut an array that has one entry for each pooled row into each sample's part."""
        return np.split(by_row, np.cumsum(self.sizes)[:-1])

    def cut(self, sizes: Sequence[int]) -> Iterator["Table"]:
        """Cut a table of one sample into tables of these sizes, which share its memory."""
        for size, stop in zip(sizes, np.cumsum(sizes).tolist(), strict=True):
            rows = slice(stop - size, stop)
            fields = tuple(replace(f, parts=tuple(p and p.take(rows) for p in f.parts)) for f in self.fields)
            yield replace(self, values=self.values[rows], sizes=(size,), fields=fields)

    def take(self, *rows: np.ndarray) -> "Table":
        """Keep some `rows` of each sample, without their groups."""

        def parts(field: Field) -> tuple[Part | None, ...]:
            return tuple(part and part.take(kept) for part, kept in zip(field.parts, rows, strict=True))

        values = np.concatenate([own[kept] for own, kept in zip(self.split(self.values), rows, strict=True)])
        fields = tuple(replace(field, parts=parts(field)) for field in self.fields)
        return replace(self, values=values, sizes=tuple(map(len, rows)), groups=None, fields=fields)
