"""Each synthetic row's nearest real row, and how much nearer it is than the second.

A few candidates are picked among points that stand for the rows, and their distances are then worked out
column by column. Nothing here knows which real rows are training rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._engine.neighbours import nearest_points
from ..._engine.spread import centre_and_scale
from ..._engine.workers import Threads
from ..._table.items.known import ItemColumn, item_columns
from ..._table.table import ITEM_KINDS, Column
from ..._views.encoding import level_points

# Enough that a row with one wrong cell usually has its source among them.
CANDIDATES = 16
_JOB = 512  # synthetic rows
# The squared distance of two categories, or of a value and a missing one. Two numbers are as far on average.
_APART = 2.0
# In standard deviations. Values beyond the knee are compressed rather than clipped, so that outliers, the
# rows whose privacy is most at risk, stay distinct.
_KNEE, _WILDEST = 3.0, 1e6
# Added for two items that differ, since their points may be equal, as when texts differ only in numbers.
_OTHER_ITEM = 1e-4


class Nearest(NamedTuple):
    point: np.ndarray  # [row]: the nearest real row
    ratio: np.ndarray  # its distance over that of the second nearest, from 0 to 1

    @classmethod
    def among(cls, candidates: np.ndarray, squared: np.ndarray) -> "Nearest":
        order = np.argsort(squared, axis=1)[:, :2]
        first, second = np.take_along_axis(squared, order, axis=1).T
        known = (second > 0) & np.isfinite(second)
        ratio = np.sqrt(np.divide(first, second, out=np.ones(len(first)), where=known))
        return cls(np.take_along_axis(candidates, order[:, :1], axis=1)[:, 0], ratio)


class Neighbours(NamedTuple):
    whole: Nearest
    trimmed: Nearest  # with the column in which each pair of rows differs most left out

    def part(self, rows: slice) -> "Neighbours":
        return Neighbours(*(Nearest(point[rows], ratio[rows]) for point, ratio in self))


class NeighbourSearch:
    """Finds rows' nearest `real` rows, which must be distinct and in an order that ignores the split."""

    def __init__(self, columns: Sequence[Column], real: np.ndarray, rng: np.random.Generator) -> None:
        self.columns, self.rng = columns, rng
        self.numbers = [c for c, column in enumerate(columns) if column.kind in ("number", "date")]
        self.centres, self.spreads = centre_and_scale(real[:, self.numbers])
        self.with_blanks = [c for c in self.numbers if np.isnan(real[:, c]).any()]
        self.levels = {
            c: level_points(max(len(column.levels), 2) + 1, rng)
            for c, column in enumerate(columns)
            if column.kind in ("category", "boolean")
        }
        self.real = self._scaled(real)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        scaled = values.copy()
        with np.errstate(over="ignore"):
            scores = np.clip((values[:, self.numbers] - self.centres) / self.spreads, -_WILDEST, _WILDEST)
        scaled[:, self.numbers] = _KNEE * np.arcsinh(scores / _KNEE)
        return scaled

    def _points(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return points [row, axis] that lie about as far apart as the rows, and each axis' column."""
        parts = [np.nan_to_num(scaled[:, self.numbers]), _APART**0.5 * np.isnan(scaled[:, self.with_blanks])]
        wide = {c: axes[np.nan_to_num(scaled[:, c], nan=-1).astype(int)] for c, axes in self.levels.items()}
        wide |= {c: column.items(scaled[:, c]) for c, column in item_columns(self.columns).items()}
        columns = [*self.numbers, *self.with_blanks, *(c for c, part in wide.items() for _ in part.T)]
        return np.concatenate([*parts, *wide.values()], axis=1, dtype=np.float32), np.array(columns)

    def _squared(self, c: int, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Return one column's part of the squared distances from cells [row, 1] to cells [row, candidate]."""
        column, blank = self.columns[c], np.isnan(ours) | np.isnan(theirs)
        if isinstance(column, ItemColumn):
            gaps = column.items(theirs.ravel()).reshape(*theirs.shape, -1) - column.items(ours[:, 0])[:, None]
            squared = np.einsum("ijk,ijk->ij", gaps, gaps) + _OTHER_ITEM * (ours != theirs)
        elif c in self.levels or column.kind in ITEM_KINDS:
            squared = _APART * (ours != theirs)
        else:
            squared = np.square(ours - theirs)
        return np.where(blank, _APART * (np.isnan(ours) != np.isnan(theirs)), squared)

    def _job(self, job: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Neighbours:
        scaled, candidates, barred = job
        largest, rest = np.zeros(candidates.shape), np.where(candidates == barred[:, None], np.inf, 0.0)
        for c in range(len(self.columns)):
            squared = self._squared(c, scaled[:, c, None], self.real[candidates, c])
            rest += np.minimum(squared, largest)
            largest = np.maximum(squared, largest)
        return Neighbours(Nearest.among(candidates, rest + largest), Nearest.among(candidates, rest))

    def __call__(self, values: np.ndarray, threads: Threads, barred: np.ndarray) -> Neighbours:
        """`barred` holds, for each row, -1 or a real row that does not count: itself, if it is real."""
        scaled, count = self._scaled(values), min(CANDIDATES, len(self.real))
        (real, columns), (rows, _) = self._points(self.real), self._points(scaled)
        candidates = nearest_points(real, rows, columns, count, self.rng, threads)
        runs = (slice(start, start + _JOB) for start in range(0, len(values), _JOB))
        jobs = ((scaled[run], candidates[run], barred[run]) for run in runs)
        parts = list(threads.map(NeighbourSearch._job, self, jobs))
        return Neighbours(_joined([part.whole for part in parts]), _joined([part.trimmed for part in parts]))


def _joined(parts: list[Nearest]) -> Nearest:
    return Nearest(np.concatenate([p.point for p in parts]), np.concatenate([p.ratio for p in parts]))
