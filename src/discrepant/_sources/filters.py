"""What a condition means for columns of each type, as a Polars expression."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError
from .._report.text import quoted
from .condition import SIGNS, Comparison, Condition, comparisons, translated
from .frame import ANSWERS, File, Frame
from .names import lookup, unknown_column
from .spelling import folded, is_missing, is_value, read_dates, read_numbers

_JOINS = {"and": pl.all_horizontal, "or": pl.any_horizontal, "not": lambda parts: ~parts[0]}
_KINDS = {bool: "true or false", int: "numbers", float: "numbers", datetime: "times", str: "text"}
_TRUTHS = {word: word[0] in "ty1" for word in "true t yes y 1 false f no n 0".split()}  # noqa: SIM905


def column_of(comparison: Comparison, names: Sequence[str], file: File) -> str:
    if len(places := lookup(comparison.name, names)) != 1:
        raise unknown_column(comparison.name, names, f"in {file}")
    return names[places[0]]


def kind_of(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers"
    if dtype in (pl.Date, pl.Datetime):
        return "times"
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return "text"
    return _KINDS[bool] if dtype == pl.Boolean else f"values of type {dtype}"


def fits(value: Any, dtype: pl.DataType) -> bool:
    """Whether a column can be compared with `value` as it is stored."""
    return value is None or _KINDS[type(value)] == kind_of(dtype)


def missing_codes(file: File, dtype: pl.DataType) -> list[Any]:
    """Return the values of this type that the user has declared missing."""
    codes = []
    for word in file.missing if dtype.is_numeric() else ():
        with suppress(ValueError):
            codes.append(float(word))
    return list(file.missing) if kind_of(dtype) == "text" else codes


def expression(condition: Condition, schema: Mapping[str, Any], file: File, typed: bool = True) -> pl.Expr:
    """Unless the format is `typed`, words such as NA are missing."""
    return translated(condition, partial(_compared, schema, file, typed), _JOINS)


def _compared(schema: Mapping[str, Any], file: File, typed: bool, comparison: Comparison) -> pl.Expr:
    name, value = column_of(comparison, list(schema), file), comparison.value
    column, dtype = pl.nth(list(schema).index(name)), schema[name]
    if kind_of(dtype) == "text":
        column = column.cast(pl.String)
    for code in missing_codes(file, dtype):
        column = pl.when(column != code).then(column)
    if kind_of(dtype) == "text":
        if not (typed and fits(value, dtype)):
            column = _mapped(column, partial(_present, file, value), pl.String)
        if not fits(value, dtype):
            column = _mapped(column, partial(_parsed, name, value, file), pl.Float64)
            value = (value - datetime(1970, 1, 1)).total_seconds() if type(value) is datetime else 1 * value
    elif dtype.is_numeric() and isinstance(value, bool):
        value = int(value)
    elif dtype in (pl.Time, pl.Duration) and type(value) in (int, float):
        column = column.cast(pl.Duration("us")).dt.total_microseconds() / 1e6
    elif not fits(value, dtype):
        raise InputError(
            f"Column {quoted(name)} of {file} holds {kind_of(dtype)}, but the condition compares it with "
            f"{_KINDS[type(value)]}. Write numbers without quotes, and times as '2024-01-31 18:00'."
        )
    elif dtype == pl.Datetime and value is not None:
        value = pl.lit(value).cast(pl.Datetime("us", dtype.time_zone))
    elif dtype == pl.Decimal and isinstance(value, float):
        column = column.cast(pl.Float64)
    column = column.fill_nan(None) if dtype.is_float() else column
    return column.is_null() if value is None else SIGNS[comparison.sign](column, value)


def _mapped(column: pl.Expr, function: Any, dtype: Any) -> pl.Expr:
    return column.map_batches(lambda cells: function(cells), dtype, is_elementwise=True)


def _present(file: File, like: Any, text: pl.Series) -> pl.Series:
    """Blank the missing cells. As in a table, words such as "none" are missing only among values."""
    text = text.str.strip_chars()
    missing = is_missing(text, file.missing)
    if isinstance(like, str) or (like is None and not is_value(text).any()):
        signed = like == "+" or (text == "+").any()
        answers = {*ANSWERS, like, "-" if signed else None} - {None, *file.missing}
        missing = missing & ~text.is_in(list(answers)).fill_null(False).to_numpy()
    return text.set(pl.Series(missing), None)


def _parsed(name: str, like: Any, file: File, cells: pl.Series) -> pl.Series:
    """Read text as values of the same kind as `like`. A cell in doubt must not be dropped in silence."""
    text = folded(cells.fill_null(""))
    if isinstance(like, bool):
        values = text.replace_strict(_TRUTHS, default=None).cast(pl.Float64).to_numpy()
    else:
        read, option = (read_dates, "dates") if isinstance(like, datetime) else (read_numbers, "decimal")
        readings = read(text)
        shown = readings.shown()
        choice = shown.pop() if len(shown) == 1 else getattr(file, option)
        values = readings.values(choice) / np.where(text.str.contains("%"), 100, 1)
        if choice is None and (doubts := readings.ambiguous()).any():
            cell = quoted(cells[int(doubts.argmax())])
            raise InputError(f"{cell} in {quoted(name)} of {file} can be read in two ways. Give --{option}.")
        if option == "decimal" and abs(like) >= 2**53:
            raise InputError(f"Column {quoted(name)} of {file} holds text. Put so long a number in quotes.")
    if (strays := np.isnan(values) & cells.is_not_null().to_numpy()).any():
        raise InputError(
            f"The condition takes column {quoted(name)} of {file} for {_KINDS[type(like)]}, but it holds "
            f"{quoted(cells[int(strays.argmax())])}. If that is a missing value, say so with --missing."
        )
    return pl.Series(values, nan_to_null=True)


def kept_rows(condition: Condition, frame: Frame, file: File) -> np.ndarray:
    names = {column_of(comparison, frame.names, file) for comparison in comparisons(condition)}
    table = pl.DataFrame({name: frame.columns[frame.names.index(name)] for name in names})
    return np.flatnonzero(_answers(table, expression(condition, table.schema, file, frame.typed), False))


def may_have_rows(condition: Condition, keys: Sequence[Mapping[str, str | None]], file: File) -> np.ndarray:
    """Return which files their partitions' `keys` do not rule out. Any other comparison is unknown."""
    names = [name for name in keys[0] if all(name in other for other in keys)]
    if not names:
        return np.ones(len(keys), bool)
    table = pl.DataFrame([pl.Series(name, [key[name] for key in keys], pl.String) for name in names])

    def known(comparison: Comparison) -> pl.Expr:
        if comparison.name not in names:
            return pl.lit(None, pl.Boolean)
        return _compared(table.schema, file, True, comparison)

    return _answers(table, translated(condition, known, _JOINS), True)


def _answers(table: pl.DataFrame, question: pl.Expr, unknown: bool) -> np.ndarray:
    return np.broadcast_to(table.select(question.fill_null(unknown)).to_series().to_numpy(), len(table))
