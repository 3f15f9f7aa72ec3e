"""The families that suit a table's columns."""

from typing import Any

import numpy as np

from .. import models
from ..models._base import Model
from .table import FoldedTable

_MOST_KERNEL_COLUMNS = 8
# Whole numbers with no more values than this may be codes or ratings, and are also tried as categories.
_MOST_CODES = 7
_MOST_INDICATORS = 60  # Each pair of them is a parameter.
_TURNS = {"radians": 2 * np.pi, "degrees": 360.0}
_ROUNDING = 1.001


def suitable_models(table: FoldedTable, penalty: float | str) -> list[Model[Any]]:
    """Return unfitted models, with the plainer families first."""
    x = table.values
    if table.surface == "simplex":
        return [
            models.SimplexGraph(penalty),
            models.GaussianGraph(penalty, transform="log-ratio"),
        ]
    found: list[Model[Any]] = []
    if all(column.kind != "category" for column in table.columns):
        found.append(models.GaussianGraph(penalty))
        if x.min() >= 0 and table.whole.all():
            found.append(models.CountGraph(penalty))
        if x.min() >= 0:
            kinds = ("gaussian", "sqrt", "gamma")
            found += [models.NonNegativeGraph(penalty, kind=kind) for kind in kinds]
        found += [models.TorusGraph(penalty, units=units) for units in _angle_units(table)]
        found.append(models.PairwiseMRF(penalty))
        if x.shape[1] <= _MOST_KERNEL_COLUMNS:
            found.append(models.KernelExponentialFamily())
    levels = np.array([len(np.unique(column)) for column in x.T])
    discrete = (levels == 2) | [column.kind == "category" for column in table.columns]
    if discrete.any():
        found.append(models.MixedGraph(penalty))
    codes = table.whole & (levels <= _MOST_CODES) & ~discrete
    if 0 < levels[codes].sum() <= _MOST_INDICATORS:
        names = [table.names[j] for j in np.flatnonzero(codes)]
        found.append(models.MixedGraph(penalty, categories=names))
    return found


def _angle_units(table: FoldedTable) -> list[str]:
    """The units in which the columns lie within the usual turn, and some column covers half of it."""
    low, high = table.values.min(), table.values.max()
    return [
        units
        for units, turn in _TURNS.items()
        if (high <= turn * _ROUNDING if low >= 0 else max(-low, high) <= turn / 2 * _ROUNDING)
        and np.ptp(table.values, axis=0).max() > turn / 2
        and not (units == "radians" and table.whole.any())
    ]
