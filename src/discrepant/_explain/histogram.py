"""Both samples of a column in the same bins. Outliers get separate bins, and never set the axis."""

import numpy as np

from .._report.blocks import Histogram
from .._table.show import DAY, show
from .._table.table import Column
from .._table.tally import Pooled
from .sentences import most_changed

# As many bars as a narrow page can label.
_BARS = 20
_STEPS = np.linspace(0, 1, 2 * _BARS + 1)  # their edges and centres
_CATEGORY_BARS = 12
_GRID = np.linspace(0.005, 0.995, 199)  # the quantiles that the axis may span
_DEVIATIONS = 12  # median absolute deviations on each side, which hold 98% of a standard log-normal
_MOST_EMPTY = 5  # An axis spans both samples only if it is at most this many times their two ranges.
_APART = 0.02  # A tail with this share of a sample is too large to hide in an end bin.

_Bin = tuple[str, np.ndarray]  # a label, and each sample's rows


def histogram(column: Column, pooled: Pooled) -> Histogram:
    ordered = column.kind in ("number", "date")
    apart: list[_Bin] = []
    if not ordered:
        bins = _commonest(column, pooled)
    elif len(pooled.values) <= _BARS:
        bins = [
            (show(column, value), rows) for value, rows in zip(pooled.values, pooled.counts.T, strict=True)
        ]
    else:
        bins, apart = _binned(column, pooled)
    if pooled.missing.any():
        apart.append(("missing", pooled.missing))
    labels, counts = zip(*bins, *apart, strict=True)
    x, y = (np.array(counts) / pooled.sizes).T.tolist()
    return Histogram(labels, tuple(x), tuple(y), ordered, len(apart))


def _commonest(column: Column, pooled: Pooled) -> list[_Bin]:
    kept = np.arange(len(pooled.values))
    if len(kept) > _CATEGORY_BARS:
        kept = most_changed(*pooled.counts / pooled.sizes[:, None])[: _CATEGORY_BARS - 1]
    bins = [(show(column, pooled.values[place]), pooled.counts[:, place]) for place in kept]
    if len(kept) < len(pooled.values):
        rest = pooled.present - pooled.counts[:, kept].sum(axis=1)
        bins.append((f"({len(pooled.values) - len(kept):,} others)", rest))
    return bins


def _bulk(pooled: Pooled, sample: int) -> tuple[float, float] | None:
    """Return the range of one sample without its outliers, or None if it has no finite values."""
    points = pooled.quantiles(sample, _GRID) if pooled.present[sample] else np.empty(0)
    points = points[np.isfinite(points)] / 2  # Halves cannot overflow.
    if not len(points):
        return None
    deviations = np.abs(points - points[len(points) // 2])
    # Where most rows hold one value, the others give the scale.
    varied = np.sort(deviations[deviations > 0])
    if len(varied):
        points = points[deviations / _DEVIATIONS <= varied[len(varied) // 2]]
    return 2 * float(points[0]), 2 * float(points[-1])


def _axis(pooled: Pooled) -> tuple[float, float]:
    spans = [span for span in (_bulk(pooled, 0), _bulk(pooled, 1)) if span is not None]
    if spans:
        low, high = min(span[0] for span in spans), max(span[1] for span in spans)
        if low < high and high - low <= _MOST_EMPTY * sum(stop - start for start, stop in spans):
            return low, high
    finite = pooled.values[np.isfinite(pooled.values)]
    return next((span for span in spans if span[0] < span[1]), (float(finite[0]), float(finite[-1])))


def _binned(column: Column, pooled: Pooled) -> tuple[list[_Bin], list[_Bin]]:
    """Return the bins on the axis, and the tails that are shown apart from it."""
    low, high = _axis(pooled)
    points = low * (1 - _STEPS) + high * _STEPS
    first, last = pooled.values.searchsorted(low), pooled.values.searchsorted(high, "right")
    if last - first <= _BARS:
        labels = [show(column, value) for value in pooled.values[first:last]]
        counts = pooled.counts_at(np.arange(first, last))
    else:
        labels = _labels(column, points[1::2])
        counts = np.diff(
            pooled.below[:2, np.append(first, pooled.values.searchsorted(points[2::2], "right"))]
        )
    below, above, reach = pooled.below[:2, first], pooled.present - pooled.below[:2, last], high - low
    apart = []
    for end, label, rows, far in (
        (0, f"below {show(column, low, 3)}", below, pooled.values[0] < low - reach),
        (-1, f"above {show(column, high, 3)}", above, pooled.values[-1] > high + reach),
    ):
        if far or (rows > _APART * pooled.sizes).any():
            apart.append((label, rows))
        else:
            counts[:, end] += rows
    return list(zip(labels, counts.T, strict=True)), apart


def _labels(column: Column, centres: np.ndarray) -> list[str]:
    """Return the bins' labels, with the fewest digits that tell them apart."""
    if column.kind == "date" and centres[1] - centres[0] > DAY:
        centres = (centres + column.origin) // DAY * DAY - column.origin
    for digits in range(3, 16):
        labels = [show(column, centre, digits) for centre in centres.tolist()]
        if len(set(labels)) == len(labels):
            break
    return labels
