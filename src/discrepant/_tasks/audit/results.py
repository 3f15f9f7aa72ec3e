"""What `audit` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._checks.results import Break
from ..._explain.results import ColumnResult, PairResult
from ..._report.report import Report
from ..._results import SCHEMA, plain
from ..._table.table import ColumnType
from ..compare.results import CompareResult
from .report import audit_report


@dataclass(frozen=True)
class Copying:
    """One way of repeating a real row, and how often a generator does.

    Attributes:
        kind: "exact", "near" (three times closer than any other real row), "partial" (near but for one
            column), "noisy" (near, with few cells equal), "value" (a real value in a column of near-unique
            ones), or "similar" (a near text or vector).
        columns: For the last two, the column. Otherwise those that were rounded, rescaled or dropped.
        n_rows: The synthetic rows that repeat a row which only the training rows have.
        n_train, n_holdout: The distinct rows of each that are repeated, and that the other lacks.
        pvalue: Adjusted for all the ways, and all the generators.
        rows: The positions of the first 100 of `n_rows`, from 0.
    """

    kind: str
    columns: tuple[str, ...]
    n_rows: int
    n_train: int
    n_holdout: int
    pvalue: float
    reject: bool
    rows: tuple[int, ...] = field(repr=False)


@dataclass(frozen=True)
class CloseRow:
    """A synthetic row beside its nearest training row.

    Attributes:
        row, train_row: Their positions, from 0.
        ratio: Their distance over that to the second nearest real row. Below 1/3 counts as near.
        values, train_values: Their cells as text, in the first 30 columns.
    """

    row: int
    train_row: int
    ratio: float
    values: dict[str, str]
    train_values: dict[str, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneratorResult:
    """One generator.

    Attributes:
        rank: From 1, or None if it leaks or if a figure cannot be estimated.
        auc: How well its rows can be told from the holdout: 0.5 is not at all. None if unknown.
        low, high: The 95% interval of the AUC. Generators are ranked by `high`.
        leaks: Whether it copies training rows. None if that cannot be judged, and `reason` then says why.
        copied: The estimated share of its rows that are copies, beyond chance. Disguised copies can be
            missed, so read it as a lower bound.
        n_equal_train, n_equal_holdout: Its rows that equal a training row, and a holdout row, in the
            columns that are compared and not given. A row may count in both.
        pvalue: That it does not copy, adjusted for the number of generators.
        pvalue_if_independent: The same for independent rows, if the real rows chose another design.
        limit: If it was not flagged, about how many more verbatim copies it would have taken.
        copying: The evidence, strongest first. One row may match in several ways.
        closest: Its rows that lie closest to training rows.
        columns, pairs: Those that it gets wrong. Their summaries read holdout -> generator.
        breaks: Its faults in single columns.
        gone: The compared columns that it lacks.
        lacks: The values and the kinds of row that it never or seldom produces.
        comparison: All that `compare` found, with the holdout as x.
    """

    name: str
    rank: int | None
    n_rows: int
    auc: float | None
    low: float | None
    high: float | None
    leaks: bool | None
    copied: float | None
    n_equal_train: int
    n_equal_holdout: int
    pvalue: float | None
    pvalue_if_independent: float | None = None
    limit: int | None
    reason: str | None
    copying: tuple[Copying, ...] = field(repr=False)
    closest: tuple[CloseRow, ...] = field(repr=False)
    columns: tuple[ColumnResult, ...] = field(repr=False)
    pairs: tuple[PairResult, ...] = field(repr=False)
    breaks: tuple[Break, ...] = field(repr=False)
    gone: tuple[str, ...] = field(repr=False)
    lacks: tuple[str, ...] = field(repr=False)
    comparison: CompareResult = field(repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class AuditResult:
    """The outcome of `audit`.

    Attributes:
        generators: Best first. After those with a rank come those that cannot be judged, then the copiers.
        passed: Whether every generator has a rank. That is no guarantee of privacy.
        holdout_pvalue: That the holdout is drawn like the training rows, as the audit assumes.
        given: The columns that were adjusted for.
        types: Each real column, its type, and why it was left out of the comparison if it was.
        seed: Pass it as `rng` to replay the run.
    """

    method: str = "audit"
    generators: tuple[GeneratorResult, ...]
    passed: bool
    holdout_pvalue: float
    n_train: int
    n_holdout: int
    given: tuple[str, ...]
    alpha: float
    seed: int
    notes: tuple[str, ...]
    types: tuple[ColumnType, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Convert the audit to the data that `--json` prints.

        Returns:
            JSON-ready data, with a `schema` number. It holds the closest training rows.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> train, holdout = np.random.default_rng(0).normal(size=(2, 60, 3))
            >>> dt.audit(train, train, holdout=holdout, rng=0).to_dict()["passed"]
            False
        """
        return {"schema": SCHEMA, **plain(self)}

    def report(self, names: Sequence[str] = ()) -> Report:
        """Put the audit in words and figures.

        Args:
            names: What to call the training rows and the holdout.

        Returns:
            A report, which prints as the command's text and has `to_html()` for the command's page.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> train, holdout = np.random.default_rng(0).normal(size=(2, 60, 3))
            >>> dt.audit(train, {"copier": train}, holdout=holdout, rng=0).report().verdict.title
            'copier copies training rows'
        """
        return audit_report(self, names or ("train", "holdout"))

    def __str__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
