"""CSV, TSV and their kin: the separator, and text to a grid of cells."""

import csv
import io
import os
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, zip_longest
from typing import BinaryIO

import numpy as np
import polars as pl

from ..._errors import InputError
from ..._notes import Note
from ..._progress import track
from ..frame import MAX_CELL_CHARACTERS, File, Frame, check_width, positions
from ..spelling import is_value
from .layout.find import find_layout, find_table
from .layout.grid import (
    Grid,
    Layout,
    as_table,
    long_cell,
    ragged_row,
    skipped_rows_notes,
    table_rows,
    used_columns,
)
from .local import explaining
from .pieces import Piece, changed
from .text import decode

BLOCK_BYTES = 8 * 2**20
HEAD_BYTES = 2**18
_HEAD_LINES = 200  # enough to show the separator and the header
_SEPARATORS = "\t;|,"  # the first wins a tie, since commas are also decimal marks
_END = "\ufdd0"  # never a character of real text


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines before it."""
    if csv.field_size_limit() < MAX_CELL_CHARACTERS:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.replace("\t", " ").strip().removeprefix("# ") + "\n" for line in lines)
    reader, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for record in reader:
            yield before, record
            before = reader.line_num
    except csv.Error:
        raise _LongCell(before) from None


class _LongCell(Exception):
    """The argument is the number of lines before the record."""


def choose_separator(head: str, file: File) -> tuple[str, File]:
    """The separator, and the file with any line that only declares it marked as skipped."""
    if declared := re.match(r'"?sep=(.)"?[,;]*[\r\n]', head, re.IGNORECASE):
        return file.separator or declared[1], replace(file, skip_lines=max(file.skip_lines, 1))
    if file.separator:
        return file.separator, file
    lines = head[: HEAD_BYTES // 2].splitlines(keepends=True)[file.skip_lines : file.skip_lines + _HEAD_LINES]
    sample = "".join(lines[:-1] if len(lines) > 10 else lines)
    whole = [line.strip() for line in lines if line.strip()]
    # One column of 1,5 or of 1,234.5 or of dates is not two columns.
    if len(whole) > 1 and not any(mark in whole[0] for mark in _SEPARATORS) and _value_share(whole[1:]) > 0.9:
        return "\t", file
    scores = {mark: score for mark in _SEPARATORS if mark in sample and (score := _score(sample, mark))}
    # Spaces divide fields only where nothing else does well, and the fields are then mostly values.
    spaced = " " in sample and max(scores.values(), default=0) < 0.9 and _value_share(whole) < 0.5
    if spaced and _score(sample, " ") > 1.26:
        return " ", file
    if scores:
        return max(scores, key=scores.__getitem__), file
    # One column. Unless its header has a separator too, a comma in a cell is only a comma.
    return next((mark for mark in _SEPARATORS if whole and mark in whole[0]), "\t"), file


def _value_share(cells: list[str]) -> float:
    cells = [cell.strip() for cell in cells[:2000] if cell.strip()]
    return float(is_value(pl.Series(cells, dtype=pl.String)).mean()) if cells else 0.0


def _score(sample: str, separator: str) -> float:
    """How well a separator gives rows of one width, with values as cells. 0 if it gives one column."""
    try:
        records = [record for _, record in islice(_records(sample, separator), _HEAD_LINES) if record]
    except _LongCell:
        return 0.0
    widths = Counter(len(record) for record in records if len(record) > 1)
    if not widths or 2 * widths.total() < len(records) - 4:
        return 0.0
    width, count = widths.most_common(1)[0]
    cells = [cell for record in records if len(record) == width for cell in record]
    return count / len(records) + _value_share(cells[-2000:]) / 2


def _regular_grid(text: str, separator: str, line: int, file: File) -> Grid | None:
    """Polars is many times faster, but silent about short rows, so its result is checked by counting."""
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


def parse(text: str, separator: str, line: int, file: File) -> Grid | int:
    """Whole lines of text, numbered from `line`. If a quotation stays open, the line that opens it."""
    if grid := _regular_grid(text, separator, line, file):
        return grid
    try:
        line_end = "" if text.endswith(("\n", "\r")) else "\n"
        *records, (before, last) = _records(text + line_end + _END, separator)
    except _LongCell as error:
        raise long_cell(str(file), line + error.args[0]) from None
    if last != [_END]:
        return line + before
    lines = line + np.array([before for before, _ in records], dtype=np.int64)
    widths = np.array([len(record) for _, record in records], dtype=np.int64)
    check_width(str(file), widths.max())
    _check_padding(widths, lines, file)
    columns = list(zip_longest(*(record for _, record in records))) or [(None,) * len(records)]
    cells = pl.DataFrame([pl.Series(str(j), column, pl.String) for j, column in enumerate(columns)])
    return Grid.tidied(cells, lines, widths, str(file))


def _check_padding(widths: np.ndarray, lines: np.ndarray, file: File) -> None:
    """Refuse one very long row now, since padding every other row to its length would fill the memory."""
    if len(widths) * int(widths.max()) > 10 * int(widths.sum()) + 10**7:
        raise ragged_row(file, lines[widths.argmax()], widths.max(), int(np.median(widths)))


@dataclass(frozen=True)
class Block:
    """Whole records of a file: where their bytes lie, and the number of their first line."""

    offset: int
    size: int
    line: int


def blocks(stream: BinaryIO, separator: str, file: File) -> Iterator[tuple[Block, Grid]]:
    """Parse a file piece by piece. The first piece is small, since titles make it slow."""
    offset, line, data = 0, 1, b""
    while more := stream.read(BLOCK_BYTES if offset or data else HEAD_BYTES) + stream.readline():
        data += more
        text = decode(data, file)[0]
        grid = parse(text, separator, line, file)
        if isinstance(grid, Grid):
            yield Block(offset, len(data), line), grid
            line += text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
            offset, data = offset + len(data), b""
    if data:
        raise InputError(f"{file}, line {grid} opens a quotation that never closes. Close or remove it.")


def stacked(grids: list[Grid], file: File) -> Grid:
    if not grids:
        raise InputError(f"{file} is empty. Give a file with rows of data.")
    lines, widths = (np.concatenate([getattr(grid, name) for grid in grids]) for name in ("lines", "widths"))
    _check_padding(widths, lines, file)
    return Grid(pl.concat([grid.cells for grid in grids], how="diagonal"), lines, widths)


def read_delimited(text: str, file: File, notes: list[Note]) -> Frame:
    separator, file = choose_separator(text[:HEAD_BYTES], file)
    pieces = blocks(io.BytesIO(text.encode()), separator, replace(file, encoding="utf-8"))
    grids = [grid for _, grid in track(pieces, "Reading text", len(text) // BLOCK_BYTES + 1)]
    frame = find_table(stacked(grids, file), file, "text", notes)
    return replace(frame, separator=separator, guessed_encoding=bool(notes))


def _read_piece(
    file: File, path: str, separator: str, layout: Layout, used: list[int], block: Block
) -> Frame:
    with explaining(file), open(path, "rb") as stream:
        stream.seek(block.offset)
        text, notes = decode(stream.read(block.size), file)
    grid = parse(text, separator, block.line, file) if text else 0
    if isinstance(grid, int):
        raise changed(file)
    rows, _ = table_rows(grid, layout, file)
    frame = as_table(rows, layout, used, file, "text", notes)
    return replace(frame, separator=separator, guessed_encoding=bool(notes))


def cut(file: File) -> list[Piece]:
    """Read the file once, to find the table in it and count the rows of each block."""
    with open(file.absolute, "rb") as stream:
        separator, file = choose_separator(decode(stream.read(HEAD_BYTES) + stream.readline(), file)[0], file)
        stream.seek(0)
        total = os.path.getsize(file.absolute) // BLOCK_BYTES + 2
        parsed = track(blocks(stream, separator, file), "Counting rows", total)
        head = []
        for block, grid in parsed:
            head.append((block, grid))
            if grid.lines[-1] > file.skip_lines + _HEAD_LINES:
                break
        layout = replace(find_layout(stacked([grid for _, grid in head], file), file), last_line=2**62)
        counts: list[tuple[Block, int, int]] = []
        used: set[int] = set()

        def count(block: Block, grid: Grid) -> None:
            rows, n_skipped = table_rows(grid, layout, file)
            used.update(used_columns(rows, layout))
            counts.append((block, len(rows.lines), n_skipped))

        # The last blocks wait until it is known where the table ends and its notes begin.
        waiting: deque[tuple[Block, Grid]] = deque()
        for item in chain(head, parsed):
            waiting.append(item)
            if len(waiting) > 2:
                count(*waiting.popleft())
    layout = find_layout(stacked(list(dict([*head, *waiting]).values()), file), file)
    for item in waiting:
        count(*item)
    notes = (*skipped_rows_notes(sum(n_skipped for _, _, n_skipped in counts), file), *layout.notes)
    reader = partial(_read_piece, file, file.absolute, separator, replace(layout, notes=notes), sorted(used))
    return [Piece(n_rows, partial(reader, block)) for block, n_rows, _ in counts if n_rows]
