"""Typed columns as the numbers that views work on. Fitted on shuffled pooled rows, never on labels."""

from typing import NamedTuple

import numpy as np

from .._engine.jit import compiled
from .._io.table import Column
from .cells import CELLS, MISSING, RARE, Cells, look_up, normal_score

_CLIP = 6.0
_CATEGORY_DIMENSIONS = 16
_CATEGORY_SCORES = 4
_RIDGE = 0.01
_FULL_RANK = 256
_LOW_RANK = 64
_WHITENING_ROWS = 4096


class Batch(NamedTuple):
    """Some rows in every form that a view may want."""

    cells: np.ndarray  # [row, column]
    scaled: np.ndarray  # a point for each row, with every column on one scale
    whitened: np.ndarray  # the same with the pooled correlations removed
    scores: np.ndarray  # normal scores of the numbers, and indicators of the common categories


@compiled
def _scale(
    values: np.ndarray, sources: np.ndarray, centres: np.ndarray, spreads: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        for v in range(len(sources)):
            z = (values[i, sources[v]] - centres[v]) / spreads[v]
            out[i, v] = 0.0 if np.isnan(z) else min(max(z, -_CLIP), _CLIP)


def _robust_scale(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each sorted row, and a standard deviation that a few wild values cannot inflate."""
    index, finite = np.arange(len(ordered)), np.isfinite(ordered)
    count = finite.sum(axis=1)
    centre = np.where(count > 0, ordered[index, finite.argmax(axis=1) + count // 2], 0.0)
    with np.errstate(over="ignore"):
        away = np.sort(np.where(finite, np.abs(ordered - centre[:, None]), 0.0), axis=1)
    # Among the values that differ from the median, so that a mostly constant column has a scale too.
    typical = away[index, -1 - np.count_nonzero(away, axis=1) // 10]
    typical = np.where(typical > 0, np.minimum(typical, 1e307), 1.0)[:, None]
    spread = np.sqrt(np.square(np.minimum(away, 3 * typical) / typical).sum(axis=1) / np.maximum(count, 1))
    return centre, typical[:, 0] * np.maximum(spread, 0.25)


class _Lookup:
    """Variables that are functions of one column's cell."""

    def __init__(self, parts: list[tuple[int, np.ndarray]]) -> None:
        self.sources = np.array([column for column, table in parts for _ in table], np.int64)
        self.table = np.concatenate([np.empty((0, CELLS)), *(table for _, table in parts)], dtype=np.float32)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return look_up(cells, self.sources, self.table)


def _embedding(cells: Cells, rng: np.random.Generator) -> _Lookup:
    """Coordinates that set two categories, or a value and a gap, as far apart as two typical numbers."""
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


def _scores(cells: Cells) -> _Lookup:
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

    def __init__(self, points: np.ndarray, rng: np.random.Generator) -> None:
        self.mean = points.mean(axis=0)
        centred, width = points - self.mean, points.shape[1]
        basis = np.eye(width, dtype=np.float32) if width <= _FULL_RANK else None
        if basis is None:
            basis = rng.standard_normal((width, _LOW_RANK), np.float32)
            for _ in range(2):
                basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        projected = (centred @ basis).astype(np.float64)
        variances, rotation = np.linalg.eigh(projected.T @ projected / len(points))
        variances = np.maximum(variances[::-1], 0)
        self.axes = (basis @ rotation[:, ::-1]).astype(np.float32)
        others = max(np.square(centred).sum() / len(points) - variances.sum(), 0) / max(
            width - len(variances), 1
        )
        self.rest = float((others + _RIDGE) ** -0.5) if len(variances) < width else 0.0
        self.changes = (((variances + _RIDGE) ** -0.5 - self.rest) * self.axes).T.astype(np.float32)

    def apply(self, centred: np.ndarray) -> np.ndarray:
        return self.rest * centred + (centred @ self.axes) @ self.changes


class Encoding:
    """Call it on rows of a `Table` to get a `Batch`."""

    def __init__(self, columns: tuple[Column, ...], pooled: np.ndarray, rng: np.random.Generator) -> None:
        ordered = np.sort(np.ascontiguousarray(pooled.T), axis=1)
        self.cells = Cells(columns, pooled, ordered)
        self.numbers = np.flatnonzero(~self.cells.categorical)
        self.centres, self.spreads = _robust_scale(ordered[self.numbers])
        self.embedding, self.scores = _embedding(self.cells, rng), _scores(self.cells)
        some = pooled[:_WHITENING_ROWS]
        self.whitening = Whitening(self._scaled(some, self.cells(some)), rng)

    def _scaled(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        out = np.empty((len(values), len(self.numbers) + len(self.embedding.sources)), np.float32)
        _scale(values, self.numbers, self.centres, self.spreads, out)
        out[:, len(self.numbers) :] = self.embedding(cells)
        return out

    def __call__(self, values: np.ndarray) -> Batch:
        cells = self.cells(values)
        scaled = self._scaled(values, cells)
        return Batch(cells, scaled, self.whitening.apply(scaled - self.whitening.mean), self.scores(cells))
