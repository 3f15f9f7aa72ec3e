"""From every column's findings to the breaks: the common level, the test by unit, and the rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .._engine.workers import Threads, Workers
from .._inference.clusters import Clusters
from .._notes import Note
from .._report.text import count, first_rows, listed, quoted
from .._table.table import Field, Table
from .checks import check_fields, is_saved_index, without_echoes
from .dependent import unit_pvalue
from .findings import Checked, Finding
from .gaps import Gap, tied_dates, with_gaps
from .level import changes_values, thresholds
from .locate import HeldSample, Piece, locate
from .results import Break

_MOST_STRAYS = 5  # that notes name


class Breaks(NamedTuple):
    found: tuple[Break, ...]  # y's before x's, and the largest first
    tested: frozenset[str]  # the columns whose break a test found, which is evidence that the samples differ
    chance: float  # a bound on the chance of such a break if they do not
    notes: tuple[Note, ...] = ()


def find_breaks(table: Table, alpha: float, threads: Threads, clusters: Clusters | None = None) -> Breaks:
    """The breaks between the two samples of a table in memory. Only its `fields` and `sizes` matter."""
    table = with_gaps(table, tied_dates(table.fields))
    pieces = [HeldSample(table, sample) for sample in (0, 1)]
    checks = check_fields(table.fields, threads)
    return decide(table.fields, checks, pieces, table.sizes, clusters, alpha, threads)


def decide(
    fields: Sequence[Field],
    checks: dict[str, Checked],
    pieces: Sequence[Piece],
    sizes: tuple[int, ...],
    clusters: Clusters | None,
    alpha: float,
    workers: Workers,
) -> Breaks:
    """`checks` holds `check_column` of each of the `fields` that both samples have."""
    limits = thresholds(checks.values(), alpha, by_unit=clusters is not None)
    findings = [
        (field.column, finding)
        for field in fields
        for finding in checks.get(field.column.name, Checked()).findings
        if finding.fact or clusters or finding.pvalue <= limits.by_family[finding.family]
    ]
    rows: dict[str, dict[Finding, list[int]]] = defaultdict(dict)
    tested, confined = set(), {}
    for (column, finding), found in zip(findings, locate(findings, pieces, clusters, workers), strict=True):
        pvalue = finding.pvalue
        if clusters:
            pvalue = unit_pvalue(found.marked, found.sizes, finding.sample, clusters.paired)
        if pvalue <= limits.by_family[finding.family]:
            if changes_values(finding.family):
                tested.add(column.name)
        elif not finding.fact:
            if finding.sample == 1:
                confined[column.name] = finding.summary
            continue
        rows[column.name][finding] = found.rows

    for gap in (field.column for field in fields if isinstance(field.column, Gap)):
        if gap.start in rows or gap.end in rows:  # The date's own break says more.
            rows.pop(gap.name, None)

    breaks = _one_sided(fields, sizes[1])
    for name, own in rows.items():
        for finding in without_echoes(list(own), sizes):
            share, sample = finding.n_rows / sizes[finding.sample], "xy"[finding.sample]
            breaks.append(
                Break(finding.kind, name, share, finding.summary, sample, finding.n_rows, tuple(own[finding]))
            )
    breaks.sort(key=lambda found: (found.sample == "x", -found.share))
    notes = _confined_note({name: words for name, words in confined.items() if name not in rows})
    strays = [
        (field.column, finding)
        for field in fields
        for finding in checks.get(field.column.name, Checked()).strays
        if field.column.name not in rows and field.column.name not in confined
    ][:_MOST_STRAYS]
    for (column, finding), found in zip(strays, locate(strays, pieces, None, workers), strict=True):
        notes += (_stray_note(column.name, finding, found.rows),)
    return Breaks(tuple(breaks), frozenset(tested), limits.chance, notes)


def _stray_note(name: str, finding: Finding, rows: list[int]) -> Note:
    some = first_rows(rows, finding.n_rows)
    return Note(
        f"Look at {quoted(name)} in {count(finding.n_rows, 'row')} of the second sample ({some}, from "
        f"0): {finding.summary}. So few rows could be chance, so they are no break and fail no gate."
    )


def _confined_note(summaries: dict[str, str]) -> tuple[Note, ...]:
    """What would be a break among independent rows, such as one outage in a series."""
    if not summaries:
        return ()
    names = list(summaries)
    note = (
        f"Some rows of {listed(names)} look broken, but lie in too few groups, pairs or blocks to rule out "
        f"chance. In {quoted(names[0])}: {summaries[names[0]]}."
    )
    return (Note(note),)


def _one_sided(fields: Sequence[Field], n_rows: int) -> list[Break]:
    """The columns that only one sample has."""
    breaks = []
    for field in fields:
        if not all(field.parts) and not is_saved_index(field.column, field.role):
            kind = "gone" if field.parts[1] is None else "new"
            breaks.append(Break(kind, field.column.name, 1.0, f"the column is {kind}", "y", n_rows, ()))
    return breaks
