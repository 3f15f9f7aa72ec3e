"""Turning a column's cells into numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .._report.text import quoted
from .cells import Cells, without_units
from .items.keys import text_keys, vector_keys
from .table import Column, Part

TRUE = ("true", "yes", "t", "y", "1", "wahr", "vrai", "verdadero")
FALSE = ("false", "no", "f", "n", "0", "falsch", "faux", "falso")
LEAST_TIMESTAMP = 1e8  # seconds since 1970. Smaller numbers are durations, or dates such as 20240301.
_SPREADSHEET_1970 = 25569  # days after a spreadsheet's day zero


@dataclass(frozen=True)
class Coding:
    """How to turn a column's cells into numbers, in these rows or in later ones.

    Attributes:
        keys: The folded text of each level.
        by_value: Numbers among the categories are matched by value, since some sample stored them as numbers.
        answers: Words such as "none" that are categories here, and missing values elsewhere.
        blanks: Words such as "NA" that were missing values in a text file, and so are in later data frames.
        percent_as_fraction: 12% is 0.12, rather than 12.
        has_units: A unit such as kg follows the numbers.
        precision: The narrowest float type that any sample was stored in.
        lenient: A cell of another kind is marked as unreadable, and is no error.
        width: The length of each vector.
    """

    column: Column
    keys: tuple[str, ...] = ()
    by_value: bool = False
    answers: tuple[str, ...] = ()
    percent_as_fraction: bool = True
    has_units: bool = False
    precision: str = "float64"
    lenient: bool = False
    width: int = 0
    blanks: tuple[str, ...] = ()


def encode(coding: Coding, cells: Cells) -> Part:
    """Return the cells as float64, with NaN for missing. An unknown category gets the next code."""
    if cells.distinct:
        part, which = encode(coding, cells.distinct.cells), cells.distinct.which
        text = None if part.text is None else cells.text
        repeats = which if coding.column.kind == "category" else None
        return replace(replace(part, text=None).take(which), text=text, repeats=repeats)
    kind = coding.column.kind
    if coding.width or cells.vectors is not None:
        return _encode_vectors(coding, cells)
    if coding.has_units:
        cells = without_units(cells)
    if kind in cells.doubts:
        raise InputError(cells.doubts[kind])
    values = _ENCODERS[kind](coding, cells)
    if coding.column.origin:
        values = _from_origin(values, coding.column, cells.remainder)
    strays = cells.present & np.isnan(values)
    if strays.any() and not coding.lenient:
        raise stray_cell(cells, int(strays.argmax()), kind)
    units = cells.units if kind == "number" else None
    return Part(values, cells.stored, cells.text, units, strays if strays.any() else None)


def stray_remedy(cells: Cells, row: int) -> str:
    if not cells.frame.file:
        return (
            "Correct it, make it a missing value, give the column a categorical type, or ignore the column."
        )
    name, word = cells.frame.names[cells.index], cells.frame.columns[cells.index][row]
    return (
        f"Correct it, or give --missing {quoted(word)} to read it as missing, "
        f"--category {quoted(name)} to read the column as categories, or --ignore {quoted(name)}."
    )


def stray_cell(cells: Cells, row: int, kind: str) -> InputError:
    return InputError(f"{cells.cite(row)}, in a column of {kind}s. {stray_remedy(cells, row)}")


def _from_origin(values: np.ndarray, column: Column, remainder: np.ndarray | None) -> np.ndarray:
    values = values - column.origin
    if column.kind == "date":
        values = np.round(values, 6)  # Seconds since 1970 in a float have errors below a microsecond.
    return values if remainder is None else values + remainder


def _encode_numbers(coding: Coding, cells: Cells) -> np.ndarray:
    if cells.numbers is None:
        # True and false are the numbers 1 and 0, also where they were stored as text.
        return _codes(category_keys(cells, coding), ("false", "true"))
    values = cells.numbers
    if coding.percent_as_fraction and cells.units is not None:
        # 12.3 / 100 is not exactly the float 0.123, which the other sample may hold.
        sizes, inverse = np.unique(values[cells.percent], return_inverse=True)
        values = values.copy()
        values[cells.percent] = np.array([float(f"{size / 100:.15g}") for size in sizes])[inverse]
    if coding.precision != "float64":
        with np.errstate(over="ignore"):
            rounded = values.astype(coding.precision)
        values = np.where(np.isinf(rounded), values, rounded)
    return values


def as_dates(cells: Cells) -> np.ndarray:
    """Return seconds since 1970. Numbers are read as timestamps, spreadsheet days, years or 20200304."""
    dates = np.full(len(cells.present), np.nan) if cells.dates is None else np.round(cells.dates * 1e6) / 1e6
    if cells.numbers is None or not np.isfinite(cells.numbers).any():
        return dates
    import polars as pl

    from .._sources.spelling import parse_days

    numbers = cells.numbers
    size = np.median(np.abs(numbers[np.isfinite(numbers)]))
    if LEAST_TIMESTAMP < size < 1e19:  # seconds since 1970, or thousandths, millionths or billionths of them
        per_second = 1000.0 ** ((np.log10(size) - 8) // 3)
        return np.fmax(dates, np.round(numbers / per_second * 1e6) / 1e6)
    # A spreadsheet's count of days from 1927 to 2118, a year, or 20200304.
    serial = (numbers > 1e4) & (numbers < 8e4)
    dates = np.where(serial, np.round((numbers - _SPREADSHEET_1970) * 86400, 3), dates)
    digits = np.where((numbers >= 1900) & (numbers <= 2100), numbers * 10_000 + 101, numbers)
    digits = np.where((digits > 1e7) & (digits < 1e8) & (numbers == np.round(numbers)), digits, np.nan)
    text = pl.Series(digits).cast(pl.Int64, strict=False).cast(pl.String)
    return np.fmax(dates, parse_days(text, ["%Y%m%d"]).to_numpy())


def _shown(cells: Cells, coding: Coding) -> Any:
    """Return the cells as the text of categories, with null for missing."""
    import polars as pl

    if cells.distinct:
        return _shown(cells.distinct.cells, coding).gather(cells.distinct.which)
    text, present = cells.text, cells.present
    if text is None:
        column = cells.frame.columns[cells.index]
        text = pl.Series(column.astype(str) if cells.stored == "date" else column).cast(pl.String)
    elif coding.by_value and cells.numbers is not None:
        exact = pl.Series(np.abs(cells.numbers) < 2**53)
        text = pl.Series(cells.numbers).cast(pl.String).zip_with(exact, text)
    if cells.text is not None and not present.all():
        answers = [*coding.answers, *cells.words_like_missing()] if cells.frame.typed else coding.answers
        answers = [word for word in answers if word not in (*cells.frame.missing, *coding.blanks)]
        present = present | cells.text.is_in(answers).fill_null(False).to_numpy()
    if text.str.contains("[.,]0+$").any():  # The search is several times quicker than the replacement.
        text = text.str.replace(r"^(-?[0-9]+)[.,]0+$", "${1}")
    return text if present.all() else text.set(pl.Series(~present), None)


def category_keys(cells: Cells, coding: Coding) -> Any:
    from .._sources.spelling import folded

    return folded(_shown(cells, coding))


def with_levels(coding: Coding, samples: Sequence[Cells]) -> Coding:
    """Append the categories that `coding` lacks, each under its most common spelling."""
    import polars as pl

    from .._sources.spelling import folded

    distinct = [cells.distinct.cells if cells.distinct else cells for cells in samples]
    if coding.keys and all(category_keys(c, coding).drop_nulls().is_in(coding.keys).all() for c in distinct):
        return coding
    copies = [np.bincount(c.distinct.which) if c.distinct else np.ones(len(c.present), int) for c in samples]
    shown = pl.concat([_shown(cells, coding) for cells in distinct])
    counts = (
        pl.DataFrame({"shown": shown, "count": np.concatenate(copies)}).drop_nulls().group_by("shown").sum()
    )
    new = (
        counts.with_columns(key=folded(counts["shown"]))
        .filter(~pl.col("key").is_in(coding.keys))
        .sort("key", "count", "shown", descending=[False, True, False])
        .unique("key", keep="first", maintain_order=True)
    )
    column = replace(coding.column, levels=(*coding.column.levels, *new["shown"]))
    return replace(coding, column=column, keys=(*coding.keys, *new["key"]))


def _codes(keys: Any, known: Sequence[str]) -> np.ndarray:
    import polars as pl

    return keys.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Float64).to_numpy()


def _encode_categories(coding: Coding, cells: Cells) -> np.ndarray:
    keys = category_keys(cells, coding)
    codes = _codes(keys, coding.keys)
    if np.isnan(codes).sum() == keys.null_count():
        return codes
    return np.where(np.isnan(codes) & keys.is_not_null().to_numpy(), len(coding.keys), codes)


def _encode_booleans(coding: Coding, cells: Cells) -> np.ndarray:
    if cells.stored == "boolean":
        return _encode_numbers(coding, cells)
    return _codes(category_keys(cells, coding), (*FALSE, *TRUE)) // len(FALSE)


def _encode_text(coding: Coding, cells: Cells) -> np.ndarray:
    return text_keys(category_keys(cells, coding))


def _encode_vectors(coding: Coding, cells: Cells) -> Part:
    """Encode vectors. Single values among vectors, or vectors of another length, are unreadable."""
    if cells.vectors is not None and cells.vectors.shape[1] == coding.width:
        keys = vector_keys(cells.vectors, sized=coding.column.kind == "vector")
        return Part(keys, cells.stored, cells.text, vectors=cells.vectors)
    if cells.present.any() and not coding.lenient:
        row = int(cells.present.argmax())
        held = cells.cite(row)
        if cells.vectors is not None:
            held = f"{cells.frame.where(row, cells.index)} holds {cells.vectors.shape[1]:,} numbers"
        wanted = f"vectors of {coding.width:,}" if coding.width else "single values"
        raise InputError(
            f"{held}, where other rows hold {wanted}. "
            "Make all the vectors with one model, or ignore the column."
        )
    vectors = np.broadcast_to(np.float32("nan"), (len(cells.present), coding.width)) if coding.width else None
    unreadable = cells.present if cells.present.any() else None
    return Part(np.full(len(cells.present), np.nan), cells.stored, unreadable=unreadable, vectors=vectors)


_ENCODERS = {
    "number": _encode_numbers,
    "date": lambda _, cells: as_dates(cells),
    "boolean": _encode_booleans,
    "category": _encode_categories,
    "text": _encode_text,
}
