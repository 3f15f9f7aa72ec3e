"""Polars and Arrow tables, in memory or in files."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._errors import InputError
from .._report.text import quoted
from .arrays import Zoned, assembled, numpy_columns, object_columns
from .forks import usable_polars
from .frame import File, Frame
from .local import explaining, first_line, is_polars_error

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"
_NOT_IN_POLARS = ("decimal256", "run_end_encoded", "list_view", "union", "interval")
# By the frequency of a pandas Period: a unit of NumPy's, the units in a period, and the start of period 0.
_PERIODS = {"Y-DEC": ("Y", 1, 0), "Q-DEC": ("M", 3, 0), "M": ("M", 1, 0), "W-SUN": ("D", 7, -10)}
_PERIODS |= {"D": ("D", 1, 0), "h": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}


@contextmanager
def converting(label: object, complete: bool = True) -> Iterator[Any]:
    """Yield Polars, and blame its errors on an unsupported type, unless the file is truncated."""
    # Polars refuses a zone such as +05:30, and has only this switch.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        yield usable_polars()
    except BaseException as error:
        if not (complete and is_polars_error(error)):
            raise
        raise InputError(
            f"{label} has a type or an encoding that Polars cannot read ({first_line(error)}). Such are "
            "Decimal256, run-end encoding, list views, unions, intervals, and two columns of one name. "
            "Save it with plain types and the default encodings, or in Python pass it as a pyarrow Table."
        ) from None


def read_ipc(data: bytes, file: File) -> Frame:
    complete = data.endswith((FILE_MAGIC, STREAM_MAGIC + bytes(4)))
    with explaining(file, "Arrow"), converting(file, complete) as pl:
        read = pl.read_ipc if data.startswith(FILE_MAGIC) else pl.read_ipc_stream
        return from_polars(read(io.BytesIO(data)), str(file))


def from_stream(source: Any, label: str) -> Frame:
    """Read any table or column that offers the Arrow stream."""
    with converting(label) as pl:
        return from_polars(pl.DataFrame(source), label)


def from_pyarrow(names: list[str], columns: list[Any], label: str) -> Frame:
    parts: list[tuple[str, Any]] = []
    for name, column in zip(names, columns, strict=True):
        if any(word in str(column.type) for word in _NOT_IN_POLARS):
            parts.extend(object_columns(name, column.to_pylist(), label))
            continue
        with converting(f"Column {quoted(name)} of {label}, of type {column.type},") as pl:
            parts.extend(_polars_columns(name, pl.Series(column), label))
    return assembled(parts, label, "arrow")


def from_polars(table: Any, label: str) -> Frame:
    return assembled([part for s in table for part in _polars_columns(s.name, s, label)], label, "arrow")


def _polars_columns(name: str, series: Any, label: str) -> Iterator[tuple[str, Any]]:
    import polars as pl

    dtype = series.dtype
    if dtype.is_extension() and dtype.ext_name() == "pandas.period":
        yield name, _period_starts(series)
    elif dtype == pl.Struct:
        for part in series.struct.unnest():
            yield from _polars_columns(f"{name}.{part.name}", part, label)
    elif dtype in (pl.Categorical, pl.Enum):
        yield name, series.cast(pl.String).cast(pl.Categorical)
    elif dtype == pl.String or (dtype == pl.Boolean and series.has_nulls()):
        yield name, series.cast(pl.String)
    elif dtype == pl.Datetime and dtype.time_zone:
        yield name, Zoned(series.to_numpy(), dtype.time_zone)
    elif dtype == pl.Time:
        yield name, series.to_physical().to_numpy() / 1e9
    elif dtype in (pl.Decimal, pl.Null, pl.Int128, pl.UInt128) or (dtype.is_integer() and series.has_nulls()):
        floats = series.cast(pl.Float64)
        # NumPy has no such integers, and text keeps their last digits.
        yield name, series.cast(pl.String) if (floats.abs() >= 2**53).any() else floats.to_numpy()
    else:
        yield from numpy_columns(name, series.to_numpy(), label)


def _period_starts(series: Any) -> np.ndarray:
    numbers = series.ext.storage()
    frequency = json.loads(series.dtype.ext_metadata())["freq"]
    if frequency not in _PERIODS:
        return numbers.to_numpy()
    unit, length, start = _PERIODS[frequency]
    return (numbers * length + start).fill_null(np.iinfo(np.int64).min).to_numpy().view(f"M8[{unit}]")
