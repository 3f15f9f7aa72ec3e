"""Writing a table in the format that its name asks for."""

import io
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InputError
from .._files import atomic, reserve
from .._report.text import safe
from .forks import usable_polars
from .frame import FORMULA

if TYPE_CHECKING:
    import polars as pl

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
        reserve(path, table=True)
        _suffix(path)


def by_column(names: Sequence[str], rows: Any) -> dict[str, np.ndarray]:
    """Return the columns of an array or a Polars data frame by name, for `write_table`."""
    columns = rows.T if isinstance(rows, np.ndarray) else [column.to_numpy() for column in rows]
    return dict(zip(names, columns, strict=True))


def write_table(path: Any, columns: Mapping[str, Any], *, private: bool = False) -> None:
    """Write columns of equal length as CSV, TSV, Parquet or NPY. "-" is CSV on standard output."""
    if path == "-" and sys.stdout.isatty():  # A terminal would obey control characters.
        columns = {
            safe(name): [safe(c) if isinstance(c, str) else c for c in v] for name, v in columns.items()
        }
    table = usable_polars().DataFrame({name: _cells(v) for name, v in columns.items()}, strict=False)
    if path == "-":
        sys.stdout.writelines(_as_text(table, ","))
        sys.stdout.flush()  # so that a failure comes before any line that reports success
        return
    suffix = _suffix(path)
    if suffix == ".npy" and not all(kind.is_numeric() or kind.to_python() is bool for kind in table.dtypes):
        raise InputError(f"{path} can hold only numbers, and this table has text. Use .csv or .parquet.")
    # Python does the writing, since Polars would not report a full disk as an OSError.
    with atomic(path, private=private) as draft, draft.open("wb") as stream:
        if suffix == ".parquet":
            table.write_parquet(encoded := io.BytesIO())
            stream.write(encoded.getbuffer())
        elif suffix == ".npy":
            np.save(stream, table.to_numpy(order="c"), allow_pickle=False)
        else:
            stream.writelines(part.encode() for part in _as_text(table, "," if suffix == ".csv" else "\t"))


def _cells(values: Any) -> Any:
    """Polars takes an array of Python objects as opaque, and infers a type only for a list of them."""
    return values.tolist() if isinstance(values, np.ndarray) and values.dtype == object else values


def _as_text(table: "pl.DataFrame", separator: str) -> Iterator[str]:
    """Yield the header and then the rows, with an apostrophe before text that a spreadsheet would run."""
    import polars.selectors as cs

    names = [re.sub(f"^({FORMULA})", r"'\1", name) for name in table.columns]
    escaped = table.with_columns(cs.string().str.replace(f"^({FORMULA})", "'$1"))
    line_end = "\n" if escaped.equals(table) else "\r\n"  # See `Dialect.escaped`.
    escaped.columns = names
    yield escaped.clear().write_csv(separator=separator, line_terminator=line_end)
    blank = '""' if table.width == 1 else ""  # Readers skip an empty line.
    for rows in escaped.fill_nan(None).iter_slices(_CHUNK_ROWS):
        yield rows.write_csv(separator=separator, include_header=False, null_value=blank)
