"""Values far outside the other sample's: sentinels, infinities, and a change of unit in some rows or in all.

The cuts between "usual" and "far" come from the pooled values alone. A cut's reach is its distance from the
median of the usual values, and the values beyond it are far if their own median lies nearly as far again.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.jit import callee, compiled_or_interpreted
from ..._table.show import DAY, show
from ..._table.table import Column, Role
from ..._table.tally import BOTH
from ..base import Check, Finding, Marks, Record, TalliedColumn
from ..exact import fewest_rows

_FAR = 0.75  # in reaches. Normal and exponential tails stay below it; a normal shift needs about 4 sd.
_LEAST_LOG = math.log(2)  # On a log scale, far values are also at most half the cut.
_LOST = 3  # A short batch is narrower than its reference, so the values that y lacks must lie farther out.
_BAND = 1.5  # one cut is tried each time that the rows beyond it grow by this factor
_PLAIN = 5  # in reaches: so wide a gap makes a finding `plain`, since subjects seldom lie that far apart
_ODDS = 4
_STRAYS = 0.02  # the share of the other sample that may lie beyond the cut too
_USUAL = np.array([0.005, 0.995])
# Samples from two periods lie apart by nature, and holidays leave gaps within them.
_PERIOD_GAP = 180 * DAY
# What programs write for "no date": up to 1900-01-01, early 1970 (zero, or seconds read as milliseconds),
# and from 2099-12-31.
_NO_DATES = (-np.inf, -2208988800), (-DAY, 31 * DAY), (4102358400, np.inf)


@callee
def _position(value: float, step: int, log: bool) -> float:
    return step * (math.log(value) if log else float(value))


@callee
def _place(below: np.ndarray, first: int, step: int, rank: int) -> int:
    """Return the place of the value with this rank, counted from the end that the tail is not at."""
    row = below[first] + rank if step > 0 else below[-1] - 1 - rank
    return int(np.searchsorted(below, row, "right")) - 1


@compiled_or_interpreted
def _far_cuts(
    values: np.ndarray, below: np.ndarray, first: int, step: int, log: bool, fewest: int, usual: int
) -> list[tuple[int, float, float]]:
    """For each cut of one tail: the last usual value's place, the gap after it, and how far the rest lie.

    The last two are in reaches. `step` is 1 for the upper tail and -1 for the lower. Only `values[first:]`
    take part. At least `fewest` rows lie beyond a cut, and at least `usual` do not.
    """
    cuts = [(0, 0.0, 0.0) for _ in range(0)]
    n = int(below[-1] - below[first])
    least = fewest
    while least <= n - usual:
        most = min(max(int(least * _BAND), least + 1) - 1, n - usual)
        inner = _place(below, first, step, n - most - 1)
        centre = _position(values[_place(below, first, step, (n - most - 1) // 2)], step, log)
        cut = _position(values[inner], step, log)
        farthest = _position(values[_place(below, first, step, n - 1 - least // 2)], step, log)
        best, widest = -1, 0.0
        if farthest - cut >= _FAR * (cut - centre):
            outer = _place(below, first, step, n - least)  # the first place with too few rows beyond it
            for place in range(inner, outer, step):
                value = float(values[place + step])  # Without Numba, a call here would double the time.
                following, reach = step * (math.log(value) if log else value), cut - centre
                if reach == 0 and first <= place - step < len(values):  # Most rows hold this one value.
                    reach = cut - _position(values[place - step], step, log)
                if reach > 0 and (following - cut) / reach > widest:
                    best, widest = place, (following - cut) / reach
                cut = following
        if best >= 0:
            beyond = int(below[-1] - below[best + 1] if step > 0 else below[best] - below[first])
            cut = _position(values[best], step, log)
            gap = _position(values[best + step], step, log) - cut
            typical = _position(values[_place(below, first, step, n - 1 - beyond // 2)], step, log)
            if math.isinf(gap) or typical - cut >= max(_FAR * gap / widest, _LEAST_LOG if log else 0.0):
                cuts.append((best, widest, widest if math.isinf(gap) else (typical - cut) * widest / gap))
        least = most + 1
    return cuts


class Tail(NamedTuple):
    """The values at places `start` up to `stop`, beyond a cut."""

    sample: int
    start: int
    stop: int
    step: int
    gap: float
    pvalue: float


class Range(Check):
    kind = "range"
    shown_by = "least", "greatest", "median", "mean", "misdated"

    def applies(self, column: Column, role: Role) -> bool:
        # Dates that only mark the period can still be absurd. Identifiers cannot.
        return column.kind == "date" or (column.kind == "number" and role == "compared")

    def is_hidden_from_ranks(self, share: float) -> bool:
        return share < 0.5

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        """Try the upper tail and the lower, and for positive values the lower one on a log scale."""
        pooled, column = tallied.pooled, tallied.column
        positive = int(pooled.values.searchsorted(0.0, "right"))
        negatives = pooled.below[BOTH, pooled.values.searchsorted(0.0)]
        tails = [_tails(tallied, record, 0, 1, False), _tails(tallied, record, 0, -1, False)]
        if column.kind == "number" and not column.origin and negatives <= _STRAYS * pooled.below[BOTH, -1]:
            small = _tails(tallied, record, positive, -1, True)
            tails.append([tail for tail in small if all(tail.sample != low.sample for low in tails[1])])
        for found in tails:
            for sample in {tail.sample for tail in found}:
                # A clean gap shows exactly which rows are wrong. Without one, take the firmest evidence.
                tails_here = [tail for tail in found if tail.sample == sample]
                clean = [tail for tail in tails_here if tail.gap >= 1]
                best = min(clean or tails_here, key=lambda tail: (tail.pvalue, tail.start - tail.stop))
                record.findings.append(replace(tail_finding(tallied, best), plain=best.gap >= _PLAIN))


def _tails(tallied: TalliedColumn, record: Record, first: int, step: int, log: bool) -> list[Tail]:
    pooled = tallied.pooled
    sizes = pooled.present - pooled.below[:BOTH, first]
    smaller = min(sizes.tolist())
    if not smaller:
        return []
    usual = max(int((1 - _STRAYS) * smaller), 2)
    cuts = _far_cuts(pooled.values, pooled.below[BOTH], first, step, log, fewest_rows(sizes), usual)
    if not cuts:
        return []
    spans = np.array([(place + 1, len(pooled.values)) if step > 0 else (first, place) for place, *_ in cuts])
    counts = pooled.below[:BOTH, spans[:, 1]] - pooled.below[:BOTH, spans[:, 0]]
    pvalues = record.test(counts, sizes, _ODDS)
    tails = [
        Tail(int(sample), spans[c, 0], spans[c, 1], step, cuts[c][1], pvalues[sample, c])
        for sample, c in zip(*np.nonzero(pvalues < 1), strict=True)
        if counts[1 - sample, c] <= _STRAYS * sizes[1 - sample] and (sample == 1 or cuts[c][2] >= _LOST)
    ]
    return [tail for tail in tails if tallied.column.kind != "date" or is_wrong_date(tallied, tail)]


def _typical(tallied: TalliedColumn, tail: Tail) -> float:
    below = tallied.pooled.below[tail.sample]
    return float(tallied.pooled.ranked(tail.sample, (below[tail.start] + below[tail.stop] - 1) // 2))


def is_wrong_date(tallied: TalliedColumn, tail: Tail) -> bool:
    """Say whether a tail holds wrong dates, and not just those of a later or a longer period."""
    typical = tallied.column.origin + _typical(tallied, tail)
    if any(low <= typical <= high for low, high in _NO_DATES):
        return True
    if tallied.role == "compared":
        return tail.gap >= 1
    pooled, edge = tallied.pooled, tail.start if tail.step > 0 else tail.stop
    rows = pooled.below[tail.sample, tail.stop] - pooled.below[tail.sample, tail.start]
    gap = pooled.values[edge] - pooled.values[edge - 1]
    return bool(tail.gap >= 1 and gap >= _PERIOD_GAP and 2 * rows < pooled.present[tail.sample])


def tail_finding(tallied: TalliedColumn, tail: Tail) -> Finding:
    pooled, column = tallied.pooled, tallied.column
    counts = pooled.below[:BOTH, tail.stop] - pooled.below[:BOTH, tail.start]
    typical = _typical(tallied, tail)
    alike = pooled.counts_at(pooled.values.searchsorted([typical]))[tail.sample, 0]
    other = pooled.below[1 - tail.sample]
    # The other sample's values without the few that lie beyond the cut.
    first, last = (0, other[tail.start]) if tail.step > 0 else (other[tail.stop], other[-1])
    usual = pooled.ranked(1 - tail.sample, first + np.round(_USUAL * (last - first - 1)).astype(np.int64))
    if column.kind == "date":
        side = "long after" if tail.step > 0 else "long before"
        if usual[1] - usual[0] > 2 * DAY:
            usual = (usual + column.origin) // DAY * DAY - column.origin
    else:
        side = "far above" if tail.step > 0 else "far below"
    single = alike == counts[tail.sample]
    what = f"value {show(column, typical)}" if single else f"values around {show(column, typical, 3)}"
    span = " to ".join(dict.fromkeys(show(column, value, 3) for value in usual))
    # An interval that ends at the neighbouring value picks the right rows of a thinned tally too.
    low = np.nextafter(pooled.values[tail.start - 1], np.inf) if tail.start else -np.inf
    marks = Marks("value", low=low, high=pooled.values[tail.stop - 1])
    lost, rest = (
        ("", "others'") if tallied.of_groups else ("", "usual") if tail.sample else ("lost ", "remaining")
    )
    what = f"{lost}{what}, {side} the {rest} {span}"
    return tallied.finding("range", tail.sample, counts, tail.pvalue, what, marks)
