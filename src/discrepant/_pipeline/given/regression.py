"""What the covariates predict of each feature, fitted without the labels.

Within a stratum of several numbers the samples still differ in them, and so in whatever follows from them.
"""

from collections.abc import Sequence

import numpy as np

from ..._arguments import ceil_div
from ..._engine.features import unit_sums
from ..._engine.workers import Threads
from ..._inference.ranks import centred_ranks
from ..._inference.units import Units, order_of
from ..._views.base import View
from ..._views.encoding import Encoding
from ..passes import single_rows
from .basis import Basis, principal_axes
from .jumps import Jumps

_FIT_ROWS, _FIT_VALUES = 2**13, 2**20
_MOST_LEVELS = 64
_ROWS_AT_ONCE = 2**14


class Regression:
    """Least squares on the basis and the jumps, fitted to `pooled` rows whose `columns` are the covariates.

    The commonest values of the covariates at the places `factors` each have an indicator too.
    """

    def __init__(
        self, basis: Basis, jumps: Jumps, columns: np.ndarray, pooled: np.ndarray, factors: np.ndarray
    ) -> None:
        self.basis, self.jumps, self.columns = basis, jumps, columns
        self.rows = pooled[: max(min(_FIT_ROWS, _FIT_VALUES // pooled.shape[1]), 1024)]
        self.levels = {}
        for c in factors.tolist():
            values, counts = np.unique(self.rows[:, columns[c]], return_counts=True)
            self.levels[c] = values[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        functions = self._functions(self.rows[:, columns])
        self.mean = functions.mean(axis=0)
        self.axes = principal_axes(functions - self.mean)

    def _indicators(self, covariates: np.ndarray) -> list[np.ndarray]:
        levels = [covariates[:, [c]] == values for c, values in self.levels.items()]
        return [*self.jumps.indicators(covariates), *levels]

    def _functions(self, covariates: np.ndarray) -> np.ndarray:
        return np.hstack([self.basis(covariates), *self._indicators(covariates)])

    def _orthonormal(self, covariates: np.ndarray) -> np.ndarray:
        return (self._functions(covariates) - self.mean) @ self.axes

    def by_unit(self, samples: Sequence[np.ndarray], units: Units, threads: Threads) -> np.ndarray:
        """Sum the basis of each sample's covariates to [unit, function], centred so that totals stay."""

        def add_up(_: None, job: tuple[int, int]) -> np.ndarray:
            sample, start = job
            rows = samples[sample][start : start + _ROWS_AT_ONCE]
            unit = units.locate(sample, start + np.arange(len(rows)))
            order = order_of(unit)
            rows, edges = rows[order], unit[order].searchsorted(np.arange(len(units.sizes) + 1))
            indicators = (unit_sums(marks.astype(np.float32), edges) for marks in self._indicators(rows))
            return np.hstack([self.basis.sums(rows, edges), *indicators])

        jobs = [(s, start) for s, rows in enumerate(samples) for start in range(0, len(rows), _ROWS_AT_ONCE)]
        sums = sum(threads.map(add_up, None, jobs), np.zeros(())) @ self.axes
        return sums - np.outer(units.sizes, sums.sum(axis=0) / units.sizes.sum())

    def residual_ranks(self, table: np.ndarray) -> np.ndarray:
        """Return the pooled ranks of these rows' values, less what their covariates predict."""
        ranks = centred_ranks(np.vstack([self.rows, table]))
        fitted, wanted = ranks[: len(self.rows)], ranks[len(self.rows) :]
        slopes = self._orthonormal(self.rows[:, self.columns]).T @ np.nan_to_num(fitted) / len(fitted)
        return wanted - self._orthonormal(table[:, self.columns]) @ slopes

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
