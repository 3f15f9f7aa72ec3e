"""Typed columns as the numbers that views work on. Fitted on shuffled pooled rows, never on labels."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from .._engine.jit import compiled
from .._engine.landmarks import Kernels, Landmarks
from .._engine.spread import centre_and_scale_sorted
from .._table.items.known import Items, item_columns, knowing
from .._table.table import Column, Field
from .cells import CELLS, MISSING, RARE, RankCells, look_up, normal_score

# In standard deviations. One wild value must not set the scale of every distance.
_CLIP = 6.0
# A column with more categories gets this many random coordinates, which keep its distances on average.
_CATEGORY_DIMENSIONS = 16
# The commonest categories of a column that may be named in a pair.
_CATEGORY_SCORES = 4
# Added to each variance before whitening, so that an axis of pure round-off is not stretched.
_RIDGE = 0.01
# Wider points are whitened along their leading axes only, which keeps the cost linear.
_FULL_RANK, _LOW_RANK = 256, 64
_WHITENING_ROWS = 4096
# Items are about 1 apart, unless they are all the same but for round-off.
_LEAST_SPREAD = 1e-3

Space = Literal["scaled", "whitened"]


@dataclass(frozen=True)
class Batch:
    """Some rows, sorted by unit, in every form that a view may want."""

    edges: np.ndarray  # unit u holds rows edges[u] to edges[u + 1]
    values: np.ndarray  # [row, column], as in the table
    cells: np.ndarray  # [row, column]
    scaled: np.ndarray  # a point for each row, centred, with every column on one scale
    whitened: np.ndarray  # the same with the pooled correlations removed
    scores: np.ndarray  # normal scores of the numbers, and indicators of the common categories
    items: dict[int, "Batch"] = field(
        default_factory=dict
    )  # by column, the same rows in the space of its items
    _kernels: dict[Space, Kernels] = field(default_factory=dict, init=False)

    def points(self, space: Space) -> np.ndarray:
        return self.scaled if space == "scaled" else self.whitened

    def kernels(self, space: Space, landmarks: Landmarks) -> Kernels:
        """The kernels to the pool's landmarks in this space, computed once for all the views."""
        if space not in self._kernels:
            self._kernels[space] = landmarks.kernels(self.points(space), self.edges)
        return self._kernels[space]

    def by_row(self) -> "Batch":
        """The same with each row a unit."""
        items = {c: batch.by_row() for c, batch in self.items.items()}
        return replace(self, edges=np.arange(len(self.values) + 1), items=items)


@compiled
def _scale(
    values: np.ndarray, sources: np.ndarray, centres: np.ndarray, spreads: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        for v in range(len(sources)):
            z = (values[i, sources[v]] - centres[v]) / spreads[v]
            out[i, v] = 0.0 if np.isnan(z) else min(max(z, -_CLIP), _CLIP)


class _Lookup:
    """Variables that are functions of one column's cell."""

    def __init__(self, parts: list[tuple[int, np.ndarray]]) -> None:
        self.sources = np.array([column for column, table in parts for _ in table], np.int64)
        self.table = np.concatenate([np.empty((0, CELLS)), *(table for _, table in parts)], dtype=np.float32)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return look_up(cells, self.sources, self.table)


def _embedding(cells: RankCells, rng: np.random.Generator) -> _Lookup:
    """Coordinates that set two categories, or a value and a missing one, as far apart as two numbers."""
    parts, one_hot = [], np.eye(CELLS)
    for c in np.flatnonzero(cells.categorical | (cells.shares[:, MISSING] > 0)).tolist():
        used = np.flatnonzero(cells.shares[c])
        if not cells.categorical[c]:
            parts.append((c, 2**0.5 * one_hot[[MISSING]]))
        elif len(used) <= _CATEGORY_DIMENSIONS:
            parts.append((c, one_hot[used]))
        else:
            parts.append((c, rng.choice([-1, 1], (_CATEGORY_DIMENSIONS, CELLS)) / _CATEGORY_DIMENSIONS**0.5))
    return _Lookup(parts)


def _scores(cells: RankCells) -> _Lookup:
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
    return _Lookup(parts)


class Whitening:
    """Shrinks each principal axis to one size. On wide data only the leading axes, to stay linear in cost."""

    def __init__(self, centred: np.ndarray, rng: np.random.Generator) -> None:
        count, width = centred.shape
        if width <= _FULL_RANK:
            basis = np.eye(width, dtype=np.float32)
        else:
            basis = rng.standard_normal((width, _LOW_RANK), np.float32)
            for _ in range(2):
                basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        projected = (centred @ basis).astype(np.float64)
        variances, rotation = np.linalg.eigh(projected.T @ projected / count)
        variances = np.maximum(variances[::-1], 0)
        self.axes = (basis @ rotation[:, ::-1]).astype(np.float32)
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
    """Call it on rows of a `Table` to get a `Batch`."""

    def __init__(self, columns: tuple[Column, ...], pooled: np.ndarray, rng: np.random.Generator) -> None:
        ordered = np.sort(np.ascontiguousarray(pooled.T), axis=1)
        self.columns, self.cells = columns, RankCells(columns, pooled, ordered)
        self.numbers = np.flatnonzero(~self.cells.categorical)
        self.centres, self.spreads = centre_and_scale_sorted(ordered[self.numbers])
        self.spreads[np.isin(self.numbers, self.cells.sized)] = np.inf  # Items have a space of their own.
        self.items = {
            c: ItemEncoding(own.items, pooled[:, c], rng) for c, own in item_columns(columns).items()
        }
        self.embedding, self.scores = _embedding(self.cells, rng), _scores(self.cells)
        some = pooled[:_WHITENING_ROWS]
        points = self._scaled(some, self.cells(some))
        self.mean = points.mean(axis=0)
        self.whitening = Whitening(points - self.mean, rng)

    def _scaled(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        out = np.empty((len(values), len(self.numbers) + len(self.embedding.sources)), np.float32)
        _scale(values, self.numbers, self.centres, self.spreads, out)
        out[:, len(self.numbers) :] = self.embedding(cells)
        return out

    def __call__(self, values: np.ndarray, edges: np.ndarray | None = None) -> Batch:
        """Without `edges`, all the rows are one unit."""
        cells = self.cells(values)
        scaled = self._scaled(values, cells)
        scaled -= self.mean
        edges = np.array([0, len(values)]) if edges is None else edges
        items = {c: encoding(values[:, c], edges) for c, encoding in self.items.items()}
        return Batch(edges, values, cells, scaled, self.whitening.apply(scaled), self.scores(cells), items)

    def knowing(self, fields: Sequence[Field]) -> "Encoding":
        """The same for rows that were read later, and may hold further items."""
        known = copy.copy(self)
        known.items = {c: copy.copy(encoding) for c, encoding in self.items.items()}
        for c, column in item_columns(knowing(self.columns, fields)).items():
            known.items[c].points = column.items
        return known


class ItemEncoding(Encoding):
    """Call it on one column's values to get a `Batch` of its items' points, with a mean variance of 1."""

    def __init__(self, items: Items, pooled: np.ndarray, rng: np.random.Generator) -> None:
        self.points, some = items, items(pooled[:_WHITENING_ROWS])
        self.mean = some.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.factor = np.float32(1 / max(np.sqrt(np.square(some - self.mean).mean()), _LEAST_SPREAD))
        self.whitening = Whitening((some - self.mean) * self.factor, rng)

    def __call__(self, values: np.ndarray, edges: np.ndarray | None = None) -> Batch:
        scaled, none = (self.points(values) - self.mean) * self.factor, np.empty((len(values), 0))
        edges = np.array([0, len(values)]) if edges is None else edges
        return Batch(edges, values, none, scaled, self.whitening.apply(scaled), none)
