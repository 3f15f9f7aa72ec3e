"""One table as several samples, by the values of one of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed, quoted
from .._sources.frame import Frame
from .._sources.names import lookup, unknown_column
from .._sources.source import as_frame
from .cells import read_cells
from .coding import encode
from .identifiers import numbers_rows
from .kinds import decide


@dataclass(frozen=True)
class Split:
    frame: Frame
    name: str  # as the table spells it
    codes: np.ndarray  # each row's level, or NaN
    levels: Sequence[str]

    @classmethod
    def of(cls, source: Any, name: Any) -> "Split":
        frame = as_frame(source, "the table")
        found = lookup(name, frame.names)
        if len(found) != 1:
            raise unknown_column(name, frame.names, "to split by")
        name, cells = frame.names[found[0]], read_cells(frame, found[0])
        coding, _ = decide(name, [cells], category=True)
        return cls(frame, name, encode(coding, cells).values, coding.column.levels)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[~np.isnan(self.codes)].astype(np.int64), minlength=len(self.levels))

    def frames(self, chosen: Sequence[int], otherwise: str) -> list[Frame]:
        """The rows of each `chosen` level. `otherwise` says what the column is in the other rows."""
        frame, notes = self.frame, self.frame.notes
        others = int((~np.isin(self.codes, chosen)).sum())
        if others:
            note = f"Left out {others:,} of {frame.n_rows:,} rows, where {quoted(self.name)} is {otherwise}."
            notes += (Note(note, "left_out"),)
        # Cutting rows out makes a row number skip, so it is recognised first.
        row_numbers = frozenset(other for j, other in enumerate(frame.names) if numbers_rows(frame, j))
        whole = replace(frame, notes=notes, row_numbers=row_numbers)
        return [
            replace(
                whole.take(np.flatnonzero(self.codes == code)), title=f"{self.name} = {self.levels[code]}"
            )
            for code in chosen
        ]

    def labels(self, labels: Any, chosen: Sequence[int]) -> Frame:
        """One label for each row of the table, in the order of `frames`."""
        frame = as_frame(labels, "groups")
        if frame.n_rows != len(self.codes):
            raise InputError(
                f"groups needs one label for each of the {len(self.codes):,} rows, and has {frame.n_rows:,}."
            )
        return frame.take(np.concatenate([np.flatnonzero(self.codes == code) for code in chosen]))

    def two(self, wanted: Sequence[str] = ()) -> list[Frame]:
        """The rows that have the two `wanted` values, which need no naming if there are no others."""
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
        return self.frames(chosen, "neither value")

    def _level(self, value: str) -> int:
        found = lookup(value, self.levels) or lookup(value.removesuffix(".0"), self.levels)
        if len(found) != 1:
            raise InputError(
                f"No row has {quoted(value)} in column {quoted(self.name)}. "
                f"Its values are {listed(self.levels, 20)}."
            )
        return found[0]
