"""Every check of every column, as a pure function of tallies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from .._engine.workers import Threads
from .._table.by_column import map_columns
from .._table.table import Field, Table
from .base import Finding, Record, TalliedColumn
from .kinds import CHECKS
from .profile import Profile, Thinning
from .tallies import Tallies

_PRECEDENCE = [check.kind for check in CHECKS]


def check_column(tallied: TalliedColumn, coarse: TalliedColumn | None = None) -> list[Record]:
    """Run each check that applies. `coarse` has more rows of x, for the checks that need no exact repeats."""
    records = []
    for check in CHECKS:
        counted = tallied if check.needs_repeats or coarse is None else coarse
        if check.applies(tallied.column, tallied.role) and (
            counted.pooled.present.all() or not check.needs_values
        ):
            records.append(Record(check))
            check.find(counted, records[-1])
    return records


def check_samples(
    field: Field,
    profiles: Sequence[Profile],
    checked: Sequence[int],
    thinning: Thinning | None = None,
    reference: Tallies | None = None,
) -> list[list[Record]]:
    """Check one column in each of the `checked` samples, as y, against all the other samples, as x.

    `reference` has coarse profiles of more rows than x holds: a monitor's whole reference.
    """
    if len(profiles) == 2:
        others = [profiles[1 - sample] for sample in checked]
    else:
        total = reduce(add if thinning is None else thinning.add, profiles)
        others = [
            total - profiles[s] if thinning is None else thinning.rest(total, profiles[s]) for s in checked
        ]
    records = []
    for x, y in zip(others, (profiles[sample] for sample in checked), strict=True):
        coarse, name = None, field.column.name
        if reference and (0, name) in reference.profiles:
            whole = reference.profiles[0, name]
            coarse = TalliedColumn.of(field.column, field.role, whole, y, reference.thinnings[name])
        records.append(check_column(TalliedColumn.of(field.column, field.role, x, y, thinning), coarse))
    return records


def check_table(
    table: Table,
    tallies: Tallies | None,
    checked: Sequence[int],
    reference: Tallies | None,
    threads: Threads,
) -> dict[str, list[list[Record]]]:
    """Check each column that all samples have: from `tallies`, or without them from the table's own rows."""

    def check(field: Field, values: Sequence[np.ndarray]) -> list[list[Record]]:
        name = field.column.name
        if tallies is not None:
            profiles = [tallies.profiles[sample, name] for sample in range(len(table.sizes))]
            return check_samples(field, profiles, checked, tallies.thinnings[name], reference)
        parts = (replace(part, values=rows) for part, rows in zip(field.parts, values, strict=True) if part)
        profiles = [Profile.of(field.column, part) for part in parts]
        return check_samples(field, profiles, checked, None, reference)

    def check_compared(c: int, values: Sequence[np.ndarray]) -> list[list[Record]] | None:
        return check(table.fields[c], values) if all(table.fields[c].parts) else None

    def check_other(_: None, field: Field) -> list[list[Record]] | None:
        return check(field, [part.values for part in field.parts if part]) if all(field.parts) else None

    found = map_columns(check_compared, table, threads)
    found += threads.map(check_other, None, table.fields[len(table.columns) :])
    return {field.column.name: records for field, records in zip(table.fields, found, strict=True) if records}


def without_echoes(findings: Sequence[Finding]) -> list[Finding]:
    """Drop those of one column's findings that only restate another. Those in y come first."""

    def rank(finding: Finding) -> tuple[bool, bool, int, int]:
        filled = finding.kind == "stuck" and finding.share == 1
        return finding.sample == 0, not filled, _PRECEDENCE.index(finding.kind), -finding.n_rows

    kept: list[Finding] = []
    for finding in sorted(findings, key=rank):
        if not any(_explains(earlier, finding) for earlier in kept):
            kept.append(finding)
    return kept


def _explains(earlier: Finding, later: Finding) -> bool:
    if earlier.marks.facet != later.marks.facet:
        return False
    if earlier.sample != later.sample:
        # What crowds into y leaves less room for all that x holds.
        crowds = earlier.share >= 0.5
        return crowds or later.kind in ("stuck", "spelling") or earlier.kind == later.kind == "range"
    if later.marks.among is None:
        return earlier.share == 1
    return bool(earlier.marks.holds(later.marks.among).mean() > 0.5)
