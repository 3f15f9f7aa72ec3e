"""Several series on one axis, each of which may have a trend, cycles, memory, outliers and gaps."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._arguments import ceil_div
from . import cleaning
from .cleaning import least_noise, running_median, without_outliers
from .lines import (
    MODELS,
    NO_GAINS,
    SHORTEST_REGIME,
    SLIDE,
    SLOPE_PRICE,
    chance_gains,
    chance_of,
    explained_by_break,
    weigh,
)
from .search import FEWEST_STEPS, NO_CHANGE, LikelySpan, Point, StretchTest, seeded_intervals

YEAR = 365.2425 * 86400  # seconds
_MOST_UNITS = 256  # A longer stretch is tested on the means of consecutive values.
_SHORTEST_INTERVAL = 16
_WHOLE_SHARE = 0.6  # of alpha, for the whole stretch. Its seeded intervals share the rest.
_EPISODE_SHARE = 0.1  # more, for each end of an episode. The tests overlap so much that alpha still holds.
_LEAST_GAIN = 5.0  # A smaller one is never rare.
_ZOOM = 16  # units on each side of a change, within which it is placed more finely
# The variance of one row's mark is taken as at least this, since a normal tail understates rare events.
_LEAST_MARK_VARIANCE = 0.1
# That is its least noise only up to so many times its roughness. With more, a random walk could explain a
# mark that switches once and stays.
_MARK_ROUGHNESS = 20.0
_ROUND_OFF = 1e-8  # of a series' variance
LARGEST = 1e150  # Infinity counts as this, so that squares stay finite.
SHARES = "share", "missing", "unreadable", "word"  # the aspects that are shares of rows
# A smooth series fits no simple model of noise, so its changes are weighed by what a chart would show. A gain
# is capped at this times the share of the series' variation that the change explains.
_GAIN_OF_WHOLE = 5000.0
_UNSEEN_DISCOUNT = 3.0  # Whatever that cap, a change keeps the gain of a noisy series, divided by this.
_LOOSELY = 3.0  # times the usual limit on outliers, while a series still has its cycles' peaks
_MOST_PAIRED, _MOST_PAIR_VALUES = 12, 2**24  # traces, and the values of all their pairs
_WEIGHTS = {"mean": 4, "share": 2, "rows": 2}  # of alpha, where any other aspect has 1


class Measure(NamedTuple):
    """One quantity at every step, with NaN where it is unknown.

    Attributes:
        aspect: What is measured, such as "mean", "share", "spread" or "correlation".
        level: The category or the word that a share counts.
        other: The second column of a correlation.
        counts: For a share, the number of rows at each step.
    """

    values: np.ndarray
    column: str
    aspect: str = "mean"
    level: str | None = None
    other: str = ""
    counts: np.ndarray | None = None


class Calendar(NamedTuple):
    """Each step's phase in each known cycle, such as its weekday, and its time in years if it has a date."""

    cycles: Sequence[np.ndarray] = ()
    years: np.ndarray | None = None


@dataclass(frozen=True)
class Trace:
    """A measure at the `places` where it is known, less outliers and cycles.

    Attributes:
        values: Standardised by `centre` and `scale`, after taking logarithms if it is `logarithmic`.
        noise: The least variance by which any stretch is judged.
        mark_noise: For a share or a count, the variance that single rows would give it by chance.
        sources: For a spread or a correlation that was derived from other traces, those traces.
    """

    measure: Measure
    places: np.ndarray
    values: np.ndarray
    noise: float
    centre: float = 0.0
    scale: float = 1.0
    logarithmic: bool = False
    mark_noise: float = 0.0
    sources: tuple["Trace", ...] = ()

    @classmethod
    def of(cls, measure: Measure, calendar: Calendar) -> "Trace | None":
        """Return None if the measure is too seldom known, or never varies."""
        places = np.flatnonzero(np.isfinite(measure.values))
        if len(places) < FEWEST_STEPS:
            return None
        values = measure.values[places].clip(-LARGEST, LARGEST)
        if not np.ptp(values):
            return None
        rows = 0.0 if measure.counts is None else float(np.median(measure.counts[places]))
        logarithmic = (not rows or measure.aspect == "rows") and cleaning.suits_logarithm(values)
        values = np.log(values) if logarithmic else values
        round_off = 1e-12 * np.median(np.abs(values))
        least_sd = math.sqrt(_LEAST_MARK_VARIANCE) / rows if rows else 0.0
        if logarithmic:
            least_sd /= np.exp(np.median(values))
        values = cleaning.without_phases(values, [phases[places] for phases in calendar.cycles])
        if len(places[kept := cleaning.between_wild_ends(values, least_sd)]) >= FEWEST_STEPS:
            places, values = places[kept], values[kept]
        values = without_outliers(values, least_sd, _LOOSELY)
        centre, span = float(values.mean()), float(np.ptp(values))
        scale = span and span * float(np.std(values / span))  # The squares of tiny values would underflow.
        if scale <= round_off:
            return None
        values = cleaning.without_waves(places, (values - centre) / scale)
        if calendar.years is not None:
            values = cleaning.without_year(calendar.years[places], values)
        values = without_outliers(values, least_sd / scale)
        roughness, mark_noise = least_noise(values), (least_sd / scale) ** 2
        noise = max(roughness, min(mark_noise, _MARK_ROUGHNESS * roughness), _ROUND_OFF)
        return cls(measure, places, values, noise, centre, scale, logarithmic, mark_noise)

    @functools.cached_property
    def is_smooth(self) -> bool:
        """Whether it mostly lies on its own running median, so that a chart of it shows little noise."""
        return not self.sources and cleaning.is_smooth(self.values)

    @functools.cached_property
    def drawn(self) -> np.ndarray:
        """The values as a chart shows them, scaled so that their squares about the mean add up to 1."""
        values = self.restored(self.values) if self.logarithmic else self.values
        return values / (np.linalg.norm(values - values.mean()) or 1)

    @property
    def may_bend(self) -> bool:
        """Marks and products of single rows are too coarse to show a slope."""
        counts = self.measure.counts
        return not self.sources and (
            counts is None or self.measure.aspect == "rows" or counts[self.places[:9]].max() > 1
        )

    def restored(self, values: np.ndarray) -> np.ndarray:
        """Put values like this trace's back in the units of its measure."""
        values = self.centre + self.scale * values
        return np.exp(values) if self.logarithmic else values


def traces_of(measures: Sequence[Measure], calendar: Calendar) -> list[Trace]:
    return [trace for measure in measures if (trace := Trace.of(measure, calendar))]


def noise_traces(traces: Sequence[Trace]) -> list[Trace]:
    """Return traces of how widely each mean scatters about its course, and of how pairs move together."""
    scatters = []
    for trace in traces:
        if trace.measure.aspect == "mean" and not trace.is_smooth:
            residuals = trace.values - running_median(trace.values)
            scatter = np.full(len(trace.measure.values), np.nan)
            scatter[trace.places] = residuals / np.abs(residuals).mean()
            scatters.append((trace, scatter))

    def derived(values: np.ndarray, aspect: str, *sources: Trace) -> Trace | None:
        first, last, known = sources[0], sources[-1], ~np.isnan(values)
        if known.sum() < FEWEST_STEPS:
            return None
        other = "" if last is first else last.measure.column
        measure = Measure(values, first.measure.column, aspect, other=other)
        places, values = (first.places, values) if known.all() else (np.flatnonzero(known), values[known])
        return Trace(measure, places, values, least_noise(values) + _ROUND_OFF, sources=sources)

    spreads = [derived(np.sqrt(np.abs(scatter)), "spread", trace) for trace, scatter in scatters]
    paired = min(_MOST_PAIRED, math.isqrt(2 * _MOST_PAIR_VALUES // len(scatters[0][1]))) if scatters else 0
    # This is the sine of twice the angle of two residuals, which a change in the spread of both leaves alone.
    pairs = [
        derived(2 * a * b / (a * a + b * b + 0.1), "correlation", first, second)
        for (first, a), (second, b) in itertools.combinations(scatters[:paired], 2)
    ]
    return [trace for trace in (*spreads, *pairs) if trace]


class _Units(NamedTuple):
    """Part of a trace, as the means of runs of equal length. `places` holds the first step of each."""

    places: np.ndarray
    times: np.ndarray
    values: np.ndarray
    drawn: np.ndarray
    noise: float
    length: int


def _intervals(values: np.ndarray) -> list[tuple[int, int, float]]:
    """Return the start, the stop and the share of alpha of each interval that is searched for one change."""
    size = len(values)
    parts = seeded_intervals(size, _SHORTEST_INTERVAL)[1:]
    intervals = [(0, size, _WHOLE_SHARE if parts else 1.0)]
    for level in parts:
        intervals += [(a, b, (1 - _WHOLE_SHARE) / len(parts) / len(level)) for a, b in level.tolist()]
    # Beside one end of an episode, the other passes for noise or memory. The largest rise and the largest
    # fall are its likely ends, so each is also tested with the other cut off.
    moves = np.diff(values)
    first, last = sorted([int(moves.argmax()) + 1, int(moves.argmin()) + 1])
    if min(first, last - first, size - last) >= SHORTEST_REGIME:
        intervals += [(0, last, _EPISODE_SHARE), (first, size, _EPISODE_SHARE)]
    return intervals


def _explained(times: np.ndarray, values: np.ndarray, place: int, model: int) -> float:
    """Return the squares that a change explains, with no allowance for memory."""
    if MODELS[model, 0]:
        return explained_by_break(times, values, place)
    return float(place * (1 - place / len(values)) * (values[place:].mean() - values[:place].mean()) ** 2)


class TraceChange(NamedTuple):
    """The best change in one trace, which lies between `start` and `stop`.

    Attributes:
        end: The step at which a new slope ends.
        model: A row of `MODELS`.
        length, rho: The number of values that were tested, and their correlation at lag one with no change.
    """

    pvalue: float
    trace: Trace
    start: int
    place: int
    end: int
    stop: int
    model: int
    gain: float
    length: int
    rho: float

    @property
    def steps(self) -> bool:
        return bool(MODELS[self.model, 1])

    @property
    def bends(self) -> bool:
        return bool(MODELS[self.model, 2])

    @property
    def degree(self) -> int:
        return int(MODELS[self.model, 0])


class Series:
    """A `Searchable` in which a change is a step or a bend in any one trace. `times` rise with each step."""

    def __init__(self, traces: Sequence[Trace], times: np.ndarray) -> None:
        self.traces, self.times, self.size = traces, times, len(times)
        # Each aspect has its share of alpha, so that many pairs do not drown a few means.
        counts = Counter(trace.measure.aspect for trace in traces)
        weights = {aspect: _WEIGHTS.get(aspect, 1) for aspect in counts}
        self.shares = {aspect: weights[aspect] / sum(weights.values()) / counts[aspect] for aspect in counts}
        self.findings = functools.cache(self._findings)
        self.noise_growths: dict[int, float] = {}  # by the identity of each trace

    def share(self, start: int, stop: int) -> float:
        """A series gives little evidence, and its test is cautious, so every stretch may use all of alpha."""
        return 1.0

    def _units(self, trace: Trace, start: int, stop: int) -> _Units:
        first, last = trace.places.searchsorted([start, stop])
        length = max(ceil_div(last - first, _MOST_UNITS), 1)
        kept = slice(first + (last - first) % length, last)
        places = trace.places[kept]
        rows = (
            self.times[places],
            trace.values[kept],
            (trace.drawn if trace.is_smooth else trace.values)[kept],
        )
        times, values, drawn = (row.reshape(-1, length).mean(axis=1) for row in rows)
        return _Units(places[::length], times, values, drawn, trace.noise / length, length)

    def _slope_price(self, trace: Trace) -> float:
        """The more traces there are, the more a change must gain, and a line must not take that from it."""
        return SLOPE_PRICE - math.log(self.shares[trace.measure.aspect])

    def _local_noise(self, trace: Trace, times: np.ndarray, place: int) -> float:
        """Return how many times noisier than over all these times a trace is at a place or on its short side.

        One variance is fitted to them all, so the noisy end of a growing count would pass for a change.
        """
        if id(trace) not in self.noise_growths:
            self.noise_growths[id(trace)] = cleaning.noise_growth(self.times[trace.places], trace.values)
        logs = self.noise_growths[id(trace)] * (times - times[place])
        variances = np.exp(logs - logs.max())
        short_side = min(np.split(variances, [place]), key=len)
        return max(float(max(variances[place], short_side.mean()) / variances.mean()), 1.0)

    def _best(self, trace: Trace, start: int, stop: int) -> TraceChange | None:
        units, findings = self._units(trace, start, stop), []
        if len(units.values) < 2 * SHORTEST_REGIME:
            return None
        ends, price = np.r_[start, units.places[1:], stop].tolist(), self._slope_price(trace)
        for a, b, share in _intervals(units.values):
            share *= self.shares[trace.measure.aspect]
            times, values = units.times[a:b], units.values[a:b]
            gain, excess, k, end, model, rho = weigh(
                times, values, units.noise, price, trace.may_bend, NO_GAINS
            )
            if trace.is_smooth:
                explained = units.length * explained_by_break(times, units.drawn[a:b], k)
                gain = max(min(gain, _GAIN_OF_WHOLE * explained), gain / excess / _UNSEEN_DISCOUNT)
            else:
                gain /= excess
            if trace.mark_noise > trace.noise:  # However clean the change, a few rows are little evidence.
                gain = min(gain, units.length * _explained(times, values, k, model) / trace.mark_noise)
            least_gain = _LEAST_GAIN - 2 * math.log(share)
            if gain > least_gain and (gain := gain / self._local_noise(trace, times, k)) > least_gain:
                pvalue = chance_of(gain, b - a, rho) / share
                places = ends[a], ends[a + k], ends[a + end], ends[b]
                findings.append(TraceChange(pvalue, trace, *places, model, gain, b - a, rho))
        return min(findings, key=lambda finding: finding.pvalue, default=None)

    def _findings(self, start: int, stop: int) -> list[TraceChange]:
        """Return each trace's best change, strongest first. The p-values allow for the whole search."""
        findings = (self._best(trace, start, stop) for trace in self.traces)
        return sorted(filter(None, findings), key=lambda finding: finding.pvalue)

    def test(self, start: int, stop: int) -> StretchTest:
        if not self.findings(start, stop):
            return NO_CHANGE
        best = self.findings(start, stop)[0]
        place = self._span(best.trace, best.start, best.stop).place if best.pvalue < 1 else best.place
        return StretchTest(best.pvalue, place, np.r_[best.gain, chance_gains(best.length, best.rho)[0]])

    def _gains(self, trace: Trace, start: int, stop: int) -> tuple[_Units, np.ndarray]:
        units = self._units(trace, start, stop)
        gains, price = np.zeros((len(MODELS), len(units.values))), self._slope_price(trace)
        model = weigh(units.times, units.values, units.noise, price, trace.may_bend, gains)[-2]
        # Some slide starts a little before any step, and would widen its interval.
        return units, (gains if model == SLIDE else gains[:SLIDE]).max(axis=0)

    def _span(self, trace: Trace, start: int, stop: int) -> LikelySpan:
        units, gains = self._gains(trace, start, stop)
        best, low, high = LikelySpan.of(np.arange(len(gains)), gains)
        places = units.places.tolist()
        if units.length == 1:  # The change may have come at any time since the value before.
            return LikelySpan(places[best], places[low - 1] + 1, places[high])
        coarse = LikelySpan(places[best], places[low - 1], places[high + 1])
        reach = max(_ZOOM, 2 * (high - low))
        first, last = max(low - reach, 0), min(high + reach, len(places) - 1)
        if last - first > 0.8 * len(places):
            return coarse
        fine = self._span(trace, places[first], places[last])
        if not coarse.low <= fine.place <= coarse.high:
            return coarse
        return LikelySpan(fine.place, max(fine.low, coarse.low), min(fine.high, coarse.high))

    def locate(self, start: int, stop: int, place: int) -> LikelySpan:
        findings = self.findings(start, stop)
        if not findings:
            return LikelySpan(place, start + 1, stop - 1)
        return self._span(findings[0].trace, findings[0].start, findings[0].stop)

    def changed(self, point: Point, alpha: float) -> list[TraceChange]:
        """Return the findings of the traces that change at a point. The strongest is always among them."""
        first, *others = self.findings(point.start, point.stop)
        reach = SHORTEST_REGIME + (point.stop - point.start) // _MOST_UNITS
        findings = [first]
        for finding in (finding for finding in others if finding.pvalue <= alpha):
            span = self._span(finding.trace, finding.start, finding.stop)
            if span.low - reach <= point.span.high and point.span.low <= span.high + reach:
                findings.append(finding)
        return findings
