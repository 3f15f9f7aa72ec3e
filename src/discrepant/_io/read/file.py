"""Choosing the reader for a local file, by its contents and not its name.

The readers of text and workbooks are imported where they are used, since they load Polars.
"""

import io
import math
import os
import re
import sys
from dataclasses import replace
from typing import Any

from ..._errors import InputError
from ..frame import File, Frame, listed
from . import compressed, npy, parquet
from .json_lines import JSON_START, read_json
from .local import explaining, starts_with
from .memory import from_array, from_polars
from .pieces import Piece
from .text import decode

_ARROW_FILE = b"ARROW1"
_ARROW_STREAM = b"\xff\xff\xff\xff"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ARROW_OR_PARQUET = (parquet.MAGIC, _ARROW_FILE, _ARROW_STREAM)
_NOT_TEXT = (npy.MAGIC, *_ARROW_OR_PARQUET, _OLD_EXCEL, compressed.ZIP, *compressed.OPENERS)


def read_file(file: File) -> Frame:
    with explaining(file):
        if file.path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError('"-" reads standard input, but nothing is piped in. Give a path.')
            frame = _read_bytes(b"".join(compressed.chunks(sys.stdin.buffer, file)), file)
        elif parts := parquet.parts(file):
            frame = parquet.read(parts, file)
        else:
            with open(os.path.expanduser(file.path), "rb") as stream:
                data = stream.read() if starts_with(file, b"") else None
                frame = _read_bytes(data or b"".join(compressed.chunks(stream, file)), file)
    if file.sheet is not None and frame.origin not in ("excel", "npz"):
        file = replace(file, sheet=None)
    return replace(frame, label=str(file), file=file)


def _read_bytes(data: bytes, file: File, unpacked: bool = False) -> Frame:
    for magic, opener in compressed.OPENERS.items():
        if data.startswith(magic) and not unpacked:
            with explaining(file, "a compressed file"):
                data = compressed.decompressed(data, opener, file)
            return _read_bytes(data, file, unpacked=True)
    if data.startswith(npy.MAGIC):
        with explaining(file, "an NPY file"):
            return from_array(npy.read_array(data, file), str(file))
    if data.startswith(compressed.ZIP):
        with explaining(file, "a workbook or an archive"):
            return _read_zip(data, file, unpacked)
    if data.startswith(_OLD_EXCEL):
        from .excel import read_workbook

        with explaining(file, "a workbook"):
            return read_workbook(data, file)
    if data.startswith(_ARROW_OR_PARQUET) and b"\0" in data[:4096]:
        import polars as pl

        readers: dict[bytes, Any] = {parquet.MAGIC: pl.read_parquet, _ARROW_STREAM: pl.read_ipc_stream}
        with explaining(file, "Parquet" if data.startswith(parquet.MAGIC) else "Arrow"):
            return from_polars(readers.get(data[:4], pl.read_ipc)(io.BytesIO(data)), str(file))

    from .delimited import read_delimited

    text, notes = decode(data, file)
    if JSON_START.match(text[:4096]):
        with explaining(file, "JSON"):
            return read_json(text, file)
    if re.match(r"\s*<(!doctype|html|\?xml)", text[:100], re.IGNORECASE):
        raise InputError(f"{file} is a web page or XML, not a table. Save the data itself as CSV.")
    return read_delimited(text, file, notes)


def _read_zip(data: bytes, file: File, unpacked: bool) -> Frame:
    archive, names = compressed.open_zip(data, file)
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        from .excel import read_workbook

        return read_workbook(data, file)
    if names and all(name.endswith(".npy") for name in names):
        return replace(npy.read_npz(archive, [name[:-4] for name in names], file), origin="npz")
    if len(names) != 1 or unpacked:
        raise InputError(
            f"{file} is an archive of {listed(names) or 'nothing'}. Unpack it, and give one table."
        )
    return _read_bytes(archive.read(names[0]), file, unpacked=True)


def _is_plain_text(file: File) -> bool:
    """Whether the file is delimited text whose lines can be found in its bytes."""
    if not starts_with(file, b"") or starts_with(file, _NOT_TEXT):
        return False
    with open(file.absolute, "rb") as stream:
        head = stream.read(2**22)
    # In UTF-16 and UTF-32, which have zero bytes, the byte of a line end can be part of another character.
    has_lines = b"\n" in head and b"\0" not in head
    return has_lines and not JSON_START.match(head[:4096].decode("utf-8-sig", "replace"))


def approximate_values(file: File) -> int:
    """About how many values a file holds, or 0 if it cannot be read in pieces."""
    with explaining(file):
        if parts := parquet.parts(file):
            return parquet.count_values(parts, file)
        if starts_with(file, npy.MAGIC):
            return math.prod(npy.table_shape(file))
        # Held as text, a value takes several times the memory of a number.
        return os.path.getsize(file.absolute) // 4 if _is_plain_text(file) else 0


def cut_file(file: File) -> list[Piece]:
    """The file's pieces, or none if it must be read whole."""
    with explaining(file):
        if parts := parquet.parts(file):
            return parquet.cut(parts, file)
        if starts_with(file, npy.MAGIC):
            return npy.cut(file)
        if _is_plain_text(file):
            from . import delimited

            return delimited.cut(file)
    return []
