"""Each value of any column as one of 128 cells: a range between pooled quantiles, or a category."""

import numpy as np

from .._engine.jit import compiled_or, compiled_or_interpreted
from .._inference.ranks import mid_ranks
from .._table.table import ITEM_KINDS, Column

CELLS = 128
MISSING = CELLS - 1
RARE = CELLS - 2  # categories seen too seldom to have a separate cell, or never seen
_FEWEST_ROWS = 3

# Chebyshev spacing puts narrow cells in the tails. Even with a second edge at every tie, they fit in CELLS.
_QUANTILES = (1 - np.cos(np.pi * np.arange(1, 63) / 63)) / 2


def normal_score(share: np.ndarray) -> np.ndarray:
    """Return Tukey's lambda approximation to the normal quantile. The level does not depend on its error."""
    return 4.91 * (share**0.14 - (1 - share) ** 0.14)


@compiled_or_interpreted
def _cut(ordered: np.ndarray, quantiles: np.ndarray, edges: np.ndarray, tied: np.ndarray) -> None:
    """Find each sorted column's cell edges. A value that many rows share gets a cell to itself."""
    for c in range(len(ordered)):
        column, n, used, stop = ordered[c], ordered.shape[1], 0, 0
        while n and np.isnan(column[n - 1]):
            n -= 1
        for quantile in quantiles:
            start = int(quantile * n)
            if start < stop or not n:
                continue
            value, stop = column[start], start
            while start and column[start - 1] == value:
                start -= 1
            while stop < n and column[stop] == value:
                stop += 1
            edges[c, used] = value
            used += 1
            if stop - start >= max(_FEWEST_ROWS, n // 100):
                tied[c, used] = True
                edges[c, used] = np.nextafter(value, np.inf)
                used += 1


def _plain_search(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    out = np.empty(values.shape, np.uint8)
    for c, column in enumerate(values.T):
        out[:, c] = edges[c].searchsorted(column, "right")
    out[np.isnan(values)] = MISSING
    return out


@compiled_or(_plain_search)
def cells_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each value's cell, by a binary search of its column's edges."""
    out = np.empty(values.shape, np.uint8)
    for i in range(len(values)):
        for c in range(values.shape[1]):
            value, cell = values[i, c], np.uint64(0)
            for step in (64, 32, 16, 8, 4, 2, 1):  # Unused edges are NaN, and so never passed.
                cell += np.uint64(step) * np.uint64(edges[c, cell + np.uint64(step - 1)] <= value)
            out[i, c] = np.uint64(MISSING) if np.isnan(value) else cell
    return out


def _plain_look_up(cells: np.ndarray, sources: np.ndarray, table: np.ndarray) -> np.ndarray:
    return table.take(cells.take(sources, axis=1) + table.shape[1] * np.arange(len(sources)))


@compiled_or(_plain_look_up)
def look_up(cells: np.ndarray, sources: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return out[i, v] = table[v, cells[i, sources[v]]]. NumPy's indexing takes six times as long."""
    out = np.empty((len(cells), len(sources)), np.float32)
    for i in range(len(cells)):
        for v in range(len(sources)):
            out[i, v] = table[v, cells[i, np.uint64(sources[v])]]
    return out


class RankCells:
    """Maps rows to cells. It is fitted to pooled rows, and numbers categories from the commonest down.

    Attributes:
        shares: [column, cell], the pooled share of rows.
        tied: [column, cell], whether the cell is one number that many rows share.
    """

    def __init__(self, columns: tuple[Column, ...], pooled: np.ndarray, ordered: np.ndarray) -> None:
        self.categorical = np.array([column.kind == "category" for column in columns])
        self.edges = np.full((len(columns), CELLS), np.nan)
        self.tied = np.zeros((len(columns), CELLS), bool)
        self.sized = [c for c, column in enumerate(columns) if column.kind in ITEM_KINDS]
        ordered[self.sized] = np.floor(ordered[self.sized])  # The whole part is the item's size.
        _cut(ordered, _QUANTILES, self.edges, self.tied)
        self.cell_of_code = {}
        for c in np.flatnonzero(self.categorical):
            codes = pooled[~np.isnan(pooled[:, c]), c].astype(np.int64)
            counts = np.bincount(codes, minlength=len(columns[c].levels) + 1)
            common = np.argsort(-counts, kind="stable")[: min(RARE, np.count_nonzero(counts >= _FEWEST_ROWS))]
            cells = np.r_[np.full(len(counts), RARE), MISSING].astype(np.uint8)
            cells[common] = np.arange(len(common))
            self.cell_of_code[int(c)] = cells
        flat = (self(pooled) + CELLS * np.arange(len(columns))).ravel()
        self.shares = np.bincount(flat, minlength=self.edges.size).reshape(self.edges.shape) / len(pooled)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        out = cells_of(values, self.edges)
        if self.sized:
            out[:, self.sized] = cells_of(np.floor(values.take(self.sized, axis=1)), self.edges[self.sized])
        for c, cells in self.cell_of_code.items():
            out[:, c] = cells.take(np.fmax(values[:, c], -1).astype(np.int64))
        return out

    def ranks(self) -> np.ndarray:
        """Return each cell's mid-rank among the values that are present, on (0, 1), as [column, cell]."""
        present = self.shares * (np.arange(CELLS) != MISSING)
        total = np.maximum(present.sum(axis=1, keepdims=True), 1e-300)
        return np.clip(mid_ranks(present) / total, 1e-5, 1 - 1e-5)

    def standardised(self, table: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Give `table` [column, cell, feature] mean 0 and variance 1, with 0 for the missing values."""
        shares = self.shares[columns, None, :MISSING]
        mean = shares @ table[:, :MISSING] / np.maximum(shares.sum(axis=2, keepdims=True), 1e-300)
        centred = table - mean
        centred[:, MISSING] = 0
        variance = shares @ centred[:, :MISSING] ** 2
        factors = np.where(variance > 1e-12, np.maximum(variance, 1e-12) ** -0.5, 0)
        return (centred * factors).astype(np.float32)
