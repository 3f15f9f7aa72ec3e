"""Choosing the reader for a local file, by its contents and not its name.

The readers of text and workbooks are imported where they are used, since they load Polars.
"""

import os
import re
import sys
from dataclasses import replace
from types import ModuleType
from zipfile import ZipFile

from .._errors import InputError
from . import arrow, compressed, npy, parquet
from .arrays import from_array
from .compressed import chunks, gathered
from .folders import is_folder, is_part, local_files
from .forks import usable_polars
from .frame import NO_SEPARATOR, File, Frame
from .json_lines import JSON_START, read_json
from .local import explaining, first_bytes, is_parquet
from .text import decode
from .unsupported import refuse_unsupported

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_IMAGE = re.compile(r"\.(png|jpe?g|jfif|webp|bmp|gif|tiff?|p[pgb]m|avif)$", re.IGNORECASE)
_LABELLED = (
    (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0", "dta", "a Stata file"),
    (rb"\$FL[23]@", "sav", "an SPSS file"),
    (rb"\0{12}\xc2\xea\x81\x60", "sas7bdat", "a SAS file"),
    (rb"HEADER RECORD\*{7}", "xport", "a SAS transport file"),
)
_HEAD_BYTES = 2**16
_MOST_WRAPPINGS = 2  # as in .tar.gz. There is a limit because an archive can hold itself.


def read_file(file: File, data: bytes | None = None) -> Frame:
    """Read a file whole: from its `data`, if that has been fetched already."""
    with explaining(file):
        if data is not None:
            frame = _read_bytes(data, file)
        elif images := _images(file):
            from .images import read_images

            frame = read_images(*images, file)
        elif is_folder(file) or is_parquet(first_bytes(file)):
            frame = parquet.read(file)
        else:
            frame = _read_bytes(_contents(file), file)
    if file.sheet is not None and frame.origin not in ("excel", "npz"):
        file = replace(file, sheet=None)
    return replace(frame, label=str(file), file=file)


def _contents(file: File) -> bytes:
    if file.path != "-":
        with open(os.path.expanduser(file.path), "rb") as stream:
            return stream.read() if os.path.isfile(stream.name) else gathered(chunks(stream), file)
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError('"-" reads standard input, but nothing is piped in. Give a path.')
    return gathered(chunks(sys.stdin.buffer), file)


def _images(file: File) -> tuple[list[str], list[str]] | None:
    """Return a folder's images and its other files, or None unless images outnumber Parquet files."""
    paths = local_files(file) if is_folder(file) else []
    images = [path for path in paths if _IMAGE.search(path)]
    others = sorted(set(paths) - set(images))
    return (images, others) if images and len(images) > sum(map(is_part, others)) else None


def _read_bytes(data: bytes, file: File, wrappings: int = 0) -> Frame:
    if wrappings > _MOST_WRAPPINGS:
        raise InputError(f"{file} is an archive within archives. Unpack it, and give one table.")
    head = data[:_HEAD_BYTES]
    if head.startswith(_OLD_EXCEL):
        return _read_workbook(data, file)
    if head.startswith(compressed.ZIP):
        with explaining(file, "a workbook or an archive"):
            archive = compressed.open_zip(data, file)
            names = compressed.contents(archive.namelist())
            if any(name.startswith("xl/") or name == "content.xml" for name in names):
                return _read_workbook(data, file, archive)
            if names and all(name.endswith(".npy") for name in names):
                return replace(npy.read_npz(archive, [name[:-4] for name in names], file), origin="npz")
    if head.startswith((compressed.ZIP, *compressed.MAGICS)) or compressed.is_tar(head):
        with explaining(file, "a compressed file or an archive"):
            data = compressed.unwrapped(data, file)
        return _read_bytes(data, file, wrappings + 1)
    if head.startswith(npy.MAGIC):
        return from_array(npy.load(data, file), str(file))
    if is_parquet(head):
        return parquet.read(file, data)
    if head.startswith((arrow.FILE_MAGIC, arrow.STREAM_MAGIC)) and b"\0" in head:
        return arrow.read_ipc(data, file)
    for signature, suffix, kind in _LABELLED:
        if re.match(signature, head):
            usable_polars()
            from .labelled import read_labelled

            return read_labelled(data, file, suffix, kind)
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


def _read_workbook(data: bytes, file: File, archive: ZipFile | None = None) -> Frame:
    usable_polars()
    from .excel import read_workbook

    with explaining(file, "a workbook"):
        # The library stops reading each member before it reaches the checksum.
        if archive and (member := archive.testzip()):
            raise ValueError(f"{member} fails its checksum")
        return read_workbook(data, file, archive)


def _is_plain_text(head: bytes, file: File) -> bool:
    """Whether the file is delimited text whose lines can be found in its bytes."""
    refuse_unsupported(head[:_HEAD_BYTES], file)
    # Binary formats have zero bytes. So have UTF-16 and UTF-32, whose letters can hold a line end's byte.
    has_lines = b"\n" in head and b"\0" not in head and not head.startswith(compressed.MAGICS)
    start = head[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    if not has_lines or JSON_START.match(start[:4096]):
        return False
    usable_polars()
    from .lines import are_texts

    return not are_texts(start, file)


def piece_reader(file: File) -> ModuleType | None:
    """Return the module that reads a file in pieces, with its `table_shape` and `cut`, if there is one."""
    head = first_bytes(file, 2**22)
    if is_folder(file) or is_parquet(head):
        return None if _images(file) else parquet
    if head.startswith(npy.MAGIC):
        return npy
    if not _is_plain_text(head, file):
        return None
    from . import delimited

    return delimited
