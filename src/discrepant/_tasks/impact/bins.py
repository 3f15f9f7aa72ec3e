"""Columns as a few bins of about equal size, on which trees are quick and rows can be reweighted."""

from typing import NamedTuple, Self

import numpy as np

_ROWS = 20_000  # that the edges are taken from


class Bins(NamedTuple):
    """For each column, its commonest categories or else the edges between its bins."""

    marks: list[np.ndarray]
    is_category: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, is_category: np.ndarray, count: int) -> Self:
        marks = []
        for column, category in zip(values[:: len(values) // _ROWS + 1].T, is_category, strict=True):
            present = np.sort(column[~np.isnan(column)])
            distinct, counts = np.unique(present, return_counts=True)
            if len(distinct) <= count:
                marks.append(distinct)
            elif category:
                marks.append(np.sort(distinct[np.argsort(-counts, kind="stable")[:count]]))
            else:
                marks.append(np.unique(present[np.arange(1, count) * len(present) // count]))
        return cls(marks, is_category)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the codes [row, column]. Code 0 is for blanks, and other categories share code 1."""
        codes = np.empty(values.shape, np.int64)
        for c, (marks, column) in enumerate(zip(self.marks, values.T, strict=True)):
            places = marks.searchsorted(column, "right")
            if self.is_category[c]:
                places[np.r_[np.nan, marks][places] != column] = 0
            codes[:, c] = np.where(np.isnan(column), 0, places + 1)
        return codes
