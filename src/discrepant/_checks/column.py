"""Every check of every column, as a pure function of tallies."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import add, sub

import numpy as np

from .._engine.workers import Threads
from .._table.by_column import map_columns
from .._table.table import Field, Table
from .base import Finding, Record, TalliedColumn
from .kinds import CHECKS
from .nature import mark_natural
from .profile import Profile, Thinning
from .tallies import Tallies
from .typical import typical_groups

Onlooker = Callable[[TalliedColumn], None]  # borrows the tallies that the checks have counted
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


def _total(profiles: Sequence[Profile], thinning: Thinning | None) -> Profile:
    """Add profiles half by half, so that no value is merged more often than it must be."""
    if len(profiles) == 1:
        return profiles[0]
    half = len(profiles) // 2
    join = add if thinning is None else thinning.add
    return join(_total(profiles[:half], thinning), _total(profiles[half:], thinning))


def _rests(
    field: Field, profiles: Sequence[Profile], checked: Sequence[int], thinning: Thinning | None
) -> tuple[list[Profile], frozenset[int]]:
    """Return each checked sample's x, which pools the typical others, and the untypical samples."""
    if len(profiles) == 2:
        return [profiles[1 - sample] for sample in checked], frozenset()
    total, without = _total(profiles, thinning), sub if thinning is None else thinning.rest
    aside = np.flatnonzero(~typical_groups(field, profiles, total, thinning is not None)).tolist()
    if aside:
        total = without(total, _total([profiles[sample] for sample in aside], thinning))
    return [total if s in aside else without(total, profiles[s]) for s in checked], frozenset(aside)


def check_samples(
    field: Field,
    profiles: Sequence[Profile],
    checked: Sequence[int],
    thinning: Thinning | None = None,
    reference: Tallies | None = None,
    of_groups: bool = False,
    onlooker: Onlooker | None = None,
) -> list[list[Record]]:
    """Check one column in each of the `checked` samples, as y, against the typical other samples, as x.

    `reference` has coarse profiles of more rows than x holds: a monitor's whole reference.
    """
    rests, aside = _rests(field, profiles, checked, thinning)
    records = []
    for x, sample in zip(rests, checked, strict=True):
        y, coarse, name = profiles[sample], None, field.column.name
        if reference and (0, name) in reference.profiles:
            whole = reference.profiles[0, name]
            coarse = TalliedColumn.of(field.column, field.role, whole, y, reference.thinnings[name])
        tallied = TalliedColumn.of(field.column, field.role, x, y, thinning)
        if onlooker:
            onlooker(tallied)
        records.append(check_column(replace(tallied, of_groups=True) if of_groups else tallied, coarse))
        for record in records[-1] if aside else ():
            record.findings = [replace(finding, aside=aside - {sample}) for finding in record.findings]
    return records


def check_table(
    table: Table,
    tallies: Tallies | None,
    checked: Sequence[int],
    reference: Tallies | None,
    threads: Threads,
    of_groups: bool,
    onlooker: Onlooker | None,
) -> dict[str, list[list[Record]]]:
    """Check each column that all samples have: from `tallies`, or without them from the table's own rows."""

    def profiles_of(field: Field) -> list[Profile]:
        if tallies is None:
            return [Profile.of(field.column, part) for part in field.parts if part]
        return [tallies.profiles[sample, field.column.name] for sample in range(len(table.sizes))]

    def check(_: None, field: Field) -> list[list[Record]] | None:
        if not all(field.parts):
            return None
        thinning = None if tallies is None else tallies.thinnings[field.column.name]
        shown_to = onlooker if tallies is None else None
        return check_samples(field, profiles_of(field), checked, thinning, reference, of_groups, shown_to)

    def check_compared(c: int, values: Sequence[np.ndarray]) -> list[list[Record]] | None:
        pairs = zip(table.fields[c].parts, values, strict=True)
        parts = tuple(part and replace(part, values=rows) for part, rows in pairs)
        return check(None, replace(table.fields[c], parts=parts))

    found = map_columns(check_compared, table, threads)
    found += threads.map(check, None, table.fields[len(table.columns) :])
    by_column = {f.column.name: records for f, records in zip(table.fields, found, strict=True) if records}
    if of_groups:
        mark_natural(table.fields, by_column, checked, profiles_of)
    return by_column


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
        return earlier.share == 1 or earlier.marks.covers(later.marks)
    return bool(earlier.marks.holds(later.marks.among).mean() > 0.5)
