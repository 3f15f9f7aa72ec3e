"""What the Stein tests return."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._report.blocks import Histogram
from .._report.report import Report
from .._results import NOT_IN_JSON, Result
from .report import check_report, ksd_report


@dataclass(frozen=True, kw_only=True, eq=False)
class KSDResult(Result):
    """The outcome of `ksd_test`. `statistic` is the combined evidence of all bandwidths.

    Attributes:
        bandwidths: Those of the IMQ kernels, for columns divided by `scales`.
        ksd2: The unbiased squared discrepancy at each bandwidth, which can be slightly negative.
        scales: What each column was divided by.
        n: The rows.
        unit: What shared one random sign: "row", "bin", "group" or "block".
        unit_size: The most rows in a unit.
        n_chains: The chains that the rows came in.
        columns: Every parameter, strongest evidence first.
        conclusive: False if nothing was found, but the rows depend so much on each other that they are worth
            fewer than 20. `reject` is then no evidence that all is well.
    """

    bandwidths: tuple[float, ...]
    ksd2: tuple[float, ...]
    scales: tuple[float, ...] = field(repr=False)
    n: int
    unit: str
    unit_size: int
    n_chains: int = 1
    columns: tuple["ColumnCheck", ...] = field(default=(), repr=False)
    conclusive: bool = True

    def report(self, names: Sequence[str] = ()) -> Report:
        return ksd_report(self, names)


@dataclass(frozen=True)
class ColumnCheck:
    """One column. `pvalue` is adjusted for the number of columns, and any arrow reads model -> data."""

    name: str
    pvalue: float
    reject: bool
    summary: str
    # x is the model's draws, and y the data.
    _histogram: Histogram | None = field(default=None, repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True, eq=False)
class CheckResult(Result):
    """The outcome of `check`. `statistic` and `null_distribution` are those of its Stein test.

    `pvalue` is the smaller of `stein_pvalue / 0.8` and `samples_pvalue / 0.2`, and at most 1. If the data
    could not be compared with draws, it is `stein_pvalue`.

    Attributes:
        method: How the Stein test was calibrated: "corrected-bootstrap", "parametric-bootstrap" or
            "held-out".
        question: "family" if the test allows for the error of fitting, so that it asks whether some member
            of the family fits; "copula" if it asks that of the columns' ranks; "density" if it asks whether
            the fitted density itself is right, which no estimate is.
        same_rows: Whether the rows were taken to be those that the model was fitted to.
        model: The name of the family.
        n: The rows that were tested.
        stein_pvalue: From the Stein test alone.
        samples_pvalue: From comparing the rows with draws from the model.
        columns: Every column, strongest evidence first.
        r_hat, effective_size: The worst over the columns of the draws, if they came from Markov chains.
        conclusive: False if nothing was found, but the rows depend so much on each other that they are worth
            fewer than 20. `reject` is then no evidence that all is well.
    """

    question: str
    same_rows: bool
    model: str
    n: int
    stein_pvalue: float
    samples_pvalue: float | None
    columns: tuple[ColumnCheck, ...] = field(repr=False)
    r_hat: float | None
    effective_size: float | None
    conclusive: bool = True

    def report(self, names: Sequence[str] = ()) -> Report:
        return check_report(self, names)
