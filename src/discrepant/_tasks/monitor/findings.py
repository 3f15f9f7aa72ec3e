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
from .breaks import breaks_since
from .contents import SPREAD
from .scores import LOCATIONS
from .summaries import CORRELATIONS, Key

_USUAL = 0.025, 0.975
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
        for name in names:
            if suspicion[name] == max(suspicion[other] for other in names):
                found[name].append(s)
    return dict(found)


def usual_range(values: np.ndarray) -> np.ndarray:
    values = values[~np.isnan(values)]
    return np.quantile(values, _USUAL, method="nearest") if len(values) else values


def describe(column: Column, keys: Sequence[Key], values: np.ndarray, reference: np.ndarray) -> str:
    """Put a column's largest summaries in words, beside their usual values in `reference` [period, key]."""
    phrases: dict[str, str] = {}
    for key, value, others in zip(keys, values, reference.T, strict=True):
        kind = "location" if key.aspect in LOCATIONS else key.aspect
        if kind not in phrases and len(phrases) < _MOST_ASPECTS:
            usual = " to ".join(dict.fromkeys(_shown(column, key, end) for end in usual_range(others)))
            phrases[kind] = f"{_subject(column, key)} {_shown(column, key, value)}, usually {usual or 'none'}"
    return "; ".join(phrases.values())


def _subject(column: Column, key: Key) -> str:
    if key.aspect == "correlation":
        return f"rank correlation with {quoted(key.other if key.column == column.name else key.column)}"
    if key.aspect == "association":
        return f"association with {quoted(key.other if key.column == column.name else key.column)}"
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
    if key.aspect not in (*LOCATIONS, "sd") and not (key.aspect == "given" and key.level is None):
        return percent(min(max(float(value), 0), 1))
    if abs(value) > _INFINITE:
        return "infinite"
    if column.kind == "date":
        return f"{value / DAY:,.1f} days"
    return show(replace(column, origin=0) if key.aspect == "sd" else column, value, 3)


def has_other_columns(table: Table) -> bool:
    """Whether a batch may have lost a column, gained one, or changed one's type."""
    for field in table.fields:
        part = field.parts[0]
        if part is None or field.role == "lone" or part.unreadable is not None:
            return True
    return False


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
