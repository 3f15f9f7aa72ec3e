"""Sets of a streamed table's rows, each as a source that is quick to read even if its rows are scattered."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._engine.workers import Threads
from .._progress import track
from .pieces import Piece
from .source import Source
from .spool import Spool

_MOST_READS = 4  # of the average piece. Beyond that it is quicker to copy the rows.


def regrouped(source: Source, sets: Sequence[np.ndarray]) -> list[Source]:
    """Return a source for each set of sorted rows.

    If most pieces hold rows of many sets, the table is read once and the sets are copied to a spool.
    """
    # A cluster's workers could not reach the spool.
    if isinstance(source.workers, Threads) and _is_scattered(source, sets):
        with suppress(OSError):  # Without room for the copy, each set is read from the table.
            return _copied(source, sets, Spool())
    return [source.take(rows) for rows in sets]


def _is_scattered(source: Source, sets: Sequence[np.ndarray]) -> bool:
    edges = np.cumsum([0, *(piece.n_rows for piece in source.pieces)])
    reads = np.sum([np.diff(source.take(rows).positions.searchsorted(edges)) > 0 for rows in sets], axis=0)
    return bool(reads.sum() > _MOST_READS * np.count_nonzero(reads))


def _copied(source: Source, sets: Sequence[np.ndarray], spool: Spool) -> list[Source]:
    by_piece = zip(*(source.take(rows).selections() for rows in sets), strict=True)
    jobs = [shares for shares in by_piece if any(len(rows) for _, rows in shares)]
    written = track(source.workers.map(_deal, spool, jobs), "Sorting rows", len(jobs))
    by_set = (list(filter(None, pieces)) for pieces in zip(*written, strict=True))
    return [replace(source, pieces=pieces, rows=None) for pieces in by_set]


def _deal(spool: Spool, shares: Sequence[tuple[Piece, Any]]) -> list[Piece | None]:
    """Read one piece, and write each set's share of its rows."""
    frame = shares[0][0].read()
    return [spool.piece(frame.take(rows)) if len(rows) else None for _, rows in shares]
