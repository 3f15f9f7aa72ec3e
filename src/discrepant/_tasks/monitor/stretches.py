"""A table's rows in stretches of whole periods, so that a large file is never held at once."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from ..._progress import track
from ..._sources import source as sources
from ..._sources.regroup import regrouped
from ..._table.table import Table
from .batches import Feed
from .calendar import Every
from .summaries import Cut
from .timing import Placed

T = TypeVar("T")
_SHARE_OF_MEMORY = 1 / 16  # of the values that could be held whole, since each thread takes several copies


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


def map_stretches(
    function: Callable[[Table, np.ndarray, Cut], T], feed: Feed, placed: Placed, wanted: range, every: Every
) -> Iterator[tuple[np.ndarray, T]]:
    """Yield each stretch's rows, with `function(table, rows of the wanted periods, their cut)`.

    The table has fields, but no `values`.
    """
    source = feed.source
    if not source.streamed:
        stretch = Stretch(feed, *placed.cut(wanted[0], wanted[-1], every))
        yield np.arange(source.n_rows), _apply(function, stretch)
        return
    is_wanted = (wanted.start <= placed.period) & (placed.period < wanted.stop)
    inside, outside = np.flatnonzero(is_wanted), np.flatnonzero(~is_wanted)
    counts = np.bincount(placed.period[inside] - wanted.start, minlength=len(wanted))
    most = max(int(_SHARE_OF_MEMORY * sources.STREAM_ABOVE) // len(source.head.names), 1)
    present = np.flatnonzero(counts)
    starts = wanted.start + present[1:][np.diff(np.cumsum(counts[present]) // most) > 0]
    # Periods with no rows go with the stretch before them.
    spans = list(itertools.pairwise([wanted.start, *starts.tolist(), wanted.stop]))
    which = starts.searchsorted(placed.period[inside], "right")
    chosen = np.split(inside[np.argsort(which, kind="stable")], np.cumsum(np.bincount(which))[:-1])
    # The other rows need not come by period, so a shuffled file is read once for them all.
    for start in range(0, len(outside), most):
        chosen.append(outside[start : start + most])
        spans.append((wanted.stop, wanted.stop))
    if not len(inside):  # A stretch needs some rows to read, even if its periods have none.
        chosen, spans = chosen[1:], spans[:-1]
    parts = regrouped(source, chosen)
    stretches = (
        Stretch(Feed(part, feed.schema), *placed.take(rows).cut(first, stop - 1, every))
        for part, rows, (first, stop) in zip(parts, chosen, spans, strict=True)
    )
    results = track(source.workers.map(_apply, function, stretches), "Reading periods", len(chosen))
    yield from zip(chosen, results, strict=True)
