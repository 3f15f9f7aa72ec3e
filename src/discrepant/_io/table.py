"""Any number of samples as one set of typed columns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._notes import Note

Kind = Literal["number", "date", "boolean", "category"]


@dataclass(frozen=True)
class ColumnType:
    """What one column was read as, and why it was left out if it was."""

    name: str
    kind: str
    left_out: str | None = None


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # a category's names by code, sorted so that codes ignore the row order


@dataclass(frozen=True)
class Table:
    """The pooled rows, one sample after another, each in its original order.

    `values` is float64 [row, column], with NaN for missing. Numbers may be infinite. Dates are seconds
    since 1970, booleans 0 or 1, and categories codes into their `levels`.
    """

    columns: tuple[Column, ...]
    values: np.ndarray
    sizes: tuple[int, ...]  # the rows in each sample
    groups: np.ndarray | None = None  # a code from 0 for each row; one name has one code in all samples
    types: tuple[ColumnType, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def sample(self) -> np.ndarray:
        """Each row's sample, counted from 0."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def split(self, by_row: np.ndarray) -> list[np.ndarray]:
        """Each sample's part of an array that has one entry for each pooled row."""
        return np.split(by_row, np.cumsum(self.sizes)[:-1])
