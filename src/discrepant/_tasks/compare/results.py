"""What `compare` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._checks.results import Break
from ..._explain.results import Adjustment, ColumnResult, Effect, PairResult, Segment, TypicalRow
from ..._report.report import Report
from ..._results import NOT_IN_JSON, Result
from ..._table.counts import Positions
from ..._table.table import ColumnType
from .report import compare_report


@dataclass(frozen=True, kw_only=True, eq=False)
class CompareResult(Result):
    """The outcome of `compare`. `statistic` is the combined evidence of all views.

    Attributes:
        breaks: Faults in single columns, such as nulls, sentinels or a changed unit, the largest first.
        effect: How well the samples can be told apart.
        columns: Every compared column, strongest evidence first.
        pairs: The pairs of columns with the strongest evidence.
        adjustment: What the covariates account for, or None without `given`.
        segments: Where rows appeared or vanished, strongest evidence first.
        rows: The rows most typical of each sample, if the samples differ.
        n_x, n_y: The rows in each sample.
        types: Each column that was read, its type, and why it was left out if it was.
        unit: What the permutations moved: "row", "bin", "group", "pair" or "block".
        unit_size: The rows in a bin or a block.
        effective_rows: With survey weights, the unweighted rows that each sample is worth. Otherwise None.
    """

    breaks: tuple[Break, ...] = field(default=(), repr=False)
    effect: Effect
    columns: tuple[ColumnResult, ...] = field(repr=False)
    pairs: tuple[PairResult, ...] = field(repr=False)
    adjustment: Adjustment | None = None
    segments: tuple[Segment, ...] = field(default=(), repr=False)
    rows: tuple[TypicalRow, ...] = field(repr=False)
    n_x: int
    n_y: int
    types: tuple[ColumnType, ...] = field(repr=False)
    unit: str
    unit_size: int | None
    effective_rows: tuple[float, ...] | None = None
    _positions: Sequence[Positions] = field(default=(), repr=False, metadata=NOT_IN_JSON)

    def report(self, names: Sequence[str] = ()) -> Report:
        return compare_report(self, names or ("x", "y"))
