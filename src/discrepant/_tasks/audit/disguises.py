"""Undoing what hides a copy in a whole column: rounding, another scale, or values that were replaced."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._engine.spread import centre_and_scale
from ..._table.show import DAY
from ..._table.table import Column

# A column is not the real one when more than this share of it lies elsewhere.
_ELSEWHERE = 0.5
# With fewer rows, neither that nor a rounding can be told from chance.
_FEWEST_ROWS = 20
_DECIMALS = range(-6, 7)
# A change is only worth undoing if it moves values by this share of their standard deviation.
_COARSE = 0.02
# Relative. A rounded value may have been through float32.
_ROUND_OFF = 2e-7


class Undisguised(NamedTuple):
    kept: list[int]  # the columns that remain
    real: np.ndarray  # [row, kept column]
    synthetic: np.ndarray
    changed: list[str]  # the names of those that were changed or dropped


def undisguised(columns: Sequence[Column], real: np.ndarray, synthetic: np.ndarray) -> Undisguised | None:
    """The rows with such columns made comparable or dropped, or None if there are none to search again."""
    if len(synthetic) < _FEWEST_ROWS:
        return None
    pairs, changed = {}, []
    for c, column in enumerate(columns):
        before = real[:, c], synthetic[:, c]
        after = _comparable(column, *before)
        if after is not None:
            pairs[c] = after
        if after is None or after[0] is not before[0] or after[1] is not before[1]:
            changed.append(column.name)
    if not changed or not pairs:
        return None
    real, synthetic = (np.column_stack(side) for side in zip(*pairs.values(), strict=True))
    return Undisguised(list(pairs), real, synthetic, changed)


def by_rank(columns: Sequence[Column], rows: Undisguised) -> Undisguised | None:
    """Each synthetic number becomes the real one of its rank, which undoes any increasing change of scale.

    The ranks are those of the pool, since the training rows' own would depend on the split. None if nothing
    moves, or if there is one column, whose ranks are the same in every table.
    """
    synthetic, changed = rows.synthetic.copy(), []
    for place, c in enumerate(rows.kept):
        real, own = rows.real[:, place], synthetic[:, place]
        known = np.isfinite(own)
        x, y = real[np.isfinite(real)], own[known]
        if columns[c].kind not in ("number", "date") or min(len(x), len(y)) < _FEWEST_ROWS:
            continue
        ordered = np.sort(y)
        middle = (ordered.searchsorted(y, "left") + ordered.searchsorted(y, "right")) / (2 * len(y))
        ranked = np.sort(x)[(middle * len(x)).astype(np.int64)]
        _, (spread,) = centre_and_scale(x[:, None])
        with np.errstate(over="ignore"):
            moved = np.abs(ranked - y).mean()
        if moved > _COARSE * spread:
            own[known] = ranked
            changed.append(columns[c].name)
    if not changed or len(rows.kept) == 1:
        return None
    return rows._replace(synthetic=synthetic, changed=list(dict.fromkeys([*rows.changed, *changed])))


def _comparable(column: Column, real: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    x, y = real[np.isfinite(real)], own[np.isfinite(own)]
    if abs(len(x) / len(real) - len(y) / len(own)) > _ELSEWHERE:
        return None
    if column.kind == "category":
        return None if (~np.isin(y, x)).sum() > _ELSEWHERE * len(own) else (real, own)
    if column.kind not in ("number", "date") or min(len(x), len(y)) < _FEWEST_ROWS:
        return real, own
    if y.min() == y.max() and np.mean(x == y[0]) < _ELSEWHERE:
        return None
    (centre,), (spread,) = centre_and_scale(x[:, None])
    rounded = _rounded_like(column, real, y)
    if rounded is not None and _largest_gap(rounded[np.isfinite(rounded)], y) <= _ELSEWHERE:
        moved = np.abs(rounded[np.isfinite(real)] - x).mean()
        return (rounded if moved > _COARSE * spread else real), own
    if _largest_gap(x, y) <= _ELSEWHERE:
        return real, own
    (own_centre,), (own_spread,) = centre_and_scale(y[:, None])
    return real, centre + (own - own_centre) / own_spread * spread


def _rounded_like(column: Column, real: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """The real values at the precision of `y`, if it has one."""
    if column.origin:
        return None
    if column.kind == "date":
        return None if (y % DAY).any() else np.floor(real / DAY) * DAY
    with np.errstate(over="ignore", invalid="ignore"):
        for decimals in _DECIMALS:
            if np.allclose(y.round(decimals), y, rtol=_ROUND_OFF, atol=0):
                rounded = real.round(decimals)
                return np.where(np.isfinite(rounded), rounded, real)
    return None


def _largest_gap(x: np.ndarray, y: np.ndarray) -> float:
    """Between the two distribution functions."""
    x, y = np.sort(x), np.sort(y)
    at = np.r_[x, y]
    return float(np.abs(x.searchsorted(at, "right") / len(x) - y.searchsorted(at, "right") / len(y)).max())
