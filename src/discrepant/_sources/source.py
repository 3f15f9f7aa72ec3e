"""A table wherever it lies: in memory, or in files that are read piece by piece."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, Self, TypeVar

import numpy as np

from .._engine.workers import Threads, Workers
from .._errors import InputError, NoRowsError
from .._progress import track
from .addresses import is_plain, local_path
from .file import piece_reader, read_file
from .forks import usable_polars
from .frame import Fetched, File, Frame, as_file
from .memory import from_memory
from .names import lookup
from .pieces import ColumnReader, Piece, joined, places_in_piece, spans

T = TypeVar("T")
STREAM_ABOVE = 70_000_000  # values, which take 560 MB as float64
# Each piece has a cost for each column, which is slight in a long table. So that is streamed sooner.
_LONG_ROWS, _LONG_SHARE = 500_000, 0.3
_THIS_THREAD = Threads(1)


def opened(data: Any) -> Any:
    """Fetch the rows of an input that names more than a plain file, so that they are fetched only once."""
    file = as_file(data)
    if file is None or isinstance(file, Fetched):
        return data
    file = replace(file, path=local_path(file.path))
    return file if is_plain(file) else fetched(file, [file.path])


def fetched(file: File, addresses: Sequence[str], **selection: Any) -> Fetched:
    usable_polars()
    from .fetch import fetch

    return fetch(file, addresses, **selection)


def as_frame(data: Any, label: str) -> Frame:
    """Read any accepted input whole. `label` names it in messages, unless it is a file."""
    data = opened(data)
    if isinstance(data, Frame | Source):
        frame = data if isinstance(data, Frame) else data.frame()
    elif isinstance(data, Fetched):
        frame = joined([piece.read() for piece in data.pieces] or [Frame(str(data), [], [], 0)])
    else:
        file = as_file(data)
        frame = read_file(file) if file else from_memory(data, label)
    if frame.n_rows == 0:
        raise NoRowsError(f"{frame.label} has no rows. Give it at least two.")
    if not frame.names:
        raise InputError(f"{frame.label} has no columns. Give it at least one.")
    return frame


def should_stream(*inputs: Any) -> bool:
    """Whether the files among `inputs`, which have been `opened`, are together too large to hold."""
    shapes = list(map(_shape, filter(None, map(as_file, inputs))))
    share = _LONG_SHARE if sum(n_rows for n_rows, _ in shapes) > _LONG_ROWS else 1
    return sum(n_rows * width for n_rows, width in shapes) > share * STREAM_ABOVE


def _shape(file: File) -> tuple[int, int]:
    """Return the rows and the columns of a file, if it can be read in pieces."""
    if isinstance(file, Fetched):
        return sum(piece.n_rows for piece in file.pieces), file.width
    return reader.table_shape(file) if (reader := piece_reader(file)) else (0, 0)


def _cut(file: File) -> list[Piece]:
    if isinstance(file, Fetched):
        return list(file.pieces)
    return reader.cut(file) if (reader := piece_reader(file)) else []


@dataclass(frozen=True)
class Source:
    """The rows of one table, or some of them, as pieces that any worker can read.

    Attributes:
        head: The table's first rows, which show its columns. All its rows, unless it is streamed.
        pieces: The whole table. Sources that were taken from one table share this list.
        rows: The sorted positions in the table of the rows that this source has, or None for all.
        changes: Fields of `Frame` that differ from the table's, such as the title.
        workers: Who reads the pieces, if it is streamed.
    """

    head: Frame
    pieces: Sequence[Piece]
    streamed: bool = False
    rows: np.ndarray | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    workers: Workers = _THIS_THREAD

    @classmethod
    def of(
        cls, data: Any, label: str, workers: Workers = _THIS_THREAD, stream: bool | None = None
    ) -> "Source":
        """Open any accepted input. By default it is streamed if it is a large file."""
        if isinstance(data, Source):
            return replace(data, workers=workers)
        data = opened(data)
        stream = should_stream(data) if stream is None else stream
        file = as_file(data)
        if stream and file and (pieces := _cut(file)):
            first = pieces[0].read()
            return cls(first.take(np.arange(min(first.n_rows, 1))), pieces, True, workers=workers)
        frame = as_frame(data, label)
        parts = [frame]
        if stream:
            parts = [frame.take(np.arange(r.start, r.stop)) for r in spans(frame.n_rows, len(frame.names))]
        pieces = [Piece(part.n_rows, partial(as_frame, part, label)) for part in parts]
        return cls(parts[0], pieces, stream, workers=workers)

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.pieces) if self.rows is None else len(self.rows)

    @property
    def positions(self) -> np.ndarray:
        """Each row's position in the table."""
        return np.arange(self.n_rows) if self.rows is None else self.rows

    @property
    def title(self) -> str:
        return self.changes.get("title") or self.head.title or self.head.label

    def take(self, rows: np.ndarray, **changes: Any) -> Self:
        """Choose some sorted `rows` of this source, without reading any."""
        chosen = rows if self.rows is None else self.rows[rows]
        return replace(self, rows=chosen, changes={**self.changes, **changes})

    def held_if_small(self) -> "Source":
        """Read the rows now, if they are few enough that several passes over the files are not worth it."""
        if self.streamed and self.n_rows * len(self.head.names) > STREAM_ABOVE:
            return self
        return Source.of(self.frame(), self.head.label)

    def for_job(self) -> Self:
        """Keep only what a worker needs to read this source by itself."""
        kept = [(piece, rows) for piece, rows in self.selections() if rows is None or len(rows)]
        starts = np.cumsum([0, *(piece.n_rows for piece, _ in kept)])
        chosen = [rows + start for (_, rows), start in zip(kept, starts, strict=False) if rows is not None]
        rows = np.concatenate(chosen) if chosen else None
        return replace(self, pieces=[piece for piece, _ in kept], rows=rows, workers=_THIS_THREAD)

    def named_like(self, other: Frame) -> Self:
        """Give the columns the names of `other`, by position."""
        rename = partial(replace, names=other.names, named=other.named)
        pieces = [piece._replace(reader=partial(_then, piece.reader, rename)) for piece in self.pieces]
        return replace(self, head=rename(self.head), pieces=pieces)

    def without(self, name: str) -> Self:
        """Leave out a column, wherever the table has it."""
        pieces = [piece._replace(reader=ColumnReader(_read_without, piece, name)) for piece in self.pieces]
        return replace(self, head=_without(self.head, name), pieces=pieces)

    def selections(self) -> list[tuple[Piece, np.ndarray | None]]:
        """Each piece, with the positions within it of this source's rows, or None if it has them all."""
        if self.rows is None:
            return [(piece, None) for piece in self.pieces]
        starts = np.cumsum([0, *(piece.n_rows for piece in self.pieces)])[:-1]
        shares = np.split(self.rows, self.rows.searchsorted(starts[1:]))
        return [(piece, rows - start) for piece, rows, start in zip(self.pieces, shares, starts, strict=True)]

    def map(self, function: Callable[[Frame], T]) -> Iterator[T]:
        """Yield `function` of this source's rows in each piece. For a cluster, the function must pickle."""
        jobs = [(piece, rows) for piece, rows in self.selections() if rows is None or len(rows)]
        if not self.streamed:
            return (_apply(function, job) for job in jobs)
        return track(self.workers.map(_apply, function, jobs), "Reading rows", len(jobs))

    def frame(self, columns: Sequence[str] | None = None) -> Frame:
        """Read all the rows into memory: every column, or only those with these names."""
        pieces = self.pieces if columns is None else [piece.only(columns) for piece in self.pieces]
        frames = replace(self, pieces=pieces).map(partial(only_columns, columns))
        return replace(joined(list(frames)), **self.changes)


def _then(reader: Callable[[], Frame], change: Callable[[Frame], Frame]) -> Frame:
    return change(reader())


def _without(frame: Frame, name: str) -> Frame:
    places = lookup(name, frame.names)
    return only_columns(
        [other for j, other in enumerate(frame.names) if j not in places] if places else None, frame
    )


def _read_without(piece: Piece, name: str, names: Sequence[str] | None = None) -> Frame:
    return _without((piece if names is None else piece.only(names)).reader(), name)


def _apply(function: Callable[[Frame], T], job: tuple[Piece, np.ndarray | None]) -> T:
    piece, rows = job
    return function(piece.read() if rows is None else piece.read().take(rows))


def only_columns(names: Sequence[str] | None, frame: Frame) -> Frame:
    if names is None:
        return frame
    # A view of one column would keep its whole piece in memory.
    columns = [copy(frame.columns[j]) for j in places_in_piece(frame, names)]
    return replace(frame, names=list(names), columns=columns, matrix=None)


def by_table(sources: Sequence[Source]) -> list[list[Source]]:
    """Group consecutive sources that were taken from one table."""
    return [list(members) for _, members in groupby(sources, lambda source: id(source.pieces))]


def read_together(sources: Sequence[Source], read: Callable[[Source], Frame]) -> list[Frame]:
    """Apply `read` to each source, but pass only once over a table from which several were taken."""
    frames = []
    for members in by_table(sources):
        if len(members) == 1:
            frames.append(read(members[0]))
            continue
        rows = np.sort(np.concatenate([member.positions for member in members]))
        rows = rows[np.diff(rows, prepend=-1) > 0]  # np.unique hashes integers, which takes far longer.
        whole = read(replace(members[0], rows=rows, changes={}))
        frames += [replace(whole.take(rows.searchsorted(m.positions)), **m.changes) for m in members]
    return frames
