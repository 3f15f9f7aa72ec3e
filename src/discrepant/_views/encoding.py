"""Typed columns as the numbers that views work on. Fitted on shuffled pooled rows, never on labels."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from .._engine.axes import leading_axes
from .._engine.jit import compiled_or
from .._engine.landmarks import Kernels, Landmarks
from .._engine.spread import centre_and_scale_sorted
from .._table.items.known import Items, item_columns, knowing
from .._table.table import Column, Field
from .cells import CELLS, MISSING, RARE, RankCells, look_up, normal_score

_CLIP = 6.0  # standard deviations; otherwise one outlier would dominate every distance
# A column with more categories gets this many random coordinates, which keep its distances on average.
_CATEGORY_DIMENSIONS = 16
# To bound memory, hundreds of such columns share this many, down to a floor for each.
_ALL_CATEGORY_DIMENSIONS, _FEWEST_DIMENSIONS = 4096, 2
# The commonest categories of a column that may be named in a pair.
_CATEGORY_SCORES = 4
# Added to each variance before whitening, so that an axis of pure round-off is not stretched.
_RIDGE = 0.01
# Wider points are whitened along their leading axes only, which keeps the cost linear.
_FULL_RANK, _LOW_RANK = 256, 64
_WHITENING_ROWS = 4096
# Items' points lie about 1 apart. A spread below this is round-off, and must not be scaled up.
_LEAST_SPREAD = 1e-3

Space = Literal["scaled", "whitened"]


@dataclass(frozen=True)
class Batch:
    """Some rows, sorted by unit, in every form that a view may want."""

    edges: np.ndarray  # unit u holds rows edges[u] to edges[u + 1]
    values: np.ndarray  # [row, column], as in the table
    cells: np.ndarray  # [row, column]
    scaled: np.ndarray  # a point for each row, centred, with every column on one scale
    whiten: Callable[[], np.ndarray]  # These two are cached, and spare a pass what none of its views wants.
    score: Callable[[], np.ndarray]
    items: dict[int, "Batch"] = field(default_factory=dict)  # by column, the points of its items
    known_kernels: dict[Space, Kernels] = field(default_factory=dict, init=False)

    @property
    def whitened(self) -> np.ndarray:
        """The same points as `scaled`, with the pooled correlations removed."""
        return self.whiten()

    @property
    def scores(self) -> np.ndarray:
        """Normal scores of the numbers, and indicators of the common categories."""
        return self.score()

    @cached_property
    def closeness(self) -> np.ndarray:
        """[space, row]: minus the squared distance from the centre."""
        return -np.array([np.einsum("ij,ij->i", points, points) for points in (self.scaled, self.whitened)])

    def points(self, space: Space) -> np.ndarray:
        return self.scaled if space == "scaled" else self.whitened

    def kernels(self, space: Space, landmarks: Landmarks) -> Kernels:
        """Return the kernels between these rows and the landmarks, computed once for all the views."""
        if space not in self.known_kernels:
            self.known_kernels[space] = landmarks.kernels(self.points(space), self.edges)
        return self.known_kernels[space]

    def count(self, slots: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Return [unit, 1, slot]: how many of a unit's rows have each of `size` slots, or their weight."""
        starts = size * np.arange(len(self.edges) - 1)
        totals = np.bincount(starts.repeat(np.diff(self.edges)) + slots, weights, len(starts) * size)
        return totals.reshape(-1, 1, size)

    def by_row(self) -> "Batch":
        """Return the same rows with each one as a unit."""
        items = {c: batch.by_row() for c, batch in self.items.items()}
        return replace(self, edges=np.arange(len(self.values) + 1), items=items)


def _plain_scale(
    values: np.ndarray, sources: np.ndarray, centres: np.ndarray, spreads: np.ndarray, out: np.ndarray
) -> None:
    z = (values.take(sources, axis=1) - centres) / spreads
    out[:, : len(sources)] = np.where(np.isnan(z), 0, z.clip(-_CLIP, _CLIP))


@compiled_or(_plain_scale)
def _scale(
    values: np.ndarray, sources: np.ndarray, centres: np.ndarray, spreads: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        for v in range(len(sources)):
            z = (values[i, np.uint64(sources[v])] - centres[v]) / spreads[v]
            out[i, v] = 0.0 if np.isnan(z) else min(max(z, -_CLIP), _CLIP)


class _CellFunctions:
    """Variables that are functions of one column's cell."""

    def __init__(self, parts: list[tuple[int, np.ndarray]]) -> None:
        self.sources = np.array([column for column, table in parts for _ in table], np.int64)
        self.table = np.concatenate([np.empty((0, CELLS)), *(table for _, table in parts)], dtype=np.float32)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return look_up(cells, self.sources, self.table)


def level_points(count: int, rng: np.random.Generator, most: int = _CATEGORY_DIMENSIONS) -> np.ndarray:
    """Return points [level, axis] at a squared distance of 2, the mean for two standard scores."""
    if count <= most:
        return np.eye(count, dtype=np.float32)
    return rng.choice([-1, 1], (count, most)).astype(np.float32) / most**0.5


def _dimensions(cells: RankCells) -> tuple[int, int]:
    """Return the most coordinates that a categorical column can be given, and the most that one needs."""
    levels = np.count_nonzero(cells.shares[cells.categorical], axis=1)
    needed = most = min(int(levels.max(initial=0)), _CATEGORY_DIMENSIONS)
    while most > _FEWEST_DIMENSIONS and np.minimum(levels, most).sum() > _ALL_CATEGORY_DIMENSIONS:
        most -= 1
    return most, needed


class _CategoryAxes:
    """The leading principal axes of all the categories' indicators.

    Few random coordinates blur what many columns have in common, such as a class that none of them names.
    These axes keep it.
    """

    def __init__(self, cells: RankCells, pooled: np.ndarray, rng: np.random.Generator) -> None:
        self.columns = np.flatnonzero(cells.categorical)
        self.seen = cells.shares[self.columns] > 0
        self.places = np.maximum(self.seen.cumsum() - 1, 0).reshape(self.seen.shape).astype(np.int32)
        self.axes = leading_axes(self._indicators(cells(pooled)), _LOW_RANK, rng)[0]

    def _indicators(self, cells: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        chosen = np.arange(len(self.columns)), cells[:, self.columns]
        starts = len(self.columns) * np.arange(len(cells) + 1)
        entries = self.seen[chosen].ravel(), self.places[chosen].ravel(), starts
        return csr_array(entries, (len(cells), self.places[-1, -1] + 1), np.float32)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return self._indicators(cells) @ self.axes


def _embedding(cells: RankCells, most: int, rng: np.random.Generator) -> _CellFunctions:
    """Return at `most` so many coordinates for each column of categories, and one for missing numbers."""
    parts, one_hot = [], np.eye(CELLS)
    for c in np.flatnonzero(cells.categorical | (cells.shares[:, MISSING] > 0)).tolist():
        if cells.categorical[c]:
            used = one_hot[cells.shares[c] > 0]
            parts.append((c, level_points(len(used), rng, most).T @ used))
        else:
            parts.append((c, 2**0.5 * one_hot[[MISSING]]))
    return _CellFunctions(parts)


def _scores(cells: RankCells) -> _CellFunctions:
    """Return the normal score of each number, and standardised indicators of the commonest categories."""
    numbers = cells.standardised(normal_score(cells.ranks())[:, :, None])[:, :, 0]
    parts = []
    for c, table in enumerate(numbers[:, None]):
        if cells.categorical[c]:
            # The last category is implied by the others.
            seen = cells.shares[c] > 0
            count = min(_CATEGORY_SCORES, max(int(seen[:MISSING].sum()) - 1, 0), int(seen[:RARE].sum()))
            table = cells.standardised(np.eye(CELLS, count)[None], np.array([c]))[0].T
        if table.any():
            parts.append((c, np.clip(table, -_CLIP, _CLIP)))
    return _CellFunctions(parts)


class Whitening:
    """Scales each principal axis to unit variance, or on wide data only the leading axes."""

    def __init__(self, centred: np.ndarray, rng: np.random.Generator) -> None:
        count, width = centred.shape
        self.axes, squares = leading_axes(centred, width if width <= _FULL_RANK else _LOW_RANK, rng)
        variances = squares / count
        # The axes that were left out share what remains of the variance, and so share one factor.
        remaining = max(np.square(centred).sum() / count - variances.sum(), 0)
        left_out = width - len(variances)
        self.rest = float((remaining / left_out + _RIDGE) ** -0.5) if left_out else 0.0
        self.changes = (((variances + _RIDGE) ** -0.5 - self.rest) * self.axes).T.astype(np.float32)
        self.matrix = None if left_out else self.axes @ self.changes

    def apply(self, centred: np.ndarray) -> np.ndarray:
        if self.matrix is not None:
            return centred @ self.matrix
        return self.rest * centred + (centred @ self.axes) @ self.changes


class Encoding:
    """Turns rows of a `Table` into a `Batch`."""

    def __init__(self, columns: tuple[Column, ...], pooled: np.ndarray, rng: np.random.Generator) -> None:
        ordered = np.array(pooled.T, order="C")
        ordered.sort(axis=1)
        self.columns, self.cells = columns, RankCells(columns, pooled, ordered)
        self.numbers = np.flatnonzero(~self.cells.categorical)
        self.centres, self.spreads = centre_and_scale_sorted(ordered[self.numbers])
        self.spreads[np.isin(self.numbers, self.cells.sized)] = np.inf  # Items get a separate space.
        with_items = item_columns(columns).items()
        self.items = {c: ItemEncoding(column.items, pooled[:, c], rng) for c, column in with_items}
        head, (most, needed) = pooled[:_WHITENING_ROWS], _dimensions(self.cells)
        self.embedding, self.scores = _embedding(self.cells, most, rng), _scores(self.cells)
        self.category_axes = _CategoryAxes(self.cells, head, rng) if most < needed else None
        points = self._scaled(head, self.cells(head))
        self.mean = points.mean(axis=0)
        self.whitening = Whitening(points - self.mean, rng)

    def _scaled(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        width = len(self.numbers) + len(self.embedding.sources)
        leading = self.category_axes(cells) if self.category_axes else np.empty((len(values), 0))
        out = np.empty((len(values), width + leading.shape[1]), np.float32)
        _scale(values, self.numbers, self.centres, self.spreads, out)
        out[:, len(self.numbers) : width], out[:, width:] = self.embedding(cells), leading
        return out

    def __call__(self, values: np.ndarray, edges: np.ndarray | None = None) -> Batch:
        """Without `edges`, all the rows are one unit."""
        cells = self.cells(values)
        scaled = self._scaled(values, cells)
        scaled -= self.mean
        edges = np.array([0, len(values)]) if edges is None else edges
        items = {c: encoding(values[:, c], edges) for c, encoding in self.items.items()}
        whiten, score = cache(lambda: self.whitening.apply(scaled)), cache(lambda: self.scores(cells))
        return Batch(edges, values, cells, scaled, whiten, score, items)

    def knowing(self, fields: Sequence[Field]) -> "Encoding":
        """Return a copy that also knows the items in `fields`, which belong to rows that were read later."""
        known = copy.copy(self)
        known.items = {c: copy.copy(encoding) for c, encoding in self.items.items()}
        for c, column in item_columns(knowing(self.columns, fields)).items():
            known.items[c].points = column.items
        return known


class ItemEncoding(Encoding):
    """Turns one column's values into a `Batch` of its items' points, with a mean variance of 1."""

    def __init__(self, items: Items, pooled: np.ndarray, rng: np.random.Generator) -> None:
        self.points, head = items, items(pooled[:_WHITENING_ROWS])
        self.mean = head.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.factor = np.float32(1 / max(np.sqrt(np.square(head - self.mean).mean()), _LEAST_SPREAD))
        self.whitening = Whitening((head - self.mean) * self.factor, rng)

    def __call__(self, values: np.ndarray, edges: np.ndarray | None = None) -> Batch:
        scaled, none = (self.points(values) - self.mean) * self.factor, np.empty((len(values), 0))
        edges = np.array([0, len(values)]) if edges is None else edges
        return Batch(edges, values, none, scaled, cache(lambda: self.whitening.apply(scaled)), lambda: none)
