"""The geometry of the page's charts. Templates draw them, so that every label is escaped there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .blocks import Course, Histogram, Interval

_NULL_BINS = 40
_FEWEST_UPRIGHT_BARS = 5  # Fewer bins are clearer as labelled horizontal bars.
_FARTHEST_MARK = 2  # In ranges of the null. An axis that reached further would squash its histogram.
_SHADES = 5  # As many as style.css has.


def shade(value: float) -> int:
    """Return the number of the shade for a value from 0 to 1."""
    return min(max(int(value * _SHADES), 0), _SHADES - 1)


def axis_labels(labels: Sequence[str]) -> list[str]:
    """Return the first label, the last, and the middle one where there is room between them."""
    if len(labels) < _FEWEST_UPRIGHT_BARS:
        return list(labels)
    return [labels[0], labels[len(labels) // 2], labels[-1]]


def on_axis(value: float, interval: Interval) -> float:
    """Return the place of a value on an interval's axis, in percent."""
    share = (value - interval.start) / (interval.end - interval.start)
    return round(100 * min(max(share, 0), 1), 1)


@dataclass(frozen=True)
class Bar:
    """Each sample's share in one bin, and the bars' lengths in percent."""

    label: str
    x: float
    y: float
    x_length: float
    y_length: float


@dataclass(frozen=True)
class DistributionChart:
    """`upright` bars lie on an axis. The others, categories and the missing values, each get a line."""

    upright: list[Bar]
    lines: list[Bar]


def distribution(histogram: Histogram) -> DistributionChart:
    top = max(*histogram.x, *histogram.y) or 1.0
    bins = zip(histogram.labels, histogram.x, histogram.y, strict=True)
    bars = [Bar(label, x, y, 100 * x / top, 100 * y / top) for label, x, y in bins]
    if not histogram.ordered or len(bars) < _FEWEST_UPRIGHT_BARS:
        return DistributionChart([], bars)
    on_the_axis = len(bars) - histogram.off_axis
    return DistributionChart(bars[:on_the_axis], bars[on_the_axis:])


@dataclass(frozen=True)
class NullChart:
    """A histogram of resampled statistics, in percent. `place` is the observed one's, or None if far off."""

    heights: list[float]
    low: float
    high: float
    place: float | None


def null_distribution(values: np.ndarray, observed: float) -> NullChart | None:
    values = values[np.isfinite(values)]
    if not len(values) or np.ptp(values) <= 1e-12 * np.abs(values).max():
        return None
    low, high = float(np.fmin(values.min(), observed)), float(values.max())
    near = observed <= high + _FARTHEST_MARK * (high - low)
    high = max(high, observed) if near else high + (high - low) / 2
    counts = np.histogram(values, _NULL_BINS, (low, high))[0]
    place = 100 * (observed - low) / (high - low) if near else None
    return NullChart((100 * counts / counts.max()).tolist(), low, high, place)


@dataclass(frozen=True)
class CourseChart:
    """SVG paths in a box of 1000 by 100, whose bottom and top stand for `low` and `high`."""

    line: str
    band: str
    points: str
    low: float
    high: float


def course(drawn: Course) -> CourseChart:
    rows = np.vstack([drawn.values, *(() if drawn.band is None else drawn.band)])
    known = np.isfinite(rows).all(axis=0)
    points = np.full(len(known), np.nan) if drawn.points is None else drawn.points
    shown = np.r_[rows[:, known].ravel(), points[np.isfinite(points)]]
    low, high = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 0.0)

    def height(values: np.ndarray) -> np.ndarray:
        return 100 - 100 * (values / 2 - low / 2) / (high / 2 - low / 2 or 1)

    dots = [
        f"M{1000 * x:.1f} {y:.1f}h0"
        for x, y in zip(drawn.places, height(points), strict=True)
        if np.isfinite(y)
    ]
    line = band = ""
    for run in np.split(np.arange(len(known)), np.flatnonzero(np.diff(known)) + 1):
        if known[run[0]]:
            middle, *ends = (
                [f"{1000 * x:.1f} {y:.1f}" for x, y in zip(drawn.places[run], row, strict=True)]
                for row in height(rows[:, run])
            )
            line += f"M{' '.join(middle)}h0"  # A stroke of no length shows a lone value as a dot.
            band += f"M{' '.join(ends[0] + ends[1][::-1])}Z" if ends else ""
    return CourseChart(line, band, "".join(dots), low, high)
