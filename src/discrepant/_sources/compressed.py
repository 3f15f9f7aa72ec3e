"""Compressed files, archives and pipes, whose size is known only once they have been read."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from itertools import accumulate
from typing import IO, Any

from .._errors import InputError
from .._report.text import listed
from .frame import File

MAX_UNPACKED_BYTES = 2 * 10**9
ZIP = b"PK\x03\x04"
GZIP = b"\x1f\x8b"
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    # The second opens a frame that is skipped, with which pzstd begins.
    **dict.fromkeys(
        (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), lambda: import_module(_ZSTD).ZstdDecompressor()
    ),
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


def gathered(parts: Iterable[bytes], file: File) -> bytes:
    """Join the parts, and fail once they pass the limit."""
    whole = io.BytesIO()
    for part in parts:
        _check_size(whole.tell() + whole.write(part), file)
    return whole.getvalue()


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


def unwrapped(data: bytes, file: File) -> bytes:
    """Return the contents of a compressed file, or of the only file in a zip or tar archive."""
    if data.startswith(MAGICS):
        # The bytes are counted before any is kept, so that a decompression bomb cannot fill the memory.
        for size in accumulate(map(len, _unpacking(data))):
            _check_size(size, file)
        return gathered(_unpacking(data), file)
    if data.startswith(ZIP):
        archive = open_zip(data, file)
        return archive.read(_only_file(archive.namelist(), file))
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
        member = tar.getmember(_only_file([member.name for member in tar if member.isfile()], file))
        # The library takes a damaged or missing header for the end, which should be blocks of zeros.
        if set(data[tar.offset :]) != {0}:
            raise EOFError("it has no proper end")
        _check_size(member.size, file)
        return tar.extractfile(member).read()  # type: ignore[union-attr]


def open_zip(data: bytes, file: File) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(sum(member.file_size for member in archive.infolist()), file)
    return archive


def contents(names: list[str]) -> list[str]:
    """Leave out the folders of an archive, and what macOS adds to it."""
    return [name for name in names if not re.search(r"/$|^__MACOSX|(^|/)\.(_|DS_Store)[^/]*$", name)]


def _only_file(names: list[str], file: File) -> str:
    if len(names := contents(names)) != 1:
        raise InputError(
            f"{file} is an archive of {listed(names) or 'nothing'}. Unpack it, and give one table."
        )
    return names[0]


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:257]
