"""Columns that say which row this is, rather than what was measured.

Left in, they would make any samples differ. These rules are the only part of reading that may look
at which sample a row is in, and they are narrow: a measurement that is left out hides a real change.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from .table import Column

ROW_NUMBER = "it numbers the rows"
_ID = "it is an identifier"
_ROW_NAMES = re.compile(r"(unnamed|index level|level) ?\d*|index|idx|row ?(id|num|number|no|names?)?|")
_ID_WORDS = {"id", "uuid", "guid", "uid", "identifier"}
_TEXT_WORDS = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name).lower())


def _is_called_id(name: str) -> bool:
    words = _words(name)
    return bool(_ROW_NAMES.fullmatch(" ".join(words))) or words[-1] in _ID_WORDS or words[0] == "id"


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def counts_rows(values: np.ndarray) -> bool:
    """Whether these are consecutive integers: in order, or too many to be so by chance, a few aside."""
    if len(values) < 5 or not _are_whole(values):
        return False
    if (np.diff(values) == 1).all():
        return True
    if len(values) < 20 or np.ptp(values) < len(values) - 1:
        return False
    steps = np.diff(np.sort(values))
    return bool(steps.min() == 1 and np.mean(steps == 1) >= 0.85)


def reason_to_leave_out(column: Column, samples: Sequence[np.ndarray]) -> str | None:
    """Why the column identifies rows, or None if it may be a measurement."""
    if column.kind == "boolean" or (
        column.kind == "number" and any((v[:8] > np.floor(v[:8])).any() for v in samples)
    ):
        return None
    samples = [values[~np.isnan(values)] for values in samples]
    pooled = np.concatenate(samples)
    if column.kind == "date":
        return "its dates do not overlap, so it only marks the period" if _are_periods(samples) else None
    if column.kind == "category":
        return _reason_for_text(column, samples, len(pooled))
    if all(map(counts_rows, samples)) or (len(pooled) >= 20 and counts_rows(np.sort(pooled))):
        return ROW_NUMBER
    if len(pooled) >= 10 and _is_called_id(column.name) and _are_whole(pooled):
        distinct = len(np.unique(pooled))
        if distinct >= 0.9 * len(pooled) or all(len(np.unique(v)) == len(v) for v in samples):
            return _ID
    return None


def _are_periods(samples: Sequence[np.ndarray]) -> bool:
    if len(samples) < 2 or not all(map(len, samples)):
        return False
    ends = np.ravel(sorted((dates.min(), dates.max()) for dates in samples))
    return bool((np.diff(ends) >= 0).all() and ends[0] < ends[-1])


def _reason_for_text(column: Column, samples: Sequence[np.ndarray], present: int) -> str | None:
    distinct = len(column.levels)
    if distinct < 6:
        return None
    some = column.levels[:: math.ceil(distinct / 1000)]
    prose = np.mean([len(level.split()) for level in some]) >= 4
    if prose and (2 * distinct >= present or not _TEXT_WORDS.isdisjoint(_words(column.name))):
        return "it is free text"
    if _is_called_id(column.name) and 2 * distinct >= present:
        return _ID
    if present >= 20 and all(len(np.unique(values)) >= 0.95 * len(values) for values in samples):
        return "nearly every row has its own value"
    return None


def looks_like_key(column: Column, samples: Sequence[np.ndarray]) -> bool:
    """Whether a column that stays in deserves a warning: integers that rise with every row of each sample."""
    return column.kind == "number" and all(
        len(v) >= 20 and (v[1:20] > v[:19]).all() and _are_whole(v) and (np.diff(v) > 0).all()
        for v in samples
    )
