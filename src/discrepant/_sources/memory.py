"""A sample that is already in memory, of whatever library."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timezone, tzinfo
from typing import Any

import numpy as np

from .arrays import Zoned, as_array, assembled, from_array, from_mapping, from_records, numpy_columns
from .arrow import from_polars, from_pyarrow, from_stream
from .forks import usable_polars
from .frame import Frame


def _is(source: Any, module: str, *classes: str) -> bool:
    """`isinstance` for a library that may not be imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(source, tuple(getattr(library, name) for name in classes))


def from_memory(source: Any, label: str) -> Frame:
    if isinstance(source, np.ndarray):
        return from_array(source, label)
    if _is(source, "pandas", "Series", "Index", "Categorical"):
        return replace(_from_pandas(sys.modules["pandas"].Series(source).to_frame(), label), named=False)
    if _is(source, "pandas", "DataFrame"):
        return _from_pandas(source, label)
    if _is(source, "pyarrow", "Array", "ChunkedArray"):
        return replace(from_pyarrow(["0"], [source], label), named=False)
    if _is(source, "pyarrow", "Table", "RecordBatch"):
        return from_pyarrow(source.column_names, source.columns, label)
    if _is(source, "polars", "Series", "DataFrame", "LazyFrame"):
        if isinstance(source, usable_polars().Series):
            return replace(from_polars([source.rename(source.name or "0")], label), named=False)
        return from_polars(source.lazy().collect(), label)
    if hasattr(source, "__arrow_c_stream__"):
        return from_stream(source, label)
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        return from_records(source, label)
    if isinstance(source, Mapping):
        return from_mapping(source, label)
    return from_array(as_array(source, label), label)


def _from_pandas(table: Any, label: str) -> Frame:
    """Read column by column, since the Arrow stream of pandas needs pyarrow and refuses mixed columns."""
    parts: list[tuple[str, Any]] = []
    for key, series in table.items():
        name = " ".join(map(str, key)).strip() if isinstance(key, tuple) else str(key)
        parts.extend(_pandas_columns(name, series, label))
    return assembled(parts, label, "pandas")


def _zone_name(zone: tzinfo) -> str:
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset)).removeprefix("UTC") or "UTC"
    # dateutil names a zone only by its file.
    return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]


def _pandas_columns(name: str, series: Any, label: str) -> Iterator[tuple[str, Any]]:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        if isinstance(dtype.categories, pandas.DatetimeIndex | pandas.PeriodIndex | pandas.TimedeltaIndex):
            return _pandas_columns(name, series.astype(dtype.categories.dtype), label)
        pl = usable_polars()
        levels = pl.Series([*map(str, dtype.categories), None], dtype=pl.String)
        return iter([(name, levels.gather(series.cat.codes.to_numpy()).cast(pl.Categorical))])
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return iter([(name, Zoned(series.dt.tz_convert(None).to_numpy(), _zone_name(dtype.tz)))])
    if isinstance(dtype, pandas.PeriodDtype):
        values = series.dt.to_timestamp().to_numpy()
    elif isinstance(dtype, np.dtype):
        values = series.to_numpy()
    elif dtype.kind == "f":
        float_type = (
            dtype.subtype if isinstance(dtype, pandas.SparseDtype) else getattr(dtype, "numpy_dtype", float)
        )
        values = series.to_numpy(float_type, na_value=np.nan)
    else:
        values = series.to_numpy(object, na_value=None)
    return numpy_columns(name, values, label)
