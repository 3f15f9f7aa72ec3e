"""Compressed files, archives and pipes, whose size is known only once they have been read."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from ..._errors import InputError
from ..frame import File

MAX_UNPACKED_BYTES = 2 * 10**9
ZIP = b"PK\x03\x04"
OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}


def _check_size(size: int, file: File) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} holds more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB once unpacked. "
            "Save it as Parquet, NPY or plain UTF-8 CSV, which are read in pieces."
        )


def chunks(stream: IO[bytes], file: File) -> Iterator[bytes]:
    """The stream's bytes, up to the limit."""
    size = 0
    while chunk := stream.read(2**22):
        size += len(chunk)
        _check_size(size, file)
        yield chunk


def decompressed(data: bytes, opener: Callable[..., Any], file: File) -> bytes:
    with opener(io.BytesIO(data)) as stream:
        # Counting first keeps a small file that unpacks without end from filling the memory.
        size = sum(map(len, chunks(stream, file)))
        stream.seek(0)
        return stream.read(size)


def open_zip(data: bytes, file: File) -> tuple[zipfile.ZipFile, list[str]]:
    """The archive, and the names of the files in it."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(sum(member.file_size for member in archive.infolist()), file)
    return archive, [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
