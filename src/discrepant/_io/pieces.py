"""A file as pieces that can each be read alone, by any process that sees the same path."""

import math
import os
from collections import deque
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from .._errors import InputError
from .._progress import track
from .files import (
    NOT_TEXT,
    NPY,
    explaining,
    npy_header,
    parquet_frame,
    parquet_parts,
    scan_parquet,
    starts_with,
)
from .frame import File, Frame, as_file
from .json_lines import JSON_START
from .memory import as_frame, from_array

if TYPE_CHECKING:
    from .delimited import Block
    from .layout import Layout

PIECE_VALUES = 2**21


class Piece(Protocol):
    @property
    def n_rows(self) -> int: ...

    def read(self) -> Frame: ...


@dataclass(frozen=True)
class _HeldPiece:
    frame: Frame
    n_rows: int

    def read(self) -> Frame:
        return self.frame


@dataclass(frozen=True)
class _ParquetPiece:
    file: File
    root: str
    path: str
    first: int  # within this part
    start: int  # within the whole table
    n_rows: int

    def read(self) -> Frame:
        with explaining(self.file, "Parquet"):
            table = scan_parquet(self.path).slice(self.first, self.n_rows).collect()
        frame = parquet_frame(table, self.path, self.root, self.file)
        return replace(frame, lines=np.arange(self.start, self.start + frame.n_rows))


@dataclass(frozen=True)
class _ArrayPiece:
    file: File
    path: str
    start: int
    n_rows: int

    def read(self) -> Frame:
        # Reading, unlike mapping, leaves no pages behind in this process's memory.
        with explaining(self.file, "an NPY file"), open(self.path, "rb") as stream:
            (total, *rest), fortran, dtype = npy_header(stream, self.file)
            width, base = math.prod(rest), stream.tell()

            def values(first: int, count: int) -> np.ndarray:
                stream.seek(base + first * dtype.itemsize)
                return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

            if fortran:
                flat = np.concatenate([values(j * total + self.start, self.n_rows) for j in range(width)])
            else:
                flat = values(self.start * width, self.n_rows * width)
        frame = from_array(flat.reshape((self.n_rows, *rest), order="F" if fortran else "C"), str(self.file))
        return replace(frame, file=self.file, lines=np.arange(self.start, self.start + self.n_rows))


@dataclass(frozen=True)
class _TextPiece:
    file: File
    path: str
    separator: str
    layout: "Layout"
    used: tuple[int, ...]
    notes: tuple[str, ...]
    block: "Block"
    n_rows: int

    def read(self) -> Frame:
        from .delimited import decode, parse
        from .layout import as_table, table_rows

        with explaining(self.file), open(self.path, "rb") as stream:
            stream.seek(self.block.offset)
            text, notes = decode(stream.read(self.block.size), self.file)
        grid = parse(text, self.separator, self.block.line, self.file) if text else 0
        if isinstance(grid, int):
            raise changed(self.file)
        rows, _ = table_rows(grid, self.layout, self.file)
        frame = as_table(rows, self.layout, self.used, self.file, "text", [*notes, *self.notes])
        frame.habits["separator"] = self.separator
        return frame


def changed(label: object) -> InputError:
    return InputError(f"{label} changed while it was being read. Run again once it is complete.")


def _absolute(file: File) -> str:
    return os.path.abspath(os.path.expanduser(file.path))


def _spans(n_rows: int, width: int) -> list[tuple[int, int]]:
    step = max(PIECE_VALUES // max(width, 1), 1)
    return [(start, min(step, n_rows - start)) for start in range(0, n_rows, step)]


def _parquet_shape(path: str, file: File) -> tuple[int, int]:
    import polars as pl

    with explaining(file, "Parquet"):
        scan = scan_parquet(path)
        width = len(scan.collect_schema())
        if any(dtype.is_nested() for dtype in scan.collect_schema().values()):
            width = len(parquet_frame(scan.head(10).collect(), path, path, file).names)
        return scan.select(pl.len()).collect().item(), width


def _array_shape(file: File) -> tuple[int, int]:
    with explaining(file, "an NPY file"), open(_absolute(file), "rb") as stream:
        shape, _, dtype = npy_header(stream, file)
    return (shape[0], math.prod(shape[1:]) * len(dtype.names or "1")) if shape else (0, 0)


def _is_plain_text(file: File) -> bool:
    """Whether the file is delimited text whose lines can be found in its bytes."""
    if not starts_with(file, b"") or starts_with(file, NOT_TEXT):
        return False
    from .delimited import wide_encoding

    with open(_absolute(file), "rb") as stream:
        head = stream.read(2**22)
    encoding = (file.encoding or wide_encoding(head) or "").lower()
    is_json = JSON_START.match(head[:4096].decode("utf-8-sig", "replace"))
    return b"\n" in head and not is_json and "16" not in encoding and "32" not in encoding


def approximate_values(source: Any) -> int:
    """About how many values a file holds, or 0 if it cannot be read in pieces."""
    file = as_file(source)
    if file is None:
        return 0
    with explaining(file):
        if parts := parquet_parts(file):
            return sum(math.prod(_parquet_shape(path, file)) for path in parts)
        if starts_with(file, NPY):
            return math.prod(_array_shape(file))
        # Held as text, a value takes several times the memory of a number.
        return os.path.getsize(_absolute(file)) // 4 if _is_plain_text(file) else 0


def cut(source: Any, label: str) -> list[Piece]:
    """Pieces of about `PIECE_VALUES` values. What cannot be read in pieces is read whole and then cut."""
    pieces: list[Piece] = []
    if file := as_file(source):
        with explaining(file):
            if parts := parquet_parts(file):
                before = 0
                for path in parts:
                    n_rows, width = _parquet_shape(path, file)
                    spans = _spans(n_rows, width)
                    pieces += [_ParquetPiece(file, _absolute(file), path, s, before + s, n) for s, n in spans]
                    before += n_rows
            elif starts_with(file, NPY):
                pieces += [_ArrayPiece(file, _absolute(file), *span) for span in _spans(*_array_shape(file))]
            elif _is_plain_text(file):
                pieces += _cut_text(file)
    if pieces:
        return pieces
    frame = as_frame(source, label)
    return [_HeldPiece(frame.take(np.arange(s, s + n)), n) for s, n in _spans(frame.n_rows, len(frame.names))]


def _cut_text(file: File) -> list[_TextPiece]:
    from . import delimited
    from .layout import find_layout, gap_notes, table_rows, used_columns

    path = _absolute(file)
    with open(path, "rb") as stream:
        start = delimited.decode(stream.read(delimited.HEAD_BYTES) + stream.readline(), file)[0]
        separator, file = delimited.choose_separator(start, file)
        stream.seek(0)
        total = os.path.getsize(path) // delimited.BLOCK_BYTES + 2
        blocks = track(delimited.blocks(stream, separator, file), "Counting rows", total)
        head = []
        for block, grid in blocks:
            head.append((block, grid))
            if grid.lines[-1] > file.skip_lines + 200:
                break
        layout = replace(find_layout(delimited.stacked([g for _, g in head], file), file), last_line=2**62)
        counts: list[tuple[Block, int, int]] = []
        used: set[int] = set()

        def count(block: "Block", grid: Any) -> None:
            rows, gaps = table_rows(grid, layout, file)
            used.update(used_columns(rows, layout))
            counts.append((block, len(rows.lines), gaps))

        # The last blocks wait until it is known where the table ends and its notes begin.
        waiting: deque[tuple[Block, Any]] = deque()
        for item in chain(head, blocks):
            waiting.append(item)
            if len(waiting) > 2:
                count(*waiting.popleft())
    ends = dict([*head, *waiting])
    layout = find_layout(delimited.stacked(list(ends.values()), file), file)
    for item in waiting:
        count(*item)
    notes = tuple(gap_notes(sum(gaps for _, _, gaps in counts), file))
    return [
        _TextPiece(file, path, separator, layout, tuple(sorted(used)), notes, b, n) for b, n, _ in counts if n
    ]
