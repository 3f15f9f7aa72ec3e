"""A few values that lie far beyond all others, such as five ages of 999,999.

So few rows can all fall in one sample by chance, and the evidence is how far out they lie. Under a Pareto
tail of any index, the gaps between the logs of the largest values, each times its rank, are independent and
exponential with one mean. A lighter tail has smaller gaps towards its end. So the gap before the suspects is
tested against those that follow it.
"""

import math
from dataclasses import replace

import numpy as np

from ..._engine.jit import callee, compiled_or_interpreted
from ..._table.table import Column, Role
from ..._table.tally import Tally
from ..base import Record, TalliedColumn
from ..gaps import Gap
from .ranges import Range, Tail, is_wrong_date, tail_finding

# Real tails are not Pareto's, and have outliers of their own. So the gap must also be gross. As a ratio of
# distances from the median it is at least the first of these, and the second for only a row or two.
_LEAST_GAP, _LONE_GAP = 10.0, 1000.0
_LARGEST_PVALUE = 1e-8  # so small that a table of any width needs no part of the shared level
_MOST_GAPS = 200  # that show how heavy the tail is
_TAIL = 0.25  # of the rows off the median: the most that are suspects, and the most that show the tail


@callee
def _outermost(values: np.ndarray, low: int, high: int, centre: float) -> int:
    return low if centre - values[low] > values[high] - centre else high


@callee
def _gap_pvalue(
    values: np.ndarray, both: np.ndarray, low: int, high: int, centre: float, gap: float, n_gaps: int
) -> float:
    """Test the `gap` beyond the places from `low` to `high`, against the next `n_gaps` gaps among them."""
    beyond = rank = both[-1] - both[high + 1] + both[low]
    place, total = _outermost(values, low, high, centre), 0.0
    while True:
        rank += both[place + 1] - both[place]
        if rank > beyond + n_gaps:
            return (1 + beyond * math.log(gap) / total) ** -n_gaps if total else 0.0
        distance = abs(values[place] - centre)
        low, high = (low + 1, high) if place == low else (low, high - 1)
        place = _outermost(values, low, high, centre)
        total += rank * math.log(distance / abs(values[place] - centre))


@compiled_or_interpreted
def _absurd_cut(values: np.ndarray, below: np.ndarray) -> tuple[int, int, float, float]:
    """Return the places of the least and the greatest sound value, the gap beyond them, and its p-value."""
    both, low, high = below[-1], 0, len(values) - 1
    middle = np.searchsorted(both, both[-1] // 2, side="right") - 1
    centre, most = values[middle], int(_TAIL * (both[-1] - both[middle + 1] + both[middle]))
    cut, beyond, place = (low, high, 0.0, 1.0), 0, _outermost(values, low, high, centre)
    # Walk inwards until x has a value, which is mostly at once.
    while math.isfinite(centre) and below[0, place + 1] == below[0, place]:
        beyond += both[place + 1] - both[place]
        if beyond > most:
            break
        distance = abs(values[place] - centre)
        low, high = (low + 1, high) if place == low else (low, high - 1)
        place = _outermost(values, low, high, centre)
        gap = distance / abs(values[place] - centre)
        # A row counts for less where y is the larger sample, since x could then more easily lack it.
        rows = beyond * min(math.log2(both[-1] / below[1, -1]), 1.0)
        if gap >= (_LEAST_GAP if rows > 2 else _LONE_GAP):
            pvalue = _gap_pvalue(values, both, low, high, centre, gap, min(most, _MOST_GAPS))
            if pvalue <= _LARGEST_PVALUE:
                cut = low, high, float(gap), float(pvalue)
    return cut


def sound_range(tally: Tally) -> tuple[float, float]:
    """Return the least and the greatest value that is not absurd, whichever samples hold the others."""
    below = np.r_[0, tally.counts.cumsum()]
    # As if x held none of the values, and y half of the rows.
    low, high, *_ = _absurd_cut(tally.values, np.array([0 * below, below // 2, below]))
    return tally.values[low], tally.values[high]


class Absurd(Range):
    weight = 0
    # Samples from one source that writes an absurd value now and then do not differ.
    moves_verdict = False

    def applies(self, column: Column, role: Role) -> bool:
        return super().applies(column, role) and not isinstance(column, Gap)

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        values = tallied.pooled.values
        low, high, gap, pvalue = _absurd_cut(values, tallied.pooled.below)
        if not gap:
            return
        for start, stop, step in ((high + 1, len(values), 1), (0, low, -1)):
            tail = Tail(1, start, stop, step, gap, pvalue)
            if start < stop and (tallied.column.kind != "date" or is_wrong_date(tallied, tail)):
                finding = tail_finding(tallied, tail)
                # The rows of one subject, or of one stretch of a series, are no more than one outlier.
                units = 1 if gap >= _LONE_GAP else math.ceil(finding.n_rows / 2)
                record.findings.append(replace(finding, untested=True, fewest_units=units))
