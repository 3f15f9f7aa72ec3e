"""Tables in which each row stands for several equal rows. They are read as the repeated rows themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import quoted
from .._sources import pieces
from .._sources.frame import Frame
from .._sources.pieces import Piece, spans
from .._sources.source import Source, read_together
from .stream import HeldSample, Partition, Portion
from .table import Field, Table
from .weights import read_weights

MOST_ROWS = 10**9 - 1
_COUNT_NAMES = {"n", "count", "counts", "cnt", "freq", "frequency", "len", "n_rows", "count(*)"}
_SEARCHED_ROWS = 100_000
_MOST_HELD_VALUES = 50_000_000


def read_counts(given: Any, sources: Sequence[Source]) -> list[np.ndarray]:
    counts = read_weights(given, sources, "count")
    if (total := sum(map(np.sum, counts))) > MOST_ROWS:
        raise InputError(
            f"The counts add up to {total:.3g} rows, and must stay below a billion. "
            "If they are survey weights, give weights= (--weights)."
        )
    return [count.astype(np.int64) for count in counts]


@dataclass(frozen=True)
class Counted:
    """One sample as it was given. Indexing turns numbers of repeated rows into positions in its table."""

    frame: Frame
    counts: np.ndarray
    stops: np.ndarray  # where each row's copies end
    positions: np.ndarray

    @classmethod
    def read(cls, given: Any, sources: Sequence[Source]) -> list[Self]:
        frames, counts = read_together(sources, Source.frame), read_counts(given, sources)
        return [
            cls(replace(frame, row_numbers=frozenset()), count, count.cumsum(), source.positions)
            for frame, count, source in zip(frames, counts, sources, strict=True)
        ]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.positions[self.stops.searchsorted(rows, "right")]

    def repeated(self, span: range) -> Frame:
        return self.frame.take(self.stops.searchsorted(np.arange(span.start, span.stop), "right"))

    def values(self, partitions: Sequence[Partition | HeldSample], sample: int) -> np.ndarray:
        """Return the values of the rows as given, coded as the `partitions` of their copies are."""
        like = next(partition for partition in partitions if partition.portions[0].sample == sample)
        assert isinstance(like, Partition)
        piece = Piece(self.frame.n_rows, partial(replace, self.frame))
        ((_, table),) = replace(like, piece=piece, portions=[Portion(sample, 0, None, sample)]).tables()
        return table.values


Positions = np.ndarray | Counted


def repeated_sources(samples: Sequence[Counted], like: Sequence[Source]) -> list[Source]:
    """Return the repeated rows. They are streamed, unless all of them would fit in one piece."""
    stream = sum(int(s.stops[-1]) * len(s.frame.names) for s in samples) > pieces.PIECE_VALUES
    sources = []
    for sample, source in zip(samples, like, strict=True):
        cut = spans(int(sample.stops[-1]), len(sample.frame.names))
        parts = [Piece(len(span), partial(sample.repeated, span)) for span in cut]
        sources.append(Source(sample.repeated(range(1)), parts, stream, workers=source.workers))
    return sources


def repeated_frames(given: Any, frames: Sequence[Frame]) -> list[Frame]:
    """Return the repeated rows in memory, for a task that cannot stream them."""
    samples = Counted.read(given, [Source.of(frame, frame.label) for frame in frames])
    sizes, most = [int(sample.stops[-1]) for sample in samples], _MOST_HELD_VALUES // len(frames[0].names)
    if sum(sizes) > most:
        raise InputError(
            f"The counts add up to {sum(sizes):,} rows, and at most {most:,} rows of this width can be "
            "held. Use a random part of them. If they are survey weights, give weights= (--weights)."
        )
    return [sample.repeated(range(size)) for sample, size in zip(samples, sizes, strict=True)]


def counts_note(table: Table) -> list[Note]:
    """Return a note if one column seems to count the rows that the others describe."""
    fields = [field for field in table.fields if all(field.parts)]
    if len(fields) < 2 or len(table.values) > _SEARCHED_ROWS:
        return []
    numbers = [field for field in fields if field.column.kind == "number"]
    named = [field for field in numbers if field.column.name.lower() in _COUNT_NAMES]
    for field in named or (numbers if len(numbers) == 1 else []):
        counts, keys = (
            _values(field),
            np.transpose([_values(other) for other in fields if other is not field]),
        )
        if not ((counts >= 0) & (counts == np.floor(counts))).all() or counts.max() < 2:
            continue
        # In a table of counts no kind of row comes twice, and the samples list much the same kinds.
        kinds = np.unique(np.nan_to_num(keys, nan=-np.inf), axis=0, return_inverse=True)[1].ravel()
        distinct = all(len(np.unique(sample)) == len(sample) for sample in table.split(kinds))
        if distinct and kinds.max() + 1 <= 0.75 * len(kinds):
            name = quoted(field.column.name)
            text = (
                f"Column {name} looks like counts, but was compared as a value. If it counts equal rows, "
                f"give counts={name} (--counts). For survey weights, give weights={name} (--weights)."
            )
            return [Note(text, "decisive")]
    return []


def _values(field: Field) -> np.ndarray:
    return np.concatenate([part.values for part in field.parts if part])
