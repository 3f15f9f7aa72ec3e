"""Arrays, lists and tensors as a `Frame`. Polars is imported only for text."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._report.text import quoted
from .forks import usable_polars
from .frame import Frame, check_width, flattened, positions
from .names import distinct_names


class Zoned(NamedTuple):
    """A column of times in UTC, with the name or the offset of the zone that it came in."""

    times: np.ndarray
    zone: str


def as_array(source: Any, label: str) -> np.ndarray:
    if hasattr(source, "toarray"):
        return source.toarray()
    if hasattr(source, "detach"):
        if not str(source.device).startswith(("cpu", "cuda")):
            raise InputError(f"{label} is a tensor on {source.device}. Move it with .cpu() first.")
        source = source.detach() if str(source.device) == "cpu" else source.detach().cpu()
        if "bfloat" in str(source.dtype):
            source = source.float()
    try:
        array = np.asanyarray(source)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{label} {_raggedness(source) or f'is not an array ({error}).'}") from None
    # NumPy would turn the numbers in a list of mixed rows into text.
    return np.array(source, dtype=object) if array.dtype.kind in "US" else array


def _raggedness(rows: Any) -> str | None:
    sizes = [np.asarray(row, dtype=object).size for row in rows] if isinstance(rows, list | tuple) else []
    for row, size in enumerate(sizes):
        if size != sizes[0]:
            return f"is ragged: row 0 has {sizes[0]} values and row {row} has {size}. Give all the same."
    return None


def from_array(array: np.ndarray, label: str) -> Frame:
    if array.ndim == 0:
        raise InputError(
            f"{label} must be rows of data (an array, a list, a data frame or a path), "
            f"not {type(array.item()).__name__}."
        )
    if array.dtype.names:
        return from_mapping({name: array[name] for name in array.dtype.names}, label)
    if isinstance(array, np.ma.MaskedArray):
        numeric = array.dtype.kind in "biuf"
        array = np.where(np.ma.getmaskarray(array), np.nan if numeric else None, array.data)  # type: ignore
    array = np.asarray(array)
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
        return from_array(as_array(list(array), label), label)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    rows = flattened(array)
    check_width(label, rows.shape[1])
    names = positions(rows.shape[1])
    if array.dtype.kind in "biuf":
        return Frame(label, names, rows.T, len(rows), named=False, matrix=array)
    return replace(from_mapping(dict(zip(names, rows.T, strict=True)), label), named=False)


def from_records(records: Any, label: str) -> Frame:
    names = dict.fromkeys(name for record in records for name in record)
    check_width(label, len(names))
    columns = {name: np.fromiter((r.get(name) for r in records), object, len(records)) for name in names}
    return from_mapping(columns, label)


def from_mapping(columns: Mapping[Any, Any], label: str) -> Frame:
    return assembled([c for key in columns for c in plain_columns(str(key), columns[key], label)], label)


def _by_position(name: str, values: Any) -> list[tuple[str, Any]]:
    if len(values.shape) == 1:
        return [(name, values)]
    return [(f"{name}[{j}]", column) for j, column in enumerate(values.T)]


def assembled(parts: list[tuple[str, Any]], label: str) -> Frame:
    """Make a frame of named columns. A matrix of numbers becomes the columns name[0], name[1] and so on."""
    zones = {name: values.zone for name, values in parts if isinstance(values, Zoned)}
    parts = [(name, values.times if isinstance(values, Zoned) else values) for name, values in parts]
    lists = frozenset(name for name, values in parts if len(values.shape) > 1)
    parts = [column for part in parts for column in _by_position(*part)]
    check_width(label, len(parts))
    n_rows = len(parts[0][1]) if parts else 0
    for name, values in parts:
        if len(values) != n_rows:
            raise InputError(
                f"{label} is ragged: column {quoted(parts[0][0])} has {n_rows} values and "
                f"{quoted(name)} has {len(values)}. Give every column the same."
            )
    names, notes = distinct_names([name for name, _ in parts], label)
    columns, named = [values for _, values in parts], names != positions(len(names))
    return Frame(label, names, columns, n_rows, named, notes=tuple(notes), lists=lists, zones=zones)


def plain_columns(name: str, values: Any, label: str) -> Iterator[tuple[str, Any]]:
    """Convert a list, an array or a tensor to the columns of a `Frame`."""
    if isinstance(values, list) and list in set(map(type, values)) and _raggedness(values):
        values = np.fromiter(values, object, len(values))
    if (values := as_array(values, f"Column {quoted(name)} of {label}")).ndim == 0:
        raise InputError(f"Column {quoted(name)} of {label} is one value. Give a list for each column.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore
    kind = values.dtype.kind
    if values.ndim > 1 and kind in "biuf":
        yield name, flattened(values)
    elif values.ndim > 1:
        for j, part in enumerate(flattened(values).T):
            yield from plain_columns(f"{name}[{j}]", part, label)
    elif kind in "biufM":
        yield name, values
    elif kind == "m":
        yield name, values / np.timedelta64(1, "s")
    else:
        yield from object_columns(name, values.tolist(), label)


def object_columns(name: str, cells: list[Any], label: str) -> Iterator[tuple[str, Any]]:
    types = set(map(type, cells)) - {type(None)}
    if types != {str}:
        cells = [None if _is_missing(cell) else cell for cell in cells]
        types = set(map(type, cells)) - {type(None)}

    def all_are(*classes: type) -> bool:
        return bool(types) and all(issubclass(cell_type, classes) for cell_type in types)

    if any(issubclass(cell_type, complex | np.complexfloating) for cell_type in types):
        row = int(np.argmax([np.iscomplex(cell) for cell in cells]))
        raise InputError(
            f"{label} has a complex number in row {row}, column {quoted(name)}. "
            "Give the real and imaginary parts as separate columns."
        )
    if all_are(Mapping):
        for key in dict.fromkeys(key for cell in cells if cell for key in cell):
            values = [cell.get(key) if cell else None for cell in cells]
            yield from object_columns(f"{name}.{key}", values, label)
    elif all_are(list, tuple, np.ndarray) and (vectors := _as_vectors(cells)) is not None:
        yield name, vectors
    elif not types or (all_are(Real, Decimal) and bool not in types and _fit_floats(cells)):
        yield name, np.array([np.nan if cell is None else float(cell) for cell in cells])
    else:
        pl = usable_polars()
        text = cells if types == {str} else list(map(as_text, cells))
        try:
            yield name, pl.Series(text, dtype=pl.String)
        except (UnicodeError, TypeError):
            mended = [cell and cell.encode(errors="backslashreplace").decode() for cell in text]
            yield name, pl.Series(mended, dtype=pl.String)


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return False
    if isinstance(cell, float | np.floating | np.datetime64):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _fit_floats(cells: list[Any]) -> bool:
    exact = (cell for cell in cells if isinstance(cell, int | np.integer | Decimal) and cell == cell)
    return all(-(2**53) <= cell <= 2**53 for cell in exact)


def _as_vectors(cells: list[Any]) -> np.ndarray | None:
    """Return the cells as a matrix, if all are lists of numbers of one length."""
    try:
        blank = np.full(len(next(cell for cell in cells if cell is not None)), np.nan)
        rows = np.array([blank if cell is None else cell for cell in cells])
    except (TypeError, ValueError):
        return None
    if rows.dtype == object and all(isinstance(value, Real | Decimal | None) for value in rows.flat):
        rows = rows.astype(float)
    return rows if rows.ndim == 2 and rows.size and rows.dtype.kind in "biuf" else None


def as_text(cell: Any) -> Any:
    """Spell a cell in one way, whichever library or format held it. None stays None."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, dt.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float | np.floating | Decimal):
        # An extra zero shows that the point in 1.234 does not mark thousands.
        return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", str(cell))
    if isinstance(cell, list | tuple | np.ndarray | Mapping):
        cell = _plain(cell)
    return None if cell is None else str(cell)


def _plain(value: Any) -> Any:
    """Undo what formats do to nested values: widen integers, add empty fields and turn dates into text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(value[key]) for key in sorted(value, key=str) if not _is_missing(value[key])}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if _is_missing(value) else value if isinstance(value, Real) else str(value)
