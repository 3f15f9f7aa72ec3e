"""A column of texts, vectors or images, seen through the other views in a space of its own.

Its points stay out of the space of the rows, where their many axes would drown the other columns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._engine.features import unit_sums
from .base import ColumnView, Family, Pool, View, inverse_spread
from .density import DensityView
from .encoding import Batch
from .ladder import Ladder
from .neighbourhoods import Neighbourhoods
from .radius import Radius
from .spectrum import Spectrum

# The items' weight in the test, beside about 35 for all other views. It is the most where they are all that
# there is to see, and falls to the least as ordinary columns join them. Measures of images do not count.
_WEIGHTS = 7.0, 60.0
# How that is shared. Links need another column.
_SCAN_SHARE, _LINKS_SHARE = 0.6, 0.1
_SPREAD_AXES = 16
# Leading axes of the items, and of the other columns, whose products are taken.
_LINKED_AXES, _LINKED_OTHERS = 32, 16
_CLIP = 4.0  # standard deviations
_SCANNED_AXES = 96


class _Standard:
    """The leading principal axes of some points, each with unit variance."""

    def __init__(self, pool: Pool, count: int | None = None) -> None:
        axes = pool.encoding.whitening.axes[:, :count]
        self.axes = axes * inverse_spread(pool.rows.scaled @ axes, floor=1e-2)

    def __call__(self, batch: Batch) -> np.ndarray:
        return np.clip(batch.scaled @ self.axes, -_CLIP, _CLIP)


class _Axes(View):
    """The mean and the spread along the principal axes."""

    def __init__(self, pool: Pool) -> None:
        self.standard = _Standard(pool)
        squares = self.standard(pool.rows)[:, :_SPREAD_AXES] ** 2
        self.factors, count = inverse_spread(squares), self.standard.axes.shape[1]
        place = np.arange(count + len(self.factors))
        means = [(top, 1.0 * (place < min(top, count))) for top in (4, 16, 64, count)]
        self.families = (
            *(Family(f"mean on {top} axes", mixing, 0.7) for top, mixing in means),
            Family("spread on the axes", 1.0 * (place >= count), 1.0),
        )

    def sums(self, batch: Batch) -> np.ndarray:
        scores = self.standard(batch)
        return unit_sums(np.c_[scores, scores[:, :_SPREAD_AXES] ** 2 * self.factors], batch.edges)[:, None]


class Content(ColumnView):
    """The features of several views side by side in one block, so that their evidence is the column's."""

    def __init__(self, pool: Pool, column: int, weight: float) -> None:
        self.column = column
        self.views = (
            _Axes(pool),
            Ladder(pool, "scaled", 2.0),
            Spectrum(pool),
            Radius(pool),
            DensityView(pool, "scaled"),
        )
        probe = pool.encoding(pool.values[:1])
        sums = [view.sums(probe) for view in self.views]
        self.shapes = [some.shape[1:] for some in sums]
        shapes = [view.project(some).shape[1:] for view, some in zip(self.views, sums, strict=True)]
        size, start = sum(blocks * width for blocks, width in shapes), 0
        factor, families = weight / sum(f.weight for view in self.views for f in view.families), []
        for view, (blocks, width) in zip(self.views, shapes, strict=True):
            for _ in range(blocks):
                for family in view.families:
                    mixing = np.pad(family.mixing, (start, size - start - width))
                    families.append(Family(family.name, mixing, factor * family.weight / blocks))
                start += width
        self.families = tuple(families)

    def sums(self, batch: Batch) -> np.ndarray:
        return _side_by_side([view.sums(batch.items[self.column]) for view in self.views])

    def project(self, sums: np.ndarray) -> np.ndarray:
        ends = np.cumsum([np.prod(shape) for shape in self.shapes])
        parts = zip(self.views, np.split(sums[:, 0], ends[:-1], axis=1), self.shapes, strict=True)
        return _side_by_side([view.project(some.reshape(-1, *shape)) for view, some, shape in parts])


def _side_by_side(sums: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([some.reshape(len(some), 1, -1) for some in sums], axis=2, dtype=np.float64)


class Topics(Neighbourhoods):
    """Neighbourhoods among the items. Finds a topic, or a class of images, that appears or vanishes."""

    column: int

    def __init__(self, pool: Pool, n_rows: int, column: int, weight: float) -> None:
        super().__init__(pool, n_rows, _SCANNED_AXES)
        self.column, self.weight = column, weight
        # Balls around other centres join the walks. Among texts they find topics that a walk leaks out of.
        r2 = self.nodes.squared_distances(self.nodes.points[-len(self.members) :])
        self.members = np.r_[self.members, np.argsort(r2, axis=1)[:, : self.members.shape[1]]]


class Links(View):
    """Products of the items' axes with those of the other columns. Finds items in the wrong rows."""

    def __init__(self, pool: Pool, spaces: dict[int, Pool], column: int, weight: float) -> None:
        self.column, self.own = column, _Standard(spaces[column], _LINKED_AXES)
        self.rows = _Standard(pool, _LINKED_OTHERS)
        self.earlier = {c: _Standard(space, _LINKED_OTHERS) for c, space in spaces.items() if c < column}
        own, others = self.own(pool.rows.items[column]), self._others(pool.rows)
        self.used = np.flatnonzero(others.any(axis=0))
        # Items follow the other columns in a few directions, which the pooled rows show.
        self.rotation = np.linalg.svd(own.T @ others)[0]
        place = np.arange(own.shape[1])
        self.families = tuple(
            Family(f"links on {top} axes", 1.0 * (place < top), weight / 4, weight / 4)
            for top in (2, _LINKED_AXES)
        )

    def _others(self, batch: Batch) -> np.ndarray:
        return np.hstack([self.rows(batch), *(axes(batch.items[c]) for c, axes in self.earlier.items())])

    def sums(self, batch: Batch) -> np.ndarray:
        own, others = self.own(batch.items[self.column]) @ self.rotation, self._others(batch)[:, self.used]
        products = (others[:, :, None] * own[:, None]).reshape(len(own), -1)
        return unit_sums(products, batch.edges).reshape(-1, len(self.used), own.shape[1])


class ItemViews(NamedTuple):
    contents: list[Content]
    topics: list[Topics]
    links: list[Links]


def item_views(pool: Pool, n_rows: int) -> ItemViews:
    encodings, columns = pool.encoding.items, pool.encoding.columns
    spaces = {c: Pool(encoding, pool.values[:, c], pool.rng) for c, encoding in encodings.items()}
    ordinary = 0 if any(columns[c].kind == "image" for c in spaces) else len(columns) - len(spaces)
    views = ItemViews([], [], [])
    for c, space in spaces.items():
        weight = max(_WEIGHTS[1] / (1 + 2 * ordinary), _WEIGHTS[0]) / len(spaces)
        views.contents.append(Content(space, c, weight * (1 - _SCAN_SHARE - _LINKS_SHARE)))
        views.topics.append(Topics(space, n_rows, c, weight * _SCAN_SHARE))
        links = Links(pool, spaces, c, weight * _LINKS_SHARE)
        if len(links.used):
            views.links.append(links)
    return views
