"""What `impact` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._checks.results import Break
from ..._report.blocks import Histogram
from ..._report.report import Report
from ..._results import NOT_IN_JSON, SCHEMA, plain
from ..._table.table import ColumnType
from .report import impact_report


@dataclass(frozen=True, kw_only=True)
class MetricResult:
    """One metric. A figure that cannot be given is None, and `reason` then says why.

    Attributes:
        reference: Its value on the reference.
        estimate: Its value on all the current rows, from their inputs and outputs alone.
        low, high: A 95% interval for the value that their outcomes will give.
        observed: Its value on the current rows whose outcomes have come.
        expected: The estimate for just those rows, which is the figure to set `observed` against.
        change: How far it now lies above `reference`, on the result's `basis`.
        change_low, change_high: A 95% interval for that.
    """

    reference: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    observed: float | None = None
    expected: float | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    reason: str | None = None
    _allowance: float = field(default=0.0, repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class ColumnImpact:
    """A column whose shift accounts for a part of the estimated change.

    Attributes:
        effect: What its shift adds to the main metric, beyond the columns that shifted more. None if
            there is no estimate.
        summary: How it shifted, from the reference -> the current rows.
    """

    name: str
    effect: float | None
    summary: str
    _histogram: Histogram | None = field(default=None, repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class WeakSegment:
    """A kind of row in which the model is weak, and which has grown.

    Attributes:
        rule: Which rows, in words.
        share_reference, share_current: Their share of each table.
        error, error_elsewhere: The reference's share of wrong classes, or its MAE, in them and in the rest.
    """

    rule: str
    share_reference: float
    share_current: float
    error: float
    error_elsewhere: float


@dataclass(frozen=True)
class Relation:
    """The test of whether inputs still lead to the outcomes that they did. Its level is approximate.

    Attributes:
        pvalue, reject: Both None if there could be no test, and `reason` then says why.
    """

    pvalue: float | None
    reject: bool | None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ImpactResult:
    """The outcome of `impact`.

    Attributes:
        worse: Whether the main metric is worse beyond chance, or None if that cannot be told.
        metric: The name of the main metric.
        metrics: Each metric by its name, such as "auc" or "mae".
        basis: What each `change` rests on: "estimate", or "observed" once nearly all outcomes have come, or
            "corrected" if early outcomes show a changed relation, so that they correct the estimate.
        doubts: Why the change is not to be trusted. A doubt fails the gate, as a break does.
        uncovered: The share of current rows unlike any in the reference, or None if the rows are too few.
        breaks: Faults in the inputs or the outputs, the largest first. The reference is their "x".
        relation: The test of a changed relation of inputs to outcome.
        columns: The columns whose shifts account for the estimated change, the largest effect first.
        segments: Where the model is weak and the rows have grown.
        classes: Their names, or none for a regression. Of two, the second is the positive one.
        scores: The columns of scores, by class if there are several.
        threshold: The score from which a row counts as positive, unless a column holds the predictions.
        n_reference, n_current: The rows in each table.
        n_outcomes: The current rows whose outcomes have come.
        types: Each column that was read, its type, and why it is no input if it is not.
        seed: Pass it as `rng` to replay the run.
        notes: What a reader of the figures should know.
    """

    method: str = "impact"
    worse: bool | None
    metric: str
    metrics: dict[str, MetricResult]
    basis: str
    doubts: tuple[str, ...]
    uncovered: float | None
    breaks: tuple[Break, ...] = field(repr=False)
    relation: Relation
    columns: tuple[ColumnImpact, ...] = field(repr=False)
    segments: tuple[WeakSegment, ...] = field(repr=False)
    classes: tuple[str, ...]
    scores: tuple[str, ...]
    threshold: float | None
    n_reference: int
    n_current: int
    n_outcomes: int
    types: tuple[ColumnType, ...] = field(repr=False)
    alpha: float
    seed: int
    notes: tuple[str, ...]
    _loosened: bool = field(default=False, repr=False, metadata=NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to the data that `--json` prints.

        Returns:
            JSON-ready data, with a `schema` number.
        """
        return {"schema": SCHEMA, **plain(self)}

    def report(self, names: Sequence[str] = ()) -> Report:
        """Put the result in words and figures.

        Args:
            names: What to call the reference and the current table.

        Returns:
            A report, which prints as the command's text and has `to_html()` for the command's page.
        """
        return impact_report(self, names or ("reference", "current"))

    def __str__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
