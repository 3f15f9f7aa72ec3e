"""A column's type and codes, decided from the pooled cells alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .cells import Cells, without_unit
from .frame import listed, quoted
from .table import Column, Kind

_TRUE = ("true", "yes", "t", "y", "1", "wahr", "vrai", "verdadero")
_FALSE = ("false", "no", "f", "n", "0", "falsch", "faux", "falso")
_ANSWERS = ("none", "NONE", "nil", "Nil")  # among categories these are not missing, unlike Python's None
_FEW_NUMBERS = 12  # so few beside a common word are grades, such as 1, 2, 3+


@dataclass(frozen=True)
class Coding:
    """How to turn a column's cells into numbers, in these rows or in later ones.

    Attributes:
        keys: The folded text of each level.
        by_value: Numbers among the categories are matched by value, as one sample did not store them as text.
        has_plus: "+" is a category, so "-" is one too, and not a missing value.
        percent_as_fraction: 12% is 0.12, rather than 12.
        unit: What follows the numbers, such as kg.
        precision: The narrowest float type that any sample was stored in.
    """

    column: Column
    keys: tuple[str, ...] = ()
    by_value: bool = False
    has_plus: bool = False
    percent_as_fraction: bool = True
    unit: str = ""
    precision: str = "float64"


def decide(name: str, samples: Sequence[Cells], category: bool = False) -> tuple[Coding, list[str]]:
    """Choose a coding for one column, and say what a reader should know about it."""
    stored = {cells.stored for cells in samples if cells.present.any()}
    if category or "category" in stored:
        return _as_category(name, samples), []
    if stored == {"boolean"}:
        return Coding(Column(name, "boolean")), []
    present = sum(int(cells.present.sum()) for cells in samples)
    numbers, dates = (sum(int(c.holds(kind).sum()) for c in samples) for kind in ("number", "date"))
    if numbers == present:
        return _as_number(name, samples)
    if dates and all((np.isnan(_encode_dates(cells)) != cells.present).all() for cells in samples):
        return Coding(Column(name, "date")), _date_notes(name, samples)

    coding = _as_category(name, samples)
    if _is_boolean(set(coding.keys)):
        return Coding(Column(name, "boolean"), by_value=coding.by_value), []
    if unit := _shared_unit(coding.column.levels):
        bare = [without_unit(cells, unit) for cells in samples]
        if all((cells.holds("number") == cells.present).all() for cells in bare):
            coding, notes = _as_number(name, bare)
            notes.append(f"{quoted(name)} is read as numbers of {quoted(unit)}.")
            return replace(coding, unit=unit), notes
    kind: Kind = "date" if dates > numbers else "number"
    if max(numbers, dates) < present / 4:
        return coding, []
    keys = [_keys(cells, coding) for cells in samples]
    strays = [cells.present & ~cells.holds(kind) for cells in samples]
    words = [word for text, rows in zip(keys, strays, strict=True) for word in text.filter(rows)]
    n_words = len(set(words))
    grades = len(coding.keys) - n_words <= _FEW_NUMBERS and len(words) >= max(3 * n_words, present / 100)
    cells, rows = next((c, rows) for c, rows in zip(samples, strays, strict=True) if rows.any())
    few = len(words) <= present / 10 or (n_words <= 5 and len(words) <= present / 2)
    # A sample with no values at all beside one with many is a fault, and must not pass for an identifier.
    clash = not cells.holds(kind).any() and present - len(words) > 2 * _FEW_NUMBERS
    if (few or (clash and n_words > _FEW_NUMBERS)) and not grades and present - len(words) >= 5:
        raise _stray(cells, int(rows.argmax()), kind)
    return coding, [
        f"{quoted(name)} mixes {kind}s and words, so it is read as categories: {cells.cite(rows.argmax())}."
    ]


def _shared_unit(levels: Sequence[str]) -> str | None:
    """The one unit in many values such as "12 kg", which would otherwise pass for names."""
    if len(levels) <= _FEW_NUMBERS:
        return None
    units = set()
    for level in levels:
        found = re.fullmatch(r"[+-]?[\d.,]+ ?([^\d\s.,]{0,10})", level)
        if not found:
            return None
        units.add(found[1])
    units.discard("")
    return units.pop() if len(units) == 1 else None


def _stray(cells: Cells, row: int, kind: str) -> InputError:
    name, word = cells.frame.names[cells.index], cells.frame.columns[cells.index][row]
    remedy = (
        f"Correct it, or give --missing {quoted(word)} to read it as missing, "
        f"--category {quoted(name)} to read the column as categories, or --ignore {quoted(name)}."
        if cells.frame.file
        else "Correct it, make it a missing value, give the column a categorical type, or ignore the column."
    )
    return InputError(f"{cells.cite(row)}, in a column of {kind}s. {remedy}")


def _as_number(name: str, samples: Sequence[Cells]) -> tuple[Coding, list[str]]:
    # 0.1 in float32 is not 0.1 in float64, and ranks would tell such samples apart by their ties.
    types = [c.frame.columns[c.index].dtype for c in samples if c.stored == "number"]
    precision = min((dtype.name for dtype in types if dtype.kind == "f"), default="float64")
    coding, notes = Coding(Column(name, "number"), precision=precision), []
    spelled = [cells for cells in samples if cells.percent is not None]
    if spelled:
        from .spelling import currencies

        signs = sorted(set().union(*(currencies(cells.text) for cells in spelled)))
        if len(signs) > 1:
            notes.append(f"{quoted(name)} mixes the currencies {listed(signs)}. Amounts are not converted.")
        sizes = np.abs(np.concatenate([_encode_numbers(cells) for cells in samples]))
        percent = np.concatenate(
            [np.zeros_like(c.present) if c.percent is None else c.percent for c in samples]
        )
        signed, bare = sizes[percent & (sizes > 0)], sizes[~percent & (sizes > 0)]
        if len(signed) and len(bare):
            fraction = bool(np.median(signed) > 10 * np.median(bare))
            coding = replace(coding, percent_as_fraction=fraction)
            notes.append(
                f"Only some cells of {quoted(name)} have a percent sign. "
                f"To match the others, 12% is read as {0.12 if fraction else 12}."
            )
    return coding, notes


def _date_notes(name: str, samples: Sequence[Cells]) -> list[str]:
    from .spelling import has_short_years

    notes = []
    if any(c.text is not None and has_short_years(c.text.filter(c.holds("date"))) for c in samples):
        notes.append(f"The two-digit years in {quoted(name)} are read as 1969 to 2068.")
    for cells in samples:
        if cells.holds("number").any():
            row = cells.holds("number").argmax()
            day = np.datetime64(int(_encode_dates(cells)[row] // 86400), "D")
            notes.append(f"Numbers beside dates are read as dates: {cells.cite(row)}, which is {day}.")
    return notes


def _is_boolean(keys: set[str]) -> bool:
    # Single letters are often codes for something else, so they must come as a pair.
    letters = {key for key in keys if len(key) == 1 and key.isalpha()}
    return keys <= {*_TRUE, *_FALSE} and letters in (set(), {"t", "f"}, {"y", "n"})


def _shown(cells: Cells, coding: Coding) -> Any:
    """The cells as the text of categories, with null for missing."""
    import polars as pl

    text, present = cells.text, cells.present
    if text is None:
        column = cells.frame.columns[cells.index]
        text = pl.Series(column.astype(str) if cells.stored == "date" else column).cast(pl.String)
    elif coding.by_value and cells.numbers is not None:
        exact = pl.Series(np.abs(cells.numbers) < 2**53)
        text = pl.Series(cells.numbers).cast(pl.String).zip_with(exact, text)
    if cells.text is not None and not present.all():
        words = (*_ANSWERS, "-") if coding.has_plus else _ANSWERS
        answers = [word for word in words if word not in cells.frame.missing]
        present = present | cells.text.is_in(answers).fill_null(False).to_numpy()
    return text.str.replace(r"^(-?[0-9]+)[.,]0+$", "${1}").set(pl.Series(~present), None)


def _keys(cells: Cells, coding: Coding) -> Any:
    from .spelling import folded

    return folded(_shown(cells, coding))


def _as_category(name: str, samples: Sequence[Cells]) -> Coding:
    by_value = any(cells.stored == "number" and cells.present.any() for cells in samples)
    has_plus = any(cells.text is not None and (cells.text == "+").any() for cells in samples)
    return with_levels(Coding(Column(name, "category"), by_value=by_value, has_plus=has_plus), samples)


def with_levels(coding: Coding, samples: Sequence[Cells]) -> Coding:
    """Append the categories that `coding` lacks, each under its most common spelling."""
    import polars as pl

    from .spelling import folded

    counts = pl.concat([_shown(c, coding).alias("shown") for c in samples]).drop_nulls().value_counts()
    new = (
        counts.with_columns(key=folded(counts["shown"]))
        .filter(~pl.col("key").is_in(coding.keys))
        .sort("key", "count", "shown", descending=[False, True, False])
        .unique("key", keep="first", maintain_order=True)
    )
    column = replace(coding.column, levels=(*coding.column.levels, *new["shown"]))
    return replace(coding, column=column, keys=(*coding.keys, *new["key"]))


def _encode_numbers(cells: Cells) -> np.ndarray:
    return np.full(len(cells.present), np.nan) if cells.numbers is None else cells.numbers


def encode(coding: Coding, cells: Cells) -> np.ndarray:
    """The cells as float64, with NaN for missing. A category that `coding` lacks gets the next code."""
    kind = coding.column.kind
    if kind == "category" or (kind == "boolean" and cells.stored != "boolean"):
        return _encode_words(coding, cells)
    if coding.unit:
        cells = without_unit(cells, coding.unit)
    if kind in cells.doubts:
        raise InputError(cells.doubts[kind])
    values = _encode_dates(cells) if kind == "date" else _encode_numbers(cells)
    strays = cells.present & np.isnan(values)
    if strays.any():
        raise _stray(cells, int(strays.argmax()), kind)
    if kind == "number" and coding.percent_as_fraction and cells.percent is not None and cells.percent.any():
        # Dividing by 100 would miss the float that 0.123 is read as.
        sizes, inverse = np.unique(values[cells.percent], return_inverse=True)
        values = values.copy()
        values[cells.percent] = np.array([float(f"{size / 100:.15g}") for size in sizes])[inverse]
    if coding.precision != "float64":
        with np.errstate(over="ignore"):
            rounded = values.astype(coding.precision)
        values = np.where(np.isinf(rounded), values, rounded)
    return values


def _encode_dates(cells: Cells) -> np.ndarray:
    dates = np.full(len(cells.present), np.nan) if cells.dates is None else np.round(cells.dates * 1e6) / 1e6
    if not cells.holds("number").any():
        return dates
    import polars as pl

    from .spelling import parse_days

    # Beside dates, 20200304 is one too, and so is a spreadsheet's count of days from 1927 to 2118.
    numbers = _encode_numbers(cells)
    digits = np.where((numbers > 1e7) & (numbers < 1e8) & (numbers == np.round(numbers)), numbers, np.nan)
    dates = np.where((numbers > 1e4) & (numbers < 8e4), np.round((numbers - 25569) * 86400, 3), dates)
    text = pl.Series(digits).cast(pl.Int64, strict=False).cast(pl.String)
    return np.fmax(dates, parse_days(text, ["%Y%m%d"]).to_numpy())


def _encode_words(coding: Coding, cells: Cells) -> np.ndarray:
    import polars as pl

    keys, boolean = _keys(cells, coding), coding.column.kind == "boolean"
    known = (*_FALSE, *_TRUE) if boolean else coding.keys
    codes = keys.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Float64).to_numpy()
    unknown = np.isnan(codes) & keys.is_not_null().to_numpy()
    if not boolean:
        return np.where(unknown, len(known), codes)
    if unknown.any():
        raise _stray(cells, int(unknown.argmax()), "boolean")
    return codes // len(_FALSE)
