"""The largest change in a column, in a few words and in the column's own units."""

from functools import partial

import numpy as np

from .._report.text import quoted
from .._table.show import change, percent, share_change, show
from .._table.table import Column
from .._table.tally import BOTH, Pooled

# Surprises are -log p. Below the first, a family may be chance; above the second, it is worth a mention.
_CHANCE_SURPRISE = 4
_CLEAR_SURPRISE = 7
_MISSING_SURPRISE = 3  # enough when nothing else stands out
# A simple description is preferred if its surprise is at least this share of the strongest. Simplest first.
_PLAINER = {"location": 0.5, "ties": 0.8, "spread": 0.5}
# Many values are described together only if that says clearly more than naming the largest one.
_MANY_CATEGORIES = 1.2
_MANY_VALUES = 3
# A median or a spread describes a change only if it accounts for this share of the distance.
_ACCOUNTS_FOR = 0.5
_ONE_VALUE = 0.75  # of the change in a range: a value that explains this much is named in its place
_MEDIAN, _MIDDLE = np.array([0.5]), np.array([0.1, 0.9])
_SHAPE_QUANTILES = np.r_[0.01, np.linspace(0.05, 0.95, 19), 0.99]
_PREFER_NARROW = 1e-6  # breaks ties between ranges with the same change
_SUMMABLE = 1e290  # a mean of larger values could overflow


def summary(column: Column, pooled: Pooled, evidence: dict[str, float], moved: float, of_groups: bool) -> str:
    """Describe x -> y.

    Args:
        evidence: The surprise of each family of the column view.
        moved: The lower end of the column's distance.
        of_groups: x did not come before y, so nothing is new, lost or grown.
    """
    absent = pooled.missing / pooled.sizes
    missing = f"missing {share_change(*absent)}"
    others = max(value for name, value in evidence.items() if name != "missing")
    only_missing = evidence["missing"] > max(others, _MISSING_SURPRISE) and others < _CLEAR_SURPRISE
    if only_missing or not pooled.present.all():
        return missing
    moved -= abs(absent[0] - absent[1])
    if column.kind == "category":
        words = _categories(column, pooled, moved, of_groups)
    elif column.kind == "boolean":
        words = f"true {share_change(*pooled.counts @ pooled.values / pooled.present)}"
    else:
        words = _numbers(column, pooled, _aspect(evidence), moved)
    return f"{words}; {missing}" if evidence["missing"] > _CLEAR_SURPRISE else words


def most_changed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the indices from the most changed share down. The square root stabilises their variance."""
    return np.argsort(-np.abs(np.sqrt(a) - np.sqrt(b)), kind="stable")


def _aspect(evidence: dict[str, float]) -> str:
    """Return the simplest aspect that accounts for most of the evidence, since a shift moves them all."""
    strongest = max(value for name, value in evidence.items() if name != "missing")
    if strongest < _CHANCE_SURPRISE:
        return "location"
    return next((name for name, share in _PLAINER.items() if evidence[name] >= share * strongest), "shape")


def _categories(column: Column, pooled: Pooled, moved: float, of_groups: bool) -> str:
    counts = pooled.counts
    shares = counts / pooled.present[:, None]
    best = most_changed(*shares)[0]
    name = quoted(show(column, pooled.values[best]))
    single = abs(shares[0, best] ** 0.5 - shares[1, best] ** 0.5)
    many = []
    for sample, word in ((1, "new"), (0, "lost")):
        only = counts[1 - sample] == 0
        # The other sample's singletons estimate the share that it would miss by chance (Good and Turing).
        single_rows = np.delete(counts[1 - sample], pooled.repeated).sum() if counts.dtype.kind == "f" else 0
        expected = max(np.count_nonzero(counts[1 - sample] == 1), single_rows) / pooled.present[1 - sample]
        if only.sum() > 1 and shares[sample, only].sum() ** 0.5 - expected**0.5 > _MANY_CATEGORIES * single:
            together = shares[:, only].sum(axis=1)
            many.append(
                f"{only.sum():,} categories, together {share_change(*together)}"
                if of_groups
                else f"{only.sum():,} {word} categories, {percent(together[sample])}"
            )
    if many:
        return "; ".join(many)
    if moved > _MANY_VALUES * np.abs(shares[0] - shares[1]).max():
        grew = shares[1] > shares[0]
        which = "categories" if of_groups else "categories grew"
        return f"{grew.sum():,} {which}, together {share_change(*shares[:, grew].sum(axis=1))}"
    for sample, word in ((1, "new"), (0, "lost")):
        if not (counts[1 - sample, best] or of_groups):
            return f"{word} category {name}, {percent(shares[sample, best])}"
    return f"{name} {share_change(*shares[:, best])}"


def _quantiles(pooled: Pooled, sample: int, shares: np.ndarray) -> list[float]:
    """Return one sample's quantiles, interpolated between neighbouring values where both are finite."""
    places = shares * max(pooled.present[sample] - 1, 0)
    lows, highs = pooled.ranked(sample, np.array([np.floor(places), np.ceil(places)], np.int64)).tolist()
    return [
        low + (high - low) * part if abs(high - low) < _SUMMABLE else low
        for low, high, part in zip(lows, highs, (places % 1).tolist(), strict=True)
    ]


def _gap_at(pooled: Pooled, limits: list[float]) -> float:
    """Return the largest difference in the share of rows up to one of the limits."""
    shares = pooled.up_to(np.array(limits)) / pooled.present[:, None]
    return float(np.abs(shares[0] - shares[1]).max())


def _numbers(column: Column, pooled: Pooled, aspect: str, moved: float) -> str:
    text = partial(show, column)
    if len(pooled.values) == 2:
        return f"value {text(pooled.values[1])}: {share_change(*pooled.counts[:, 1] / pooled.present)}"
    if aspect == "ties" and len(pooled.repeated):
        return _ties(column, pooled)
    if aspect == "spread":
        x, y = (_quantiles(pooled, sample, _MIDDLE) for sample in (0, 1))
        ranges = [f"{text(low, 3)} to {text(high, 3)}" for low, high in (x, y)]
        if ranges[0] != ranges[1] and _gap_at(pooled, x + y) >= _ACCOUNTS_FOR * moved:
            return f"spread (middle 80%) {ranges[0]} -> {ranges[1]}"
    if aspect == "location":
        medians = _quantiles(pooled, 0, _MEDIAN) + _quantiles(pooled, 1, _MEDIAN)
        if medians[0] == medians[1] and -_SUMMABLE < pooled.values[0] < pooled.values[-1] < _SUMMABLE:
            x_mean, y_mean = (pooled.counts * pooled.values).sum(axis=1) / pooled.present
            return f"mean {change(x_mean, y_mean, text)}"
        if moved <= 0 or _gap_at(pooled, medians) >= _ACCOUNTS_FOR * moved:
            return f"median {change(medians[0], medians[1], text)}"
    return _shape(column, pooled)


def _ties(column: Column, pooled: Pooled) -> str:
    counts = pooled.counts_at(pooled.repeated)
    shares = counts / pooled.present[:, None]
    best = most_changed(*shares)[0]
    repeated = (shares * (counts > 1)).sum(axis=1)
    if abs(repeated[0] - repeated[1]) > _MANY_VALUES * abs(shares[0, best] - shares[1, best]):
        return f"repeated values, as from rounding: {share_change(*repeated)}"
    return f"value {show(column, pooled.values[pooled.repeated[best]])}: {share_change(*shares[:, best])}"


def _shape(column: Column, pooled: Pooled) -> str:
    """Describe the range of values whose share changed most."""
    edges = np.unique(pooled.quantiles(BOTH, _SHAPE_QUANTILES))
    below = np.c_[np.zeros(2), pooled.up_to(edges) / pooled.present[:, None], np.ones(2)]
    low, high = np.triu_indices(len(edges) + 2, 1)
    a, b = below[:, high] - below[:, low]
    best = np.argmax(np.abs(np.arcsin(np.sqrt(a)) - np.arcsin(np.sqrt(b))) - _PREFER_NARROW * (a + b))
    if len(pooled.repeated):
        shares = pooled.counts_at(pooled.repeated) / pooled.present[:, None]
        tie = np.abs(shares[0] - shares[1]).argmax()
        if abs(shares[0, tie] - shares[1, tie]) >= _ONE_VALUE * abs(a[best] - b[best]):
            value = show(column, pooled.values[pooled.repeated[tie]])
            return f"value {value}: {share_change(*shares[:, tie])}"
    start, stop = (show(column, edges[min(i, len(edges)) - 1], 4) for i in (low[best], high[best]))
    if low[best] == 0:
        where = f"up to {stop}"
    elif high[best] > len(edges):
        where = f"above {start}"
    else:
        where = f"from {start} to {stop}"
    return f"values {where}: {share_change(a[best], b[best])}"
