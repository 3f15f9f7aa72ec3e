"""Samples too large to hold: a subsample decides the columns, and partitions are coded to match it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._progress import track
from .._report.text import quoted
from .._sources.file import approximate_values
from .._sources.frame import MAX_CATEGORIES, Frame, as_file
from .._sources.names import match_columns, select
from .._sources.pieces import Piece, joined
from .._sources.source import as_pieces
from .identifiers import numbers_rows
from .items.contents import Contents
from .load import exact_table
from .numeric import FILL_OR_IGNORE, numeric_columns, refuse_non_finite
from .round_off import RoundOff
from .schema import ABSENT, Schema, SchemaColumn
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
    round_off: RoundOff = field(default_factory=RoundOff, repr=False)
    finite: bool = False

    def load(self) -> np.ndarray:
        """The rows as float64 [row, column]. A category that no level names has code `len(levels)`."""
        frame = self.schema.gathered(self.piece.read())
        indices = self._indices(frame, self.schema.sources)
        values = self.schema.values(frame, indices, self.sample)
        self.round_off.merge(values)
        if self.finite:
            refuse_non_finite(values, frame, indices, FILL_OR_IGNORE)
        return values

    def table(self) -> Table:
        """The same rows with the fields of all this sample's columns."""
        frame = self.schema.gathered(self.piece.read())
        others = tuple(source for source in self.schema.others if source.indices[self.sample] != ABSENT)
        indices = self._indices(frame, (*self.schema.sources, *others))
        table = replace(self.schema, others=others).table(frame, indices, self.sample)
        self.round_off.merge(table.values)
        return table

    def _indices(self, frame: Frame, sources: Sequence[SchemaColumn]) -> list[int]:
        places = {name: j for j, name in enumerate(frame.names)}
        names = [self.names[source.indices[self.sample]] for source in sources]
        if absent := next((name for name in names if name not in places), None):
            raise InputError(
                f"Only some parts of {frame.label} have {quoted(absent)}. Give all the same columns."
            )
        return [places[name] for name in names]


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
    """Some rows of a piece, and what only all of them can show."""
    piece, rows = job
    frame = piece.read()
    numbering = (name for j, name in enumerate(frame.names) if frame.n_rows < 5 or numbers_rows(frame, j))
    vocabulary = {
        name: column.cast(str).unique().head(MAX_CATEGORIES + 1)
        for name, column in zip(frame.names, frame.columns, strict=True)
        if _may_be_words(column)
    }
    return replace(frame.take(rows), row_numbers=frozenset(numbering), vocabulary=vocabulary)


def _may_be_words(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return False
    head = column.drop_nulls().head(100)
    return column.dtype != head.cast(str).dtype or head.cast(float, strict=False).has_nulls()


def _subsample(pieces: Sequence[Piece], rows: np.ndarray, workers: Any = None) -> Frame:
    starts = _starts(pieces)
    shares = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    jobs = [(piece, share - start) for piece, share, start in zip(pieces, shares, starts, strict=False)]
    picks = workers.map(_pick, None, jobs) if workers else (_pick(None, job) for job in jobs)
    frames = []
    words: dict[str, Any] = {}
    for frame in track(picks, "Sampling rows", len(jobs)):
        for name, more in frame.vocabulary.items():
            known = words.setdefault(name, more.clear())
            if len(known) <= MAX_CATEGORIES:
                words[name] = known.append(more).unique()
        frames.append(replace(frame, vocabulary={}))
    numbering = frozenset.intersection(*(frame.row_numbers for frame in frames))
    return replace(
        joined(frames),
        row_numbers=numbering if starts[-1] >= 5 else frozenset(),
        vocabulary={
            name: some for name, some in words.items() if len(some) <= min(MAX_CATEGORIES, starts[-1] / 2)
        },
        notes=tuple(dict.fromkeys(note for frame in frames for note in frame.notes)),
    )


def _partitions(
    side: int, pieces: Sequence[Piece], frame: Frame, schema: Schema, round_off: RoundOff
) -> list[Partition]:
    spans = zip(_starts(pieces), pieces, strict=False)
    return [Partition(side, start, p.n_rows, p, frame.names, schema, round_off) for start, p in spans]


def open_stream(
    x: Any,
    y: Any,
    *,
    ignore: Any = (),
    include: Any = (),
    choose: Callable[[int, int, int], np.ndarray],
    workers: Any = None,
    contents: Contents | None = None,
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
    if contents:
        frames = contents.prepared(frames, ignore, include)
    sample, schema = exact_table(frames, ignore, include, None, contents)
    round_off = RoundOff.find(sample.values, sample.columns)
    round_off.merge(sample.values)
    partitions = [
        p for side in (0, 1) for p in _partitions(side, sides[side], frames[side], schema, round_off)
    ]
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
    partitions = Partitions(
        replace(p, finite=True) for p in _partitions(0, pieces, frame, schema, RoundOff())
    )
    partitions.notes = notes
    return [column.name for column in schema.columns], partitions
