"""Columns that follow from the time, such as the month or the season. They change, and it is no news."""

from collections.abc import Sequence

import numpy as np

from ..._table.show import DAY
from ..._table.table import Column

_MOST_VALUES = 366
_FARTHEST = 2.5e11  # seconds from 1970, which is nearly the year 9999


def calendar_columns(columns: Sequence[Column], values: np.ndarray, times: np.ndarray) -> set[str]:
    """Name the columns that one field of the calendar decides. `times` are seconds since 1970."""
    known = np.flatnonzero(np.abs(times) < _FARTHEST)
    known = known[np.argsort(times[known], kind="stable")]
    values, days = values[known], (times[known] // DAY).astype(np.int64).astype("M8[D]")
    months = days.astype("M8[M]").astype(np.int64)
    day, weekday = (days - days.astype("M8[M]")).astype(np.int64), (days.astype(np.int64) + 3) % 7
    week = (days - weekday + 3 - (days - weekday + 3).astype("M8[Y]")).astype(np.int64) // 7
    month = months % 12
    fields = months // 12, month, month // 3, week, day, 31 * month + day, weekday, times[known] // 3600 % 24
    names = set()
    for column, cells in zip(columns, values.T, strict=True):
        present = ~np.isnan(cells)
        if 2 <= len(np.unique(cells[present])) <= _MOST_VALUES and any(
            _decides(field[present], cells[present]) for field in fields
        ):
            names.add(column.name)
    return names


def _decides(field: np.ndarray, cells: np.ndarray) -> bool:
    """Whether the cells are a function of the field in a way that a change in them could not mimic."""
    keys, first, key = np.unique(field, return_index=True, return_inverse=True)
    if (cells != cells[first][key]).any():
        return False
    # Most of the field's values come round again, or the cells count along with it, or they label its values.
    comes_round = np.count_nonzero(np.diff(key)) + 1 >= 1.5 * len(keys)
    counts_along = np.array_equal(np.diff(cells[first]), np.diff(keys))
    labels_each = len(np.unique(cells)) == len(keys) >= 3 and len(cells) >= 8 * len(keys)
    return bool(comes_round or counts_along or labels_each)
