"""Cells that are missing far more often in one sample."""

import numpy as np

from ..._table.table import Column, Role
from ..base import MarkedRows, Marks, TalliedColumn
from ..gaps import Gap


class Missing(MarkedRows):
    kind = "missing"
    needs_values = False
    watched = Marks("missing")

    def applies(self, column: Column, role: Role) -> bool:
        return not isinstance(column, Gap)

    def describe(self, tallied: TalliedColumn, sample: int) -> str:
        return "missing"

    def needs_no_test(self, tallied: TalliedColumn, counts: np.ndarray, sample: int) -> bool:
        return bool(counts[sample] == tallied.pooled.sizes[sample] and not counts[1 - sample])
