"""Writing a table in the format that its name asks for."""

import csv
import io
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._errors import InputError
from .._files import atomic, reserve
from .._report.text import safe
from .forks import usable_polars

_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy")
_CHUNK_ROWS = 10_000


def _suffix(path: Any) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot tell which format {path} should have. End it with {', '.join(_SUFFIXES)}.")
    return suffix


def check_table_path(path: Any) -> None:
    """Fail now, rather than after the work, if a table cannot be written to `path`."""
    if path != "-":
        reserve(path)
        _suffix(path)


def by_column(names: Sequence[str], rows: Any) -> dict[str, np.ndarray]:
    """Return the columns of an array or a Polars data frame by name, for `write_table`."""
    columns = rows.T if isinstance(rows, np.ndarray) else [column.to_numpy() for column in rows]
    return dict(zip(names, columns, strict=True))


def write_table(path: Any, columns: Mapping[str, Any], *, private: bool = False) -> None:
    """Write columns of equal length as CSV, TSV, Parquet or NPY. "-" is CSV on standard output."""
    if path == "-":
        _print_table(columns)
        return
    suffix = _suffix(path)
    with atomic(path, private=private) as draft:
        if suffix == ".parquet":
            # Python does the writing, since Polars would not report a full disk as an OSError.
            encoded = io.BytesIO()
            usable_polars().DataFrame(dict(columns), strict=False).write_parquet(encoded)
            draft.write_bytes(encoded.getbuffer())
        elif suffix == ".npy":
            arrays = [np.asarray(values) for values in columns.values()]
            if any(array.dtype.kind not in "biuf" for array in arrays):
                raise InputError(
                    f"{path} can hold only numbers, and this table has text. Use .csv or .parquet."
                )
            with draft.open("wb") as stream:
                np.save(stream, np.column_stack(arrays), allow_pickle=False)
        else:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as text:
                _write_text(text, columns, "," if suffix == ".csv" else "\t")


def _print_table(columns: Mapping[str, Any]) -> None:
    if sys.stdout.isatty():
        columns = {
            safe(name): [safe(c) if isinstance(c, str) else c for c in v] for name, v in columns.items()
        }
    _write_text(sys.stdout, columns, ",")


def _inert(cell: Any) -> Any:
    """Put an apostrophe before text such as =1+1, which a spreadsheet would run. NaN becomes empty."""
    if isinstance(cell, str):
        return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
    return None if cell != cell else cell


def _write_text(stream: IO[str], columns: Mapping[str, Any], separator: str) -> None:
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    for start in range(0, max(map(len, columns.values()), default=0), _CHUNK_ROWS):
        pieces = [values[start : start + _CHUNK_ROWS] for values in columns.values()]
        lists = [piece.tolist() if isinstance(piece, np.ndarray) else piece for piece in pieces]
        writer.writerows(zip(*(map(_inert, cells) for cells in lists), strict=True))
