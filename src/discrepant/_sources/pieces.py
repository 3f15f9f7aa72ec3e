"""A sample as pieces that can each be read alone, by any process that sees the same path."""

import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import InputError
from .._report.text import listed
from .arrow import polars_columns
from .forks import usable_polars
from .frame import Frame
from .local import explaining
from .widening import stacked

PIECE_VALUES = 2**21  # 16 MB as float64, and several times that while it is text


class Stamp(NamedTuple):
    """What shows that a file is still the one that was first seen."""

    path: str
    size: int
    modified: int
    host: str

    @classmethod
    def of(cls, path: str) -> Self:
        status = os.stat(path)
        return cls(path, status.st_size, status.st_mtime_ns, platform.node())

    def check(self) -> None:
        with explaining(self.path):
            now = self.of(self.path)
        # Another machine may hold its own copy, made at another time.
        if now.size != self.size or (now.host == self.host and now.modified != self.modified):
            raise changed(self.path)


class ColumnReader(partial[Frame]):
    """A reader that takes the `names` of the columns that are wanted, and may then skip the others."""


class Piece(NamedTuple):
    n_rows: int
    reader: Callable[[], Frame]  # it must pickle
    stamp: Stamp | None = None

    def read(self) -> Frame:
        try:
            frame = self.reader()
        finally:
            # A change explains a failure to read better than that failure does.
            if self.stamp:
                self.stamp.check()
        if frame.n_rows != self.n_rows:
            raise changed(frame.label)
        return frame

    def only(self, names: Sequence[str]) -> Self:
        """Return a piece that has at least these columns, and is quicker to read if the format allows."""
        if not isinstance(self.reader, ColumnReader):
            return self
        return self._replace(reader=ColumnReader(self.reader, names=names))


def changed(label: object) -> InputError:
    return InputError(f"{label} changed while it was being read. Run again once it is complete.")


def spans(n_rows: int, width: int) -> list[range]:
    """The rows of each piece."""
    step = max(PIECE_VALUES // max(width, 1), 1)
    return [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def aligned_spans(sizes: Sequence[int], width: int) -> list[range]:
    """The rows of each piece, for a table that is stored in blocks of these `sizes`.

    Small blocks are joined and large ones are cut evenly, so that no piece has a part of two blocks.
    """
    step, runs = max(PIECE_VALUES // max(width, 1), 1), [0]
    for size in sizes:
        if runs[-1] + size > step:
            runs.append(0)
        runs[-1] += size
    edges = [0]
    for size in filter(None, runs):
        start, count = edges[-1], max(round(size / step), 1)
        edges += [start + size * (k + 1) // count for k in range(count)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def places_in_piece(frame: Frame, names: Sequence[str]) -> list[int]:
    """Find columns of a table in one of its pieces, whose columns may be in another order."""
    places = {name: j for j, name in enumerate(frame.names)}
    if absent := [name for name in names if name not in places]:
        raise InputError(f"Only some parts of {frame.label} have {listed(absent)}. Give all the same.")
    return [places[name] for name in names]


def joined(frames: list[Frame]) -> Frame:
    """Pieces of one table, one below the other."""
    frames = [frame for frame in frames if frame.n_rows] or frames[:1]
    first = frames[0]
    if len(frames) == 1:
        return first
    names = list(dict.fromkeys(name for frame in frames for name in frame.names))
    ordered = ([frame.columns[j] for j in places_in_piece(frame, names)] for frame in frames)
    columns = list(map(_chained, zip(*ordered, strict=True)))
    lines = None if first.lines is None else np.concatenate([f.lines for f in frames if f.lines is not None])
    notes = tuple(dict.fromkeys(note for frame in frames for note in frame.notes))
    guessed = any(frame.guessed_encoding for frame in frames)
    n_rows = sum(frame.n_rows for frame in frames)
    whole = replace(first, columns=columns, n_rows=n_rows, lines=lines, matrix=None)
    return replace(whole, guessed_encoding=guessed, notes=notes)


def _chained(parts: Sequence[Any]) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts) and len({part.dtype for part in parts}) == 1:
        return np.concatenate(parts)
    ((_, column),) = polars_columns("", stacked(list(map(usable_polars().Series, parts))), "")
    return column
