"""Every check of one column, as a pure function of the two samples' tallies."""

from collections.abc import Sequence

import numpy as np

from .._engine.workers import Threads
from .._report.text import quoted
from .._table.identifiers import is_called_index
from .._table.table import Column, Field, Role
from .categories import check_categories, check_spelling
from .duplicates import check_duplicates
from .findings import Checked, Finding, Marks, TalliedColumn
from .gaps import Gap
from .ranges import check_range, note_strays
from .stuck import check_stuck

_MISSING_ODDS = 3
_ORDER = "type", "missing", "spelling", "category", "range", "stuck", "duplicates"


def is_saved_index(column: Column, role: Role) -> bool:
    """Such a column comes, goes and starts again with the program that wrote the file. A key does not."""
    return role == "row_number" and (is_called_index(column.name) or column.name.isdigit())


def check_column(subject: TalliedColumn) -> Checked:
    """A column that is left out differs between samples by its nature, so fewer checks apply to it."""
    checked, kind, pooled = Checked(), subject.column.kind, subject.pooled
    if isinstance(subject.column, Gap):  # Its dates have their own checks for all else.
        if pooled.present.all():
            check_range(subject, checked)
        return checked
    _check_absent(subject, checked)
    if not pooled.present.all() or is_saved_index(subject.column, subject.role):
        return checked
    if kind in ("vector", "image"):  # Round-off would part equal ones, so their repeats are not counted.
        return checked
    if kind == "date" or (kind == "number" and subject.role == "compared"):
        check_range(subject, checked)
        note_strays(subject, checked)
    if kind in ("category", "boolean") and subject.role == "compared":
        check_categories(subject, checked)
    else:
        check_stuck(subject, checked)
    check_duplicates(subject, checked)
    check_spelling(subject, checked)
    return checked


def check_fields(fields: Sequence[Field], threads: Threads) -> dict[str, Checked]:
    """Check the columns, held in memory, that both samples have."""
    shared = [field for field in fields if all(field.parts)]
    checks = threads.map(_check_field, None, shared)
    return {field.column.name: checked for field, checked in zip(shared, checks, strict=True)}


def _check_field(_: None, field: Field) -> Checked:
    return check_column(TalliedColumn.held(field, [part for part in field.parts if part]))


def _check_absent(subject: TalliedColumn, checked: Checked) -> None:
    """Cells that are missing, and cells that are not of the column's kind."""
    pooled = subject.pooled
    if not pooled.missing.any():
        return
    unreadable = np.array([profile.unreadable for profile in subject.profiles])
    missing = pooled.missing - unreadable
    pvalues = checked.test("missing", np.c_[missing, unreadable], pooled.sizes, _MISSING_ODDS)
    for sample, (of_missing, of_type) in enumerate(pvalues):
        emptied = bool(missing[sample] == pooled.sizes[sample] and not missing[1 - sample])
        if of_missing < 1 or emptied:
            summary, rows = f"missing: {subject.shares(missing)}", int(missing[sample])
            checked.findings.append(
                Finding(
                    "missing", "missing", sample, rows, of_missing, summary, Marks("missing"), fact=emptied
                )
            )
        retyped = bool(unreadable[sample] and not pooled.present[sample] and pooled.present[1 - sample])
        if of_type < 1 or retyped:
            what = f"not a {subject.column.kind}"
            if example := subject.profiles[sample].written.get(("unreadable", 0)):
                what += f", such as {quoted(example)}"
            summary, rows = f"{what}: {subject.shares(unreadable)}", int(unreadable[sample])
            checked.findings.append(
                Finding("type", "missing", sample, rows, of_type, summary, Marks("unreadable"), fact=retyped)
            )


def without_echoes(findings: list[Finding], sizes: tuple[int, ...]) -> list[Finding]:
    """One column's findings, less those that only restate another. x is the reference, so y's come first."""

    def rank(finding: Finding) -> tuple[bool, bool, int, int]:
        filled = finding.kind == "stuck" and finding.n_rows == sizes[finding.sample]
        return finding.sample == 0, not filled, _ORDER.index(finding.kind), -finding.n_rows

    kept: list[Finding] = []
    for finding in sorted(findings, key=rank):
        if not any(_explains(earlier, finding, sizes) for earlier in kept):
            kept.append(finding)
    return kept


def _explains(earlier: Finding, later: Finding, sizes: tuple[int, ...]) -> bool:
    if earlier.marks.facet != later.marks.facet:
        return False
    if earlier.sample != later.sample:
        # What crowds into y leaves less room for all that x holds.
        crowds = 2 * earlier.n_rows >= sizes[earlier.sample]
        return crowds or later.kind in ("stuck", "spelling") or earlier.kind == later.kind == "range"
    if later.marks.among is None:
        return earlier.n_rows == sizes[earlier.sample]
    return bool(earlier.marks.holds(later.marks.among).mean() > 0.5)
