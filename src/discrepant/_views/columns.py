"""Each column by itself, through its pooled ranks or its categories. Finds one column among many."""

import numpy as np

from .._engine.features import plain_unit_sums
from .._engine.jit import compiled_or
from .._engine.lanes import use_widest_vectors
from .base import Family, Pool, View, only
from .cells import CELLS, MISSING, RARE, normal_score
from .encoding import Batch

# A column's features are: location, spread, so many for its shape, ties, and missing. The shape of numbers is
# seen through cosines of their ranks, and that of categories through their indicators.
SHAPE_FEATURES = 20
_COLUMNS_AT_ONCE = 512
_SIZE = SHAPE_FEATURES + 4


def _waves(scale: float) -> np.ndarray:
    """Return the mixing of the shape features, whose weights fade beyond the first `scale` of them."""
    return np.r_[0, 0, np.exp(-((np.arange(SHAPE_FEATURES) / scale) ** 2)), 0, 0]


def _number_features(ranks: np.ndarray, tied: np.ndarray) -> np.ndarray:
    ranks = ranks[:, :, None].astype(np.float32)
    z = normal_score(ranks)
    waves = np.cos(ranks * np.arange(1, SHAPE_FEATURES + 1, dtype=np.float32) * np.pi)
    # Location adds plain ranks, which suit heavy tails, to normal scores, which suit light ones.
    return np.concatenate([z + 12**0.5 * (ranks - 0.5), z * z, waves, tied[:, :, None], 0 * z], axis=2)


def _category_features(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return [cell, feature]. Location is rarity, spread marks the commonest level, and ties the rare."""
    features = np.zeros((CELLS, _SIZE))
    features[:, 0] = -np.log(np.maximum(shares, 1e-6))
    features[RARE, 0] = features[:RARE][shares[:RARE] > 0, 0].max(initial=0) + 1
    features[0, 1] = features[RARE, -2] = 1
    # Categories that share a feature have random signs, which keeps the mean of the chi-square.
    common = np.flatnonzero(shares[:RARE])
    features[common, 2 + common % SHAPE_FEATURES] = rng.choice([-1, 1], len(common)) / np.sqrt(shares[common])
    return features


def _places(cells: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return [row, column]: where each cell's features lie in `table`, with its first two axes as one."""
    kept = table.shape[1]
    return cells + (cells >= RARE) * (kept - CELLS) + kept * np.arange(len(table))


def _plain_add_features(cells: np.ndarray, table: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return plain_unit_sums(table.reshape(-1, _SIZE).take(_places(cells, table), axis=0), edges)


@compiled_or(_plain_add_features)
def _add_features(cells: np.ndarray, table: np.ndarray, edges: np.ndarray) -> np.ndarray:
    use_widest_vectors()
    out = np.zeros((len(edges) - 1, cells.shape[1], _SIZE))
    counts = np.zeros(CELLS, np.int64)
    for u in range(len(out)):
        rows = cells[edges[u] : edges[u + 1]]
        counted = len(rows) > CELLS  # A long unit adds each cell's features once, times its count.
        for c in range(cells.shape[1]):
            if counted:
                counts[:] = 0
                for i in range(len(rows)):
                    counts[rows[i, c]] += 1
            for i in range(CELLS if counted else len(rows)):
                cell, count = (i, counts[i]) if counted else (np.int64(rows[i, c]), 1)
                if count:
                    place = np.uint64(cell - CELLS + table.shape[1] if cell >= RARE else cell)
                    for f in range(table.shape[2]):
                        out[u, c, f] += count * table[c, place, f]
    return out


class Marginals(View):
    names_blocks = True
    broad_mixing = only(0, _SIZE) + _waves(4) + only(-1, _SIZE)  # location, coarse shape and missing
    families = (
        Family("location", only(0, _SIZE), 2, 1.2),
        Family("spread", only(1, _SIZE), 0.7, 0.3),
        Family("coarse shape", _waves(4), 0.6, 0.3),
        Family("fine shape", _waves(12), 1.2, 0.1),
        Family("ties", only(-2, _SIZE), 0.8),
        Family("missing", only(-1, _SIZE), 0.8, 0.1),
    )

    def __init__(self, pool: Pool) -> None:
        cells = pool.encoding.cells
        # Dropping unused cells saves memory on wide tables. RARE and MISSING are then found from the end.
        used = min(np.count_nonzero(~np.isnan(cells.edges), axis=1).max() + 1, RARE)
        kept = np.r_[np.arange(RARE if cells.categorical.any() else used), RARE, MISSING]
        ranks, self.table = cells.ranks(), np.empty((len(cells.shares), len(kept), _SIZE), np.float32)
        for start in range(0, len(ranks), _COLUMNS_AT_ONCE):
            run = slice(start, start + _COLUMNS_AT_ONCE)
            features = _number_features(ranks[run], cells.tied[run]).astype(np.float64)
            for c in np.flatnonzero(cells.categorical[run]):
                features[c] = _category_features(cells.shares[start + c], pool.rng)
            self.table[run] = cells.standardised(features, run)[:, kept]
        # Missing values and rare categories count even if the pool happens to hold none.
        missing = np.clip(cells.shares[:, MISSING], 1e-4, 1 - 1e-4)
        self.table[:, MISSING - CELLS, -1] = (missing * (1 - missing)) ** -0.5
        self.table[cells.categorical & (cells.shares[:, RARE] == 0), RARE - CELLS, -2] = 100

    @classmethod
    def aspects(cls, observed: np.ndarray) -> list[dict[str, float]]:
        """Turn surprises [column, family] into one dictionary for each column, by the family's name."""
        names = [family.name for family in cls.families]
        return [dict(zip(names, row, strict=True)) for row in observed.tolist()]

    def sums(self, batch: Batch) -> np.ndarray:
        return _add_features(batch.cells, self.table, batch.edges)

    def row_features(self, batch: Batch, blocks: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.table.take((_SIZE * _places(batch.cells, self.table)).take(blocks, axis=1) + features)
