"""What the two-sample tests return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._io.table import ColumnType
from .._report.blocks import Histogram, Picture
from .._report.report import Report
from .._results import NOT_IN_JSON, Result
from .report import compare_report, mmd_report


@dataclass(frozen=True, kw_only=True, eq=False)
class MMDResult(Result):
    """The outcome of `mmd_test`. `statistic` is the unbiased MMD^2, which can be slightly negative.

    Attributes:
        critical_value: The test rejects when the statistic exceeds this.
        bandwidth: The kernel's bandwidth, if it has one.
        kernel: The kernel with its bandwidth fixed, ready for other calls.
        n_x, n_y: The rows in each sample.
        bin_size: The rows that each permutation moved as one.
    """

    critical_value: float
    bandwidth: float | None
    kernel: Callable[..., Any] = field(repr=False, metadata=NOT_IN_JSON)
    kernel_name: str
    n_x: int
    n_y: int
    bin_size: int

    def report(self, names: Sequence[str] = ()) -> Report:
        return mmd_report(self, names or ("x", "y"))


@dataclass(frozen=True)
class Effect:
    """The chance that the witness ranks a new row of x above a new row of y, with a 95% interval.

    0.5 means that it cannot tell the samples apart, and 1 that it always can. All three are None if
    the AUC cannot be estimated, and the notes then say why.
    """

    auc: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Break:
    """A fault in one column, which counts alone show.

    Attributes:
        kind: "gone", "new", "type", "missing", "range", "category", "stuck", "duplicates" or "spelling".
        column: The column's name. It may be one that was left out of the comparison.
        share: `n_rows` as a share of that sample's rows.
        summary: What broke. Shares in it read x -> y.
        sample: The one that holds the rows: "y", or "x" for what y has lost.
        n_rows: How many rows are affected.
        rows: The positions of the first 100 of them, from 0. None are listed for a gone or a new column.
    """

    kind: str
    column: str
    share: float
    summary: str
    sample: str
    n_rows: int
    rows: tuple[int, ...] = field(repr=False)


@dataclass(frozen=True)
class ColumnResult:
    """One column. `pvalue` is adjusted for the number of columns, and `summary` reads x -> y.

    Attributes:
        distance: How far it moved, from 0 to 1: the largest gap between the distribution functions or, for
            categories, the total variation beyond chance. None if it cannot be estimated.
        low, high: The 95% interval of the distance.
    """

    name: str
    pvalue: float
    reject: bool
    summary: str
    _histogram: Histogram | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    distance: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class PairResult:
    """Two columns whose dependence may have changed. `pvalue` is adjusted for the number of pairs."""

    names: tuple[str, str]
    pvalue: float
    reject: bool
    summary: str


@dataclass(frozen=True)
class Segment:
    """A kind of row that appeared or vanished.

    Attributes:
        summary: Which rows these are, and their share x -> y.
        share_x, share_y: Their share of each sample. The segment was chosen for the contrast, so fresh rows
            would show a little less of it.
        pvalue: Adjusted for all the neighbourhoods that were searched.
        rows_x, rows_y: Their positions from 0, up to 10,000 in each sample.
        examples: A few typical texts or image files, if the segment is one of texts or the rows are images.
    """

    summary: str
    share_x: float
    share_y: float
    pvalue: float
    rows_x: tuple[int, ...] = field(repr=False)
    rows_y: tuple[int, ...] = field(repr=False)
    examples: tuple[str, ...] = field(default=(), repr=False)
    _pictures: tuple[Picture, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Adjustment:
    """What the covariates of `given` account for.

    Attributes:
        given: Their names.
        explained: The share of the plain difference in the other columns that their mix explains. Below 0
            the mix hid a difference, and above 1 it reversed one. None if there is no clear plain difference.
        reversed: The columns that moved one way overall, and the other way among like rows.
        unmatched_x, unmatched_y: The rows that have no counterpart in the other sample.
    """

    given: tuple[str, ...]
    explained: float | None
    reversed: tuple[str, ...]
    unmatched_x: int
    unmatched_y: int


@dataclass(frozen=True)
class TypicalRow:
    """A row that the witness places firmly on its own side.

    Attributes:
        sample: "x" or "y".
        index: Its position in that sample, from 0.
        witness: The cross-fitted witness, positive for x.
        values: Its values as text, in the columns that differ most.
    """

    sample: str
    index: int
    witness: float
    values: dict[str, str]
    _pictures: tuple[Picture, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)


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

    def report(self, names: Sequence[str] = ()) -> Report:
        return compare_report(self, names or ("x", "y"))
