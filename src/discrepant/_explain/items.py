"""What changed in a column of texts, vectors or images, how far, and the items that show it."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._report.blocks import Histogram, Picture
from .._report.text import quoted
from .._table.items.keys import norm_of
from .._table.items.known import ItemColumn
from .._table.show import change, share_change, show
from .._table.table import Column
from .._table.tally import Pooled, Tally
from .distance import Dependence, Distance, distance
from .words import Word, changed_words

_MOST_ROWS = 20_000  # of each sample
_NAMED_WORDS, _DRAWN_WORDS = 3, 5  # each way
_TEXTS, _PICTURES = 4, 12
_RECURRING = 3  # An item recurs if so many rows have it. Two could be chance.
# The surprise (-log p) above which a change in the items' size or in the missing share is mentioned.
_CLEAR = 6
_RIDGE = 0.2  # of the mean variance, since there may be fewer rows than axes
_NUMBER = Column("score", "number")


def _present(values: np.ndarray) -> np.ndarray:
    present = values[~np.isnan(values)]
    return present[:: max(ceil_div(len(present), _MOST_ROWS), 1)]


def _cells(column: ItemColumn, values: np.ndarray) -> Any:
    return column.items.cells.gather(column.items.places(values))


def _moved(values: Sequence[np.ndarray], dependence: Dependence | None) -> Distance | None:
    return distance(_NUMBER, Pooled.of(*map(Tally.of, values)), values, dependence)


def _along_discriminant(
    column: ItemColumn, values: Sequence[np.ndarray], dependence: Dependence | None
) -> Distance | None:
    """Fit the direction that best separates the samples to half of the rows, and measure the rest on it."""
    rng = np.random.default_rng(0)  # Any split serves, so the user's seed is not needed.
    rows = [rng.permutation(len(side))[:_MOST_ROWS] for side in values]
    if dependence is None:
        fitting = [np.arange(len(side)) % 2 == 0 for side in rows]
    else:
        clusters = [side[chosen] for side, chosen in zip(dependence.of_rows, rows, strict=True)]
        fitting = [np.unique(side, return_inverse=True)[1] % 2 == 0 for side in clusters]
        dependence = dependence._replace(of_rows=[c[~fit] for c, fit in zip(clusters, fitting, strict=True)])
    if any(fit.all() for fit in fitting):
        return None
    points = [
        column.items(side[chosen]).astype(np.float64) for side, chosen in zip(values, rows, strict=True)
    ]
    centre = np.concatenate(points).mean(axis=0)
    # The distance from the centre shows a change of spread.
    features = [np.c_[side - centre, np.linalg.norm(side - centre, axis=1)] for side in points]
    x, y = (side[fit] for side, fit in zip(features, fitting, strict=True))
    covariance = np.cov(np.r_[x, y], rowvar=False)
    ridge = _RIDGE * np.trace(covariance) / len(covariance) + 1e-12
    direction = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), x.mean(axis=0) - y.mean(axis=0))
    # Rounding keeps equal items equal, whatever their place in the product.
    scores = [np.round(side[~fit] @ direction, 9) for side, fit in zip(features, fitting, strict=True)]
    return _moved(scores, dependence)


def item_distance(
    column: ItemColumn, values: Sequence[np.ndarray], dependence: Dependence | None
) -> Distance | None:
    """Return the distance along the best direction or in the items' size, by the higher lower bound."""
    along = _along_discriminant(column, values, dependence)
    in_size = _moved([np.floor(side) for side in values], dependence)
    return in_size if along and in_size and in_size.low > along.low else along


def _rose_and_fell(words: Sequence[Word]) -> list[str]:
    phrases = []
    for name, rose in (("more", True), ("less", False)):
        moved = [word for word in words if word.stands_out and (word.second > word.first) == rose]
        if moved:
            first = f"{quoted(moved[0].text)} ({share_change(moved[0].first, moved[0].second)})"
            phrases.append(
                f"{name} {', '.join([first, *(quoted(word.text) for word in moved[1:_NAMED_WORDS])])}"
            )
    return phrases


def _of_texts(
    column: ItemColumn, present: Sequence[np.ndarray], resized: bool
) -> tuple[list[str], Histogram]:
    texts = [_cells(column, side) for side in present]
    words = changed_words(texts[0], texts[1], _DRAWN_WORDS)
    phrases = _rose_and_fell(words)
    lengths = [side.str.len_chars().to_numpy() for side in texts]
    name, share = "median", 0.5
    if resized and abs(np.median(lengths[0]) - np.median(lengths[1])) <= 1:
        name, share = "99th percentile of", 0.99
    a, b = (np.quantile(side, share, method="lower") for side in lengths)
    length = f"{name} length {a:,} -> {b:,} characters"
    phrases = [*phrases, length] if resized else phrases or ["no word stands out", length]
    words.sort(key=lambda word: word.first - word.second)
    labels, x, y = (tuple(word[place] for word in words) for place in range(3))
    return phrases, Histogram(labels, x, y, ordered=False)  # type: ignore[arg-type]


def _of_vectors(column: ItemColumn, present: Sequence[np.ndarray], resized: bool) -> list[str]:
    points = [column.items(side).astype(np.float64) for side in present]
    variances = np.array([side.var(axis=0).sum() for side in points])
    gap = np.square(points[0].mean(axis=0) - points[1].mean(axis=0)).sum()
    # Chance alone sets the two means this far apart.
    gap -= (variances / [max(len(side) - 1, 1) for side in points]).sum()
    if variances[0] < 1e-12:
        phrases = [f"all alike in {'both' if variances[1] + gap < 1e-12 else 'the first sample only'}"]
    else:
        moved, spread = np.sqrt(np.array([max(gap, 0), variances[1]]) / variances[0])
        phrases = [f"the mean moved by {moved:.2f} of the spread", f"spread x{spread:.2f}"]
    norms = [norm_of(np.median(np.floor(side))) for side in present]
    if resized and norms[0] != norms[1]:
        phrases.append(f"median norm about {change(norms[0], norms[1], partial(show, _NUMBER), 2)}")
    return phrases


def item_summary(
    column: ItemColumn, values: Sequence[np.ndarray], evidence: dict[str, float]
) -> tuple[str, Histogram | None]:
    """Describe x -> y. `evidence` holds the surprises of the column view, which sees the items' sizes."""
    missing = f"missing {share_change(*(np.isnan(side).mean() for side in values))}"
    present = [_present(side) for side in values]
    if not all(map(len, present)):
        return missing, None
    resized = max(surprise for name, surprise in evidence.items() if name != "missing") > _CLEAR
    if column.kind == "text":
        phrases, histogram = _of_texts(column, present, resized)
    else:
        phrases, histogram = _of_vectors(column, present, resized), None
    if evidence["missing"] > _CLEAR:
        phrases.insert(0, missing)
    return "; ".join(phrases), histogram if histogram and histogram.labels else None


def by_typicality(column: ItemColumn, values: np.ndarray, richer: np.ndarray, ratio: float) -> np.ndarray:
    """Return the order of a segment's items: first those that recur, and then the most central.

    `richer` marks the rows of the sample that has more of them, which is `ratio` times the other's size.
    An item that recurs in the other sample instead is only a neighbour of the segment, and is left out.
    """
    distinct, item = np.unique(values, return_inverse=True)
    in_richer, in_other = (np.bincount(item[rows], minlength=len(distinct)) for rows in (richer, ~richer))
    excess, points = in_richer - ratio * in_other, column.items(distinct)
    distances = np.square(points - in_richer @ points / max(in_richer.sum(), 1)).sum(axis=1)
    order = np.lexsort((distances[item], -np.where(in_richer >= _RECURRING, excess, 0)[item]))
    belongs = (in_other < _RECURRING) | (excess >= 0)
    return order[belongs[item[order]]] if belongs.any() else order


def kind_of_items(column: ItemColumn, inside: np.ndarray, outside: np.ndarray) -> str | None:
    """Describe the items `inside` by the words that set them apart, or return None if there are none."""
    if np.isnan(inside).all():
        return f"{column.name} missing"
    inside, outside = _present(inside), _present(outside)
    if column.kind != "text" or not len(outside):
        return None
    words = changed_words(_cells(column, outside), _cells(column, inside), _NAMED_WORDS)
    names = [quoted(word.text) for word in words if word.stands_out and word.second > word.first]
    return f"{column.name} with words such as {', '.join(names)}" if names else None


class Shown(NamedTuple):
    cells: tuple[str, ...] = ()
    pictures: tuple[Picture, ...] = ()


def examples(column: ItemColumn, values: np.ndarray) -> Shown:
    """Return the first few distinct texts or images among `values`."""
    if column.kind == "vector":
        return Shown()
    values = values[~np.isnan(values)]
    first = np.sort(np.unique(values, return_index=True)[1])[: _TEXTS if column.kind == "text" else _PICTURES]
    cells = tuple(_cells(column, values[first]))
    if column.kind == "text":
        return Shown(cells)
    from .._sources.images import thumbnail

    thumbnails = ((thumbnail(path), os.path.basename(path)) for path in cells)
    return Shown(cells, tuple(Picture(source, name) for source, name in thumbnails if source))
