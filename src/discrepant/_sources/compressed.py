"""Compressed files, archives and pipes, whose size is known only once they have been read."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

from .._errors import InputError
from .._report.text import listed
from .frame import File

MAX_UNPACKED_BYTES = 2 * 10**9
ZIP = b"PK\x03\x04"
GZIP = b"\x1f\x8b"
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\xfd7zXZ": lzma.LZMADecompressor,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2Decompressor for level in range(1, 10)},
}
MAGICS = (GZIP, *_DECOMPRESSORS)
_CHUNK_BYTES = 2**22


def _check_size(size: int, file: File) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} holds more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB once unpacked. "
            "Save it as Parquet, NPY or plain UTF-8 CSV, which are read in pieces."
        )


def chunks(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK_BYTES), b"")


def limited(parts: Iterable[bytes], file: File) -> Iterator[bytes]:
    """Pass the parts on, and fail once they exceed the limit."""
    size = 0
    for part in parts:
        _check_size(size := size + len(part), file)
        yield part


def _unpacking(data: bytes) -> Iterator[bytes]:
    """Yield the contents of every stream. `bz2.open` and `lzma.open` take a damaged one for the end."""
    packed, end = io.BytesIO(data), len(data.rstrip(b"\0"))
    if data.startswith(GZIP):
        yield from chunks(gzip.GzipFile(fileobj=packed))
        return
    start = next(start for magic, start in _DECOMPRESSORS.items() if data.startswith(magic))
    while packed.tell() < end:
        stream = start()
        while not stream.eof:
            more = packed.read(2**16) if stream.needs_input else b""
            if stream.needs_input and not more:
                raise EOFError("it ends too soon")
            yield stream.decompress(more, _CHUNK_BYTES)
        packed.seek(-len(stream.unused_data), io.SEEK_CUR)


def decompressed(data: bytes, file: File) -> bytes:
    # The bytes are counted before any is kept, so that a decompression bomb cannot fill the memory.
    deque(limited(_unpacking(data), file), maxlen=0)
    contents = io.BytesIO()
    contents.writelines(_unpacking(data))
    return contents.getvalue()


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
        # The library takes a damaged or missing header for the end, which should be blocks of zeros.
        if set(data[archive.offset :]) != {0}:
            raise EOFError("it has no proper end")
        _check_size(sum(member.size for member in members), file)
        stream = archive.extractfile(members[0]) if len(members) == 1 else None
        if stream is None:
            raise not_one_table([member.name for member in members], file)
        return stream.read()


def not_one_table(names: list[str], file: File) -> InputError:
    return InputError(f"{file} is an archive of {listed(names) or 'nothing'}. Unpack it, and give one table.")
