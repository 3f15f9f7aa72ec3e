"""The features of rows through which a change is sought. They are fitted without regard to the order."""

import numpy as np

from ..._engine.axes import leading_axes
from ..._table.table import Column
from ..._views.cells import look_up
from ..._views.encoding import Batch, Encoding

_POOL_ROWS = 2048
_WAVES = 2, 3, 4  # half cycles over a column's ranks. One would repeat its score.
_ITEM_AXES = 32
_MOST_MULTIPLIED = 12
_FOURIER = 64
_MOST_AXES = 96  # of one view
_RIDGE = 0.1  # of a view's mean variance


class Features:
    """Four views of the rows: each column's level, each column's shape, products, and Fourier features."""

    def __init__(self, columns: tuple[Column, ...], values: np.ndarray, rng: np.random.Generator) -> None:
        pooled = values[rng.choice(len(values), min(len(values), _POOL_ROWS), replace=False)]
        self.encoding = Encoding(columns, pooled, rng)
        cells, batch = self.encoding.cells, self.encoding(pooled)
        waves = cells.standardised(np.cos(np.pi * cells.ranks()[:, :, None] * _WAVES)).clip(-4, 4)
        self.waves = np.ascontiguousarray(waves.transpose(0, 2, 1)).reshape(-1, waves.shape[1])
        self.sources = np.arange(len(columns)).repeat(len(_WAVES))
        levels = self._levels(batch)
        self.centre = levels.mean(axis=0)
        self.axes = whitening(levels - self.centre, rng)[:, :_MOST_MULTIPLIED]
        spread = np.sqrt(np.square(levels - self.centre).sum(axis=1).mean()) + 1e-6
        scales = np.resize([1, 2], _FOURIER) / spread
        self.frequencies = (rng.normal(size=(len(self.centre), _FOURIER)) * scales).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, _FOURIER).astype(np.float32)

    def _levels(self, batch: Batch) -> np.ndarray:
        """Return the scores of numbers, and the coordinates of categories, blanks and items."""
        encoding = self.encoding
        numbers = batch.scores[:, ~encoding.cells.categorical[encoding.scores.sources]]
        # Marks are doubled, which gives the commonest the variance of a score.
        marks = 2 * batch.scaled[:, len(encoding.numbers) :]
        items = (item.scaled[:, :_ITEM_AXES].clip(-4, 4) for item in batch.items.values())
        return np.hstack([numbers, marks, *items], dtype=np.float32)

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        """Return each view as [row, feature]."""
        batch = self.encoding(values)
        levels = self._levels(batch) - self.centre
        leading = (levels @ self.axes).clip(-3, 3)
        first, second = np.triu_indices(leading.shape[1])
        return [
            levels,
            look_up(batch.cells, self.sources, self.waves),
            leading[:, first] * leading[:, second],
            np.cos(levels @ self.frequencies + self.phases),
        ]


def whitening(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return [feature, axis]: the leading principal axes, each scaled toward unit variance by a ridge."""
    n, width = centred.shape
    if not width or not centred.any():
        return np.zeros((width, 0), np.float32)
    axes, squares = leading_axes(centred, min(width, _MOST_AXES), rng)
    variances = np.maximum(squares, 0) / n
    # The ridge grows where there are few rows for each feature, and an axis's variance is mostly chance.
    ridge = (_RIDGE + width / n) * np.square(centred).mean() + 1e-6
    return (axes / np.sqrt(variances + ridge))[:, variances > ridge / 50].astype(np.float32)
