"""What every test returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from ._report.gates import GateResult, passed
from ._report.report import Report

SCHEMA = 1

# Field metadata that keeps a field out of `to_dict`.
NOT_IN_JSON = {"json": False}


def plain(value: Any) -> Any:
    """Convert to the types that JSON has, with None in place of NaN and infinity."""
    if is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.metadata.get("json", True)}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def gates_dict(gates: Sequence[GateResult]) -> dict[str, Any]:
    """Return the JSON keys that a run gains from its gates."""
    return {"passed": passed(gates), "gates": plain(gates)} if gates else {}


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The outcome of a test.

    Attributes:
        method: The name of the test.
        statistic: The observed statistic.
        pvalue: `(1 + #{resampled >= observed}) / (1 + n_resamples)`, so never zero.
        reject: Whether `pvalue <= alpha`.
        exact: Whether the false-alarm rate is at most alpha at every sample size, or only approximately.
        seed: Pass it as `rng` to replay the run.
        pvalue_if_independent: If the rows themselves showed that they depend on each other, the p-value that
            would hold if they did not. Otherwise None.
        notes: What a reader of the verdict should know.
        null_distribution: The resampled statistics.
        gates: If it was given `rules`, the outcome of each gate in each column.
    """

    method: str
    statistic: float
    pvalue: float
    reject: bool
    alpha: float
    exact: bool
    n_resamples: int
    seed: int
    pvalue_if_independent: float | None = None
    notes: tuple[str, ...] = ()
    null_distribution: np.ndarray = field(repr=False)
    gates: tuple[GateResult, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)

    @property
    def passed(self) -> bool | None:
        """Whether no gate stops the run. None if no gate was applied."""
        return passed(self.gates) if self.gates else None

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to the data that `--json` prints.

        Returns:
            JSON-ready data, with a `schema` number and None in place of NaN.

        Examples:
            >>> import discrepant as dt
            >>> data = dt.mmd_test(range(20), range(50, 70), rng=0).to_dict()
            >>> data["schema"], data["pvalue"], data["reject"]
            (1, 0.001, True)
        """
        return {"schema": SCHEMA, **plain(self), **gates_dict(self.gates)}

    def report(self, names: Sequence[str] = ()) -> Report:
        """Put the result in words and figures.

        Args:
            names: What to call the inputs, such as the two samples.

        Returns:
            A report, which prints as the command's text and has `to_html()` for the command's page.

        Examples:
            >>> import discrepant as dt
            >>> result = dt.mmd_test(range(20), range(50, 70), rng=0)
            >>> print(result.report(["old", "new"]))  # doctest: +ELLIPSIS
            The samples differ: p = 0.001 ...
            Compared  20 rows of old and 20 rows of new
            ...
        """
        raise NotImplementedError

    def __str__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
