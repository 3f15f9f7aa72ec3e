"""Hashes that tell whether rows have been fed before, and the spellings that go into them."""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

from ..._engine.median import row_hashes
from ..._table.table import Field, Table

# Where fewer rows than this are distinct, two batches may hold the same rows by chance.
_MOSTLY_DISTINCT = 0.5


def _codes(strings: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in strings], np.float64)


def fingerprints(table: Table) -> np.ndarray:
    """Return a hash of each row that ignores the file's format, its order of columns and its row numbers."""
    hashes = np.zeros(table.sizes[0], np.uint64)
    for field in table.fields:
        part = field.parts[0]
        if part is None or field.role == "row_number":
            continue
        values = part.values
        if field.column.kind == "category":
            values = np.r_[_codes(field.column.levels), np.nan][
                np.nan_to_num(values, nan=-1).astype(np.int64)
            ]
        forms, form = written_forms(field)
        name = np.repeat(_codes([field.column.name]), len(values))
        cells = np.c_[name, np.nan_to_num(values, nan=-np.pi) + 0.0, np.r_[_codes(forms), -1][form]]
        hashes += row_hashes(cells).astype(np.uint64)
    return hashes


def digest(hashes: np.ndarray) -> str:
    """Return one hash of a batch, which is the same if its rows come again in another order."""
    if len(np.unique(hashes)) > _MOSTLY_DISTINCT * len(hashes):
        hashes = np.sort(hashes)
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:32]


def written_forms(field: Field) -> tuple[list[str], np.ndarray]:
    """Return the distinct spellings of categories or units, and each row's place among them, or -1."""
    part = field.parts[0]
    assert part is not None
    if field.column.kind == "category":
        import polars as pl

        codes = pl.Series(part.values).fill_nan(None).cast(pl.Int64)
        cells = pl.Series(field.column.levels, dtype=pl.String).gather(codes)
        if part.text is not None:  # Programs write the code 1 as "1" or "1.0" at will.
            has_case = part.text.str.contains(r"\p{L}").fill_null(False) & codes.is_not_null()
            cells = part.text.zip_with(has_case, cells)
    elif field.column.kind == "number" and part.units is not None:
        cells = part.units
    else:
        return [], np.full(len(part.values), -1)
    places = cells.rank("dense").cast(int).fill_null(0).to_numpy() - 1
    return cells.drop_nulls().unique().sort().to_list(), places
