"""Samples too large to hold: a subsample decides the columns, and partitions are coded to match it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._progress import track
from .frame import Frame, as_file, quoted
from .identifiers import counts_rows
from .load import build_table
from .names import match_columns, select
from .numeric import FILL_OR_IGNORE, numeric_columns, refuse_non_finite
from .read import as_pieces
from .read.file import approximate_values
from .read.pieces import Piece, joined
from .schema import Schema
from .table import Table

STREAM_ABOVE = 70_000_000  # values, which take 560 MB as float64
_TYPING_VALUES = 2_000_000


@dataclass(frozen=True)
class Partition:
    """Consecutive rows of one sample. It pickles without its values, unless the sample was held in memory."""

    sample: int
    start: int
    n_rows: int
    piece: Piece = field(repr=False)
    names: Sequence[str] = field(repr=False)  # of all the sample's columns, to which the schema points
    schema: Schema = field(repr=False)
    finite: bool = False

    def load(self) -> np.ndarray:
        """The rows as float64 [row, column]. A category that the subsample lacks has code `len(levels)`."""
        frame = self.piece.read()
        indices = [source.indices[self.sample] for source in self.schema.sources]
        if frame.names != self.names:
            indices = [_position(frame, self.names[j]) for j in indices]
        values = self.schema.values(frame, indices, self.sample)
        if self.finite:
            refuse_non_finite(values, frame, indices, FILL_OR_IGNORE)
        return values


def _position(frame: Frame, name: str) -> int:
    if name not in frame.names:
        raise InputError(f"Only some parts of {frame.label} have {quoted(name)}. Give all the same columns.")
    return frame.names.index(name)


@dataclass(frozen=True)
class Stream:
    n_x: int
    n_y: int
    sample: Table
    partitions: list[Partition]


class Partitions(list[Partition]):
    """The partitions of one sample, and notes on how it was read."""

    notes: Sequence[Note] = ()


def should_stream(*sources: Any) -> bool:
    """Whether the files among `sources` are too large to hold."""
    return sum(approximate_values(file) for file in map(as_file, sources) if file) > STREAM_ABOVE


def _starts(pieces: Sequence[Piece]) -> list[int]:
    return [0, *np.cumsum([piece.n_rows for piece in pieces]).tolist()]


def _pick(_: None, job: tuple[Piece, np.ndarray]) -> Frame:
    piece, rows = job
    frame = piece.read()
    # A subsample of a row number is no longer consecutive, so it is recognised here.
    numbering = (name for j, name in enumerate(frame.names) if frame.n_rows < 5 or _counts(frame, j))
    return replace(frame.take(rows), row_numbers=frozenset(numbering))


def _counts(frame: Frame, index: int) -> bool:
    column = frame.columns[index]
    if not isinstance(column, np.ndarray):
        if column.head(1).cast(str).cast(int, strict=False).has_nulls():
            return False
        column = column.cast(str).cast(float, strict=False).to_numpy()
    return column.dtype.kind in "iuf" and counts_rows(column[:100] * 1.0) and counts_rows(column * 1.0)


def _subsample(pieces: Sequence[Piece], rows: np.ndarray, workers: Any = None) -> Frame:
    starts = _starts(pieces)
    shares = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    jobs = [(piece, share - start) for piece, share, start in zip(pieces, shares, starts, strict=False)]
    picks = workers.map(_pick, None, jobs) if workers else (_pick(None, job) for job in jobs)
    frames = list(track(picks, "Sampling rows", len(jobs)))
    numbering = frozenset.intersection(*(frame.row_numbers for frame in frames))
    notes = tuple(dict.fromkeys(note for frame in frames for note in frame.notes))
    return replace(joined(frames), row_numbers=numbering if starts[-1] >= 5 else frozenset(), notes=notes)


def _partitions(
    side: int, pieces: Sequence[Piece], frame: Frame, schema: Schema, finite: bool = False
) -> list[Partition]:
    spans = zip(_starts(pieces), pieces, strict=False)
    return [Partition(side, start, p.n_rows, p, frame.names, schema, finite) for start, p in spans]


def open_stream(
    x: Any,
    y: Any,
    *,
    ignore: Any = (),
    include: Any = (),
    choose: Callable[[int, int, int], np.ndarray],
    workers: Any = None,
) -> Stream:
    """Type two samples by the sorted pooled rows that `choose(n_x, n_y, width)` returns.

    `workers`, if given, read the pieces to find those rows.
    """
    sides = as_pieces(x, "x"), as_pieces(y, "y")
    n_x, n_y = (_starts(pieces)[-1] for pieces in sides)
    # Unknown names and mismatched columns should not wait for a pass over the files.
    heads = [pieces[0].read() for pieces in sides]
    _check_names(heads, ignore, include)
    rows = np.asarray(choose(n_x, n_y, len(heads[0].names)))
    del heads
    shares = rows[rows < n_x], rows[rows >= n_x] - n_x
    frames = [_subsample(pieces, share, workers) for pieces, share in zip(sides, shares, strict=True)]
    sample, schema = build_table(frames, ignore, include)
    partitions = [p for side in (0, 1) for p in _partitions(side, sides[side], frames[side], schema)]
    return Stream(n_x, n_y, sample, partitions)


def _check_names(frames: Sequence[Frame], ignore: Any, include: Any) -> None:
    match_columns(*frames)
    select(ignore, frames, "to ignore")
    select(include, frames, "to include")


def numeric_partitions(source: Any, *, ignore: Any = (), include: Any = ()) -> tuple[list[str], Partitions]:
    """The names and partitions of one sample's columns of numbers. Loading refuses what is not finite."""
    pieces = as_pieces(source, "x")
    n_rows = _starts(pieces)[-1]
    step = max(n_rows * len(pieces[0].read().names) // _TYPING_VALUES, 1)
    frame = _subsample(pieces, np.arange(0, n_rows, step))
    _, schema, notes = numeric_columns(frame, ignore, include)
    partitions = Partitions(_partitions(0, pieces, frame, schema, finite=True))
    partitions.notes = notes
    return [column.name for column in schema.columns], partitions
