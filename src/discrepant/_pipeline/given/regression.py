"""What the covariates predict of each feature, fitted without the labels.

Within a stratum of several numbers the samples still differ in them, and so in whatever follows from them.
"""

from collections.abc import Sequence

import numpy as np

from ..._arguments import ceil_div
from ..._engine.features import unit_sums
from ..._engine.workers import Threads
from ..._inference.likeness import centred_within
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


def _with_partners(cell: np.ndarray) -> np.ndarray:
    """Return an order in which each row soon meets another of its `cell`. Rows that are alone come last."""
    order, place = order_of(cell), np.arange(len(cell))
    follows = np.diff(cell[order]) == 0
    place[order[1:][follows]] = order[:-1][follows]
    return np.lexsort([place, np.bincount(cell)[cell] == 1])


class Regression:
    """Least squares on the basis and the jumps, fitted to `pooled` rows whose `columns` are the covariates.

    The commonest values of the covariates at the places `factors` each have an indicator too.

    Each `cell` of the pooled rows has its own intercept. Labels move only within cells, so a slope that was
    learnt between them would put a difference into the very features that the cells hold constant.
    """

    def __init__(
        self,
        basis: Basis,
        jumps: Jumps,
        columns: np.ndarray,
        pooled: np.ndarray,
        factors: np.ndarray,
        cell: np.ndarray,
    ) -> None:
        self.basis, self.jumps, self.columns = basis, jumps, columns
        chosen = _with_partners(cell)[: max(min(_FIT_ROWS, _FIT_VALUES // pooled.shape[1]), 1024)]
        self.rows = pooled[chosen]
        self.levels = {}
        for c in factors.tolist():
            values, counts = np.unique(self.rows[:, columns[c]], return_counts=True)
            self.levels[c] = values[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        functions = self._functions(self.rows[:, columns])
        self.mean = functions.mean(axis=0)
        functions = centred_within(functions, cell[chosen])
        self.axes = principal_axes(functions)
        self.weights = functions @ self.axes / len(functions)  # of each row's value in each slope

    def _indicators(self, covariates: np.ndarray) -> list[np.ndarray]:
        levels = [covariates[:, [c]] == values for c, values in self.levels.items()]
        return [*self.jumps.indicators(covariates), *levels]

    def _functions(self, covariates: np.ndarray) -> np.ndarray:
        return np.hstack([self.basis(covariates), *self._indicators(covariates)])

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
        slopes = self.weights.T @ np.nan_to_num(fitted)
        return wanted - (self._functions(table[:, self.columns]) - self.mean) @ self.axes @ slopes

    def slopes(self, views: list[View], encoding: Encoding) -> dict[View, np.ndarray]:
        """Return each view's regression coefficients, as [function, block, feature]."""
        totals = dict.fromkeys(views, np.zeros(()))
        parts = ceil_div(len(self.rows), single_rows(self.rows.shape[1]))
        for rows, weights in zip(*(np.array_split(a, parts) for a in (self.rows, self.weights)), strict=True):
            batch = encoding(rows).by_row()
            for view in views:
                totals[view] = totals[view] + np.tensordot(weights, view.sums(batch), (0, 0))
        return {view: view.project(total) for view, total in totals.items()}
