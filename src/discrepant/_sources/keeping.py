"""Streamed sources that keep a little of what they read, for this machine's threads to use again."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial

from .._engine.workers import Threads
from .frame import Frame
from .pieces import ColumnReader, Piece
from .source import Source, only_columns
from .spool import Spool


def keeping_latest(source: Source) -> Source:
    """Keep the pieces that were read last, since a piece is decoded whole for any of its rows."""
    if not isinstance(source.workers, Threads):
        return source
    locks = [threading.Lock() for _ in source.pieces]
    latest = lru_cache(source.workers.count + 1)(lambda k: source.pieces[k].read())

    def read(k: int) -> Frame:
        with locks[k]:
            frame = latest(k)
        return replace(frame, conventions={})  # What one job's rows show must not reach another.

    return replace(source, pieces=[p._replace(reader=partial(read, k)) for k, p in enumerate(source.pieces)])


def keeping_column(source: Source, name: str) -> Source:
    """Copy a column to a spool as the pieces are read, unless the format can read it without the others."""
    if not source.streamed or isinstance(source.pieces[0].reader, ColumnReader):
        return source
    spool, copies = cache(Spool), dict[int, Piece]()

    def read(k: int, names: Sequence[str] = ()) -> Frame:
        if k in copies:
            return (copies[k] if list(names) == [name] else source.pieces[k]).read()
        frame = source.pieces[k].read()
        with suppress(OSError):  # Without room for the copy, the column is read from the table.
            copies[k] = spool().piece(only_columns([name], frame))
        return frame

    pieces = [piece._replace(reader=ColumnReader(read, k)) for k, piece in enumerate(source.pieces)]
    return replace(source, pieces=pieces)
