"""What `compare_groups` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..._checks.results import Break
from ..._explain.results import ColumnResult, PairResult, Segment
from ..._report.report import Report
from ..._results import NOT_IN_JSON, Result
from ..._table.table import ColumnType
from .report import groups_report


@dataclass(frozen=True)
class GroupResult:
    """One group, beside those that do not stand apart.

    Attributes:
        pvalue: That it is like the rest, adjusted for the number of groups.
        auc: How well its rows can be told from theirs, from 0.5 to 1, or None if that cannot be estimated.
        low, high: The 95% interval of the AUC.
        columns: The columns in which it differs, strongest first. Their summaries read the rest -> the group.
        effective_rows: With survey weights, the unweighted rows that it is worth. Otherwise None.
    """

    name: str
    n_rows: int
    pvalue: float
    reject: bool
    auc: float | None
    low: float | None
    high: float | None
    columns: tuple[ColumnResult, ...] = field(repr=False)
    _cells: tuple[ColumnResult, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)
    effective_rows: float | None = None


@dataclass(frozen=True)
class GroupDifference:
    """Two groups, set against each other alone.

    Attributes:
        pvalue: That they are alike, adjusted for the number of pairs of groups. Its level is approximate.
        column: The column that shows their difference best. None if no one column does, or if none was found.
    """

    names: tuple[str, str]
    pvalue: float
    reject: bool
    column: str | None


@dataclass(frozen=True)
class GroupBreak(Break):
    """A break in one group, as y, beside the typical others, as x. Its `rows` are positions in the table."""

    group: str = field(kw_only=True)


@dataclass(frozen=True)
class GroupPair(PairResult):
    """Two columns whose dependence in one group differs from that in the groups that do not stand apart."""

    group: str = field(kw_only=True)


@dataclass(frozen=True)
class GroupSegment(Segment):
    """A kind of row that one group, as y, has or lacks. `rows_x` and `rows_y` are positions in the table."""

    group: str = field(kw_only=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupsResult(Result):
    """The outcome of `compare_groups`. `statistic` is the combined evidence of all views.

    Attributes:
        by: The column that names the groups.
        given: The columns that were adjusted for.
        groups: Every group that was compared, strongest evidence first.
        differences: Every pair of groups, strongest evidence first.
        columns: Every compared column, strongest evidence first. Its summary and its distance are those of
            the group that differs most in it.
        breaks: Faults that a group has and most others lack, the largest first.
        pairs, segments: Those that differ in the five groups that stand furthest apart.
        types: Each column that was read, its type, and why it was left out if it was.
        unit: What the permutations moved: "row", "bin", "group" or "block".
    """

    by: str
    given: tuple[str, ...]
    groups: tuple[GroupResult, ...] = field(repr=False)
    differences: tuple[GroupDifference, ...] = field(repr=False)
    columns: tuple[ColumnResult, ...] = field(repr=False)
    breaks: tuple[GroupBreak, ...] = field(repr=False)
    pairs: tuple[GroupPair, ...] = field(repr=False)
    segments: tuple[GroupSegment, ...] = field(repr=False)
    types: tuple[ColumnType, ...] = field(repr=False)
    unit: str

    def report(self, names: Sequence[str] = ()) -> Report:
        return replace(groups_report(self, names), gates=self.gates)
