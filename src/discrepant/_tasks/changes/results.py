"""What `changes` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..._report.blocks import Courses
from ..._report.report import Report
from ..._results import NOT_IN_JSON, Result
from ..._table.table import ColumnType
from .report import changes_report


@dataclass(frozen=True)
class ColumnChange:
    """What changed in one column at one point.

    Attributes:
        name: The column. It is empty for the number of rows in a period.
        kind: "distribution", "correlation", "level", "slope" or "spread".
        summary: The change in words, from before -> after.
    """

    name: str
    kind: str
    summary: str


@dataclass(frozen=True)
class ChangePoint:
    """The start of a new regime.

    Attributes:
        row: Its first row, as a position from 0 in the table as it was given.
        when: That row's time, or the name of its period. None if the table has no time.
        low, high: The earliest and the latest row that may be the first, as a 95% interval.
        earliest, latest: The times of those two rows.
        pvalue: That nothing changes between the points on either side, adjusted for the search.
        columns: What changed, strongest evidence first. It is empty if no one column or pair stands out.
    """

    row: int
    when: str | None
    low: int
    high: int
    earliest: str | None
    latest: str | None
    pvalue: float
    columns: tuple[ColumnChange, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class ChangesResult(Result):
    """The outcome of `changes`. `pvalue` is that of no change anywhere, and `reject` means a point.

    Attributes:
        points: The change points, earliest first.
        model: "rows" if the rows were taken as independent between changes, or else "series".
        time: The column that gave the times, if any did.
        every: The length of a period, if the rows were summarised by period.
        n_rows, n_steps: The rows that were used, and the rows, distinct times or periods that they make.
        types: Each column that was read, its type, and why it was left out if it was.
    """

    points: tuple[ChangePoint, ...]
    model: Literal["rows", "series"]
    time: str | None
    every: str | None
    n_rows: int
    n_steps: int
    types: tuple[ColumnType, ...] = field(repr=False)
    _chart: Courses = field(repr=False, metadata=NOT_IN_JSON)

    def report(self, names: Sequence[str] = ()) -> Report:
        return changes_report(self, names)
