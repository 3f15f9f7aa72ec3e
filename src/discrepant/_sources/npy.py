"""NumPy's NPY and NPZ files, which are never unpickled."""

import io
import math
import zipfile
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from .._errors import InputError
from .._report.text import listed, quoted
from .arrays import from_array, from_mapping
from .frame import File, Frame
from .local import explaining
from .names import lookup
from .pieces import Piece, Stamp, spans

MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 2**20  # NumPy's own limit holds only some 500 named columns


def _header(stream: IO[bytes], file: File) -> tuple[tuple[int, ...], bool, np.dtype]:
    version = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream, max_header_size=_MAX_HEADER_BYTES)
    if version == (3, 0) and dtype.names:  # it differs from version 2 only in having its names in UTF-8
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
    if dtype.hasobject:
        raise InputError(
            f"{file} holds pickled Python objects, which could run code and are never loaded. "
            "Save an array of numbers, or a CSV or Parquet file."
        )
    return shape, fortran, dtype


def read_array(data: bytes, file: File) -> np.ndarray:
    stream = io.BytesIO(data)
    shape, fortran, dtype = _header(stream, file)
    array = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return array.reshape(shape, order="F" if fortran else "C")


def read_npz(archive: zipfile.ZipFile, names: list[str], file: File) -> Frame:
    if file.sheet is not None:
        matches = lookup(file.sheet, names)
        if not matches:
            raise InputError(f"{file.path} has no array {quoted(file.sheet)}. It has {listed(names, 20)}.")
        names = [names[matches[0]]]
    arrays = {name: read_array(archive.read(f"{name}.npy"), file) for name in names}
    if len(arrays) == 1:
        return from_array(arrays[names[0]], str(file))
    if {array.shape for array in arrays.values()} != {arrays[names[0]].shape[:1]} - {()}:
        raise InputError(f"{file} holds the arrays {listed(names)}. Choose one with --sheet.")
    return from_mapping(arrays, str(file))


def table_shape(file: File) -> tuple[int, int]:
    with explaining(file, "an NPY file"), open(file.absolute, "rb") as stream:
        shape, _, dtype = _header(stream, file)
    return (shape[0], math.prod(shape[1:]) * len(dtype.names or "1")) if shape else (0, 0)


def _read_piece(file: File, path: str, rows: range) -> Frame:
    # Reading, unlike mapping, leaves no pages behind in this process's memory.
    with explaining(file, "an NPY file"), open(path, "rb") as stream:
        (total, *rest), fortran, dtype = _header(stream, file)
        width, base = math.prod(rest), stream.tell()

        def values(first: int, count: int) -> np.ndarray:
            stream.seek(base + first * dtype.itemsize)
            return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

        if fortran:
            flat = np.concatenate([values(j * total + rows.start, len(rows)) for j in range(width)])
        else:
            flat = values(rows.start * width, len(rows) * width)
    frame = from_array(flat.reshape((len(rows), *rest), order="F" if fortran else "C"), str(file))
    return replace(frame, file=file, lines=np.arange(rows.start, rows.stop))


def cut(file: File) -> list[Piece]:
    stamp = Stamp.of(file.absolute)
    return [
        Piece(len(r), partial(_read_piece, file, stamp.path, r), stamp) for r in spans(*table_shape(file))
    ]
