"""A column of texts, vectors or images, seen through the other views in a separate space.

Its points stay out of the space of the rows, where their many axes would drown the other columns.
"""

from collections.abc import Sequence

import numpy as np

from .._engine.features import unit_sums
from .base import ColumnView, Family, Pool, View, inverse_spread
from .density import DensityView
from .encoding import Batch
from .ladder import Ladder
from .neighbourhoods import Neighbourhoods, least_first

# The least and the greatest weight of the items in the test, beside about 35 for all other views. It falls as
# the table has more ordinary columns. The columns that measure images, such as their width, do not count.
_WEIGHTS = 7.0, 60.0
# The shares of that weight that go to `Topics` and to `Links`. The rest goes to `ItemDistribution`.
_SCAN_SHARE, _LINKS_SHARE = 0.6, 0.1
_LEADING_AXES = 16
# Leading axes of the items, and of the other columns, whose products are taken.
_LINKED_AXES, _LINKED_OTHERS = 32, 16
_CLIP = 4.0  # standard deviations
_SCANNED_AXES = 96


class _AxisScores:
    """Maps a batch to its scores on the leading principal axes, each with unit variance."""

    def __init__(self, pool: Pool, count: int | None = None) -> None:
        axes = pool.encoding.whitening.axes[:, :count]
        self.axes = axes * inverse_spread(pool.rows.scaled @ axes, floor=1e-2)

    def __call__(self, batch: Batch) -> np.ndarray:
        return np.clip(batch.scaled @ self.axes, -_CLIP, _CLIP)


class _Moments(View):
    """The mean and the spread along the principal axes."""

    def __init__(self, pool: Pool) -> None:
        self.standard = _AxisScores(pool)
        squares = self.standard(pool.rows)[:, :_LEADING_AXES] ** 2
        self.factors, count = inverse_spread(squares), self.standard.axes.shape[1]
        place = np.arange(count + len(self.factors))
        self.families = (
            Family("mean on the leading axes", 1.0 * (place < min(_LEADING_AXES, count)), 1.4),
            Family("mean on all axes", 1.0 * (place < count), 1.4),
            Family("spread on the axes", 1.0 * (place >= count), 1.0),
        )

    def sums(self, batch: Batch) -> np.ndarray:
        scores = self.standard(batch)
        return unit_sums(np.c_[scores, scores[:, :_LEADING_AXES] ** 2 * self.factors], batch.edges)[:, None]


class ItemDistribution(ColumnView):
    """The features of several views side by side in one block, so that their evidence is the column's."""

    def __init__(self, pool: Pool, column: int, weight: float) -> None:
        self.column = column
        self.views = _Moments(pool), Ladder(pool, "scaled", 2.0), DensityView(pool, "scaled")
        probe = pool.encoding(pool.values[:1])
        sums = [view.sums(probe) for view in self.views]
        self.shapes = [part.shape[1:] for part in sums]
        shapes = [view.project(part).shape[1:] for view, part in zip(self.views, sums, strict=True)]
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
        return _side_by_side([view.project(part.reshape(-1, *shape)) for view, part, shape in parts])


def _side_by_side(sums: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), 1, -1) for part in sums], axis=2, dtype=np.float64)


class Topics(Neighbourhoods):
    """Neighbourhoods among the items. Finds a topic, or a class of images, that appears or vanishes."""

    column: int

    def __init__(self, pool: Pool, n_rows: int, column: int, weight: float) -> None:
        super().__init__(pool, n_rows, _SCANNED_AXES)
        self.column, self.weight = column, weight
        # Balls around further centres are scanned too, since among texts a walk soon leaves its topic.
        r2 = self.nodes.squared_distances(self.nodes.points[-len(self.members) :])
        self.members = np.r_[self.members, least_first(r2, self.members.shape[1])]


class Links(View):
    """Products of the items' axes with those of the other columns. Finds items in the wrong rows."""

    def __init__(self, pool: Pool, spaces: dict[int, Pool], column: int, weight: float) -> None:
        self.column, self.items = column, _AxisScores(spaces[column], _LINKED_AXES)
        self.rows = _AxisScores(pool, _LINKED_OTHERS)
        self.earlier = {c: _AxisScores(space, _LINKED_OTHERS) for c, space in spaces.items() if c < column}
        items, others = self.items(pool.rows.items[column]), self._others(pool.rows)
        self.used = np.flatnonzero(others.any(axis=0))
        # The rotation puts first the directions in which the items depend most on the other columns.
        self.rotation = np.linalg.svd(items.T @ others)[0]
        place = np.arange(items.shape[1])
        self.families = tuple(
            Family(f"links on {top} axes", 1.0 * (place < top), weight / 4, weight / 4)
            for top in (2, _LINKED_AXES)
        )

    def _others(self, batch: Batch) -> np.ndarray:
        return np.hstack([self.rows(batch), *(axes(batch.items[c]) for c, axes in self.earlier.items())])

    def sums(self, batch: Batch) -> np.ndarray:
        items, others = (
            self.items(batch.items[self.column]) @ self.rotation,
            self._others(batch)[:, self.used],
        )
        products = (others[:, :, None] * items[:, None]).reshape(len(items), -1)
        return unit_sums(products, batch.edges).reshape(-1, len(self.used), items.shape[1])


def item_views(pool: Pool, n_rows: int) -> tuple[list[ItemDistribution], list[Topics], list[Links]]:
    encodings, columns = pool.encoding.items, pool.encoding.columns
    spaces = {c: Pool(encoding, pool.values[:, c], pool.rng) for c, encoding in encodings.items()}
    ordinary = 0 if any(columns[c].kind == "image" for c in spaces) else len(columns) - len(spaces)
    contents, topics, links = [], [], []
    for c, space in spaces.items():
        weight = max(_WEIGHTS[1] / (1 + 2 * ordinary), _WEIGHTS[0]) / len(spaces)
        contents.append(ItemDistribution(space, c, weight * (1 - _SCAN_SHARE - _LINKS_SHARE)))
        topics.append(Topics(space, n_rows, c, weight * _SCAN_SHARE))
        links.append(Links(pool, spaces, c, weight * _LINKS_SHARE))
    return contents, topics, [view for view in links if len(view.used)]
