"""What the covariates predict of each feature, fitted without the labels.

Within a stratum of several numbers the samples still differ in them, and so in whatever follows from them.
"""

from collections.abc import Sequence

import numpy as np

from ..._arguments import ceil_div
from ..._engine.features import unit_sums
from ..._inference.units import Units
from ..._table.table import Column
from ..._views.base import View
from ..._views.encoding import Encoding
from ..passes import single_rows

# Random cosines of the covariates, and the independent rows that each needs.
_WAVES, _ROWS_A_WAVE = 100, 8
# Their frequencies, in radians for a typical step along one covariate: smooth trends, and sharper bends.
_FREQUENCIES = (0.7, 1.6)
# Directions of the basis with less than this variance are dropped.
_WEAKEST = 1e-5
_FIT_ROWS, _FIT_VALUES = 2**13, 2**20
_MOST_LEVELS = 64
_ROWS_AT_ONCE = 2**14


class Basis:
    """Smooth functions of the covariates."""

    def __init__(
        self, columns: tuple[Column, ...], pooled: np.ndarray, n_independent: int, rng: np.random.Generator
    ) -> None:
        self.encoding = Encoding(columns, pooled, rng)
        count, width = min(_WAVES, n_independent // _ROWS_A_WAVE), self.encoding(pooled[:1]).scaled.shape[1]
        scales = np.resize(_FREQUENCIES, count) / np.sqrt(len(columns))
        self.frequencies = rng.standard_normal((width, count)) * scales
        self.phases = rng.uniform(0, 2 * np.pi, count)

    def __call__(self, covariates: np.ndarray) -> np.ndarray:
        batch = self.encoding(covariates)
        waves = np.cos(batch.scaled @ self.frequencies + self.phases) * np.sqrt(2 / max(len(self.phases), 1))
        return np.hstack([batch.scaled, batch.scores, waves])


class Regression:
    """Least squares on the basis, fitted to some `pooled` rows in which the covariates are the `columns`.

    The commonest values of the covariates at the places `factors` each have an indicator too.
    """

    def __init__(self, basis: Basis, columns: np.ndarray, pooled: np.ndarray, factors: np.ndarray) -> None:
        self.basis, self.columns = basis, columns
        self.rows = pooled[: max(min(_FIT_ROWS, _FIT_VALUES // pooled.shape[1]), 1024)]
        self.levels = {}
        for c in factors.tolist():
            values, counts = np.unique(self.rows[:, columns[c]], return_counts=True)
            self.levels[c] = values[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        functions = self._functions(self.rows[:, columns])
        self.mean = functions.mean(axis=0)
        variances, axes = np.linalg.eigh((functions - self.mean).T @ (functions - self.mean) / len(functions))
        self.axes = axes[:, variances > _WEAKEST] / np.sqrt(variances[variances > _WEAKEST])

    def _functions(self, covariates: np.ndarray) -> np.ndarray:
        indicators = [covariates[:, [c]] == levels for c, levels in self.levels.items()]
        return np.hstack([self.basis(covariates), *indicators])

    def _orthonormal(self, covariates: np.ndarray) -> np.ndarray:
        return (self._functions(covariates) - self.mean) @ self.axes

    def by_unit(self, samples: Sequence[np.ndarray], units: Units) -> np.ndarray:
        """Sum the basis of each sample's covariates to [unit, function], centred so that totals stay."""
        sums = np.zeros((len(units.sizes), self.axes.shape[1]))
        for sample, covariates in enumerate(samples):
            unit = units.locate(sample, np.arange(len(covariates)))
            order = np.argsort(unit, kind="stable")[np.count_nonzero(unit < 0) :]
            offsets = unit[order].searchsorted(np.arange(len(units.sizes) + 1))
            for start in range(0, len(order), _ROWS_AT_ONCE):
                rows = covariates[order[start : start + _ROWS_AT_ONCE]]
                sums += unit_sums(self._orthonormal(rows), np.clip(offsets - start, 0, len(rows)))
        return sums - np.outer(units.sizes, sums.sum(axis=0) / units.sizes.sum())

    def slopes(self, views: list[View], encoding: Encoding) -> dict[View, np.ndarray]:
        """Return each view's regression coefficients, as [function, block, feature]."""
        totals = dict.fromkeys(views, np.zeros(()))
        size = single_rows(self.rows.shape[1])
        for rows in np.array_split(self.rows, ceil_div(len(self.rows), size)):
            batch, functions = (
                encoding(rows).by_row(),
                self._orthonormal(rows[:, self.columns]) / len(self.rows),
            )
            for view in views:
                totals[view] = totals[view] + np.tensordot(functions, view.sums(batch), (0, 0))
        return {view: view.project(total) for view, total in totals.items()}
