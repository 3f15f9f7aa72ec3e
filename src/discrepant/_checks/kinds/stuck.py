"""A number, date or identifier that fills far too many rows: a stuck feed, or a default filled in."""

from dataclasses import replace

import numpy as np

from ..._report.text import count, quoted
from ..._table.show import DAY, show
from ..._table.table import Column, Role
from ..._table.tally import BOTH, Pooled
from ..base import Check, Finding, Marks, Record, TalliedColumn
from ..exact import fewest_rows, upper_tail
from .category import has_levels

_ODDS = 4
_ODDS_OF_TWO = 10  # where there are only two values, a rise in one is ordinary drift
_SPIKE = 3  # how much more a value must have grown than its neighbours, which grow with it in a shift
# A shift puts many values in view, and a few of those outgrow their neighbours by luck.
_NEAR, _SPIKE_PVALUE = 8, 1e-4
_MOST_NAMED = 3

_NINES = 10.0 ** np.arange(2, 11) - 1
_FILL_NUMBERS = np.r_[0, -1, -9, _NINES, -_NINES, 255, 65535, -32768, 32767, -(2**31), 2**31 - 1]
_FILL_DAYS = "0001-01-01 1753-01-01 1899-12-30 1899-12-31 1900-01-01 1970-01-01 2099-12-31 9999-12-31"
_FILL_DATES = np.array(_FILL_DAYS.split(), "M8[D]").astype(np.float64) * DAY


def sentinels(column: Column) -> np.ndarray:
    """Return what programs customarily write in place of a value."""
    return {"number": _FILL_NUMBERS, "date": _FILL_DATES}.get(column.kind, np.empty(0)) - float(column.origin)


class Stuck(Check):
    kind = "stuck"
    needs_repeats = True
    shown_by = ("stuck",)
    customary = False  # whether it tries the `sentinels`, or all other values

    def applies(self, column: Column, role: Role) -> bool:
        # The day of an export fills its whole sample by nature.
        marks_period = column.kind == "date" and role != "compared" and not self.customary
        return super().applies(column, role) and not (has_levels(column, role) or marks_period)

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        pooled, places = tallied.pooled, tallied.pooled.repeated
        # A value that has so many rows leaves that many fewer distinct values.
        if not len(places) or pooled.below[BOTH, -1] - len(pooled.values) + 1 < fewest_rows(pooled.present):
            return
        places = places[pooled.counts_at(places).sum(axis=0) >= fewest_rows(pooled.present)]
        if tallied.thinning is not None:
            places = places[np.isin(pooled.values[places], tallied.thinning.knots)]
        tried = places[
            (pooled.values[places, None] == sentinels(tallied.column)).any(axis=1) == self.customary
        ]
        if not len(tried):
            return
        counts = pooled.counts_at(tried)
        pvalues = record.test(counts, pooled.present, _ODDS if len(pooled.values) > 2 else _ODDS_OF_TWO)
        for sample in np.flatnonzero(pvalues.min(axis=1) < 1).tolist():
            fired = np.flatnonzero(pvalues[sample] < 1)
            if tallied.role == "compared":
                fired = fired[_is_spike(pooled, tried[fired], sample)]
            else:
                fired = fired[_outnumbers_all(tallied, counts[sample, fired], sample)]
            if len(fired):
                record.findings.append(_finding(tallied, sample, tried[fired], pvalues[sample, fired]))


class FillValue(Stuck):
    """The few customary fill values have their own part of the level, which other values cannot use up."""

    customary = True


def _around(pooled: Pooled, places: np.ndarray, times: int) -> tuple[np.ndarray, np.ndarray]:
    """Count [sample, place] the nearest rows below each value, and above: `times` as many as it has."""
    both = pooled.below[BOTH]
    rows = times * (both[places + 1] - both[places])
    start = np.maximum(both.searchsorted(both[places] - rows, "right") - 1, 0)
    stop = np.minimum(both.searchsorted(both[places + 1] + rows), len(pooled.values))
    below = pooled.below[:BOTH]
    return below[:, places] - below[:, start], below[:, stop] - below[:, places + 1]


def _is_spike(pooled: Pooled, places: np.ndarray, sample: int) -> np.ndarray:
    """Whether each value has grown much more than its neighbours, and by more than chance."""

    def growth(counts: np.ndarray) -> np.ndarray:
        return counts[sample] / (counts[1 - sample] + 1)

    counts, (lower, upper) = pooled.counts_at(places), _around(pooled, places, 1)
    spike = growth(counts) >= _SPIKE * np.maximum(growth(lower), growth(upper))
    near = counts + sum(_around(pooled, places, _NEAR))
    for c in np.flatnonzero(spike):
        pvalue = upper_tail(counts[sample, c], counts[:, c].sum(), near[sample, c], near[1 - sample, c])
        spike[c] = pvalue <= _SPIKE_PVALUE
    return spike


def _outnumbers_all(tallied: TalliedColumn, counts: np.ndarray, sample: int) -> np.ndarray:
    """Say whether each identifier is far more common than any in the other sample. It has no neighbours."""
    other = tallied.profiles[1 - sample].values
    if tallied.thinning is not None:
        other = other.where(np.isin(other.values, tallied.thinning.knots))
    present = tallied.pooled.present
    return counts >= _SPIKE * other.counts.max(initial=1) * max(present[sample] / present[1 - sample], 1)


def _finding(tallied: TalliedColumn, sample: int, places: np.ndarray, pvalues: np.ndarray) -> Finding:
    values, counts = tallied.pooled.values[places], tallied.pooled.counts_at(places)
    commonest = values[np.argsort(-counts[sample], kind="stable")[:_MOST_NAMED]]
    if tallied.column.kind == "text":
        known = (tallied.profiles[sample].written.get(("value", value)) for value in commonest)
        names = ", ".join(quoted(text) for text in known if text is not None) or "one value"
    else:
        names = ", ".join(show(tallied.column, value) for value in commonest)
    before = sample == 0 and not tallied.of_groups
    what = f"{'was stuck' if before else 'stuck'} at {names}"
    if before and 2 * counts[0].sum() < tallied.pooled.present[0]:
        what = f"lost {'value' if len(values) == 1 else 'values'} {names}"
    if len(values) > _MOST_NAMED:
        what += f" and {count(len(values) - _MOST_NAMED, 'more value')}, as from rounding or another unit"
    firmest = Marks("value", values[[pvalues.argmin()]])
    finding = tallied.finding(
        "stuck", sample, counts.sum(axis=1), pvalues.min(), what, Marks("value", values)
    )
    least = tallied.profiles[1 - sample].values.values[0]
    plain = values[0] in sentinels(tallied.column) and values[0] < 0 < least  # such as an age of -1
    return replace(finding, blind=(firmest, firmest), plain=bool(plain))
