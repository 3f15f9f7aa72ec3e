"""Cells that are not of their column's type, such as words among numbers."""

import numpy as np

from ..._report.text import quoted
from ..._table.table import Column, Role
from ..._table.tally import Tally
from ..base import MarkedRows, Marks, TalliedColumn
from ..gaps import Gap


def _unshared(tallied: TalliedColumn, sample: int) -> Tally:
    """Return the words of one sample that the other lacks."""
    words, other = tallied.profiles[sample].words, tallied.profiles[1 - sample].words
    return words.where(~np.isin(words.values, other.values))


class Type(MarkedRows):
    kind = "type"
    weight = 1
    needs_values = False
    shown_by = ("unreadable",)
    watched = Marks("unreadable")

    def applies(self, column: Column, role: Role) -> bool:
        return not isinstance(column, Gap)

    def describe(self, tallied: TalliedColumn, sample: int) -> str:
        here, unshared = tallied.profiles[sample], _unshared(tallied, sample)
        words = unshared if len(unshared.values) else here.words
        example = here.written["unreadable", words.values[words.counts.argmax()]] if len(words.values) else ""
        return f"not a {tallied.column.kind}" + (f", such as {quoted(example)}" if example else "")

    def needs_no_test(self, tallied: TalliedColumn, counts: np.ndarray, sample: int) -> bool:
        """Say whether a sample has a word that the other lacks, or has lost all its values to words."""
        present, other = tallied.pooled.present, tallied.profiles[1 - sample].words
        if not counts[sample] or not counts[1 - sample] or (present[1 - sample] and not present[sample]):
            return bool(counts[sample])
        # A monitor's counts of its reference do not say which words it held.
        return bool(len(other.values) and len(_unshared(tallied, sample).values))

    def is_hidden_from_ranks(self, share: float) -> bool:
        return True
