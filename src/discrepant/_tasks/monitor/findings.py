"""From one period's scores to the columns that changed, in words, and to what broke in them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._checks.kinds import CHECK_OF_KIND
from ..._checks.results import Break
from ..._checks.whole_rows import WHOLE_ROWS
from ..._report.text import quoted
from ..._table.show import DAY, percent, show
from ..._table.table import Column, Table
from .appraisal import Bands
from .breaks import breaks_since
from .contents import SPREAD
from .scores import LOCATIONS
from .series import PAIR
from .steps import Trace
from .summaries import CORRELATIONS, Key

_LOCATIONS = (*LOCATIONS, PAIR)
_INFINITE = 1e140  # Summaries count infinity as a little more than this.
_MOST_ASPECTS = 2  # in one column's sentence
_WORDS = {
    "least": "minimum",
    "greatest": "maximum",
    "unreadable": "not readable as this column's type:",
    "missing": "missing:",
    "unseen": "categories, spellings or units that the reference lacks:",
    "stuck": "one value fills",
    "smoothness": "rank correlation with the row before",
    "repeats": "repeats:",
    "new words": "texts with words that the reference lacks:",
    "position": "on average the rows lie this far into the period:",
    "pause": "the longest stretch without rows, as a share of the period:",
    "misdated": "dates far from the period:",
}


def blame(keys: Sequence[Key], sizes: np.ndarray, limit: float) -> dict[str, list[int]]:
    """Assign each summary to a column, largest first. A pair beyond `limit` goes to its likelier culprit."""
    beyond = [key for key, size in zip(keys, sizes, strict=True) if size > limit]
    suspicion = Counter(name for key in beyond if key.other for name in (key.column, key.other))
    suspicion.update({key.column: len(keys) for key in beyond if not key.other})
    found = defaultdict(list)
    for s in np.argsort(-sizes, kind="stable").tolist():
        names = [name for name in (keys[s].column, keys[s].other) if name and keys[s].aspect != "given"]
        # A mean that is given another is a summary of its first column, and has a twin for the second.
        for name in names[: 1 if keys[s].aspect == PAIR else 2]:
            if suspicion[name] == max(suspicion[other] for other in names):
                found[name].append(s)
    return dict(found)


def describe(column: Column, keys: Sequence[Key], values: np.ndarray, ranges: np.ndarray) -> str:
    """Put a column's largest summaries in words, beside their usual `ranges` [low or high, key]."""
    phrases: dict[str, str] = {}
    for key, value, ends in zip(keys, values, ranges.T, strict=True):
        kind = "location" if key.aspect in _LOCATIONS else key.aspect
        if kind not in phrases and len(phrases) < _MOST_ASPECTS:
            usual = " to ".join(dict.fromkeys(_shown(column, key, end) for end in ends[~np.isnan(ends)]))
            phrases[kind] = f"{_subject(column, key)} {_shown(column, key, value)}, usually {usual or 'none'}"
    return "; ".join(phrases.values())


def trace(column: Column | None, key: Key, bands: Bands, place: int) -> Trace:
    """Return one summary through time. The number of rows has no `column`."""
    label, unit, scale, origin = "number of rows", "", 1.0, 0.0
    if column:
        label, unit = _subject(column, key).rstrip(":,"), "share" if _is_share(key) else ""
        if key.aspect in (*_LOCATIONS, "sd") and column.kind == "date":
            unit, scale = "days", DAY
        elif key.aspect in _LOCATIONS:
            origin = column.origin

    def listed(values: np.ndarray) -> tuple[float | None, ...]:
        values = values[:, place] / scale + origin
        return tuple(float(f"{value:.6g}") if abs(value) < _INFINITE else None for value in values.tolist())

    values = listed(bands.values) if column else tuple(value or 0.0 for value in listed(bands.values))
    name = column.name if column else ""
    return Trace(
        name, label, unit, tuple(bands.periods.tolist()), values, listed(bands.low), listed(bands.high)
    )


def _is_share(key: Key) -> bool:
    is_number = key.aspect in (*_LOCATIONS, "sd", *CORRELATIONS, "axis")
    return not is_number and not (key.aspect == "given" and key.level is None)


def _subject(column: Column, key: Key) -> str:
    if key.aspect == "correlation":
        return f"rank correlation with {quoted(key.other if key.column == column.name else key.column)}"
    if key.aspect == "association":
        return f"association with {quoted(key.other if key.column == column.name else key.column)}"
    if key.aspect == PAIR:
        return f"mean, given that of {quoted(key.other)},"
    if key.aspect == "word":
        return f"texts with {quoted(key.level)}:"
    if key.aspect == "axis":
        return "spread, in sds:" if key.level == SPREAD else "mean along one direction, in sds:"
    if column.kind == "text" and key.aspect in ("mean", "sd"):
        return f"{key.aspect} length"
    if key.aspect == "given":
        return "mean" if key.level is None else f"{quoted(key.level)}:"
    if key.aspect == "repeats" and column.kind == "date":
        return "rows that repeat an earlier one:"
    if key.aspect == "unseen" and column.kind == "text":
        return "written in a way that the reference lacks:"
    if key.aspect == "share":
        return "true:" if column.kind == "boolean" else f"{quoted(key.level)}:"
    word = _WORDS.get(key.aspect, key.aspect)
    return (
        f"{word} time from the period's start" if column.kind == "date" and key.aspect in LOCATIONS else word
    )


def _shown(column: Column, key: Key, value: float) -> str:
    if key.aspect in (*CORRELATIONS, "axis"):
        return f"{round(value, 2) + 0.0:.2f}"
    if _is_share(key):
        return percent(min(max(float(value), 0), 1))
    if abs(value) > _INFINITE:
        return "infinite"
    if column.kind == "date":
        return f"{value / DAY:,.1f} days"
    return show(replace(column, origin=0) if key.aspect == "sd" else column, value, 3)


def has_other_columns(table: Table) -> bool:
    """Whether a batch may have lost a column or gained one, which are the breaks that no summary shows."""
    return any(field.parts[0] is None or field.role == "lone" for field in table.fields)


def period_breaks(
    reference: Table, period: Table, rows: np.ndarray, standing_out: Sequence[Key], given: Sequence[str]
) -> tuple[list[Break], bool]:
    """Return the breaks in a period that its summaries bear out, and whether they show that values changed.

    `rows` are the period's positions in its batch.
    """
    # The summaries keep the monitor's rate, so the checks run at their own level.
    breaks = breaks_since([reference], period, given, alpha=1)
    shown = {(name, key.aspect) for key in standing_out for name in (key.column, WHOLE_ROWS)}

    def is_borne_out(found: Break) -> bool:
        aspects = CHECK_OF_KIND[found.kind].summaries if found.kind in CHECK_OF_KIND else ()
        return not aspects or any((found.column, aspect) in shown for aspect in aspects)

    kept = [found for found in breaks.by_sample[1] if found.sample == "y" and is_borne_out(found)]
    tested = any((1, found.column) in breaks.tested for found in kept)
    return [replace(found, rows=tuple(rows[list(found.rows)].tolist())) for found in kept], tested
