"""The design that the rows themselves call for, when the user has named none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._inference.probes import Series, probed_views
from .._inference.serial import serial_dependence
from .._notes import series_reason, subjects_reason
from .._report.text import quoted
from .._table.dataset import Dataset
from .._table.identifiers import tells_time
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

    def as_searched(series: Series) -> Series:
        values = series.values
        strata = stratify(values[:, given], is_category[given]).codes if len(given) else None
        values = np.hstack([values, *(column.items.traces(values[:, c]) for c, column in items.items())])
        values[:, list(items)] = np.floor(values[:, list(items)])  # An item's fraction is only a hash.
        values[:, given] = 0
        return series._replace(values=values, strata=strata)

    table = dataset.rows_in_memory()[0]
    views = probed_views(table.split(table.values), len(columns), heads=dataset.heads, sizes=dataset.sizes)
    if items or len(given):
        views = [list(map(as_searched, view)) for view in views]
    found = serial_dependence(views, np.array(list(map(tells_time, columns))), is_category)
    if found is None:
        return None
    reason = series_reason(quoted(columns[found.column].name))
    return Inferred(replace(dataset, correlation_time=found.time), reason)
