"""The design that the rows themselves call for, when the user has named none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._inference.serial import Series, is_called_time, probed_rows, serial_dependence
from .._notes import series_reason, subjects_reason
from .._report.text import quoted
from .._table.dataset import Dataset
from .._table.items.known import TRACED_AXES, item_columns
from .given.strata import stratify


class Inferred(NamedTuple):
    dataset: Dataset  # with the groups or the correlation time that chooses the design
    reason: str


def infer_dependence(dataset: Dataset, given: np.ndarray) -> Inferred | None:
    """Return None if the rows may be taken as independent. `given` holds the positions of the covariates."""
    if not dataset.roles.infers_design:
        return None
    if dataset.subjects:
        reason = subjects_reason(quoted(dataset.subsample.subject))
        return Inferred(replace(dataset, groups=dataset.subjects), reason)
    items = item_columns(dataset.columns)
    sources = np.r_[: len(dataset.columns), np.repeat(list(items), TRACED_AXES)].astype(np.int64)
    columns = [dataset.columns[c] for c in sources]
    is_category = np.array([column.kind == "category" for column in columns])

    def series(values: np.ndarray, step: float, cover: float = 1.0) -> Series:
        strata = stratify(values[:, given], is_category[given]).codes if len(given) else None
        values = np.hstack([values, *(column.items.traces(values[:, c]) for c, column in items.items())])
        values[:, list(items)] = np.floor(values[:, list(items)])  # An item's fraction is only a hash.
        values[:, given] = 0
        return Series(values, step, strata, cover)

    most = probed_rows(len(columns))
    heads = [head[:most] for head in dataset.heads]
    views = [[series(rows, 1, len(rows) / n) for rows, n in zip(heads, dataset.sizes, strict=True)]]
    if max(dataset.sizes) > most:
        table = dataset.rows_in_memory()[0]
        spread = [values[:: ceil_div(len(values), most)] for values in table.split(table.values)]
        views.append([series(rows, n / len(rows)) for rows, n in zip(spread, dataset.sizes, strict=True)])
    found = serial_dependence(
        views, np.array([c.kind == "date" or is_called_time(c.name) for c in columns]), is_category
    )
    if found is None:
        return None
    reason = series_reason(quoted(columns[found.column].name))
    return Inferred(replace(dataset, correlation_time=found.time), reason)
