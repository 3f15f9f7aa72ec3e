"""A Parquet file, or a folder of them."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed
from . import delta
from .arrow import converting, from_polars
from .frame import File, Frame, check_width, reading_note
from .local import explaining, starts_with
from .pieces import ColumnReader, Piece, Stamp, aligned_spans, joined
from .row_groups import row_group_sizes

MAGIC = b"PAR1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def parts(file: File) -> list[str]:
    """Return the absolute path of a Parquet file, or of each in a folder, and nothing for another file."""
    if file.path in ("", "-") or not os.path.isdir(file.absolute):
        return [file.absolute] if starts_with(file, MAGIC) else []
    if os.path.isdir(os.path.join(file.absolute, delta.LOG)):
        return sorted(delta.current_files(file), key=_natural_order)
    paths = list(filter(is_part, visible_files(file.absolute)))
    if not paths:
        raise InputError(
            f"{file} is a folder with no Parquet files or images in it. Give a file. Files of other formats, "
            "such as CSV, must first be joined into one, or saved as Parquet."
        )
    return paths


def visible_files(root: str, hidden: str = "._") -> Iterator[str]:
    # Writers keep their logs and unfinished work under names that start with a point or an underscore.
    for folder, folders, names in os.walk(root):
        folders[:] = sorted((n for n in folders if n[0] not in hidden or "=" in n), key=_natural_order)
        yield from (os.path.join(folder, n) for n in sorted(names, key=_natural_order) if n[0] not in hidden)


def is_part(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq")) or starts_with(File(path), MAGIC)


def _folder_notes(paths: list[str], file: File) -> tuple[Note, ...]:
    skipped = sorted(path for path in set(visible_files(file.absolute)) - set(paths) if not is_part(path))
    names = listed([os.path.relpath(path, file.absolute) for path in skipped], 3)
    return (reading_note(f"Skipped {names} in {file}: not Parquet."),) if skipped else ()


def _natural_order(name: str) -> list[Any]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def _partitions(path: str) -> dict[str, str | None]:
    """Return the key and the value of each folder on a path that is named like year=2020."""
    names = (map(unquote, folder.partition("=")) for folder in Path(path).parts)
    return {key: None if value == _HIVE_NULL else value for key, is_partition, value in names if is_partition}


def path_columns(file: File | None) -> dict[str, str | None]:
    """Return the columns that a file's path holds at one value, as lake/year=2020 does."""
    return _partitions(file.absolute) if file and file.path not in ("", "-") else {}


def with_path_columns(frame: Frame, wanted: Iterable[str]) -> Frame:
    """Add those of the `wanted` columns that are only in the path of the frame's file."""
    known = path_columns(frame.file)
    names = [name for name in wanted if name in known and name not in frame.names] if known else []
    if not (names and frame.named):
        return frame
    import polars as pl

    added = [pl.repeat(known[name], frame.n_rows, dtype=pl.String, eager=True) for name in names]
    return replace(frame, names=[*frame.names, *names], columns=[*frame.columns, *added], matrix=None)


def _scan(path: str, root: str) -> Any:
    """Scan one file, adding a column for each folder below `root` that is named like year=2020."""
    import polars as pl

    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    stored = scan.collect_schema()
    check_width(path, len(stored))
    # Polars' own partitioning would also read the folders above the root, and type each file's keys apart.
    for key, value in _partitions(os.path.dirname(os.path.relpath(path, root))).items():
        if key not in stored:
            scan = scan.with_columns(pl.lit(value, pl.String).alias(key))
    return scan


@contextmanager
def _reading(file: File, last_bytes: bytes) -> Iterator[Any]:
    with explaining(file, "Parquet"), converting(file, complete=last_bytes == MAGIC) as pl:
        yield pl


def _last_bytes(path: str) -> bytes:
    with explaining(path), open(path, "rb") as stream:
        stream.seek(max(os.path.getsize(path) - len(MAGIC), 0))
        return stream.read()


def read_bytes(data: bytes, file: File) -> Frame:
    with _reading(file, data[-len(MAGIC) :]) as pl:
        return from_polars(pl.read_parquet(io.BytesIO(data)), str(file))


def _read_part(
    file: File, root: str, path: str, start: int = 0, n_rows: int | None = None, names: Sequence[str] = ()
) -> Frame:
    with _reading(file, _last_bytes(path)) as pl:
        scan = _scan(path, root)
        # A field of a struct, or a name that was tidied, is found only by reading all the columns.
        if names and set(names) <= set(stored := scan.collect_schema().names()):
            scan = scan.select(pl.nth([j for j, name in enumerate(stored) if name in names]))
        return replace(from_polars(scan.slice(start, n_rows).collect(), str(file)), file=file)


def read(paths: list[str], file: File) -> Frame:
    frame = joined([_read_part(file, file.absolute, path) for path in paths])
    return replace(frame, notes=(*frame.notes, *_folder_notes(paths, file)))


def _shape(path: str, file: File) -> tuple[int, int]:
    with _reading(file, _last_bytes(path)) as pl:
        scan = _scan(path, file.absolute)
        width = len(scan.collect_schema())
        if any(dtype.is_nested() for dtype in scan.collect_schema().values()):
            width = len(_read_part(file, file.absolute, path, 0, 10).names)
        return scan.select(pl.len()).collect().item(), width


def table_shape(paths: list[str], file: File) -> tuple[int, int]:
    n_rows, widths = zip(*(_shape(path, file) for path in paths), strict=True)
    return sum(n_rows), max(widths)


def _read_piece(
    file: File,
    root: str,
    notes: tuple[Note, ...],
    path: str,
    rows: range,
    before: int,
    names: Sequence[str] = (),
) -> Frame:
    frame = _read_part(file, root, path, rows.start, len(rows), names)
    return replace(frame, lines=before + np.arange(rows.start, rows.stop), notes=(*frame.notes, *notes))


def cut(paths: list[str], file: File) -> list[Piece]:
    reader = partial(_read_piece, file, file.absolute, _folder_notes(paths, file))
    pieces, before = [], 0
    for path in paths:
        stamp, (n_rows, width) = Stamp.of(path), _shape(path, file)
        # Some writers store a column of a row group as one page, which is decoded whole for any of its rows.
        spans = aligned_spans(row_group_sizes(path, n_rows), width)
        pieces += [Piece(len(rows), ColumnReader(reader, path, rows, before), stamp) for rows in spans]
        before += n_rows
    return pieces
