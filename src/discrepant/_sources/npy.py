"""NumPy's NPY and NPZ files, which are never unpickled."""

import io
import math
import os
import zipfile
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._errors import InputError
from .._report.text import listed
from .arrays import from_array, from_mapping
from .frame import File, Frame
from .local import explaining
from .names import named_sheet
from .pieces import Piece, Stamp, spans

MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 2**20  # NumPy's own limit holds only some 500 named columns


def load(source: bytes | str, file: File) -> Any:
    """Read an array from its bytes, or map the file at a path into memory."""
    mapped = isinstance(source, str)
    stream: Any = source if isinstance(source, str) else io.BytesIO(source)
    with explaining(file, "an NPY file"):
        try:
            array = np.load(
                stream, "r" if mapped else None, allow_pickle=False, max_header_size=_MAX_HEADER_BYTES
            )
        except ValueError as error:
            if "object" not in str(error).lower():
                raise
            raise InputError(
                f"{file} holds pickled Python objects, which could run code and are never loaded. "
                "Save an array of numbers, or a CSV or Parquet file."
            ) from None
    if os.path.getsize(stream) > array.offset + array.nbytes if mapped else stream.read(1):
        raise InputError(f"{file} goes on after its first array. Save all its rows as one array.")
    return array


def read_npz(archive: zipfile.ZipFile, names: list[str], file: File) -> Frame:
    names = names if file.sheet is None else [named_sheet(names, file)]
    arrays = {name: load(archive.read(f"{name}.npy"), file) for name in names}
    if len(arrays) == 1:
        return from_array(arrays[names[0]], str(file))
    if {array.shape for array in arrays.values()} != {arrays[names[0]].shape[:1]} - {()}:
        raise InputError(f"{file} holds the arrays {listed(names)}. Choose one with --sheet.")
    return from_mapping(arrays, str(file))


def table_shape(file: File) -> tuple[int, int]:
    array = load(file.absolute, file)
    return (len(array), math.prod(array.shape[1:]) * len(array.dtype.names or "1")) if array.ndim else (0, 0)


def _read_piece(file: File, path: str, rows: range) -> Frame:
    # The copy lets the map close, so that its pages do not pile up in this process's memory.
    frame = from_array(np.array(load(path, file)[rows.start : rows.stop]), str(file))
    return replace(frame, file=file, lines=np.arange(rows.start, rows.stop))


def cut(file: File) -> list[Piece]:
    stamp = Stamp.of(file.absolute)
    return [
        Piece(len(r), partial(_read_piece, file, stamp.path, r), stamp) for r in spans(*table_shape(file))
    ]
