"""What the monitor says of one batch or period."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._checks.results import Break
from ..._explain.results import ColumnResult
from ..._report.text import count
from ..._results import NOT_IN_JSON, SCHEMA, plain
from ..impact.results import MetricResult

# What a step keeps for the map, so that the history of a wide table stays small.
MOST_COLUMNS = 50
_WORTH_SHADING = 0.5


@dataclass(frozen=True)
class Drifted:
    """A column that lies far from the reference that the monitor started with.

    Attributes:
        distance: From 0 to 1, as in `compare`.
    """

    name: str
    distance: float


@dataclass(frozen=True)
class Trace:
    """One summary over the latest periods, beside the band in which it was expected. None is unknown.

    Attributes:
        column: Its column, or "" for the number of rows.
        label: What it measures, such as "mean".
        unit: "share" for values from 0 to 1, "days" for those of a date, and otherwise "".
        periods: Their numbers, which `Every.name` turns into dates. The step's period comes last.
    """

    column: str
    label: str
    unit: str
    periods: tuple[int, ...]
    values: tuple[float | None, ...]
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]


@dataclass(frozen=True, kw_only=True)
class Step:
    """The judgement of one batch, or of one period.

    Attributes:
        number: Its place in the monitor's history, from 0.
        when: The start of the period, such as "2024-03-01". Without a time column, it is `number`.
        alarm: Whether to act: the p-value is small enough, or something broke.
        pvalue: None if there were too few rows for a test, which is an alarm too.
        since: The `when` of the step at which the change seems to have begun. None without an alarm.
        columns: Those that changed, strongest first, with p-values adjusted for their number. At most 50.
        breaks: As in `compare`. The kinds "empty" and "rows" are about the count of rows, in no column.
        drifted: The columns in which the latest week is further from the reference than the reference's
            own weeks were, farthest first. Without a time column, those of `columns`. They raise no alarm.
        metrics: With a `target`, the model's metrics by name, as in `impact`. Late outcomes bring them up
            to date in the monitor's history.
        basis, uncovered, doubts, n_outcomes: As in `impact`.
        source: The file that the rows came from, if any.
        repeated: These rows had been fed before, so this is the earlier judgement and nothing was counted.
        notes: What a reader of this step should know.
    """

    number: int
    when: str | int
    n_rows: int
    alarm: bool
    pvalue: float | None
    since: str | int | None = None
    columns: tuple[ColumnResult, ...] = ()
    breaks: tuple[Break, ...] = ()
    drifted: tuple[Drifted, ...] = ()
    metrics: dict[str, MetricResult] = field(default_factory=dict, repr=False)
    basis: str | None = field(default=None, repr=False)
    uncovered: float | None = field(default=None, repr=False)
    doubts: tuple[str, ...] = field(default=(), repr=False)
    n_outcomes: int = field(default=0, repr=False)
    source: str | None = None
    repeated: bool = field(default=False, compare=False)
    notes: tuple[str, ...] = ()
    # The columns' p-values that are worth shading on a map; the hashes of the rows and of their whole batch.
    _column_pvalues: dict[str, float] = field(default_factory=dict, repr=False, metadata=NOT_IN_JSON)
    _digest: str = field(default="", repr=False, metadata=NOT_IN_JSON)
    _batch: str = field(default="", repr=False, compare=False, metadata=NOT_IN_JSON)
    _is_drift_known: bool = field(default=False, repr=False, metadata=NOT_IN_JSON)
    _outcomes: str = field(default="", repr=False, metadata=NOT_IN_JSON)  # their hash
    # The hash of the table, outcomes and all, that last brought late outcomes.
    _brought_by: str = field(default="", repr=False, compare=False, metadata=NOT_IN_JSON)
    # For the page: the summaries that raised a period's alarm, strongest first.
    _traces: tuple[Trace, ...] = field(default=(), repr=False, compare=False, metadata=NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        """Convert the step to the data that `--json` prints for it.

        Returns:
            JSON-ready data, with a `schema` number.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> rows = np.random.default_rng(0).normal(size=(250, 2))
            >>> data = dt.Monitor(rows[:200], rng=0).update(rows[200:]).to_dict()
            >>> data["when"], data["n_rows"], data["alarm"]
            (0, 50, False)
        """
        return {"schema": SCHEMA, **plain(self)}


def worth_mapping(pvalues: dict[str, float]) -> dict[str, float]:
    """Keep the few column p-values that are small enough to show on the map of a monitor's history."""
    strongest = sorted(pvalues.items(), key=lambda item: item[1])[:MOST_COLUMNS]
    return {name: pvalue for name, pvalue in strongest if pvalue <= _WORTH_SHADING}


def size_break(n_rows: int, usual: str) -> Break:
    """Return the break for too few rows, too many or none. `usual` describes the ordinary number."""
    rows = count(n_rows, "row") if n_rows else "no rows"
    return Break("rows" if n_rows else "empty", "", 1.0, f"{rows}, where {usual}", "y", n_rows, ())


def headline(steps: Sequence[Step]) -> Step:
    """Return the latest of the steps that raised an alarm, or else the latest."""
    return next((step for step in reversed(steps) if step.alarm), steps[-1])
