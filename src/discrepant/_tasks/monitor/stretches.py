"""A table's rows in stretches of whole periods, so that a large file is never held at once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from ..._progress import track
from ..._sources import source as sources
from ..._table.table import Table
from .batches import Feed
from .calendar import Every
from .summaries import Cut
from .timing import Placed

T = TypeVar("T")
_SHARE_OF_MEMORY = 1 / 8  # of the values that could be held whole, since summaries take several copies


class Stretch(NamedTuple):
    """All the rows of some consecutive periods. Only those `inside` belong to periods that are wanted."""

    feed: Feed
    inside: np.ndarray
    cut: Cut


def _apply(function: Callable[[Table, np.ndarray, Cut], T], stretch: Stretch) -> T:
    feed = stretch.feed
    table = feed.schema.encode(feed.source, lenient=True) if feed.source.streamed else feed.table
    # Summaries need the rows in time order, and this spares them a second copy of the table.
    if (order := stretch.cut.order()) is not None:
        return function(table, stretch.inside[order], stretch.cut.take(order))
    return function(table, stretch.inside, stretch.cut)


def map_stretches(
    function: Callable[[Table, np.ndarray, Cut], T], feed: Feed, placed: Placed, wanted: range, every: Every
) -> Iterator[tuple[np.ndarray, T]]:
    """Yield each stretch's rows, with `function(table, rows of the wanted periods, their cut)`."""
    source = feed.source
    if not source.streamed:
        stretch = Stretch(feed, *placed.cut(wanted[0], wanted[-1], every))
        return iter([(np.arange(source.n_rows), _apply(function, stretch))])
    present, counts = np.unique(placed.period, return_counts=True)
    most = max(int(_SHARE_OF_MEMORY * sources.STREAM_ABOVE) // len(source.head.names), 1)
    starts = present[1:][np.diff(np.cumsum(counts) // most) > 0]
    which = starts.searchsorted(placed.period, "right")
    chosen = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    # Periods with no rows go with the stretch before them.
    edges = np.clip([wanted.start, *starts, wanted.stop], wanted.start, wanted.stop)
    stretches = (
        Stretch(
            Feed(source.take(rows).for_job(), feed.schema), *placed.take(rows).cut(first, stop - 1, every)
        )
        for rows, first, stop in zip(chosen, edges[:-1], edges[1:], strict=True)
    )
    return zip(
        chosen,
        track(source.workers.map(_apply, function, stretches), "Reading periods", len(chosen)),
        strict=True,
    )
