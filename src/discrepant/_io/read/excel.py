"""One sheet of a workbook."""

import io
import logging
import re
import zipfile
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from ..._errors import InputError
from ..frame import File, Frame, check_width, listed, quoted, reading_note
from ..names import lookup
from .layout.find import find_table
from .layout.grid import Grid

MAX_SHEET_CELLS = 100_000_000

logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def check_extent(archive: zipfile.ZipFile, file: File) -> None:
    """A sheet is held as a rectangle, so one stray cell in a far corner would fill the memory."""
    for member in archive.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
            continue
        rows, letters = 0, b""
        with archive.open(member) as sheet:
            while chunk := sheet.read(2**22):
                # Only cells with a value count: formats often reach the last row.
                if found := re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', chunk):
                    rows = max(rows, int(found[-1][1]))
                    letters = max({letters, *(column for column, _ in found)}, key=lambda c: (len(c), c))
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
        if rows * columns > MAX_SHEET_CELLS:
            raise InputError(
                f"A sheet of {file} reaches cell {letters.decode()}{rows}, beyond the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
            )


def read_workbook(data: bytes, file: File) -> Frame:
    if data.startswith(b"PK"):
        check_extent(zipfile.ZipFile(io.BytesIO(data)), file)
    book = fastexcel.read_excel(data)
    names, notes = book.sheet_names, []
    if file.sheet is not None:
        found = lookup(file.sheet, names)
        if not found and file.sheet.isdecimal() and 1 <= int(file.sheet) <= len(names):
            found = [int(file.sheet) - 1]
        if not found:
            raise InputError(f"{file.path} has no sheet {quoted(file.sheet)}. It has {listed(names, 20)}.")
        return find_table(_grid(book, found[0], file), file, "excel")

    sheets = [
        book.load_sheet(index, header_row=None, n_rows=1, dtypes="string") for index in range(len(names))
    ]
    filled = [index for index, sheet in enumerate(sheets) if sheet.total_height]
    if not filled:
        raise InputError(f"{file} is empty. Give a workbook with rows of data.")
    # A hidden sheet, or a cover of one column, is not what the user sees as the data.
    index = max(
        filled,
        key=lambda i: (sheets[i].visible == "visible", sheets[i].width > 1, sheets[i].total_height > 2),
    )
    if others := [names[other] for other in filled if other != index]:
        note = f"Read sheet {quoted(names[index])} of {file}. For {listed(others)}, give --sheet."
        notes.append(reading_note(note))
    return find_table(_grid(book, index, file), file, "excel", notes)


def _grid(book: Any, index: int, file: File) -> Grid:
    def load(dtype: str) -> pl.DataFrame:
        return book.load_sheet(index, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    text = load("string")
    if text.is_empty():
        raise InputError(f"{file} is empty. Choose another --sheet.")
    check_width(str(file), text.width)
    cells = pl.DataFrame(
        [_exact(*columns) for columns in zip(text, load("float"), load("boolean"), strict=True)]
    )
    return Grid.tidied(cells, np.arange(1, text.height + 1), np.full(text.height, text.width), str(file))


def _exact(text: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """The reader rounds numbers when it gives them as text, so they are written out again in full."""
    # Text that looks like a number converts to a float too, but not to a boolean.
    numeric = text.cast(pl.Float64, strict=False).is_not_null() & truths.is_not_null()
    # A further zero shows that the point in 1.234 does not mark thousands.
    full = numbers.cast(pl.String).str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
    fraction = (numeric & (numbers != numbers.round())).fill_null(False)
    # A time of day is stored as a time on day zero.
    return full.zip_with(fraction, text.str.replace(r"^1899-12-3[01] ", "")).alias(text.name)
