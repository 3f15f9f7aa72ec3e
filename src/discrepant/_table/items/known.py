"""The distinct items of one column, and the point that stands for each."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._engine.landmarks import Points
from ..._errors import InputError
from ..._report.text import listed
from ..table import ITEM_KINDS, Column, Field, Table
from .embedder import Embedder
from .reduction import OfModel, OfPieces, OfVectors, Reduction

# A point this close to a recurring item's, as a share of the usual distance from the centre, is set equal to
# it. Otherwise the round-off of a cast or another GPU would split one item in two, one for each sample.
_SAME = 0.01
_MOST_ANCHORS = 1024
# Points take 512 bytes each. Beyond so many, those that are cheap to make are made whenever they are needed.
_MOST_HELD = 2**18
# The leading axes on which neighbouring rows are checked for dependence.
TRACED_AXES = 8


class _Distinct(NamedTuple):
    keys: np.ndarray  # sorted
    cells: Any  # the text or the file of each, or None
    sources: Any  # what a `Reduction` takes


def _distinct(source: Field, known: np.ndarray) -> _Distinct:
    """Return the items whose keys are not `known`. Of several spellings, it keeps the first by sorting."""
    import polars as pl

    parts = [part for part in source.parts if part is not None]
    values = np.concatenate([part.values for part in parts])
    rows, cells = np.flatnonzero(~np.isnan(values) & ~np.isin(values, known)), None
    if source.column.kind != "vector":
        # A sample whose column is not text at all has only numbers or nothing.
        texts = (pl.repeat("0", len(p.values), eager=True) if p.text is None else p.text for p in parts)
        cells = pl.concat(list(texts))
        rows = rows[cells.gather(rows).arg_sort().to_numpy()]
    keys, first = np.unique(values[rows], return_index=True)
    rows = rows[first]
    cells = None if cells is None else cells.gather(rows)
    if source.column.kind == "text":
        return _Distinct(keys, cells, cells)
    matrices = [part.vectors for part in parts if part.vectors is not None]
    vectors, start = np.empty((len(rows), matrices[0].shape[1]), np.result_type(*matrices)), 0
    for matrix in matrices:
        here = np.flatnonzero((start <= rows) & (rows < start + len(matrix)))
        vectors[here] = matrix[rows[here] - start]
        start += len(matrix)
    return _Distinct(keys, cells, vectors)


@dataclass(frozen=True)
class Items:
    """Maps a column's values to the points of their items.

    Attributes:
        keys: The distinct values, sorted.
        cells: The text or the file of each as a Polars series. None for vectors.
        sources: The text or the vector of each.
        anchors: The points of items that recur.
        points: The point of each, unless they are too many to hold.
    """

    keys: np.ndarray
    cells: Any
    sources: Any
    reduction: Reduction
    anchors: np.ndarray
    points: np.ndarray | None = None

    @classmethod
    def of(
        cls, source: Field, pooled: np.ndarray, embedder: Embedder | None, rng: np.random.Generator
    ) -> Self:
        """`pooled` holds the values of rows that were drawn without regard to the labels, shuffled."""
        keys, cells, sources = _distinct(source, np.empty(0))
        distinct, first, counts = np.unique(pooled[~np.isnan(pooled)], return_index=True, return_counts=True)
        places = np.searchsorted(keys, distinct)
        fitted = sources[places[np.argsort(first)] if len(places) else np.arange(1)]
        reduction: Reduction
        if source.column.kind != "text":
            reduction = OfVectors(fitted, rng)
        else:
            reduction = OfModel(embedder, fitted, rng) if embedder else OfPieces(fitted, rng)
        recurring = places[np.lexsort((first, -counts))[: min(np.count_nonzero(counts > 1), _MOST_ANCHORS)]]
        if reduction.cheap and len(keys) > _MOST_HELD:
            return cls(keys, cells, sources, reduction, reduction(sources[recurring]))
        points = reduction(sources)
        anchors = points[recurring]
        return cls(keys, cells, sources, reduction, anchors, _snapped(points, anchors))

    def knowing(self, source: Field) -> Self:
        """Return a copy that also holds the items of these further rows."""
        more = _distinct(source, self.keys)
        if not len(more.keys):
            return self
        order, points = np.argsort(np.r_[self.keys, more.keys]), None

        def joined(known: Any, new: Any) -> Any:
            if isinstance(known, np.ndarray):
                return np.concatenate([known, new])[order]
            return None if known is None else known.clone().append(new).gather(order)

        if not self.reduction.cheap:
            points = joined(self.points, _snapped(self.reduction(more.sources), self.anchors))
        keys, cells, sources = map(joined, (self.keys, self.cells, self.sources), more)
        return replace(self, keys=keys, cells=cells, sources=sources, points=points)

    def places(self, values: np.ndarray) -> np.ndarray:
        """Return the place among the keys of each value that is not missing."""
        return np.searchsorted(self.keys, values)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return points [row, axis], about 1 from their centre. The last axis marks missing items."""
        missing = np.isnan(values)
        places = self.places(values[~missing])
        out = np.zeros((len(values), self.anchors.shape[1] + 1), np.float32)
        if self.points is not None:
            out[~missing, :-1] = self.points[places]
        else:
            out[~missing, :-1] = _snapped(self.reduction(self.sources[places]), self.anchors)
        out[:, -1] = missing
        return out

    def traces(self, values: np.ndarray) -> np.ndarray:
        """Return the points on their first `TRACED_AXES` axes, padded with zeros if there are fewer."""
        leading = self(values)[:, :TRACED_AXES]
        return np.pad(leading, ((0, 0), (0, TRACED_AXES - leading.shape[1])))


def _snapped(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    for start, r2 in Points(anchors).tiles(points) if len(anchors) else ():
        close = r2 < _SAME**2
        rows = np.flatnonzero(close.any(axis=1))
        points[start + rows] = anchors[close[rows].argmax(axis=1)]
    return points


@dataclass(frozen=True)
class ItemColumn(Column):
    """A column whose values stand for these `items`."""

    items: Items = field(kw_only=True, compare=False, repr=False)

    def show(self, value: float) -> str:
        """Return the text, or the name of an image's file."""
        if self.items.cells is None:
            return "(a vector)"
        cell = self.items.cells[int(self.items.places(np.array(value)))]
        return os.path.basename(cell) if self.kind == "image" else cell


def with_items(
    table: Table, pool: np.ndarray, embedder: Embedder | None, rng: np.random.Generator
) -> tuple[Column, ...]:
    """Return the table's columns, with an `ItemColumn` for each that holds texts, vectors or images."""
    columns = list(table.columns)
    for c, column in enumerate(columns):
        if column.kind not in ITEM_KINDS or isinstance(column, ItemColumn):
            continue
        if any(part and not np.isnan(part.values).all() for part in table.fields[c].parts):
            items = Items.of(table.fields[c], pool[:, c], embedder, rng)
            columns[c] = ItemColumn(column.name, column.kind, items=items)
    return tuple(columns)


def item_columns(columns: Sequence[Column]) -> dict[int, ItemColumn]:
    return {c: column for c, column in enumerate(columns) if isinstance(column, ItemColumn)}


def refuse_items(given: Sequence[Column]) -> None:
    if names := [column.name for column in given if column.kind in ITEM_KINDS]:
        raise InputError(
            f"{listed(names)} cannot be given: texts, vectors and images have no like rows to match. "
            "Give a category or a number that sums it up, such as a topic."
        )


def knowing(columns: tuple[Column, ...], fields: Sequence[Field]) -> tuple[Column, ...]:
    """Return the columns with the items of these further rows added."""
    more = {c: replace(col, items=col.items.knowing(fields[c])) for c, col in item_columns(columns).items()}
    return tuple(more.get(c, column) for c, column in enumerate(columns)) if more else columns


def with_item_axes(
    measure: Callable[[np.ndarray], np.ndarray], columns: Sequence[Column], values: np.ndarray
) -> np.ndarray:
    """Apply `measure` to each column. For items, return its largest value on their size and leading axes."""
    measured = measure(values)
    for c, column in item_columns(columns).items():
        measured[c] = measure(np.c_[np.floor(values[:, c]), column.items.traces(values[:, c])]).max()
    return measured
