"""Columns that say which row this is, rather than what was measured.

Left in, they would make any samples differ. These rules are the only part of reading that may look
at which sample a row is in, and they are narrow: a measurement that is left out hides a real change.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations

import numpy as np

from .._sources.frame import MAX_CATEGORIES, Frame
from .._sources.prose import are_phrases
from .show import DAY
from .table import Column, Role

Reason = tuple[Role, str]  # why a column is left out, for the code and for the reader

ROW_NUMBER: Reason = ("row_number", "it numbers the rows")
FREE_TEXT: Reason = ("text", "it is free text")
_ID: Reason = ("identifier", "it is an identifier")
_TOO_MANY: Reason = ("identifier", f"it has over {MAX_CATEGORIES:,} values")
_DUPLICATED: Reason = ("identifier", "it is an identifier, though some of its values repeat")
_PERIOD: Reason = ("period", "its dates barely overlap, so it only marks the period")
_ROW_NAMES = re.compile(r"(unnamed|index level) ?\d*|level \d|index|idx|row ?(id|num|number|no|names?)?|")
_ID_WORDS = {"id", "uuid", "guid", "uid", "identifier"}
_SUBJECT_NOUNS = "subject|subj|patient|participant|respondent|person|user|customer|student|household|animal"
_SUBJECT = re.compile(rf"({_SUBJECT_NOUNS}) ?(id|no|nr|num|number|code|key|name)?")
_GROUP = re.compile(rf"(.*[^a-z])?({_SUBJECT_NOUNS}|group|cluster|id)[^a-z]*")
_PERSON = re.compile(
    r"(\w+ )?(account|client|member|employee|driver|author|e ?mail|phone|mobile|ssn|address|ip|surname)"
    r" ?(id|no|nr|num|number|code|key|name|address)?|(first|last|full)? ?name"
)
_TIME = re.compile(
    r"(?<![a-z])(t|ts|time|timestamp|datetime|date|year|yr|month|week|day|hour|epoch|step)(?![a-z])"
)
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TEXT_WORDS = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}
_CODE = re.compile(r"\S*\d\S*|[0-9a-fA-F-]{6,}")
_FEWEST_KEYS, _NEARLY_ALL = 20, 0.75
_CROSSING = 0.25  # Keys recur between samples at most this share as often as categories would.
_STRAGGLERS = 0.025  # the share that may lie beyond each end of a period, such as rides past midnight
# A partition's dates span at most this share of its table's rows. Those rows lie in runs if they start and
# stop at most this share as often as in shuffled rows.
_MOST_OF_WHOLE, _IN_RUNS = 0.75, 0.25
# Dates that were never set, or were read in too fine a unit: early 1970, up to 1900, and after 2200.
_PLACEHOLDERS = ((-DAY, 31 * DAY), (-np.inf, -25_500 * DAY), (84_000 * DAY, np.inf))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name).lower())


def is_called_index(name: str) -> bool:
    """Whether programs give this name to the row numbers that they add, as with "Unnamed: 0"."""
    return bool(_ROW_NAMES.fullmatch(" ".join(_words(name))))


def _is_called_id(name: str) -> bool:
    words = _words(name)
    return is_called_index(name) or words[-1] in _ID_WORDS or words[0] == "id"


@lru_cache(maxsize=4096)  # Every column of every table is asked about.
def is_called_subject(name: str) -> bool:
    """Whether the name is that of a key, or says whom the row is about."""
    words = _words(name)
    return not is_called_index(name) and (_is_called_id(name) or bool(_SUBJECT.fullmatch(" ".join(words))))


def is_called_group(name: str) -> bool:
    """Whether the name suggests labels of subjects or groups. That is enough for a doubt, and no more."""
    return bool(_GROUP.fullmatch(name.lower()) or _SUBJECT.fullmatch(" ".join(_words(name))))


def tells_time(column: Column) -> bool:
    """Whether the column holds dates, or is named for a time."""
    return column.kind == "date" or bool(_TIME.search(_BETWEEN_WORDS.sub(" ", column.name).lower()))


def is_called_person(name: str) -> bool:
    """Whether the name says that the values identify people, and not things such as shops or products."""
    words = " ".join(_words(name))
    return bool(_SUBJECT.fullmatch(words) or _PERSON.fullmatch(words))


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def counts_rows(values: np.ndarray) -> bool:
    """Whether these are consecutive integers: at least 5 in order, or 20 in any order with a few gaps."""
    if len(values) < 5 or not _are_whole(values):
        return False
    if (np.diff(values) == 1).all():
        return True
    if len(values) < 20 or np.ptp(values) < len(values) - 1:
        return False
    steps = np.diff(np.sort(values))
    return bool(steps.min() == 1 and np.mean(steps == 1) >= 0.85)


def numbers_rows(frame: Frame, index: int) -> bool:
    """Whether a stored column numbers the frame's rows."""
    column = frame.columns[index]
    if frame.names[index] in frame.row_numbers:
        return True
    if not isinstance(column, np.ndarray):
        if column.dtype.is_nested() or column.head(1).cast(str).cast(int, strict=False).has_nulls():
            return False
        column = column.cast(str).cast(float, strict=False).to_numpy()
    if column.dtype.kind not in "iuf" or not _are_whole(column[:8]):
        return False
    return counts_rows(column * 1.0) or _is_index(frame.names[index], [column * 1.0])


def _is_index(name: str, samples: Sequence[np.ndarray]) -> bool:
    """Whether this is a data frame's index, which starts again wherever frames were joined."""
    words = _words(name)
    if not _ROW_NAMES.fullmatch(" ".join(words)) or not all(len(v) >= 5 and _are_whole(v) for v in samples):
        return False
    rising = all(np.mean(np.diff(values) > 0) >= 0.8 for values in samples)
    shuffled = words[:1] == ["unnamed"] and all(len(np.unique(v)) >= max(len(v) / 10, 20) for v in samples)
    return rising or shuffled


def reason_to_leave_out(
    column: Column, samples: Sequence[np.ndarray], recurs: bool = False, partition: bool = False
) -> Reason | None:
    """Return why the column identifies rows, or None if it may be a measurement.

    `recurs` says that its words are known to repeat in the whole samples, of which these are a part.
    `partition` says that one sample is a partition of a table like the other.
    """
    if column.kind == "boolean":
        return None
    # A fraction in the first rows settles most columns without a pass over them.
    if column.kind == "number" and any((v[:8] > np.floor(v[:8])).any() for v in samples):
        return None
    samples = [values[~np.isnan(values)] for values in samples]
    if column.kind == "date":
        return _PERIOD if _are_periods(samples, column.origin, partition) else None
    if column.kind == "category":
        if len(column.levels) > MAX_CATEGORIES:
            return _reason_for_text(column, samples) or _TOO_MANY
        return None if recurs else _reason_for_text(column, samples)
    samples, pooled = [values for values in samples if len(values)], np.concatenate(samples)
    if all(map(counts_rows, samples)) or _is_index(column.name, samples):
        return ROW_NUMBER
    if len(pooled) >= 20 and counts_rows(np.sort(pooled)):
        return ROW_NUMBER
    if len(pooled) >= 10 and _is_called_id(column.name) and _are_whole(pooled):
        distinct = len(np.unique(pooled))
        if distinct >= 0.9 * len(pooled) or all(len(np.unique(v)) == len(v) for v in samples):
            return _ID
        if 2 * distinct >= len(pooled):
            codes = np.split(
                np.unique(pooled, return_inverse=True)[1], np.cumsum(list(map(len, samples)))[:-1]
            )
            return _ID if _are_duplicated_keys(_counts(codes, distinct)) else None
    return None


def _is_stretch(part: np.ndarray, whole: np.ndarray) -> bool:
    """Whether the dates of `part` are those of a few runs of rows in `whole`, as one day's are in a month."""
    first, last = np.quantile(part, [_STRAGGLERS, 1 - _STRAGGLERS])
    within = (first <= whole) & (whole <= last)
    share, changes = within.mean(), np.mean(within[1:] != within[:-1]) if len(whole) > 1 else 1.0
    return bool(share <= _MOST_OF_WHOLE and changes <= _IN_RUNS * 2 * share * (1 - share))


def _are_periods(samples: Sequence[np.ndarray], origin: int, partition: bool) -> bool:
    """Whether the dates only say when each sample was collected: in turn, or one as a `partition`."""
    if len(samples) < 2 or not all(map(len, samples)):
        return False
    ranges = np.array([(dates.min(), dates.max()) for dates in samples])
    ends = np.ravel(sorted(ranges.tolist()))
    inner = np.array(sorted(np.quantile(d, [_STRAGGLERS, 1 - _STRAGGLERS]).tolist() for d in samples))
    in_turn = (np.diff(ends) >= 0).all() and ends[0] < ends[-1]
    nested = partition and any(_is_stretch(*pair) for pair in permutations(samples, 2))
    if not (in_turn or nested or (inner[:-1, 1] < inner[1:, 0]).all()):
        return False
    # Dates that have all fallen to a placeholder, or stuck where they used to vary, are a fault.
    fallen = {any(low <= a + origin and b + origin <= high for low, high in _PLACEHOLDERS) for a, b in inner}
    stuck = any(len(dates) >= 20 and np.ptp(dates) == 0 for dates in samples)
    varied = stuck and any(len(np.unique(dates)) > max(len(dates) / 2, 100) for dates in samples)
    return len(fallen) == 1 and not varied


def _counts(samples: Sequence[np.ndarray], n_levels: int) -> np.ndarray:
    """Count the codes as [sample, level]."""
    return np.array([np.bincount(codes.astype(int), minlength=n_levels) for codes in samples])


def _are_duplicated_keys(counts: np.ndarray) -> bool:
    """Whether most values are distinct in each sample, and those that repeat stay within one sample.

    A load that ran twice repeats keys so. Categories, however many, would recur between the samples too.
    """
    sizes, distinct = counts.sum(axis=1), np.count_nonzero(counts, axis=1)
    if (2 * distinct < sizes).any() or distinct.sum() < _FEWEST_KEYS:
        return False
    repeated = counts[:, counts.sum(axis=0) > 1]
    confined_by_chance = ((sizes / sizes.sum())[:, None] ** repeated.sum(axis=0)).sum(axis=0)
    crossing = np.count_nonzero(np.count_nonzero(repeated, axis=0) > 1)
    return bool(crossing <= _CROSSING * (1 - confined_by_chance).sum())


def _reason_for_text(column: Column, samples: Sequence[np.ndarray]) -> Reason | None:
    counts = _counts(samples, len(column.levels))
    pooled = counts.sum(axis=0)
    present, distinct = pooled.sum(), np.count_nonzero(pooled)
    if distinct < 6:
        return None
    unique = (np.count_nonzero(counts, axis=1) >= 0.95 * counts.sum(axis=1)).all()
    # Values that recur both within and between the samples are many categories, such as shops.
    shared = np.count_nonzero(np.count_nonzero(counts, axis=0) > 1) >= distinct / 10
    mostly_distinct = 2 * distinct >= present and (unique or not shared or distinct < 100)
    called_text = not _TEXT_WORDS.isdisjoint(_words(column.name))
    seldom_recur = mostly_distinct or (called_text and not shared and np.sum(pooled == 1) >= present / 20)
    if seldom_recur and are_phrases(column.levels):
        return FREE_TEXT
    if mostly_distinct and _is_called_id(column.name):
        return _ID
    if unique and present >= _FEWEST_KEYS:
        return ("identifier", "nearly every row has its own value")
    # One sample cannot show where its values recur, so they must be nearly all distinct or look like codes.
    can_tell = (
        len(samples) > 1
        or distinct >= _NEARLY_ALL * present
        or all(map(_CODE.fullmatch, column.levels[:: len(column.levels) // 100 + 1]))
    )
    return _DUPLICATED if can_tell and _are_duplicated_keys(counts) else None


def looks_like_key(column: Column, samples: Sequence[np.ndarray]) -> bool:
    """Whether a column that stays in deserves a warning: integers that rise with every row of each sample."""
    return column.kind == "number" and all(
        len(v) >= 20 and (v[1:20] > v[:19]).all() and _are_whole(v) and (np.diff(v) > 0).all()
        for v in samples
    )
