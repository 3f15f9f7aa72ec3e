"""A number, date or identifier that fills far too many rows: a stuck feed, or a default filled in."""

import numpy as np

from .._report.text import count, quoted
from .._table.show import DAY, show
from .._table.table import Column
from .._table.tally import BOTH, Pooled
from .exact import fewest_rows, upper_tail
from .findings import Checked, Family, Finding, Marks, TalliedColumn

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
    """What programs customarily write in place of a value."""
    return {"number": _FILL_NUMBERS, "date": _FILL_DATES}.get(column.kind, np.empty(0)) - float(column.origin)


def check_stuck(subject: TalliedColumn, checked: Checked) -> None:
    pooled, column = subject.pooled, subject.column
    places = pooled.repeated
    if not len(places):
        return
    totals = pooled.below[BOTH, places + 1] - pooled.below[BOTH, places]
    places = places[totals >= fewest_rows(pooled.present)]
    if subject.thinning is not None:
        places = places[np.isin(pooled.values[places], subject.thinning.knots)]
    if not len(places):
        return
    customary = (pooled.values[places, None] == sentinels(column)).any(axis=1)
    families: dict[Family, np.ndarray] = {"sentinel": places[customary], "stuck": places[~customary]}
    if column.kind == "date" and subject.role != "compared":
        del families["stuck"]  # The day of an export fills its whole sample.
    for family, tried in families.items():
        if not len(tried):
            continue
        counts = pooled.counts_at(tried)
        odds = _ODDS if len(pooled.values) > 2 else _ODDS_OF_TWO
        pvalues = checked.test(family, counts, pooled.present, odds)
        for sample in np.flatnonzero(pvalues.min(axis=1) < 1).tolist():
            fired = np.flatnonzero(pvalues[sample] < 1)
            if subject.role == "compared":
                fired = fired[_is_spike(pooled, tried[fired], sample)]
            else:
                fired = fired[_outnumbers_all(subject, counts[sample, fired], sample)]
            if len(fired):
                checked.findings.append(
                    _finding(subject, family, sample, tried[fired], pvalues[sample, fired])
                )


def _around(pooled: Pooled, places: np.ndarray, times: int) -> tuple[np.ndarray, np.ndarray]:
    """[sample, place]: the rows just below each value, and just above: `times` as many as it has."""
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


def _outnumbers_all(subject: TalliedColumn, counts: np.ndarray, sample: int) -> np.ndarray:
    """Identifiers have no neighbours. One is stuck if it is far more common than any in the other sample."""
    other = subject.profiles[1 - sample].values
    if subject.thinning is not None:
        other = other.where(np.isin(other.values, subject.thinning.knots))
    present = subject.pooled.present
    return counts >= _SPIKE * other.counts.max(initial=1) * max(present[sample] / present[1 - sample], 1)


def _finding(
    subject: TalliedColumn, family: Family, sample: int, places: np.ndarray, pvalues: np.ndarray
) -> Finding:
    values, counts = subject.pooled.values[places], subject.pooled.counts_at(places)
    commonest = values[np.argsort(-counts[sample], kind="stable")[:_MOST_NAMED]]
    if subject.column.kind == "text":
        known = (subject.profiles[sample].written.get(("value", value)) for value in commonest)
        names = ", ".join(quoted(text) for text in known if text is not None) or "one value"
    else:
        names = ", ".join(show(subject.column, value) for value in commonest)
    what = f"{'stuck' if sample else 'was stuck'} at {names}"
    if sample == 0 and 2 * counts[0].sum() < subject.pooled.present[0]:
        what = f"lost {'value' if len(values) == 1 else 'values'} {names}"
    if len(values) > _MOST_NAMED:
        what += f" and {count(len(values) - _MOST_NAMED, 'more value')}, as from rounding or another unit"
    firmest = Marks("value", values[[pvalues.argmin()]])
    summary = f"{what}: {subject.shares(counts.sum(axis=1))}"
    rows, marks = int(counts[sample].sum()), Marks("value", values)
    return Finding("stuck", family, sample, rows, pvalues.min(), summary, marks, (firmest, firmest))
