"""Every level of a column with many categories. `Marginals` has separate features for the commonest only."""

import numpy as np

from .base import ColumnView, Family, Pool
from .columns import SHAPE_FEATURES
from .encoding import Batch

# The features for all such columns together, and for one. Further levels share them, with random signs.
_ALL_SLOTS = 2**15
_SLOTS = 2**6, 2**13  # at least, at most
_WEIGHT = 1.2  # for all such columns together


class LevelView(ColumnView):
    """Pearson's chi-square as a kernel: each level's indicator, divided by the square root of its share."""

    def __init__(self, pool: Pool, column: int, n_columns: int) -> None:
        self.column, codes = column, pool.values[:, column]
        # In a streamed file, one further code stands for the levels that the first pass did not see.
        n_codes = len(pool.encoding.columns[column].levels) + 1
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=n_codes)
        self.size = min(n_codes, int(np.clip(_ALL_SLOTS // n_columns, *_SLOTS)))
        self.slots = np.argsort(np.argsort(-counts, kind="stable")) % self.size
        shares, sharing = np.maximum(counts, 1) / len(codes), np.bincount(self.slots)[self.slots]
        self.heights = pool.rng.choice([-1, 1], n_codes) / np.sqrt(shares * sharing)
        self.families = (Family("levels", np.ones(self.size), _WEIGHT / n_columns),)

    def sums(self, batch: Batch) -> np.ndarray:
        codes = np.fmax(batch.values[:, self.column], -1).astype(np.int64)
        return batch.count(self.slots[codes], self.size, self.heights[codes] * (codes >= 0))


def level_views(pool: Pool) -> tuple[LevelView, ...]:
    many = [c for c, column in enumerate(pool.encoding.columns) if len(column.levels) > SHAPE_FEATURES]
    return tuple(LevelView(pool, c, len(many)) for c in many)
