"""A whole column multiplied by a constant, as from miles to kilometres.

Its values may stay among the usual ones. It is told from drift by what a new unit does: the centre and the
spread change by one large factor, and once that is undone the two distributions agree.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..._engine.jit import compiled_or_interpreted
from ..._table.show import change, show
from ..._table.table import Column, Role
from ..._table.tally import BOTH, Pooled
from ..base import Finding, Marks, Record, TalliedColumn
from ..exact import LARGEST_PVALUE, upper_tail
from ..gaps import Gap
from .duplicates import is_discrete
from .ranges import Range

_GROSS = math.log(1.5)
_WORTH_A_LOOK = 1.25  # as a ratio of medians, which is a rougher estimate of the factor
# Of the values that are not zero. About zero, a factor cannot be told from a change of spread.
_OTHER_SIGN = 0.02
_SHARES = np.linspace(0.05, 0.95, 37)
_SPREAD_SLACK = 1 / 3  # of the factor's log, by which that of the spread may differ
_SPREAD_ERRORS = 2  # by which the spread must outgrow the root of the factor
_ROUNDING = 1.02  # Values within this ratio count as equal, since a converted value is often rounded.
_KOLMOGOROV = 1.63  # the critical value at 1%
_SAME_SHAPE = 0.02  # a distance that is ordinary drift, however many rows show it
_EXPLAINED = 0.5  # the least share of the distance that the factor must remove


@compiled_or_interpreted
def _rescaled_places(values: np.ndarray, below: np.ndarray) -> tuple[int, int]:
    """Return the span of places with the column's one sign if its medians lie far apart, and else (0, 0)."""
    zero, positive = np.searchsorted(values, 0.0), np.searchsorted(values, 0.0, side="right")
    negatives, positives = below[-1, zero], below[-1, -1] - below[-1, positive]
    if min(negatives, positives) > _OTHER_SIGN * (negatives + positives):
        return 0, 0
    start, stop = (0, zero) if negatives > positives else (positive, len(values))
    if below[0, start] == below[0, stop] or below[1, start] == below[1, stop]:
        return 0, 0
    x = abs(values[np.searchsorted(below[0], (below[0, start] + below[0, stop]) // 2, side="right") - 1])
    y = abs(values[np.searchsorted(below[1], (below[1, start] + below[1, stop]) // 2, side="right") - 1])
    return (int(start), int(stop)) if max(x, y) >= _WORTH_A_LOOK * min(x, y) else (0, 0)


class Factor(Range):
    weight = 0
    # The test itself sees so large a change, and under a design that allows for dependent rows.
    moves_verdict = False
    needs_repeats = True

    def applies(self, column: Column, role: Role) -> bool:
        return (
            column.kind == "number" and role == "compared" and not (column.origin or isinstance(column, Gap))
        )

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        pooled = tallied.pooled
        record.count_test()
        start, stop = _rescaled_places(pooled.values, pooled.below)
        if start == stop:
            return
        first, rows = pooled.below[:, start], pooled.below[:, stop] - pooled.below[:, start]
        x, y, both = (pooled.ranked(s, first[s] + (_SHARES * rows[s]).astype(np.int64)) for s in (0, 1, BOTH))
        if not np.isfinite([x, y]).all():
            return
        logs, noise = np.log(np.abs([x, y])), math.sqrt(1 / rows[0] + 1 / rows[1])
        ratios = logs[1] - logs[0]
        log_factor = float(np.median(ratios))
        if abs(log_factor) < _GROSS or not _spread_follows(x, y, log_factor, noise):
            return
        # The evidence is the outer quarter of the pooled values, on the side to which y has moved.
        quarter = len(_SHARES) * 2 // 9
        if (log_factor > 0) == (both[0] > 0):
            outer = Marks("value", low=both[-1 - quarter], high=pooled.values[stop - 1])
        else:
            outer = Marks("value", low=pooled.values[start], high=both[quarter])
        in_x, in_y = (outer.count(profile) for profile in tallied.profiles)
        pvalue = 2 * upper_tail(in_y, in_x + in_y, pooled.present[1], pooled.present[0])
        if pvalue > LARGEST_PVALUE or _are_counts(pooled, (x, y), log_factor):
            return
        # Where values are few, only the very factor lines them up. It is among the ratios near their median.
        near = ratios[np.argsort(np.abs(ratios - log_factor))[: len(ratios) // 2]]
        for ratio in near[np.abs(near) >= _GROSS].tolist():
            if _shapes_agree(pooled, math.exp(ratio)):
                factor = _in_words(tallied.column, ratio, noise * float(logs[0].std()))
                medians = change(x[len(x) // 2], y[len(y) // 2], partial(show, tallied.column))
                what = f"{factor}, as from a new unit: typical value {medians}"
                finding = Finding(self.kind, 1, pooled.present, pooled.sizes, pvalue, what, Marks("value"))
                record.findings.append(replace(finding, blind=(outer, outer)))
                return


def _are_counts(pooled: Pooled, quantiles: tuple[np.ndarray, np.ndarray], log_factor: float) -> bool:
    """Say whether both samples hold whole numbers, and the larger ones lack the gaps that a factor leaves."""
    if not is_discrete("number", pooled.values):
        return False
    larger = int(log_factor > 0)
    low, high = quantiles[larger][[0, len(_SHARES) // 2]]
    held = np.count_nonzero(pooled.counts[larger, (low < pooled.values) & (pooled.values <= high)])
    return bool(held > (high - low) * math.exp(-abs(log_factor) / 2))


def _spread_follows(x: np.ndarray, y: np.ndarray, log_factor: float, noise: float) -> bool:
    """Say whether the spread has changed by the factor too. A shift leaves it, and counts take its root."""
    spreads = [float(np.abs(quantiles - np.median(quantiles)).mean()) for quantiles in (x, y)]
    if not all(spreads):
        return False
    power = (math.log(spreads[1]) - math.log(spreads[0])) / log_factor
    return abs(power - 1) <= _SPREAD_SLACK and power >= 1 / 2 + _SPREAD_ERRORS * noise / abs(log_factor)


def _shapes_agree(pooled: Pooled, factor: float) -> bool:
    """Say whether Kolmogorov's distance is within chance once the factor is undone, and mostly gone."""

    def distance(factor: float) -> float:
        # How far each sample's distribution function rises above the other's, at its own percentiles.
        leads = []
        for sample, ratio in ((0, factor), (1, 1 / factor)):
            values = pooled.quantiles(sample, np.linspace(0, 1, 201))
            with np.errstate(over="ignore"):
                limits = values * ratio * _ROUNDING ** np.sign(values)
            here, there = pooled.up_to(values)[sample], pooled.up_to(limits)[1 - sample]
            leads.append(here / pooled.present[sample] - there / pooled.present[1 - sample])
        return float(np.max(leads))

    chance = _KOLMOGOROV * math.sqrt((1 / pooled.present).sum())
    return distance(factor) <= min(max(chance, _SAME_SHAPE), (1 - _EXPLAINED) * distance(1.0))


def _in_words(column: Column, log_factor: float, error: float) -> str:
    """Name the roundest factor that lies within 2.5 standard errors of the estimate."""
    size = math.exp(abs(log_factor))
    rounded = [10.0 ** round(math.log10(size)), *(float(f"{size:.{digits}g}") for digits in (2, 3))]
    plainest = next((r for r in rounded if r > 1 and abs(math.log(r / size)) <= 2.5 * error), rounded[-1])
    return f"{'multiplied' if log_factor > 0 else 'divided'} by about {show(column, plainest, 3)}"
