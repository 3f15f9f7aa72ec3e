"""Choosing the reader for a local file, by its contents and not its name.

The readers of text and workbooks are imported where they are used, since they load Polars.
"""

import os
import re
import sys
from dataclasses import replace

from .._errors import InputError
from . import arrow, compressed, npy, parquet
from .arrays import from_array
from .forks import usable_polars
from .frame import NO_SEPARATOR, File, Frame
from .json_lines import JSON_START, read_json
from .local import explaining, starts_with
from .pieces import Piece
from .text import decode
from .unsupported import refuse_unsupported

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ARROW = (arrow.FILE_MAGIC, arrow.STREAM_MAGIC)
_NOT_TEXT = (npy.MAGIC, parquet.MAGIC, *_ARROW, _OLD_EXCEL, compressed.ZIP, *compressed.OPENERS)
_IMAGE = re.compile(r"\.(png|jpe?g|jfif|webp|bmp|gif|tiff?|p[pgb]m|avif)$", re.IGNORECASE)
_HEAD_BYTES = 2**16
_MOST_WRAPPINGS = 2  # as in .tar.gz. There is a limit because an archive can hold itself.


def read_file(file: File) -> Frame:
    with explaining(file):
        if file.path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError('"-" reads standard input, but nothing is piped in. Give a path.')
            frame = _read_bytes(b"".join(compressed.chunks(sys.stdin.buffer, file)), file)
        elif images := _images(file):
            from .images import read_images

            frame = read_images(*images, file)
        elif parts := parquet.parts(file):
            frame = parquet.read(parts, file)
        else:
            with open(os.path.expanduser(file.path), "rb") as stream:
                data = stream.read() if starts_with(file, b"") else None
                frame = _read_bytes(data or b"".join(compressed.chunks(stream, file)), file)
    if file.sheet is not None and frame.origin not in ("excel", "npz"):
        file = replace(file, sheet=None)
    return replace(frame, label=str(file), file=file)


def _images(file: File) -> tuple[list[str], list[str]] | None:
    """Return a folder's images and its other files, or None unless images outnumber Parquet files."""
    if not file.path or not os.path.isdir(file.absolute):
        return None
    paths = list(parquet.visible_files(file.absolute, hidden="."))
    images = [path for path in paths if _IMAGE.search(path)]
    if len(images) <= sum(map(parquet.is_part, set(paths) - set(images))):
        return None
    return images, sorted(set(paths) - set(images))


def _read_bytes(data: bytes, file: File, wrappings: int = 0) -> Frame:
    if wrappings > _MOST_WRAPPINGS:
        raise InputError(f"{file} is an archive within archives. Unpack it, and give one table.")
    head = data[:_HEAD_BYTES]
    for magic, opener in compressed.OPENERS.items():
        if head.startswith(magic):
            with explaining(file, "a compressed file"):
                data = compressed.decompressed(data, opener, file)
            return _read_bytes(data, file, wrappings + 1)
    if compressed.is_tar(head):
        with explaining(file, "a tar archive"):
            data = compressed.only_file_in_tar(data, file)
        return _read_bytes(data, file, wrappings + 1)
    if head.startswith(npy.MAGIC):
        with explaining(file, "an NPY file"):
            return from_array(npy.read_array(data, file), str(file))
    if head.startswith(compressed.ZIP):
        with explaining(file, "a workbook or an archive"):
            return _read_zip(data, file, wrappings)
    if head.startswith(_OLD_EXCEL):
        return _read_workbook(data, file)
    if head.startswith(parquet.MAGIC) and b"\0" in head:
        return parquet.read_bytes(data, file)
    if head.startswith(_ARROW) and b"\0" in head:
        return arrow.read_ipc(data, file)
    refuse_unsupported(head, file)
    return _read_text(data, file)


def _read_text(data: bytes, file: File) -> Frame:
    usable_polars()
    from .delimited import read_delimited
    from .lines import are_texts, read_lines

    text, notes = decode(data, file)
    if file.separator != NO_SEPARATOR and JSON_START.match(text[:4096]):
        with explaining(file, "JSON"):
            frame = read_json(text, file)
    elif re.match(r"\s*<(!doctype|html|\?xml)", text[:100], re.IGNORECASE):
        raise InputError(f"{file} is a web page or XML, not a table. Save the data itself as CSV.")
    else:
        frame = (read_lines if are_texts(text, file) else read_delimited)(text, file)
    return replace(frame, notes=(*notes, *frame.notes), guessed_encoding=bool(notes))


def _read_workbook(data: bytes, file: File) -> Frame:
    usable_polars()
    from .excel import read_workbook

    with explaining(file, "a workbook"):
        return read_workbook(data, file)


def _read_zip(data: bytes, file: File, wrappings: int) -> Frame:
    archive, names = compressed.open_zip(data, file)
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return _read_workbook(data, file)
    if names and all(name.endswith(".npy") for name in names):
        return replace(npy.read_npz(archive, [name[:-4] for name in names], file), origin="npz")
    if len(names) != 1:
        raise compressed.not_one_table(names, file)
    return _read_bytes(archive.read(names[0]), file, wrappings + 1)


def _is_plain_text(file: File) -> bool:
    """Whether the file is delimited text whose lines can be found in its bytes."""
    if not starts_with(file, b"") or starts_with(file, _NOT_TEXT):
        return False
    with open(file.absolute, "rb") as stream:
        head = stream.read(2**22)
    refuse_unsupported(head[:_HEAD_BYTES], file)
    # In UTF-16 and UTF-32, which have zero bytes, the byte of a line end can be part of another character.
    has_lines = b"\n" in head and b"\0" not in head
    start = head[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    if not has_lines or JSON_START.match(start[:4096]):
        return False
    usable_polars()
    from .lines import are_texts

    return not are_texts(start, file)


def approximate_shape(file: File) -> tuple[int, int]:
    """Return a file's rows and columns, or zeros if it cannot be read in pieces.

    Text does not say how many rows it has, so it counts as one row of about as many values as it holds.
    """
    with explaining(file):
        if _images(file):
            return 0, 0
        if parts := parquet.parts(file):
            return parquet.table_shape(parts, file)
        if starts_with(file, npy.MAGIC):
            return npy.table_shape(file)
        # Held as text, a value takes several times the memory of a number.
        return (1, os.path.getsize(file.absolute) // 4) if _is_plain_text(file) else (0, 0)


def cut_file(file: File) -> list[Piece]:
    """Return the file's pieces, or none if it must be read whole."""
    with explaining(file):
        if _images(file):
            return []
        if parts := parquet.parts(file):
            return parquet.cut(parts, file)
        if starts_with(file, npy.MAGIC):
            return npy.cut(file)
        if _is_plain_text(file):
            usable_polars()
            from . import delimited

            return delimited.cut(file)
    return []
