"""Reading CSV and other delimited text, whole or in pieces."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, zip_longest
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from .._errors import InputError
from .._notes import Note
from .._progress import track
from .dialect import Dialect, choose_dialect, has_warm_up, records_of, without_warm_up
from .frame import FORMULA, MAX_CELL_CHARACTERS, File, Frame, check_width, positions
from .layout.find import measure_table
from .layout.grid import Grid, Layout, as_table, check_padding, stacked
from .local import explaining
from .pieces import Piece, Stamp, changed
from .text import decode

BLOCK_BYTES = 8 * 2**20
HEAD_BYTES = 2**18
# No real text has this character. It is appended as a last record, which an open quotation would swallow.
_END = "\ufdd0"
_NUMBER = re.compile(r"[-+]?[0-9][-+0-9.,:/ eET]*")  # or a date
_MANY_LINES = 20


def _regular_grid(text: str, separator: str, line: int, file: File) -> Grid | None:
    """Parse with Polars, which is many times faster than `csv`. Return None unless all rows have one width.

    Polars pads a short row without a word, so its result is checked by counting lines and separators.
    """
    if separator == " " or len(text) < HEAD_BYTES // 8 or not separator.isascii():
        return None
    count = text.count("\n") + (not text.endswith("\n"))
    if "\r" in text and text.count("\r") != text.count("\r\n"):
        return None
    check_width(str(file), text.count(separator, 0, text.find("\n")) // 2)
    try:
        cells = pl.read_csv(text.encode(), has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    inner = 0
    if '"' in text:
        if any(cells.select(pl.all().str.contains('"', literal=True).any()).row(0)):
            return None
        inner = sum(cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
    if cells.width < 2 or cells.height != count or text.count(separator) != count * (cells.width - 1) + inner:
        return None
    check_width(str(file), cells.width)
    lines, widths = line + np.arange(count), np.full(count, cells.width)
    padded = not text.isascii() or any(mark in text for mark in ' \t"' if mark != separator)
    if padded or max(map(len, text.split("\n"))) > MAX_CELL_CHARACTERS:
        return Grid.tidied(cells, lines, widths, str(file))
    cells.columns = positions(cells.width)
    return Grid(cells, lines, widths)


def parse(text: str, dialect: Dialect, line: int, file: File) -> Grid | int:
    """Parse whole lines, numbered from `line`. If a quotation stays open, return the line that opens it."""
    text, separator = dialect.uncommented(text), dialect.separator
    if grid := _regular_grid(text, separator, line, file):
        return grid
    line_end = "" if text.endswith(("\n", "\r")) else "\n"
    *records, (last_line, last) = records_of(text + line_end + _END, separator, line, str(file))
    if last != [_END]:
        return last_line
    _check_quotations(text, [*records, (last_line, last)], separator, file)
    lines = np.array([number for number, _ in records], dtype=np.int64)
    widths = np.array([len(record) for _, record in records], dtype=np.int64)
    check_width(str(file), widths.max())
    check_padding(widths, lines, file)
    columns = list(zip_longest(*(record for _, record in records))) or [(None,) * len(records)]
    cells = pl.DataFrame([pl.Series(str(j), column, pl.String) for j, column in enumerate(columns)])
    return Grid.tidied(cells, lines, widths, str(file))


def _check_quotations(text: str, records: list[tuple[int, list[str]]], separator: str, file: File) -> None:
    """Refuse a quoted cell whose lines would be rows of the table, if its marks did not quote."""
    spread = [
        (start, stop, len(cells)) for (start, cells), (stop, _) in pairwise(records) if stop > start + 1
    ]
    lines, first = list(io.StringIO(text, newline="")) if spread else [], records[0][0]
    for start, stop, width in spread:
        rows = [line.split(separator.strip(" ") or None) for line in lines[start - first : stop - first]]
        shaped = [list(map(str.strip, row)) for row in rows if len(row) == width]
        if not len(rows[0]) == len(rows[-1]) == width or len(shaped) < 0.75 * len(rows):
            continue
        # A few lines of an address can have that shape by chance.
        dittos = '"' in shaped[0] and '"' in shaped[-1]
        numbers = any(all(map(_NUMBER.fullmatch, column)) for column in zip(*shaped, strict=True))
        if dittos or (numbers and len(shaped) > 2) or (len(shaped) >= _MANY_LINES and width > 1):
            raise InputError(
                f"{file}, lines {start} to {stop - 1} look like rows, but two quotation marks make them one. "
                "Replace the marks if they mean ditto or inches. If they do quote, save it as Parquet."
            )


class ByteRange(NamedTuple):
    """Whole records of a file: where their bytes lie, and the number of their first line."""

    offset: int
    size: int
    line: int


def blocks(stream: BinaryIO, dialect: Dialect, file: File, ranges: list[ByteRange]) -> Iterator[Grid]:
    """Parse a file block by block, and add each block's place to `ranges`."""
    # The first block is small, since a title sends it down the slow path.
    offset, line, data = 0, 1, b""
    while more := stream.read(BLOCK_BYTES if offset or data else HEAD_BYTES) + stream.readline():
        data += more
        text = decode(data, file)[0]
        grid = parse(text, dialect, line, file)
        if isinstance(grid, Grid):
            ranges.append(ByteRange(offset, len(data), line))
            yield grid
            line += text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
            offset, data = offset + len(data), b""
    if data:
        raise InputError(f"{file}, line {grid} opens a quotation that never closes. Close or remove it.")


def read_delimited(text: str, file: File) -> Frame:
    dialect, file = choose_dialect(text[:HEAD_BYTES], file)
    notes = dialect.notes(file)
    if has_warm_up(text[:HEAD_BYTES]):
        text, more = without_warm_up(text, file)
        notes += more
    grids = blocks(io.BytesIO(text.encode()), dialect, replace(file, encoding="utf-8"), [])
    grid = stacked(list(track(grids, "Reading text", len(text) // BLOCK_BYTES + 1)), file)
    layout, _ = measure_table(iter([grid]), file)
    return _as_frame(grid, layout, dialect, file, notes)


def _as_frame(grid: Grid, layout: Layout, dialect: Dialect, file: File, notes: list[Note]) -> Frame:
    frame = replace(as_table(grid, layout, file, "text", notes), separator=dialect.separator)
    if not dialect.escaped:
        return frame
    return replace(frame, columns=[cells.str.replace(f"^'({FORMULA})", "$1") for cells in frame.columns])


def _read_piece(file: File, path: str, dialect: Dialect, layout: Layout, block: ByteRange) -> Frame:
    with explaining(file), open(path, "rb") as stream:
        stream.seek(block.offset)
        text, notes = decode(stream.read(block.size), file)
    grid = parse(text, dialect, block.line, file) if text else 0
    if isinstance(grid, int):
        raise changed(file)
    frame = _as_frame(grid, layout, dialect, file, [*notes, *dialect.notes(file)])
    return replace(frame, guessed_encoding=bool(notes))


def table_shape(file: File) -> tuple[int, int]:
    """Count text as one row, since it does not say how many it has, with a value for every 4 bytes."""
    return 1, os.path.getsize(file.absolute) // 4


def cut(file: File) -> list[Piece]:
    """Return a piece for each block. The file is read once, to find the table and count its rows."""
    stamp = Stamp.of(file.absolute)
    with explaining(file), open(stamp.path, "rb") as stream:
        start = decode(stream.read(HEAD_BYTES) + stream.readline(), file)[0]
        if has_warm_up(start):
            return []
        dialect, file = choose_dialect(start, file)
        stream.seek(0)
        ranges: list[ByteRange] = []
        grids = track(blocks(stream, dialect, file, ranges), "Counting rows", stamp.size // BLOCK_BYTES + 2)
        layout, sizes = measure_table(grids, file)
    reader = partial(_read_piece, file, stamp.path, dialect, layout)
    return [Piece(n, partial(reader, block), stamp) for block, n in zip(ranges, sizes, strict=True) if n]
