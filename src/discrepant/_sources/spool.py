"""A user's rows on disk, for as long as something refers to them."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .frame import Frame
from .pieces import Piece


class Spool:
    """A temporary file, which any thread may write and read.

    It has no name, so no other user can open it and nothing is left if the process is killed.
    """

    def __init__(self) -> None:
        self.file, self.lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def write(self, data: bytes) -> "Block":
        with self.lock:
            start = self.file.seek(0, 2)
            self.file.write(data)
            self.file.flush()
        return Block(self, start, len(data))

    def piece(self, frame: Frame) -> Piece:
        block = self.write(pickle.dumps(frame, pickle.HIGHEST_PROTOCOL))
        return Piece(frame.n_rows, partial(_unpickled, block))


@dataclass(frozen=True)
class Block:
    """Returns some bytes of a spool when it is called."""

    spool: Spool
    start: int
    length: int

    def __call__(self) -> bytes:
        with self.spool.lock:
            self.spool.file.seek(self.start)
            return self.spool.file.read(self.length)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot reach the file, so it gets the bytes."""
        return partial, (bytes, self())


def _unpickled(block: Callable[[], bytes]) -> Frame:
    return pickle.loads(block())
