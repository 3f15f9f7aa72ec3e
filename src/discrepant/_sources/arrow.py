"""Polars and Arrow tables, in memory or in files."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .arrays import Zoned, assembled, object_columns, plain_columns
from .forks import usable_polars
from .frame import File, Frame
from .local import explaining
from .widening import common_type, widened

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"
_END_OF_STREAM = STREAM_MAGIC + bytes(4)
# By the frequency of a pandas Period: a unit of NumPy's, the units in a period, and the start of period 0.
_PERIODS = {"Y-DEC": ("Y", 1, 0), "Q-DEC": ("M", 3, 0), "M": ("M", 1, 0), "W-SUN": ("D", 7, -10)}
_PERIODS |= {"D": ("D", 1, 0), "h": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}


def read_ipc(data: bytes, file: File) -> Frame:
    pl = usable_polars()
    with explaining(file, "Arrow"):
        if data.startswith(FILE_MAGIC):
            return from_polars(pl.read_ipc(io.BytesIO(data)), str(file))
        # Polars stops without a word where a stream was cut between batches, or where another one begins.
        if not data.endswith(_END_OF_STREAM) or _END_OF_STREAM + data[:32] in data:
            raise EOFError("it is not one stream with a mark at its end")
        return from_polars(pl.read_ipc_stream(io.BytesIO(data)), str(file))


def from_polars(columns: Iterable[Any], label: str) -> Frame:
    return assembled([part for s in columns for part in polars_columns(s.name, s, label)], label)


def polars_columns(name: str, series: Any, label: str) -> Iterator[tuple[str, Any]]:
    """Convert a series to the columns of a `Frame`: to NumPy, unless it is text."""
    pl, dtype = usable_polars(), series.dtype
    if dtype.is_extension() and dtype.ext_name() == "pandas.period":
        yield name, _period_starts(series)
    elif dtype == pl.Struct:
        for part in series.struct.unnest():
            yield from polars_columns(f"{name}.{part.name}", part, label)
    elif dtype == pl.List or (dtype == pl.Array and dtype.inner == pl.String):
        yield from polars_columns(name, widened(series, common_type([series])), label)
    elif dtype in (pl.Categorical, pl.Enum):
        yield name, series if dtype == pl.Categorical() else series.cast(pl.String).cast(pl.Categorical)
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
    elif dtype.is_nested() and dtype != pl.Array:
        yield from object_columns(name, series.to_list(), label)
    else:
        yield from plain_columns(name, series.to_numpy(), label)


def _period_starts(series: Any) -> np.ndarray:
    numbers = series.ext.storage()
    frequency = json.loads(series.dtype.ext_metadata())["freq"]
    if frequency not in _PERIODS:
        return numbers.to_numpy()
    unit, length, start = _PERIODS[frequency]
    return (numbers * length + start).fill_null(np.iinfo(np.int64).min).to_numpy().view(f"M8[{unit}]")
