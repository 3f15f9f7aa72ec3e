"""A table's rows in stretches of whole periods, so that a large file is never held at once."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..._engine.workers import Threads
from ..._progress import track
from ..._sources import source as sources
from ..._sources.keeping import keeping_latest
from ..._sources.regroup import regrouped
from ..._sources.source import Source
from ..._table.table import Table
from .batches import Feed
from .calendar import Every
from .summaries import Cut
from .timing import Placed

T = TypeVar("T")
_SHARE_OF_MEMORY = 1 / 16  # of the values that could be held whole, since each thread takes several copies
_LONG_ROWS = 2**16  # The cost that a stretch has for each column is slight beside that of so many rows.


class Stretch(NamedTuple):
    """All the rows of some consecutive periods. Only those `inside` belong to periods that are wanted."""

    feed: Feed
    inside: np.ndarray
    cut: Cut


def rows_of(table: Table, rows: np.ndarray) -> Table:
    """Take these rows, with no copy if they are the whole table, as in a file that is sorted by time."""
    return table if len(rows) == table.sizes[0] and (np.diff(rows) > 0).all() else table.take(rows)


def _apply(function: Callable[[Table, np.ndarray, Cut], T], stretch: Stretch) -> T:
    table = stretch.feed.fields_only()
    # Summaries need the rows in time order, and this spares them a second copy of the table.
    if (order := stretch.cut.order()) is not None:
        return function(table, stretch.inside[order], stretch.cut.take(order))
    return function(table, stretch.inside, stretch.cut)


def _stretch_rows(source: Source) -> int:
    """Short stretches save memory, but a cluster may have to read the whole table for each."""
    most = max(int(_SHARE_OF_MEMORY * sources.STREAM_ABOVE) // len(source.head.names), 1)
    if not isinstance(source.workers, Threads):
        return most
    # Text takes several times the memory of numbers, so its pieces are shorter already.
    return min(most, max(min(most // 2, max(piece.n_rows for piece in source.pieces)), _LONG_ROWS))


class Stretches:
    """The rows of the `wanted` periods in stretches, and then all the others. A held table is one stretch."""

    def __init__(self, feed: Feed, placed: Placed, wanted: range, every: Every) -> None:
        self.feed, self.placed, self.every, source = feed, placed, every, feed.source
        if not source.streamed:
            self.spans, self.rows = [wanted], [np.arange(source.n_rows)]
            return
        is_wanted = placed.within(wanted)
        counts = np.bincount(placed.period[is_wanted] - wanted.start, minlength=len(wanted))
        present, most = np.flatnonzero(counts), _stretch_rows(source)
        starts = wanted.start + present[1:][np.diff(np.cumsum(counts[present]) // most) > 0]
        # Periods with no rows go with the stretch before them.
        edges = [wanted.start, *starts.tolist(), wanted.stop]
        self.spans, self.rows = list(itertools.starmap(range, itertools.pairwise(edges))), placed.split(edges)
        # The other rows need not come by period, so a shuffled file is read once for them all.
        outside = np.flatnonzero(~is_wanted)
        for start in range(0, len(outside), most):
            self.rows.append(outside[start : start + most])
            self.spans.append(range(wanted.stop, wanted.stop))
        if not len(present):  # A stretch needs some rows to read, even if its periods have none.
            self.rows, self.spans = self.rows[1:], self.spans[:-1]
        self.parts = regrouped(keeping_latest(source), self.rows)

    def _feed(self, k: int) -> Feed:
        return Feed(self.parts[k].for_job(), self.feed.schema) if self.feed.source.streamed else self.feed

    def map(self, function: Callable[[Table, np.ndarray, Cut], T]) -> Iterator[T]:
        """Yield `function(table, rows of the wanted periods, their cut)`. The table has no `values`."""
        stretches = (
            Stretch(self._feed(k), *self.placed.take(rows).cut(span.start, span.stop - 1, self.every))
            for k, (rows, span) in enumerate(zip(self.rows, self.spans, strict=True))
        )
        if not (source := self.feed.source).streamed:
            return map(partial(_apply, function), stretches)
        return track(source.workers.map(_apply, function, stretches), "Reading periods", len(self.rows))

    def take(self, rows: np.ndarray) -> Table:
        """Code some sorted rows of one wanted period, for which only their stretch is read."""
        k = next(k for k, span in enumerate(self.spans) if int(self.placed.period[rows[0]]) in span)
        return self._feed(k).take(self.rows[k].searchsorted(rows))
