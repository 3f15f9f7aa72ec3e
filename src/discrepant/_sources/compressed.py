"""Compressed files, archives and pipes, whose size is known only once they have been read."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from .._errors import InputError
from .._report.text import listed
from .frame import File

MAX_UNPACKED_BYTES = 2 * 10**9
ZIP = b"PK\x03\x04"
OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}


def _check_size(size: int, file: File) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} holds more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB once unpacked. "
            "Save it as Parquet, NPY or plain UTF-8 CSV, which are read in pieces."
        )


def chunks(stream: IO[bytes], file: File) -> Iterator[bytes]:
    """Yield the stream's bytes, and fail once they pass the limit."""
    size = 0
    while chunk := stream.read(2**22):
        size += len(chunk)
        _check_size(size, file)
        yield chunk


def decompressed(data: bytes, opener: Callable[..., Any], file: File) -> bytes:
    with opener(io.BytesIO(data)) as stream:
        # The bytes are counted before any is kept, so that a decompression bomb cannot fill the memory.
        size = sum(map(len, chunks(stream, file)))
        stream.seek(0)
        return stream.read(size)


def open_zip(data: bytes, file: File) -> tuple[zipfile.ZipFile, list[str]]:
    """Return the archive, and the names of the files in it."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(sum(member.file_size for member in archive.infolist()), file)
    return archive, [name for name in archive.namelist() if _is_content(name)]


def _is_content(name: str) -> bool:
    """False for a folder, and for what macOS adds to an archive."""
    base = name.rsplit("/", 1)[-1]
    return bool(base) and not name.startswith("__MACOSX") and not base.startswith(("._", ".DS_Store"))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:257]


def only_file_in_tar(data: bytes, file: File) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        members = [member for member in archive if member.isfile() and _is_content(member.name)]
        _check_size(sum(member.size for member in members), file)
        stream = archive.extractfile(members[0]) if len(members) == 1 else None
        if stream is None:
            raise not_one_table([member.name for member in members], file)
        return stream.read()


def not_one_table(names: list[str], file: File) -> InputError:
    return InputError(f"{file} is an archive of {listed(names) or 'nothing'}. Unpack it, and give one table.")
