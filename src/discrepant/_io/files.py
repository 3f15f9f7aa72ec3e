"""Opening a local file of any supported format, which is known by its contents and not its name."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np

from .._errors import InputError
from .frame import MAX_UNPACKED_BYTES, File, Frame, check_width, listed, quoted
from .json_lines import JSON_START, read_json
from .memory import from_array, from_mapping, from_polars
from .names import lookup

NPY, PARQUET = b"\x93NUMPY", b"PAR1"
_ARROW_FILE, _ARROW_STREAM, _ZIP, _OLD_EXCEL = (
    b"ARROW1",
    b"\xff\xff\xff\xff",
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
)
_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
NOT_TEXT = (NPY, PARQUET, _ARROW_FILE, _ARROW_STREAM, _ZIP, _OLD_EXCEL, *_PACKERS)


@contextmanager
def explaining(file: File | str, kind: str = "") -> Iterator[None]:
    """Turn a failure to read into one message. Each library has its own errors for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        remote = re.match(r"[a-z][a-z0-9+]+:/", str(file), re.IGNORECASE)
        remedy = "Only local files are read, so download it first" if remote else "Check the path"
        raise InputError(f"There is no file {file}. {remedy}.") from None
    except BaseException as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        foreign = type(error).__module__.lstrip("_").startswith(("polars", "fastexcel", "pyo3", "tokenize"))
        known = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
        if not kind or not (foreign or isinstance(error, known)):
            raise
        reason = quoted((str(error).splitlines() or [""])[0], 120)
        raise InputError(
            f"{file} looks like {kind}, but is damaged or locked ({reason}). Save it again."
        ) from None


def read_file(file: File) -> Frame:
    with explaining(file):
        if file.path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError('"-" reads standard input, but nothing is piped in. Give a path.')
            frame = _read_bytes(_piped(sys.stdin.buffer, file), file)
        elif parts := parquet_parts(file):
            frame = _read_parquet(parts, file)
        else:
            with open(os.path.expanduser(file.path), "rb") as stream:
                frame = _read_bytes(stream.read() if starts_with(file, b"") else _piped(stream, file), file)
    if file.sheet is not None and frame.origin not in ("excel", "npz"):
        file = replace(file, sheet=None)
    return replace(frame, label=str(file), file=file)


def starts_with(file: File, magic: bytes | tuple[bytes, ...]) -> bool:
    """Whether a regular file begins so. A pipe is not touched, since it can be read only once."""
    path = os.path.expanduser(file.path)
    if file.path == "-" or not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        return stream.read(8).startswith(magic)


def parquet_parts(file: File) -> list[str]:
    """The absolute path of a Parquet file, or of each one in a folder. Empty for any other file."""
    path = Path(os.path.abspath(os.path.expanduser(file.path)))
    if not file.path or file.path == "-" or not path.is_dir():
        return [str(path)] if starts_with(file, PARQUET) else []
    parts: list[str] = []
    for folder, folders, names in os.walk(path):
        # Below the top, a data set has only folders like year=2020.
        folders[:] = sorted(name for name in folders if "=" in name)
        names = [name for name in names if name.lower().endswith((".parquet", ".pq")) and name[0] not in "._"]
        parts += [os.path.join(folder, name) for name in sorted(names, key=_natural)]
    if not parts:
        raise InputError(f"{file} is a folder with no Parquet files in it. Give a file.")
    return parts


def _natural(name: str) -> list[Any]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def scan_parquet(path: str) -> Any:
    import polars as pl

    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    check_width(path, len(scan.collect_schema()))
    return scan


def parquet_frame(table: Any, path: str, root: str, file: File) -> Frame:
    """Rows of one Parquet file, with the columns that its folders name."""
    import polars as pl

    for folder in Path(os.path.relpath(path, root)).parent.parts:
        name, _, value = unquote(folder).partition("=")
        if name not in table.columns:
            missing = value == "__HIVE_DEFAULT_PARTITION__"
            table = table.with_columns(pl.lit(None if missing else value, pl.String).alias(name))
    return replace(from_polars(table, str(file)), file=file)


def _read_parquet(paths: list[str], file: File) -> Frame:
    root = os.path.expanduser(file.path)
    with explaining(file, "Parquet"):
        return joined([parquet_frame(scan_parquet(path).collect(), path, root, file) for path in paths])


def joined(frames: list[Frame]) -> Frame:
    """Pieces of one table, one below the other."""
    frames = [frame for frame in frames if frame.n_rows] or frames[:1]
    first = frames[0]
    if len(frames) == 1:
        return first
    pieces = [dict(zip(frame.names, frame.columns, strict=True)) for frame in frames]
    for piece in pieces:
        if differing := sorted(piece.keys() ^ pieces[0].keys()):
            raise InputError(
                f"Only some parts of {first.label} have {listed(differing)}. Give all the same columns."
            )
    columns = [_chained([piece[name] for piece in pieces]) for name in first.names]
    lines = None if first.lines is None else np.concatenate([f.lines for f in frames if f.lines is not None])
    return replace(first, columns=columns, n_rows=len(columns[0]), lines=lines, matrix=None)


def _chained(pieces: list[Any]) -> Any:
    if (
        all(isinstance(piece, np.ndarray) for piece in pieces)
        and len({p.dtype.kind == "M" for p in pieces}) == 1
    ):
        return np.concatenate(pieces)
    import polars as pl

    series = [pl.Series("", piece) for piece in pieces]
    text = pl.concat([some.cast(pl.String) for some in series])
    return text.cast(pl.Categorical) if any(some.dtype == pl.Categorical for some in series) else text


def _too_large(file: File) -> InputError:
    return InputError(
        f"{file} holds more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB once unpacked. "
        "Save it as Parquet, NPY or plain UTF-8 CSV, which are read in pieces."
    )


def _piped(stream: IO[bytes], file: File) -> bytes:
    pieces, size = [], 0
    while piece := stream.read(2**24):
        size += len(piece)
        if size > MAX_UNPACKED_BYTES:
            raise _too_large(file)
        pieces.append(piece)
    return b"".join(pieces)


def _decompressed(data: bytes, opener: Any, file: File) -> bytes:
    # Counting first keeps a small file that unpacks without end from filling the memory.
    with opener(io.BytesIO(data)) as stream:
        size = 0
        while piece := stream.read(2**22):
            size += len(piece)
            if size > MAX_UNPACKED_BYTES:
                raise _too_large(file)
    with opener(io.BytesIO(data)) as stream:
        return stream.read()


def _read_bytes(data: bytes, file: File, packed: bool = False) -> Frame:
    for magic, opener in _PACKERS.items():
        if data.startswith(magic) and not packed:
            with explaining(file, "a compressed file"):
                data = _decompressed(data, opener, file)
            return _read_bytes(data, file, packed=True)
    if data.startswith(NPY):
        with explaining(file, "an NPY file"):
            return from_array(_array(data, file), str(file))
    if data.startswith(_ZIP):
        with explaining(file, "a workbook or an archive"):
            return _read_archive(data, file, packed)
    if data.startswith(_OLD_EXCEL):
        from .excel import read_workbook

        with explaining(file, "a workbook"):
            return read_workbook(data, file)
    if data.startswith((PARQUET, _ARROW_FILE, _ARROW_STREAM)) and b"\0" in data[:4096]:
        import polars as pl

        read: Any = {PARQUET: pl.read_parquet, _ARROW_STREAM: pl.read_ipc_stream}.get(data[:4], pl.read_ipc)
        with explaining(file, "Parquet" if data.startswith(PARQUET) else "Arrow"):
            return from_polars(read(io.BytesIO(data)), str(file))

    from .delimited import decode, read_delimited

    text, notes = decode(data, file)
    if JSON_START.match(text[:4096]):
        with explaining(file, "JSON"):
            return read_json(text, file)
    if re.match(r"\s*<(!doctype|html|\?xml)", text[:100], re.IGNORECASE):
        raise InputError(f"{file} is a web page or XML, not a table. Save the data itself as CSV.")
    return read_delimited(text, file, notes)


def npy_header(stream: IO[bytes], file: File) -> tuple[tuple[int, ...], bool, np.dtype]:
    version = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise InputError(
            f"{file} holds pickled Python objects, which could run code and are never loaded. "
            "Save an array of numbers, or a CSV or Parquet file."
        )
    return shape, fortran, dtype


def _array(data: bytes, file: File) -> np.ndarray:
    stream = io.BytesIO(data)
    shape, fortran, dtype = npy_header(stream, file)
    array = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return array.reshape(shape, order="F" if fortran else "C")


def _read_archive(data: bytes, file: File, packed: bool) -> Frame:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise _too_large(file)
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        from .excel import read_workbook

        return read_workbook(data, file)
    if names and all(name.endswith(".npy") for name in names):
        return replace(_read_npz(archive, [name[:-4] for name in names], file), origin="npz")
    if len(names) != 1 or packed:
        raise InputError(
            f"{file} is an archive of {listed(names) or 'nothing'}. Unpack it, and give one table."
        )
    return _read_bytes(archive.read(names[0]), file, packed=True)


def _read_npz(archive: zipfile.ZipFile, names: list[str], file: File) -> Frame:
    if file.sheet is not None:
        found = lookup(file.sheet, names)
        if not found:
            raise InputError(f"{file.path} has no array {quoted(file.sheet)}. It has {listed(names, 20)}.")
        names = [names[found[0]]]
    arrays = {name: _array(archive.read(f"{name}.npy"), file) for name in names}
    if len(arrays) == 1:
        return from_array(arrays[names[0]], str(file))
    if {array.shape for array in arrays.values()} != {arrays[names[0]].shape[:1]} - {()}:
        raise InputError(f"{file} holds the arrays {listed(names)}. Choose one with --sheet.")
    return from_mapping(arrays, str(file))
