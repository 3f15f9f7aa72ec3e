"""Cells that are not of their column's type, such as words among numbers."""

import numpy as np

from ..._report.text import quoted
from ..._table.table import Column, Role
from ..base import MarkedRows, Marks, TalliedColumn
from ..gaps import Gap


class Type(MarkedRows):
    kind = "type"
    weight = 1
    needs_values = False
    shown_by = ("unreadable",)
    watched = Marks("unreadable")

    def applies(self, column: Column, role: Role) -> bool:
        return not isinstance(column, Gap)

    def describe(self, tallied: TalliedColumn, sample: int) -> str:
        example = tallied.profiles[sample].written.get(("unreadable", 0))
        return f"not a {tallied.column.kind}" + (f", such as {quoted(example)}" if example else "")

    def needs_no_test(self, tallied: TalliedColumn, counts: np.ndarray, sample: int) -> bool:
        present = tallied.pooled.present
        return bool(counts[sample] and not present[sample] and present[1 - sample])

    def is_hidden_from_ranks(self, share: float) -> bool:
        return True
