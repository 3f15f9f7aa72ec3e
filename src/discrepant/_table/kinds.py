"""Choosing a column's kind and coding from the pooled cells."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._report.text import count, listed, quoted
from .._sources.frame import ANSWERS
from .cells import Cells, without_units
from .coding import FALSE, TRUE, Coding, as_dates, category_keys, stray_cell, stray_remedy, with_levels
from .table import Column, Kind

Decision = tuple[Coding, list[str]]  # a coding, and notes about it

_FEW_NUMBERS = 12  # Up to this many numbers beside a common word are grades, such as 1, 2, 3+.
_MOST_UNITS = 3  # Any more distinct endings are parts of names, as in 12A or 3rd.
# If words would miss a whole sample with less than this chance, the column's type has changed.
_UNLIKELY = 1e-3


def decide(name: str, samples: Sequence[Cells], category: bool = False, lenient: bool = False) -> Decision:
    """Choose a coding for one column. `category` says that the user has asked for categories.

    A few words among numbers or dates are an error, unless the task is `lenient` and reports them itself.
    """
    filled = [cells for cells in samples if cells.present.any()]
    stored = {cells.stored for cells in filled}
    if category or stored == {"category"}:
        return as_category(name, samples), []
    if stored == {"boolean"}:
        return Coding(Column(name, "boolean")), []
    if all(_holds_only(cells, "number") for cells in filled):
        whole = all(_are_whole(cells) for cells in filled) if "category" in stored else False
        return (as_category(name, samples), []) if whole else _as_number(name, samples)
    dated = any(cells.holds("date").any() for cells in filled)
    if dated and all((np.isnan(as_dates(cells)) != cells.present).all() for cells in filled):
        return _as_date(name, samples)

    coding = as_category(name, samples)
    if _is_boolean(coding):
        return Coding(Column(name, "boolean"), by_value=coding.by_value), []
    if "category" not in stored and _have_units([v for v in coding.column.levels if v not in coding.answers]):
        bare = [without_units(cells) for cells in samples]
        if all(_holds_only(cells, "number") for cells in bare):
            coding, notes = _as_number(name, bare)
            if len(units := _units(bare)) == 1:
                notes.append(f"{quoted(name)} is read as numbers of {listed(units)}.")
            return replace(coding, has_units=True), notes
    return _as_mixed(coding, samples, "category" in stored, lenient)


def _holds_only(cells: Cells, kind: str) -> bool:
    return bool((cells.holds(kind) == cells.present).all())


def _are_whole(cells: Cells) -> bool:
    return cells.numbers is not None and not (cells.numbers > np.floor(cells.numbers)).any()


def as_category(name: str, samples: Sequence[Cells]) -> Coding:
    by_value = any(cells.stored == "number" and cells.present.any() for cells in samples)
    # If "NA" is a category in a data frame, it is one in the CSV file that it is compared with too.
    answers = {word for cells in samples if cells.frame.typed for word in cells.words_like_missing()}
    if any(cells.text is not None and (cells.text == "+").any() for cells in samples):
        answers.add("-")
    blanks = {word for cells in samples for word in cells.words_like_missing()} - {*answers, *ANSWERS}
    coding = Coding(Column(name, "category"), by_value=by_value, answers=(*ANSWERS, *sorted(answers)))
    return with_levels(replace(coding, blanks=tuple(sorted(blanks))), samples)


def _is_boolean(coding: Coding) -> bool:
    keys = set(coding.keys)
    # Single letters are often codes for something else, so they must come as a pair.
    letters = {key for key in keys if len(key) == 1 and key.isalpha()}
    return keys <= {*TRUE, *FALSE} and not keys <= {"0", "1"} and letters in (set(), {"t", "f"}, {"y", "n"})


def _have_units(levels: Sequence[str]) -> bool:
    """Whether there are many values such as "12 kg", which would otherwise pass for names."""
    from .._sources.spelling import UNIT

    if len(levels) <= _FEW_NUMBERS:
        return False
    endings = set()
    for level in levels:
        match = re.fullmatch(rf"[+-]?[\d.,]+( ?{UNIT})?", level)
        if not match:
            return False
        endings.add(match[1] or "")
    units = {ending.strip() for ending in endings} - {""}
    lettered = any(len(ending) == 1 and ending.isalpha() for ending in endings)
    return len(units) == 1 or (0 < len(units) <= _MOST_UNITS and not lettered)


def _units(samples: Sequence[Cells]) -> list[str]:
    return sorted({unit for c in samples if c.units is not None for unit in c.units.drop_nulls().unique()})


def _as_mixed(coding: Coding, samples: Sequence[Cells], categorical: bool, lenient: bool) -> Decision:
    """Decide whether a column with words is categories, has changed its type, or has a bad cell."""
    name = coding.column.name
    present = sum(int(cells.present.sum()) for cells in samples)
    numbers, dates = (sum(int(c.holds(kind).sum()) for c in samples) for kind in ("number", "date"))
    kind: Kind = "date" if dates >= numbers else "number"
    n_values = max(numbers, dates)
    n_words = present - n_values
    in_clean_samples = sum(int(cells.present.sum()) for cells in samples if _holds_only(cells, kind))
    separate = in_clean_samples == n_values > 2 * _FEW_NUMBERS
    retyped = separate or (n_values / present) ** in_clean_samples < _UNLIKELY
    if not retyped and (categorical or n_values < present / 4):
        return coding, []

    strays = [cells.present & ~cells.holds(kind) for cells in samples]
    words = [category_keys(cells, coding).filter(rows) for cells, rows in zip(samples, strays, strict=True)]
    distinct_words = len(set().union(*(keys.unique() for keys in words)))
    few_values = len(coding.keys) - distinct_words <= _FEW_NUMBERS
    grades = few_values and n_words >= max(3 * distinct_words, present / 100)
    cells, row = next((c, int(rows.argmax())) for c, rows in zip(samples, strays, strict=True) if rows.any())
    few_words = n_words <= present / 10 or (distinct_words <= 5 and n_words <= present / 2)
    if grades or not (retyped or (few_words and not categorical and n_values >= 5)):
        return coding, [
            f"{quoted(name)} mixes {kind}s and words, so it is read as categories: {cells.cite(row)}."
        ]
    if not (retyped or lenient):
        raise stray_cell(cells, row, kind)
    coding, notes = _as_number(name, samples) if kind == "number" else (Coding(Column(name, kind)), [])
    note = (
        f"{quoted(name)} has {count(n_words, 'cell')} with no {kind}, read as missing: "
        f"{cells.cite(row)}. {stray_remedy(cells, row)}"
    )
    return replace(coding, lenient=True), [note, *notes]


def _precision(samples: Sequence[Cells]) -> str:
    """Return the narrowest float type. 0.1 differs between types, which would split ties by sample."""
    types = [c.frame.columns[c.index].dtype for c in samples if c.stored == "number" and c.present.any()]
    return min((dtype for dtype in types if dtype.kind == "f"), default=np.dtype(float)).name


def _conflated(samples: Sequence[Cells], kind: Kind) -> np.ndarray | None:
    """Return the sorted pooled floats if float64 has merged different values, and otherwise None."""
    filled = [cells for cells in samples if cells.present.any()]
    if not filled or any(cells.remainder is None or not _holds_only(cells, kind) for cells in filled):
        return None
    remainders = np.concatenate([c.remainder[c.present] for c in filled if c.remainder is not None])
    if not remainders.any():
        return None
    floats = np.concatenate([np.asarray(c.dates if kind == "date" else c.numbers)[c.present] for c in filled])
    order = np.argsort(floats)
    floats, remainders = floats[order], remainders[order]
    return floats if ((floats[1:] == floats[:-1]) & (remainders[1:] != remainders[:-1])).any() else None


def _as_number(name: str, samples: Sequence[Cells]) -> Decision:
    coding, notes = Coding(Column(name, "number"), precision=_precision(samples)), []
    floats = _conflated(samples, "number")
    if floats is not None:
        # Long integers that recur are labels, such as account numbers.
        labels = as_category(name, samples)
        if 2 * len(labels.keys) <= len(floats):
            return labels, []
        return Coding(Column(name, "number", origin=int(floats[len(floats) // 2]))), []
    units = _units(samples)
    if len(set(units) - {"%"}) > 1:
        notes.append(f"{quoted(name)} mixes the units {listed(units)}. Amounts are not converted.")
    if "%" in units:
        sizes = np.abs(np.concatenate([c.numbers for c in samples if c.numbers is not None]))
        percent = np.concatenate([c.percent for c in samples if c.numbers is not None])
        signed, bare = sizes[percent & (sizes > 0)], sizes[~percent & (sizes > 0)]
        if len(signed) and len(bare):
            fraction = bool(np.median(signed) > 10 * np.median(bare))
            coding = replace(coding, percent_as_fraction=fraction)
            notes.append(
                f"Only some cells of {quoted(name)} have a percent sign. "
                f"To match the others, 12% is read as {0.12 if fraction else 12}."
            )
    return coding, notes


def _as_date(name: str, samples: Sequence[Cells]) -> Decision:
    notes = []
    for cells in samples:
        if (
            cells.text is not None
            and not cells.text.filter(cells.holds("date")).str.contains("[0-9]{4}").all()
        ):
            notes = [f"The two-digit years in {quoted(name)} are read as 1969 to 2068."]
    for cells in samples:
        if cells.holds("number").any():
            row = cells.holds("number").argmax()
            day = np.datetime64(int(as_dates(cells)[row] // 86400), "D")
            notes.append(f"Numbers beside dates are read as dates: {cells.cite(row)}, which is {day}.")
    floats = _conflated(samples, "date")
    return Coding(Column(name, "date", origin=0 if floats is None else int(floats[len(floats) // 2]))), notes
