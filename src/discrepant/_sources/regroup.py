"""Sets of a streamed table's rows, each as a source that is quick to read even if its rows are scattered."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import numpy as np

from .._engine.workers import Threads
from .._progress import track
from .pieces import Piece
from .source import Source
from .spool import Spool

_MOST_READS = 4  # of the average piece. Beyond that it is quicker to copy the rows.


@contextmanager
def regrouped(source: Source, sets: Sequence[np.ndarray]) -> Iterator[Iterable[Source]]:
    """Yield a source for each set of sorted rows. Each can be read by a worker until the context ends.

    If most pieces hold rows of many sets, the table is read once and the sets are copied to a spool.
    """
    sources: Iterable[Source] = (source.take(rows).for_job() for rows in sets)
    with ExitStack() as stack:
        # A cluster's workers could not reach the file.
        if isinstance(source.workers, Threads) and _is_scattered(source, sets):
            # Without room for the copy, each set is read from the table.
            with suppress(OSError), ExitStack() as attempt:
                attempt.callback((spool := Spool()).close)
                sources = _copied(source, sets, spool)
                stack.push(attempt.pop_all())
        yield sources


def _is_scattered(source: Source, sets: Sequence[np.ndarray]) -> bool:
    edges = np.cumsum([0, *(piece.n_rows for piece in source.pieces)])
    reads = np.sum([np.diff(source.take(rows).positions.searchsorted(edges)) > 0 for rows in sets], axis=0)
    return bool(reads.sum() > _MOST_READS * np.count_nonzero(reads))


def _copied(source: Source, sets: Sequence[np.ndarray], spool: Spool) -> list[Source]:
    set_of_row = np.full(sum(piece.n_rows for piece in source.pieces), -1, np.int32)
    for number, rows in enumerate(sets):
        set_of_row[source.take(rows).positions] = number
    by_piece = np.split(set_of_row, np.cumsum([piece.n_rows for piece in source.pieces])[:-1])
    jobs = [job for job in zip(source.pieces, by_piece, strict=True) if (job[1] >= 0).any()]
    pieces: list[list[Piece]] = [[] for _ in sets]
    for written in track(source.workers.map(_deal, spool, jobs), "Sorting rows", len(jobs)):
        for number, piece in written.items():
            pieces[number].append(piece)
    return [replace(source, pieces=of_set, rows=None).for_job() for of_set in pieces]


def _deal(spool: Spool, job: tuple[Piece, np.ndarray]) -> dict[int, Piece]:
    """Write a piece's rows by their set, which is -1 for a row that none has."""
    piece, set_of_row = job
    frame, order = piece.read(), np.argsort(set_of_row, kind="stable")
    numbers, starts = np.unique(set_of_row[order], return_index=True)
    shares = zip(numbers.tolist(), np.split(order, starts[1:]), strict=True)
    return {number: spool.piece(frame.take(rows)) for number, rows in shares if number >= 0}
