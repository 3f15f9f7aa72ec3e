"""Recognising the column that names each row's subject, such as a patient's number."""

import re
from collections.abc import Sequence

import numpy as np

from .._inference.likeness import Likeness, bounded_scores, likeness_within
from .columns import TypedColumn
from .identifiers import is_called_subject
from .table import Table

# Subjects in each sample on average, and in any one. With fewer, they could as well be kinds of row.
_FEWEST_SUBJECTS, _FEWEST_IN_A_SAMPLE = 6, 2
_FEWEST_UNNAMED = 20  # in all samples together, if only their codes suggest that they are subjects
_MOST_SHARED = 0.2  # of a sample's rows, whose subject is in another sample too
_MOST_CODES = 1000  # of each sample, that show how an identifier is written
_MOST_ROWS, _MOST_COLUMNS = 2**15, 64  # that judge a column


def find_subject(candidates: Sequence[TypedColumn], compared: Sequence[TypedColumn]) -> TypedColumn | None:
    """Return the candidate that plainly names subjects, and within whose values rows are most alike."""
    best, strongest = None, 0.0
    for candidate in filter(_may_name_subjects, candidates):
        others = [column for column in compared if column is not candidate]
        keys = [part.values for part in candidate.parts if part]
        if not others or not _are_subjects(keys, candidate):
            continue
        likeness = _likeness(keys, others[:: len(others) // _MOST_COLUMNS + 1])
        clear = likeness.is_clear(len(likeness.products))
        # Compared as a column, a key that the samples do not share would make any two differ.
        would_differ = (
            len(keys) > 1 and candidate.source.role == "compared" and is_called_subject(candidate.type.name)
        )
        strength = likeness.inflation[clear].max(initial=float(would_differ))
        if strength > strongest:
            best, strongest = candidate, strength
    return best


def _shapes(levels: Sequence[str]) -> set[str]:
    return {re.sub(r"\d+", "0", level) for level in levels}


def _may_name_subjects(candidate: TypedColumn) -> bool:
    column = candidate.source.coding.column
    if candidate.source.role not in ("compared", "identifier") or not all(candidate.parts):
        return False
    if is_called_subject(column.name):
        return column.kind in ("number", "category", "text")
    # Codes such as P001 and P002 differ only in their digits.
    codes = column.levels
    if candidate.source.role == "identifier" and column.kind == "text":  # An identifier lists no levels.
        heads = (part.text.head(_MOST_CODES) for part in candidate.parts if part and part.text is not None)
        codes = tuple({code for head in heads for code in head if code})
    shapes = _shapes(codes) if len(codes) >= _FEWEST_UNNAMED else set()
    return len(shapes) == 1 and bool(re.fullmatch(r"\D*[^\W\d]\D*0", shapes.pop()))


def _are_subjects(keys: Sequence[np.ndarray], candidate: TypedColumn) -> bool:
    """Say whether keys repeat within each sample, seldom between them, and are written alike in all."""
    column = candidate.source.coding.column
    keys = [values[~np.isnan(values)] for values in keys]
    distinct = [np.unique(values) for values in keys]
    counts = np.array(list(map(len, distinct)))
    if (
        counts.mean() < _FEWEST_SUBJECTS
        or counts.min() < _FEWEST_IN_A_SAMPLE
        or counts.sum() == sum(map(len, keys))
    ):
        return False
    pooled, in_samples = np.unique(np.concatenate(distinct), return_counts=True)
    if any(np.isin(values, pooled[in_samples > 1]).mean() > _MOST_SHARED for values in keys):
        return False
    # Keys that one sample has scaled, negated or rewritten are a fault, and no new subjects.
    if column.kind == "number":
        whole = (
            (pooled == np.floor(pooled)).all() and pooled[0] + column.origin >= 0 and np.isfinite(pooled[-1])
        )
        steps = [
            np.gcd.reduce(np.diff(values).astype(np.int64))
            for values in distinct
            if whole and len(values) > 8
        ]
        return bool(whole and len(set(steps)) <= 1)
    if column.kind == "category":
        forms = [
            {re.sub(r"[^\W_]+", "a", column.levels[int(code)]) for code in values[:100]}
            for values in distinct
        ]
        return bool(set.intersection(*forms))
    return True


def _likeness(keys: Sequence[np.ndarray], others: Sequence[TypedColumn]) -> Likeness:
    parts = []
    for sample, labels in enumerate(keys):
        # Whole subjects are kept, since rows drawn at random would seldom share one.
        rows = np.flatnonzero(~np.isnan(labels))
        rows = rows[np.argsort(labels[rows], kind="stable")[:_MOST_ROWS]]
        values = np.column_stack([part.values[rows] for other in others if (part := other.parts[sample])])
        parts.append(likeness_within(bounded_scores(values), labels[rows]))
    return Likeness.total(parts)


def subject_codes(keys: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Number each sample's subjects from 0, with no number in two samples. A row with no key is a subject."""
    codes, start = [], 0
    for values in keys:
        codes.append(start + np.unique(values, return_inverse=True, equal_nan=False)[1])
        start = int(codes[-1].max()) + 1
    return codes


def subjects_of(table: Table) -> list[np.ndarray]:
    """Return the `subject_codes` of a table in memory, or none if no column names subjects."""
    fields = (field for field in table.fields if field.column.name == table.subject)
    return subject_codes([part.values for field in fields for part in field.parts if part])
