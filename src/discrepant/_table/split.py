"""One table as several samples, by the values of one of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._engine.workers import Workers
from .._errors import InputError
from .._notes import Note
from .._report.text import listed, quoted
from .._sources.frame import Frame
from .._sources.names import lookup, one_column
from .._sources.source import Source, as_frame
from .cells import read_cells
from .coding import encode
from .identifiers import numbers_rows
from .kinds import decide
from .roles import is_column_name


@dataclass(frozen=True)
class Split:
    source: Source
    name: str  # as the table spells it
    codes: np.ndarray  # each row's level, or NaN
    levels: Sequence[str]
    notes: tuple[Note, ...]  # on how the table was read

    @classmethod
    def of(cls, table: Any, name: Any, workers: Workers) -> Self:
        source = Source.of(table, "the table", workers)
        name = one_column(name, source.head, "to split by")
        column = source.frame([name])
        cells = read_cells(column, 0)
        coding, _ = decide(name, [cells], category=True)
        return cls(source, name, encode(coding, cells).values, coding.column.levels, column.notes)

    def counts(self, copies: np.ndarray | None = None) -> np.ndarray:
        """Return the rows of each level, where each row may stand for several `copies`."""
        codes = np.nan_to_num(self.codes, nan=-1).astype(np.int64)
        return np.bincount(codes + 1, copies, len(self.levels) + 1)[1:]

    def sources(self, chosen: Sequence[int], otherwise: str) -> list[Source]:
        """Return the rows of each `chosen` level. `otherwise` says what the column is in the other rows."""
        notes, head = self.notes, self.source.head
        rows = [np.flatnonzero(self.codes == code) for code in chosen]
        if others := len(self.codes) - sum(map(len, rows)):
            note = (
                f"Left out {others:,} of {len(self.codes):,} rows, where {quoted(self.name)} is {otherwise}."
            )
            notes += (Note(note, "left_out"),)
        changes: dict[str, Any] = {"notes": notes}
        if not self.source.streamed:
            # Cutting rows out makes a row number skip, so it is recognised first, as streaming does anyway.
            changes["row_numbers"] = frozenset(n for j, n in enumerate(head.names) if numbers_rows(head, j))
        return [
            self.source.take(some, title=f"{self.name} = {self.levels[code]}", **changes)
            for code, some in zip(chosen, rows, strict=True)
        ]

    def labels(self, labels: Any, chosen: Sequence[int]) -> Frame:
        """Put one label for each row of the table into the order of `sources`."""
        frame = as_frame(labels, "groups")
        if frame.n_rows != len(self.codes):
            raise InputError(
                f"groups needs one label for each of the {len(self.codes):,} rows, and has {frame.n_rows:,}."
            )
        return frame.take(np.concatenate([np.flatnonzero(self.codes == code) for code in chosen]))

    def by_source(self, numbers: Any, sources: Sequence[Source], name: str) -> Any:
        """Cut an array of one number for each row into those of the `sources`. A column's name is kept."""
        if numbers is None or is_column_name(numbers):
            return numbers
        frame = as_frame(numbers, name)
        if frame.n_rows != len(self.codes):
            raise InputError(
                f"{name} needs one number for each of the {len(self.codes):,} rows, and has {frame.n_rows:,}."
            )
        return [frame.take(source.positions) for source in sources]

    def two(self, wanted: Sequence[str] = ()) -> list[Source]:
        """Return the rows that have the two `wanted` values, which need no naming if there are no others."""
        name, levels = quoted(self.name), self.levels
        if not wanted and len(levels) != 2:
            remedy = f"Name two of them, as in --by {name} A B" if levels[1:] else "Choose another column"
            raise InputError(
                f"Column {name} must have two values, but has {listed(levels) or 'none'}. {remedy}."
            )
        chosen = [self._level(value) for value in wanted] or [0, 1]
        if chosen[0] == chosen[1]:
            raise InputError(
                f"Both samples would be the rows with {quoted(levels[chosen[0]])}. Name two values."
            )
        return self.sources(chosen, "neither value")

    def _level(self, value: str) -> int:
        found = lookup(value, self.levels) or lookup(value.removesuffix(".0"), self.levels)
        if len(found) != 1:
            raise InputError(
                f"No row has {quoted(value)} in column {quoted(self.name)}. "
                f"Its values are {listed(self.levels, 20)}."
            )
        return found[0]
