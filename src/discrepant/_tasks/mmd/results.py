"""What `mmd_test` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._report.report import Report
from ..._results import NOT_IN_JSON, Result
from ..compare.report import mmd_report


@dataclass(frozen=True, kw_only=True, eq=False)
class MMDResult(Result):
    """The outcome of `mmd_test`. `statistic` is the unbiased MMD^2, which can be slightly negative.

    Attributes:
        critical_value: The test rejects when the statistic exceeds this.
        bandwidth: The kernel's bandwidth, if it has one.
        kernel: The kernel with its bandwidth fixed, ready for other calls.
        n_x, n_y: The rows in each sample.
        bin_size: The rows that each permutation moved as one.
        effective_rows: With survey weights, the unweighted rows that each sample is worth. Otherwise None.
    """

    critical_value: float
    bandwidth: float | None
    kernel: Callable[..., Any] = field(repr=False, metadata=NOT_IN_JSON)
    kernel_name: str
    n_x: int
    n_y: int
    bin_size: int
    effective_rows: tuple[float, ...] | None = None

    def report(self, names: Sequence[str] = ()) -> Report:
        return mmd_report(self, names or ("x", "y"))
