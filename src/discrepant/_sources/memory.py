"""A sample that is already in memory, of whatever library."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timezone, tzinfo
from typing import Any

import numpy as np

from .._report.text import quoted
from .arrays import Zoned, as_array, assembled, from_array, from_records, object_columns, plain_columns
from .arrow import from_polars, polars_columns
from .forks import usable_polars
from .frame import Frame
from .local import explaining

_PANDAS_COLUMN = "pandas", "Series", "Index", "Categorical"
_ARROW_COLUMN = "pyarrow", "Array", "ChunkedArray"
_NOT_IN_POLARS = "decimal256|run_end_encoded|list_view|union|interval"


def _is(source: Any, module: str, *classes: str) -> bool:
    """`isinstance` for a library that may not be imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(source, tuple(getattr(library, name) for name in classes))


def from_memory(source: Any, label: str) -> Frame:
    if hasattr(source, "__dask_graph__"):
        source = source.compute()
    if _is(source, "polars", "LazyFrame") and usable_polars():
        source = source.collect()
    if _is(source, *_PANDAS_COLUMN) or _is(source, *_ARROW_COLUMN) or _is(source, "polars", "Series"):
        return replace(_from_columns([(getattr(source, "name", None) or 0, source)], label), named=False)
    if _is(source, "pyarrow", "Table", "RecordBatch"):
        return _from_columns(zip(source.column_names, source.columns, strict=True), label)
    # The Arrow stream of pandas needs pyarrow, and refuses columns of mixed types.
    if isinstance(source, Mapping) or _is(source, "pandas", "DataFrame"):
        return _from_columns(source.items(), label)
    if hasattr(source, "__arrow_c_stream__"):
        with explaining(label, "a table"):
            return from_polars(usable_polars().DataFrame(source), label)
    if hasattr(source, "columns") and hasattr(source, "__getitem__"):  # a data frame of any other library
        return _from_columns(((name, source[name]) for name in source.columns), label)
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        return from_records(source, label)
    return from_array(source if isinstance(source, np.ndarray) else as_array(source, label), label)


def _from_columns(columns: Iterable[tuple[Any, Any]], label: str) -> Frame:
    parts: list[tuple[str, Any]] = []
    for key, values in columns:
        name = " ".join(map(str, key)).strip() if isinstance(key, tuple) else str(key)
        if _is(values, *_PANDAS_COLUMN):
            parts += _pandas_columns(name, sys.modules["pandas"].Series(values, copy=False), label)
        elif _is(values, *_ARROW_COLUMN) and re.search(_NOT_IN_POLARS, str(values.type)):
            parts += object_columns(name, values.to_pylist(), label)
        elif _is(values, *_ARROW_COLUMN) or _is(values, "polars", "Series"):
            with explaining(f"Column {quoted(name)} of {label}", "Arrow"):
                parts += polars_columns(name, usable_polars().Series(values), label)
        else:
            parts += plain_columns(name, values, label)
    return assembled(parts, label)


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
        stored = getattr(dtype, "subtype", getattr(dtype, "numpy_dtype", float))  # if sparse, or nullable
        values = series.to_numpy(stored, na_value=np.nan)
    else:
        values = series.to_numpy(object, na_value=None)
    return plain_columns(name, values, label)
