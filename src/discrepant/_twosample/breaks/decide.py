"""From every column's findings to the breaks: the common level, the test by unit, and the rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._engine.workers import Threads, Workers
from ..._io.table import Field, Table
from ..clusters import Clusters
from ..results import Break
from .checks import check_fields, is_saved_index, without_echoes
from .findings import Checked, Finding
from .level import thresholds
from .locate import HeldSample, Piece, locate
from .units import unit_pvalue


class Breaks(NamedTuple):
    found: tuple[Break, ...]  # y's before x's, and the largest first
    tested: frozenset[str]  # the columns whose break a test found, which is evidence that the samples differ
    chance: float  # a bound on the chance of such a break if they do not


def find_breaks(table: Table, alpha: float, threads: Threads, clusters: Clusters | None = None) -> Breaks:
    """The breaks between the two samples of a table in memory. Only its `fields` and `sizes` matter."""
    pieces = [HeldSample(table, sample) for sample in (0, 1)]
    checks = check_fields(table.fields, threads)
    return decide(table.fields, checks, pieces, table.sizes, clusters, alpha, threads)


def decide(
    fields: Sequence[Field],
    checks: dict[str, Checked],
    pieces: Iterable[Piece],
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
        if finding.family is None or clusters or finding.pvalue <= limits.by_family[finding.family]
    ]
    rows: dict[str, dict[Finding, list[int]]] = defaultdict(dict)
    for (column, finding), found in zip(findings, locate(findings, pieces, clusters, workers), strict=True):
        if clusters and finding.family is not None:
            pvalue = unit_pvalue(found.marked, found.sizes, finding.sample, clusters.paired)
            if pvalue > limits.by_family[finding.family]:
                continue
        rows[column.name][finding] = found.rows

    breaks, tested = _one_sided(fields, sizes[1]), set()
    for name, own in rows.items():
        for finding in without_echoes(list(own), sizes):
            share, sample = finding.n_rows / sizes[finding.sample], "xy"[finding.sample]
            breaks.append(
                Break(finding.kind, name, share, finding.summary, sample, finding.n_rows, tuple(own[finding]))
            )
            if finding.pvalue < 1:
                tested.add(name)
    breaks.sort(key=lambda found: (found.sample == "x", -found.share))
    return Breaks(tuple(breaks), frozenset(tested), limits.chance)


def _one_sided(fields: Sequence[Field], n_rows: int) -> list[Break]:
    """The columns that only one sample has."""
    breaks = []
    for field in fields:
        if not all(field.parts) and not is_saved_index(field.column, field.role):
            kind = "gone" if field.parts[1] is None else "new"
            breaks.append(Break(kind, field.column.name, 1.0, f"the column is {kind}", "y", n_rows, ()))
    return breaks
