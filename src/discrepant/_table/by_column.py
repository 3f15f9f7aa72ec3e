"""Work on one column at a time, in a table that is stored row by row."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .._arguments import ceil_div
from .._engine.workers import Threads
from .table import Table

T = TypeVar("T")
_CACHE_LINE = 8  # columns of float64, which cost no more to read together than one alone
_ROWS_IN_CACHE = 2**11
_JOB_VALUES = 2**17  # A smaller job is not worth handing to a thread.
_THREADED_ROWS = 2**15  # Shorter columns take many short calls, over which threads only fight for the GIL.


def _transpose(values: np.ndarray, start: int, columns: np.ndarray) -> None:
    for first in range(0, len(values), _ROWS_IN_CACHE):
        rows = slice(first, first + _ROWS_IN_CACHE)
        columns[:, rows] = values[rows, start : start + len(columns)].T


def map_columns(
    function: Callable[[int, Sequence[np.ndarray]], T], table: Table, threads: Threads
) -> list[T]:
    """Call `function` with each compared column's position, and with a copy of each sample's values in it."""
    n_rows, width = table.values.shape
    step = max(min(_CACHE_LINE, ceil_div(width, threads.count)), _JOB_VALUES // n_rows)
    ends = np.cumsum(table.sizes).tolist()
    samples = list(map(slice, [0, *ends], ends))

    def run(_: None, start: int) -> list[T]:
        block = np.empty((min(step, width - start), n_rows))
        _transpose(table.values, start, block)
        return [function(c, [column[rows] for rows in samples]) for c, column in enumerate(block, start)]

    threads = threads if n_rows >= _THREADED_ROWS else Threads(1)
    return [result for results in threads.map(run, None, range(0, width, step)) for result in results]
