"""What every test returns."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

SCHEMA = 1

# Field metadata for what serves figures or further calls, and stays out of `to_dict`.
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
        notes: What a reader of the verdict should know.
        null_distribution: The resampled statistics.
    """

    method: str
    statistic: float
    pvalue: float
    reject: bool
    alpha: float
    exact: bool
    n_resamples: int
    seed: int
    notes: tuple[str, ...] = ()
    null_distribution: np.ndarray = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-ready data, with a `schema` number and no NaN."""
        return {"schema": SCHEMA, **plain(self)}

    def __str__(self) -> str:
        from ._report import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from ._report.html import fragment

        return fragment(self)
