"""How a column changed, in a few words and as a histogram."""

from collections.abc import Callable
from datetime import datetime, timedelta

import numpy as np

from ..._io.table import Column
from ..._report.blocks import Histogram

# As many bars as a narrow page can label.
_BARS = 20
_CATEGORY_BARS = 12
_TRIMMED = 0.005  # of each tail, so that a few outliers do not set the axis
_DAY = 86400
_DATE_RANGE = -6.2e10, 2.5e11  # seconds from 1970 that `datetime` can write

# Surprises are -log p. Below the first, a family may be chance; above the second, it is worth a mention.
_CHANCE_SURPRISE = 4
_CLEAR_SURPRISE = 7
_MISSING_SURPRISE = 3  # enough when nothing else stands out
# The share of the strongest surprise at which a plainer description is preferred, plainest first.
_PLAINER = {"location": 0.5, "ties": 0.8, "spread": 0.5}
# Many values are described together only if that says clearly more than naming the largest one.
_MANY_CATEGORIES = 1.2
_MANY_TIES = 3
_SHAPE_QUANTILES = np.r_[0.01, np.linspace(0.05, 0.95, 19), 0.99]
_PREFER_NARROW = 1e-6  # breaks ties between ranges with the same change
_SUMMABLE = 1e290  # a mean of larger values could overflow


def show(column: Column, value: float, digits: int = 6) -> str:
    """One value as a user would write it."""
    if np.isnan(value):
        return "missing"
    if column.kind == "category":
        return column.levels[int(value)] if value < len(column.levels) else "(other)"
    if column.kind == "boolean":
        return "true" if value else "false"
    if column.kind == "date" and _DATE_RANGE[0] < value < _DATE_RANGE[1]:
        return str(datetime(1970, 1, 1) + timedelta(seconds=round(value))).removesuffix(" 00:00:00")
    return _number(value, digits)


def _number(value: float, digits: int) -> str:
    return (
        f"{value:,.0f}" if 10 ** min(digits, 15) <= abs(value) + 0.5 < 1e15 else f"{value + 0.0:.{digits}g}"
    )


def _change(a: float, b: float, text: Callable[[float, int], str], digits: int = 3, most: int = 12) -> str:
    """With the fewest digits that show the two values apart."""
    enough = next((count for count in range(digits, most) if text(a, count) != text(b, count)), digits)
    return f"{text(a, enough)} -> {text(b, enough)}"


def _percent(share: float, decimals: int = 0) -> str:
    while decimals < 4 and 0 < 100 * min(share, 1 - share) < 10.0**-decimals:
        decimals += 1
    return f"{share:.{decimals}%}"


def _shares(a: float, b: float) -> str:
    return _change(a, b, _percent, 0, 3)


def _quantile(ordered: np.ndarray, share: float) -> float:
    place = share * (len(ordered) - 1)
    low, high = float(ordered[int(place)]), float(ordered[int(np.ceil(place))])
    return low if low == high or np.isinf([low, high]).any() else low + (high - low) * (place % 1)


def _value_shares(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, which = np.unique(np.concatenate([x, y]), return_inverse=True)
    a, b = (
        np.bincount(part, minlength=len(values)) / max(len(part), 1) for part in np.split(which, [len(x)])
    )
    return values, a, b


def _most_changed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Indices by the evidence that the share changed: the root steadies a share's variance."""
    return np.argsort(-np.abs(np.sqrt(a) - np.sqrt(b)), kind="stable")


def _categories(column: Column, x: np.ndarray, y: np.ndarray) -> str:
    values, a, b = _value_shares(x, y)
    best = _most_changed(a, b)[0]
    name = repr(show(column, values[best]))
    for absent, present, word in ((a, b, "new"), (b, a, "lost")):
        only = absent == 0
        # Many small categories matter together, if the other sample has few of its own.
        together = present[only].sum() ** 0.5 - absent[present == 0].sum() ** 0.5
        if together > _MANY_CATEGORIES * abs(a[best] ** 0.5 - b[best] ** 0.5):
            return f"{only.sum():,} {word} categories, {_percent(present[only].sum())}"
        if only[best]:
            return f"{word} category {name}, {_percent(present[best])}"
    return f"{name} {_shares(a[best], b[best])}"


def _shape(column: Column, x: np.ndarray, y: np.ndarray) -> str:
    """The range of values whose share changed most."""
    pooled = np.sort(np.concatenate([x, y]))
    edges = np.unique(pooled[(_SHAPE_QUANTILES * len(pooled)).astype(int)])
    below = [np.r_[0, np.searchsorted(side, edges, "right") / len(side), 1] for side in (x, y)]
    low, high = np.triu_indices(len(edges) + 2, 1)
    a, b = (shares[high] - shares[low] for shares in below)
    best = np.argmax(np.abs(np.arcsin(np.sqrt(a)) - np.arcsin(np.sqrt(b))) - _PREFER_NARROW * (a + b))
    start, stop = (show(column, edges[min(i, len(edges)) - 1], 4) for i in (low[best], high[best]))
    if low[best] == 0:
        where = f"up to {stop}"
    elif high[best] > len(edges):
        where = f"above {start}"
    else:
        where = f"from {start} to {stop}"
    return f"values {where}: {_shares(a[best], b[best])}"


def _numbers(column: Column, x: np.ndarray, y: np.ndarray, aspect: str) -> str:
    """`x` and `y` are sorted, with no missing values."""

    def text(value: float, digits: int) -> str:
        return show(column, value, digits)

    low, high = min(x[0], y[0]), max(x[-1], y[-1])
    if low < high and all(((side == low) | (side == high)).all() for side in (x, y)):
        return f"value {text(high, 6)}: {_shares(float(np.mean(x == high)), float(np.mean(y == high)))}"
    if aspect == "ties":
        values, a, b = _value_shares(x, y)
        best = _most_changed(a, b)[0]
        repeated = [shares[shares * len(side) > 1.5].sum() for shares, side in ((a, x), (b, y))]
        if abs(repeated[0] - repeated[1]) > _MANY_TIES * abs(a[best] - b[best]):
            return f"repeated values, as from rounding: {_shares(*repeated)}"
        return f"value {text(values[best], 6)}: {_shares(a[best], b[best])}"
    if aspect == "spread":
        ranges = [f"{text(_quantile(side, 0.1), 3)} to {text(_quantile(side, 0.9), 3)}" for side in (x, y)]
        if ranges[0] != ranges[1]:
            return f"spread (middle 80%) {ranges[0]} -> {ranges[1]}"
    if aspect != "location":
        return _shape(column, x, y)
    medians = _quantile(x, 0.5), _quantile(y, 0.5)
    if medians[0] == medians[1] and -_SUMMABLE < low < high < _SUMMABLE:
        return f"mean {_change(float(x.mean()), float(y.mean()), text)}"
    return f"median {_change(*medians, text)}"


def _aspect(evidence: dict[str, float]) -> str:
    """The plainest description that accounts for most of the evidence. A shift also changes the shape."""
    strongest = max(value for name, value in evidence.items() if name != "missing")
    if strongest < _CHANCE_SURPRISE:
        return "location"
    return next((name for name, share in _PLAINER.items() if evidence[name] >= share * strongest), "shape")


def summary(column: Column, x: np.ndarray, y: np.ndarray, evidence: dict[str, float]) -> str:
    """Describe x -> y. `evidence` is the surprise of each family of the column view."""
    absent = [float(np.isnan(side).mean()) for side in (x, y)]
    x, y = (np.sort(side[~np.isnan(side)]) for side in (x, y))
    missing = f"missing {_shares(*absent)}"
    others = max(value for name, value in evidence.items() if name != "missing")
    only_missing = evidence["missing"] > max(others, _MISSING_SURPRISE) and others < _CLEAR_SURPRISE
    if not len(x) or not len(y) or only_missing:
        return missing
    if column.kind == "category":
        words = _categories(column, x, y)
    elif column.kind == "boolean":
        words = f"true {_shares(float(x.mean()), float(y.mean()))}"
    else:
        words = _numbers(column, x, y, _aspect(evidence))
    return f"{words}; {missing}" if evidence["missing"] > _CLEAR_SURPRISE else words


def histogram(column: Column, x: np.ndarray, y: np.ndarray) -> Histogram:
    """Both samples in the same bins. The end bins of a numeric column take in its outliers."""
    present = [side[~np.isnan(side)] for side in (x, y)]
    pooled = np.sort(np.concatenate(present))
    ordered = column.kind in ("number", "date")
    finite = pooled[np.isfinite(pooled)]
    if ordered and np.count_nonzero(finite[1:] != finite[:-1]) >= _BARS:
        low, high = _quantile(finite, _TRIMMED), _quantile(finite, 1 - _TRIMMED)
        low, high = (low, high) if low < high else (finite[0], finite[-1])
        steps = np.linspace(0, 1, 2 * _BARS + 1)
        points = low * (1 - steps) + high * steps
        digits = next(
            (n for n in range(3, 15) if len({show(column, p, n) for p in points[1::2]}) == _BARS), 15
        )
        if column.kind == "date" and high - low > _BARS * _DAY:
            labels = [show(column, point // _DAY * _DAY) for point in points[1::2]]
        else:
            labels = [show(column, point, digits) for point in points[1::2]]
        a, b = (
            np.bincount(np.searchsorted(points[2:-1:2], side), minlength=_BARS) / len(rows)
            for side, rows in zip(present, (x, y), strict=True)
        )
    else:
        values, a, b = _value_shares(*present)
        a, b = a * len(present[0]) / len(x), b * len(present[1]) / len(y)
        kept = np.arange(len(values))
        if not ordered and len(values) > _CATEGORY_BARS:
            kept = _most_changed(a, b)[: _CATEGORY_BARS - 1]
        labels = [show(column, value) for value in values[kept]]
        if len(kept) < len(values):
            labels.append(f"({len(values) - len(kept):,} others)")
            a, b = (np.r_[shares[kept], np.delete(shares, kept).sum()] for shares in (a, b))
    has_missing = len(pooled) < len(x) + len(y)
    if has_missing:
        labels.append("missing")
        a, b = np.r_[a, np.isnan(x).mean()], np.r_[b, np.isnan(y).mean()]
    return Histogram(tuple(labels), tuple(a.tolist()), tuple(b.tolist()), ordered, int(has_missing))
