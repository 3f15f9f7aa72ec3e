"""A column of many categories, level by level. The column view gives a feature only to the commonest."""

import numpy as np

from .._engine.jit import compiled
from .base import ColumnView, Family, Pool
from .columns import OWN_FEATURES
from .encoding import Batch

# Features for all such columns together, and for one. Further levels share them, with random signs.
_ALL_SLOTS = 2**15
_SLOTS = 2**6, 2**13  # at least, at most
# Shared by all such columns. It is that of the column view's fine shape, which it takes over.
_WEIGHT = 1.2


@compiled
def _add_levels(
    codes: np.ndarray, slots: np.ndarray, heights: np.ndarray, size: int, edges: np.ndarray
) -> np.ndarray:
    out = np.zeros((len(edges) - 1, 1, size))
    for u in range(len(out)):
        for i in range(edges[u], edges[u + 1]):
            if not np.isnan(codes[i]):
                # A streamed file can hold levels that have no name, and codes beyond those that have.
                code, named = int(codes[i]), len(slots) - size
                entry = code if code < named else named + code % size
                out[u, 0, slots[entry]] += heights[entry]
    return out


class LevelView(ColumnView):
    """Pearson's chi-square, as a kernel: each level's indicator over the root of its share."""

    def __init__(self, pool: Pool, column: int, n_columns: int) -> None:
        self.column, codes = column, pool.values[:, column]
        n_levels = len(pool.encoding.columns[column].levels)
        counts = np.bincount(codes[codes < n_levels].astype(np.int64), minlength=n_levels)
        self.size = min(n_levels, int(np.clip(_ALL_SLOTS // n_columns, *_SLOTS)))
        place = np.argsort(np.argsort(-counts, kind="stable"))
        self.slots = np.r_[place % self.size, np.arange(self.size)]
        shares = np.r_[np.maximum(counts, 1), np.ones(self.size)] / len(codes)
        sharing = np.bincount(self.slots[:n_levels])[self.slots]
        self.heights = pool.rng.choice([-1, 1], len(shares)) / np.sqrt(shares * sharing)
        self.families = (Family("levels", np.ones(self.size), _WEIGHT / n_columns),)

    def sums(self, batch: Batch) -> np.ndarray:
        codes = np.ascontiguousarray(batch.values[:, self.column])
        return _add_levels(codes, self.slots, self.heights, self.size, batch.edges)


def level_views(pool: Pool) -> tuple[LevelView, ...]:
    many = [c for c, column in enumerate(pool.encoding.columns) if len(column.levels) > OWN_FEATURES]
    return tuple(LevelView(pool, c, len(many)) for c in many)
