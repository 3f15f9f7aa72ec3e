"""Whole rows that repeat in y far more than in x: a load run twice, in a table that has no key."""

import numpy as np

from ..._table.table import Column, Role
from ..._table.tally import Pooled
from ..base import TalliedColumn
from ..whole_rows import WholeRows
from .duplicates import RISE, Duplicates

_BY_NATURE = 0.5  # Where more of x's rows than this have a twin, repeats say nothing of how it was loaded.


class RepeatedRows(Duplicates):
    weight = 0
    moves_verdict = False  # Rows that come twice still have the same distribution.

    def applies(self, column: Column, role: Role) -> bool:
        return isinstance(column, WholeRows)

    def is_worth_testing(self, column: Column, pooled: Pooled) -> bool:
        return True

    def is_gross(self, column: Column, shares: np.ndarray, sizes: np.ndarray, sample: int) -> bool:
        assert isinstance(column, WholeRows)
        if sample == 0 or shares[0] > _BY_NATURE:
            return False
        # Twins grow with the size of a sample. The rows of x that a monitor has kept hold few whole pairs,
        # and may lack any by chance, so one pair is added for them.
        seen = min(shares[0] + 2 * (1 - column.kept) / sizes[0], 1)
        expected = 1 - (1 - seen) ** max(sizes[1] / sizes[0], 1 / column.kept)
        return bool(shares[1] * (1 - expected) > RISE * expected * (1 - shares[1]))

    def describe(self, tallied: TalliedColumn, sample: int, share: float, copies: float) -> str:
        return "rows with an exact copy, as from a load that ran twice"
