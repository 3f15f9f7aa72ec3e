"""Anything that holds a sample, as a `Frame`. Each file format has a module."""

from functools import partial
from typing import Any

import numpy as np

from .._errors import InputError, NoRowsError
from .file import cut_file, read_file
from .frame import Frame, as_file
from .memory import from_memory
from .pieces import Piece, spans


def as_frame(source: Any, label: str) -> Frame:
    """Take any accepted input. `label` names it in messages, unless it is a file."""
    if isinstance(source, Frame):
        frame = source
    else:
        file = as_file(source)
        frame = read_file(file) if file else from_memory(source, label)
    if frame.n_rows == 0:
        raise NoRowsError(f"{frame.label} has no rows. Give it at least two.")
    if not frame.names:
        raise InputError(f"{frame.label} has no columns. Give it at least one.")
    return frame


def as_pieces(source: Any, label: str) -> list[Piece]:
    """The same in pieces. What cannot be read in pieces is read whole and then cut."""
    file = as_file(source)
    if file and (pieces := cut_file(file)):
        return pieces
    frame = as_frame(source, label)
    parts = (frame.take(np.arange(r.start, r.stop)) for r in spans(frame.n_rows, len(frame.names)))
    return [Piece(part.n_rows, partial(as_frame, part, label)) for part in parts]
