"""How each column is coded, kept so that later rows are coded the same way."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from .._errors import InputError
from .cells import read_cells
from .coding import Coding, encode, with_levels
from .frame import Frame, flattened, listed
from .names import match_names
from .read import as_frame
from .table import Column, ColumnType, Table

_CACHED_ROWS = 4096  # so many rows of a matrix stay in the cache while its columns are filled


@dataclass(frozen=True)
class Source:
    """Where a column of the table lies in each sample, and how its cells were read there."""

    coding: Coding
    indices: tuple[int, ...]
    conventions: tuple[dict[str, str], ...]


@dataclass(frozen=True)
class Schema:
    """The source of each column of a table, and the types of all columns that its samples had."""

    sources: tuple[Source, ...]
    types: tuple[ColumnType, ...]
    named: bool  # false if the names are only positions

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(source.coding.column for source in self.sources)

    def encode(self, batch: Any, label: str = "the batch") -> Table:
        """Later rows as a table of these columns. Known categories keep their codes, and new ones follow."""
        frame = as_frame(batch, label)
        indices, sources = self._locate(frame), []
        for index, source in zip(indices, self.sources, strict=True):
            # What the user says of this file outranks what the first sample showed.
            known = {k: v for k, v in source.conventions[0].items() if not getattr(frame.file, k, None)}
            coding = source.coding
            if coding.column.kind == "category":
                coding = with_levels(coding, [read_cells(frame, index, known)])
            sources.append(Source(coding, (index,), (known,)))
        schema = replace(self, sources=tuple(sources))
        values = schema.values(frame, indices)
        return Table(schema.columns, values, (frame.n_rows,), types=self.types, notes=frame.notes)

    def _locate(self, frame: Frame) -> list[int]:
        if not (self.named and frame.named):
            if len(frame.names) != len(self.types):
                raise InputError(
                    f"{frame.label} has {len(frame.names):,} columns, and {len(self.types):,} are needed. "
                    "Give the same columns in the same order."
                )
            return [source.indices[0] for source in self.sources]
        names = [column.name for column in self.columns]
        pairs = match_names(names, frame.names)
        if absent := [name for j, name in enumerate(names) if j not in pairs]:
            raise InputError(f"{frame.label} lacks {listed(absent)}. It has {listed(frame.names, 20)}.")
        return list(pairs.values())

    def values(self, frame: Frame, indices: Sequence[int], sample: int = 0) -> np.ndarray:
        """Rows of one sample, whose columns lie at `indices`, as float64 [row, column]."""
        plain = [_is_plain(frame, j, source.coding) for j, source in zip(indices, self.sources, strict=True)]
        if frame.matrix is not None and all(plain):
            return flattened(frame.matrix).take(indices, axis=1).astype(np.float64, copy=False)
        columns = [
            frame.columns[j] if ready else encode(s.coding, read_cells(frame, j, s.conventions[sample]))
            for j, s, ready in zip(indices, self.sources, plain, strict=True)
        ]
        return fill_columns(np.empty((frame.n_rows, len(columns))), columns)

    def to_state(self) -> dict[str, Any]:
        """The schema as values that JSON can hold. Files keep these keys, so they must not change."""
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        sources = []
        for source in state["sources"]:
            coding = source["coding"]
            column = Column(**coding["column"] | {"levels": tuple(coding["column"]["levels"])})
            coding = Coding(**coding | {"column": column, "keys": tuple(coding["keys"])})
            sources.append(Source(coding, tuple(source["indices"]), tuple(source["conventions"])))
        return cls(tuple(sources), tuple(ColumnType(**entry) for entry in state["types"]), state["named"])


def _is_plain(frame: Frame, index: int, coding: Coding) -> bool:
    """Whether the stored values are already their own codes."""
    column = frame.columns[index]
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf" or frame.missing:
        return False
    return coding.column.kind == "number" and coding.precision in ("float64", column.dtype.name)


def fill_columns(matrix: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Copy columns into a matrix [row, column]."""
    for start in range(0, len(matrix), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        for j, column in enumerate(columns):
            matrix[rows, j] = column[rows]
    return matrix
