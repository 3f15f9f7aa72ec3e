"""Undoes changes to a whole column that would hide a copy: rounding, another scale, or replaced values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._engine.spread import centre_and_scale
from ..._explain.distance import largest_gap
from ..._inference.ranks import centred_ranks
from ..._table.show import DAY
from ..._table.table import Column
from ..._table.tally import Pooled, Tally

# A column counts as replaced or rescaled if more than this share of it is unlike the real one.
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
    """Return the rows with such columns made comparable or dropped, or None if there is nothing to undo."""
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
    """Replace each synthetic number by the real one of its rank, which undoes any increasing function.

    The ranks are taken among all real rows, so that they do not depend on the split. Returns None if nothing
    changes, or if there is only one column, since any table would then match.
    """
    synthetic, changed = rows.synthetic.copy(), []
    for place, c in enumerate(rows.kept):
        real, cells = rows.real[:, place], synthetic[:, place]
        known = np.isfinite(cells)
        x, y = real[np.isfinite(real)], cells[known]
        if columns[c].kind not in ("number", "date") or min(len(x), len(y)) < _FEWEST_ROWS:
            continue
        ranked = np.sort(x)[((centred_ranks(y[:, None])[:, 0] + 0.5) * len(x)).astype(np.int64)]
        _, (spread,) = centre_and_scale(x[:, None])
        with np.errstate(over="ignore"):
            moved = np.abs(ranked - y).mean()
        if moved > _COARSE * spread:
            cells[known] = ranked
            changed.append(columns[c].name)
    if not changed or len(rows.kept) == 1:
        return None
    return rows._replace(synthetic=synthetic, changed=list(dict.fromkeys([*rows.changed, *changed])))


def _comparable(column: Column, real: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return both sides at one precision and scale, or None if the synthetic cells were replaced."""
    x, y = real[np.isfinite(real)], cells[np.isfinite(cells)]
    if abs(len(x) / len(real) - len(y) / len(cells)) > _ELSEWHERE:
        return None
    if column.kind == "category":
        return None if (~np.isin(y, x)).sum() > _ELSEWHERE * len(cells) else (real, cells)
    if column.kind not in ("number", "date") or min(len(x), len(y)) < _FEWEST_ROWS:
        return real, cells
    if y.min() == y.max() and np.mean(x == y[0]) < _ELSEWHERE:
        return None
    (centre,), (spread,) = centre_and_scale(x[:, None])
    rounded = _rounded_like(column, real, y)
    if rounded is not None and _overlap(rounded[np.isfinite(rounded)], y):
        moved = np.abs(rounded[np.isfinite(real)] - x).mean()
        return (rounded if moved > _COARSE * spread else real), cells
    if _overlap(x, y):
        return real, cells
    # `by_rank` would undo this too, but less precisely: it finds far fewer of a small share of copies.
    (y_centre,), (y_spread,) = centre_and_scale(y[:, None])
    return real, centre + (cells - y_centre) / y_spread * spread


def _rounded_like(column: Column, real: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return the real values at the precision of `y`, or None if `y` is not rounded."""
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


def _overlap(x: np.ndarray, y: np.ndarray) -> bool:
    return largest_gap(Pooled.of(Tally.of(x), Tally.of(y))) <= _ELSEWHERE
