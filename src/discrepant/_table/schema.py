"""How each column is coded, kept so that later rows are coded the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._errors import InputError
from .._report.text import listed
from .._sources.frame import Frame, flattened
from .._sources.names import by_name, match_names
from .._sources.parquet import with_path_columns
from .._sources.source import as_frame
from .cells import Cells, read_cells, vocabulary_of
from .coding import Coding, encode, with_levels
from .identifiers import numbers_rows
from .items.vectors import gathered
from .table import Column, ColumnType, Field, Part, Role, Table

ABSENT = -1  # in place of the index of a column that a sample lacks
_CACHED_ROWS, _CACHED_COLUMNS = 2048, 32  # a tile that stays in the cache while it is transposed


@dataclass(frozen=True)
class SchemaColumn:
    """Where a column lies in each sample, how its cells were read there, and why it is left out if it is."""

    coding: Coding
    indices: tuple[int, ...]
    conventions: tuple[dict[str, str], ...]
    role: Role = "compared"
    left_out: str | None = None

    def read(self, frame: Frame, index: int, sample: int = 0) -> Part:
        if _is_plain(frame, index, self.coding):
            return Part(frame.columns[index].astype(np.float64, copy=False))
        # A code such as -999, which the user has called missing, is matched by its value.
        words = self.coding.column.kind in ("category", "text") and not (
            self.coding.by_value or frame.missing
        )
        return encode(self.coding, read_cells(frame, index, self.conventions[sample], words))

    def field(self, parts: Sequence[Part | None]) -> Field:
        return Field(self.coding.column, self.role, self.left_out, tuple(parts))


def lone_source(name: str, frames: Sequence[Frame], indices: Sequence[int], reason: str) -> SchemaColumn:
    """Describe a column that some sample lacks. It is not compared, so nothing in it may stop the run."""
    held = [(frame, j) for frame, j in zip(frames, indices, strict=True) if j != ABSENT]
    numeric = all(isinstance(f.columns[j], np.ndarray) and f.columns[j].dtype.kind in "biuf" for f, j in held)
    role: Role = "row_number" if all(numbers_rows(frame, j) for frame, j in held) else "lone"
    coding = Coding(Column(name, "number" if numeric else "text"), lenient=True)
    return SchemaColumn(coding, tuple(indices), ({},) * len(frames), role, reason)


@dataclass(frozen=True)
class Schema:
    """The source of each column of a table, and of each that is left out but not ignored.

    Saved files hold the names of its fields and of its parts' fields, so those must not change.
    """

    sources: tuple[SchemaColumn, ...]
    others: tuple[SchemaColumn, ...]
    types: tuple[ColumnType, ...]
    named: bool  # false if the names are only positions

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(source.coding.column for source in self.sources)

    def vectors(self, frame: Frame) -> list[str]:
        """Name the frame's columns that this schema reads as vectors or images, or ignores as a whole."""
        unread = {column.name for column in self.types if column.kind == "unread"} & frame.lists
        return sorted(
            unread.union(s.coding.column.name for s in (*self.sources, *self.others) if s.coding.width)
        )

    def gathered(self, frame: Frame) -> Frame:
        """Give later rows this schema's shape: lists as vectors, and a partition's key as a column."""
        frame = with_path_columns(frame, (s.coding.column.name for s in (*self.sources, *self.others)))
        return gathered(frame, self.vectors(frame))

    def encode(self, batch: Any, label: str = "the batch", *, lenient: bool = False) -> Table:
        """Code later rows as a table of these columns. Known categories keep their codes.

        If `lenient`, a column that is gone and a cell of another kind are missing values and no error, and
        the table's fields say so. A new column then has a field too.
        """
        frame = self.gathered(as_frame(batch, label))
        schema = self.adapted(frame, lenient=lenient)
        indices = [source.indices[0] for source in (*schema.sources, *schema.others)]
        return sharing_values(schema.table(frame, indices))

    def fields_only(self, frame: Frame) -> Table:
        """Code later rows leniently, as a table without `values`, which is quicker for work by column."""
        frame, cells = self.gathered(frame), dict[int, Cells]()
        schema, fields = self.adapted(frame, lenient=True, read=cells), []
        for source in (*schema.sources, *schema.others):
            if (j := source.indices[0]) in cells:
                fields.append(source.field([encode(source.coding, cells.pop(j))]))
            else:
                fields.append(source.field([None if j == ABSENT else source.read(frame, j)]))
        return Table(schema.columns, np.empty((frame.n_rows, 0)), (frame.n_rows,), fields=tuple(fields))

    def adapted(self, frame: Frame, *, lenient: bool, read: dict[int, Cells] | None = None) -> Self:
        """Return the schema of later rows: where their columns lie, and the categories that they add.

        `read` gains the cells that were read to learn this, by their column's place.
        """
        places = self.places(frame)
        if not lenient and (absent := [c.name for c in self.columns if c.name not in places]):
            raise InputError(f"{frame.label} lacks {listed(absent)}. It has {listed(frame.names, 20)}.")

        def adapt(source: SchemaColumn) -> SchemaColumn:
            coding = replace(source.coding, lenient=lenient or source.role != "compared")
            index = places.get(coding.column.name, ABSENT)
            # What the user says of this file outranks what the first sample showed.
            known = {k: v for k, v in source.conventions[0].items() if not getattr(frame.file, k, None)}
            if coding.column.kind == "category" and index != ABSENT:
                cells = read_cells(frame, index, known)
                coding = with_levels(coding, [cells, *filter(None, [vocabulary_of(cells)])])
                if read is not None:
                    read[index] = cells
            return replace(source, coding=coding, indices=(index,), conventions=(known,))

        sources, others = tuple(map(adapt, self.sources)), []
        if lenient:
            others = list(map(adapt, self.others))
            for j in sorted(set(range(len(frame.names))) - set(places.values())):
                others.append(lone_source(frame.names[j], [frame], [j], f"only {frame.label} has it"))
        return replace(self, sources=sources, others=tuple(others))

    def places(self, frame: Frame) -> dict[str, int]:
        """Return where the frame holds each known column that it has."""
        names = [column.name for column in self.types]
        if by_name(names, self.named, frame.names, frame.named):
            return {names[i]: j for i, j in match_names(names, frame.names).items()}
        if len(frame.names) != len(names):
            raise InputError(
                f"{frame.label} has {len(frame.names):,} columns, and {len(names):,} are needed. "
                "Give the same columns in the same order."
            )
        return {name: j for j, name in enumerate(names)}

    def values(self, frame: Frame, indices: Sequence[int], sample: int = 0) -> np.ndarray:
        """Code one sample's rows as float64 [row, column]. `indices` are the places of `sources` in it."""
        places = list(zip(self.sources, indices, strict=True))
        if frame.matrix is not None and all(_is_plain(frame, j, source.coding) for source, j in places):
            return flattened(frame.matrix).take(indices, axis=1).astype(np.float64, copy=False)
        columns = [source.read(frame, j, sample).values for source, j in places]
        return fill_columns(np.empty((frame.n_rows, len(columns))), columns)

    def table(self, frame: Frame, indices: Sequence[int], sample: int = 0) -> Table:
        """Code one sample's rows as a table. `indices` are the places of `sources`, and then of `others`."""
        sources = (*self.sources, *self.others)
        places = zip(sources, indices, strict=True)
        parts = [None if j == ABSENT else source.read(frame, j, sample) for source, j in places]
        gone = np.full(frame.n_rows, np.nan)
        columns = [part.values if part else gone for part in parts[: len(self.sources)]]
        values = fill_columns(np.empty((frame.n_rows, len(columns))), columns)
        fields = [source.field([part]) for source, part in zip(sources, parts, strict=True)]
        return Table(self.columns, values, (frame.n_rows,), None, self.types, frame.notes, tuple(fields))


def _is_plain(frame: Frame, index: int, coding: Coding) -> bool:
    """Whether the stored values are already their own codes."""
    column = frame.columns[index]
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf" or frame.missing:
        return False
    exact = coding.precision == "float64" or coding.precision == column.dtype
    return coding.column.kind == "number" and exact and not coding.column.origin


def sharing_values(table: Table) -> Table:
    """Make the compared fields views of the table's values, so that no column is held twice."""
    fields, samples = list(table.fields), table.split(table.values)
    for j in range(len(table.columns)):
        pairs = zip(fields[j].parts, samples, strict=True)
        parts = tuple(part and replace(part, values=rows[:, j]) for part, rows in pairs)
        fields[j] = Field(fields[j].column, "compared", None, parts)
    return replace(table, fields=tuple(fields))


def fill_columns(matrix: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Copy columns into a matrix [row, column]."""
    for start in range(0, len(matrix), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        for j in range(0, len(columns), _CACHED_COLUMNS):
            tile = np.array([column[rows] for column in columns[j : j + _CACHED_COLUMNS]], matrix.dtype)
            matrix[rows, j : j + _CACHED_COLUMNS] = tile.T
    return matrix
