"""One sheet of a workbook."""

import logging
import posixpath
import re
import zipfile
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from .._errors import InputError, NoRowsError
from .._notes import Note
from .._report.text import listed, quoted
from .compressed import chunks
from .frame import File, Frame, check_width, reading_note
from .layout.find import measure_table
from .layout.grid import Grid, as_table
from .names import named_sheet

MAX_SHEET_CELLS = 100_000_000
# In a sheet whose rectangle has over 5 million cells, at least one cell in 20 must be filled.
_SPARSE_CELLS, _EMPTIEST = 5_000_000, 20
_LONGEST_DURATION = 1000  # days; a column of dates this close to day zero holds lengths of time
# A cell with contents: its column, row and further attributes, an f if it has a formula, and its value.
_CELL = re.compile(
    rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]+)(\d+)"([^>/]*)>\s*'
    rb"(?:<(?:\w+:)?(f)\b(?:[^>]*/>|[^<]*<[^>]*>)\s*)?(?:<(?:\w+:)?v\b[^>/]*>([^<]*))?"
)

logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def _sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map the name of each sheet to the member of the xlsx archive that holds it."""
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")).lstrip("/") for link in links}
    members = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        members[sheet.get("name", "")] = targets.get(link, "")
    return {name: member for name, member in members.items() if member in archive.namelist()}


def _odd_cells(archive: zipfile.ZipFile, member: str, file: File) -> list[tuple[bytes, ...]]:
    """Return a sheet's formulas and errors. Refuse it if its rectangle would fill the memory."""
    rows, letters, filled, odd = 0, b"", 0, []
    with archive.open(member) as sheet:
        # Only cells with a value count, since formatting often reaches the sheet's last row.
        for cells in filter(None, map(_CELL.findall, chunks(sheet))):
            rows, filled = max(rows, int(cells[-1][1])), filled + len(cells)
            letters = max({letters, *(cell[0] for cell in cells)}, key=lambda c: (len(c), c))
            odd += [cell for cell in cells if cell[3] or b't="e"' in cell[2]]
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    limit = min(max(_SPARSE_CELLS, _EMPTIEST * filled), MAX_SHEET_CELLS)
    if rows * columns > limit:
        raise InputError(
            f"{file} reaches cell {letters.decode()}{rows}, beyond the limit of {limit:,} cells for its "
            f"{filled:,} values. Delete stray cells, or save the table as CSV."
        )
    return odd


def read_workbook(data: bytes, file: File, archive: zipfile.ZipFile | None = None) -> Frame:
    """Read an xls file, or an xlsx file and its `archive`."""
    odd, asks_to_compute = {}, False
    if archive and (members := _sheet_members(archive)):
        asks_to_compute = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        # Unless a sheet is named, all are loaded to choose one, so all are inspected.
        names = list(members) if file.sheet is None else [named_sheet(list(members), file)]
        odd = {name: _odd_cells(archive, members[name], replace(file, sheet=name)) for name in names}
    book = fastexcel.read_excel(data)
    name, notes = (
        _first_table(book, file) if file.sheet is None else (named_sheet(book.sheet_names, file), [])
    )
    cells, grid = odd.get(name, []), _grid(book, name, file)
    if errors := [(column + row, value) for column, row, tag, _, value in cells if b't="e"' in tag]:
        cell, error = (text.decode(errors="replace") for text in errors[0])
        example = f"{len(errors):,} in all, such as {quoted(error)} in {cell}"
        notes.append(reading_note(f"Errors in {file} are read as missing: {example}."))
    # openpyxl stores no value for a formula, and XlsxWriter stores 0 for all. Empty text is a value.
    cells = [cell for cell in cells if cell[3] and b't="str"' not in cell[2]]
    if not asks_to_compute or any(value not in (b"0", b"") for *_, value in cells):
        cells = [cell for cell in cells if not cell[4]]
    # Formulas in titles and totals do no harm, since those rows are skipped.
    skipped = set()
    with suppress(NoRowsError) if cells else nullcontext():
        frame = as_table(grid, measure_table(iter([grid]), file, "row")[0], file, "excel", notes)
        skipped = set(np.setdiff1d(grid.lines[grid.filled() > 0], np.asarray(frame.lines)).tolist())
    if uncomputed := [(column + row).decode() for column, row, *_ in cells if int(row) not in skipped]:
        raise InputError(
            f"{file} has formulas with no stored value, as in {uncomputed[0]}. "
            "Open it in a spreadsheet, let that compute them, and save it again."
        )
    return frame


def _first_table(book: Any, file: File) -> tuple[str, list[Note]]:
    names, notes = book.sheet_names, []
    sheets = [book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names]
    filled = [index for index, sheet in enumerate(sheets) if sheet.total_height]
    if not filled:
        raise NoRowsError(f"{file} is empty. Give a workbook with rows of data.")
    # A hidden sheet, or a cover of one column, is not what the user sees as the data.
    index = max(
        filled,
        key=lambda i: (sheets[i].visible == "visible", sheets[i].width > 1, sheets[i].total_height > 2),
    )
    if others := [names[other] for other in filled if other != index]:
        note = f"Read sheet {quoted(names[index])} of {file}. For {listed(others)}, give --sheet."
        notes.append(reading_note(note))
    return names[index], notes


def _grid(book: Any, name: str, file: File) -> Grid:
    def load(dtype: str) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    text = load("string")
    if text.is_empty():
        raise NoRowsError(f"{file} is empty. Choose another --sheet.")
    check_width(str(file), text.width)
    cells = pl.DataFrame(
        [_exact(*columns) for columns in zip(text, load("float"), load("boolean"), strict=True)]
    )
    # fastexcel writes a time of day or a duration as a date just after day zero, in 1899 or 1904.
    if any(text.select(pl.all().str.contains(r"^(?:1899|190[0-6])-\d\d-\d\d \d\d:").any()).row(0)):
        cells = pl.DataFrame([_with_times(*columns) for columns in zip(cells, load("duration"), strict=True)])
    return Grid.tidied(cells, np.arange(1, text.height + 1), np.full(text.height, text.width), str(file))


def _exact(text: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """Return the cells as text, with every digit of the numbers, which fastexcel's own text rounds."""
    # Text that looks like a number converts to a float too, but not to a boolean.
    numeric = text.cast(pl.Float64, strict=False).is_not_null() & truths.is_not_null()
    # An extra zero shows that the point in 1.234 does not mark thousands.
    full = numbers.cast(pl.String).str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
    fraction = (numeric & (numbers != numbers.round())).fill_null(False)
    return full.zip_with(fraction, text).alias(text.name)


def _with_times(text: pl.Series, since_day_zero: pl.Series) -> pl.Series:
    """Rewrite times of day and durations as hours:minutes:seconds."""
    milliseconds = since_day_zero.dt.total_milliseconds()
    size = milliseconds.abs()
    days = size.to_numpy() / 86_400_000
    if np.isnan(days).all():
        return text
    is_time = ~np.isnan(days) if np.nanmedian(days) < _LONGEST_DURATION else days < 1
    within_hour = (size % 3_600_000 * 10**6).cast(pl.Time).dt.to_string("%M:%S%.f")
    sign = pl.when(milliseconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    clock = pl.select(
        pl.concat_str(sign, (size // 3_600_000).cast(pl.String).str.zfill(2), pl.lit(":"), within_hour)
    )
    return clock.to_series().zip_with(pl.Series(is_time), text).alias(text.name)
