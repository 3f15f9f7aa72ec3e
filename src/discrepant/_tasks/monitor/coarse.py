"""Numbers without the last digits, which tell one row from another but say nothing of a column."""

import numpy as np

from ..._checks.kinds.stuck import sentinels
from ..._table.table import Column

_SENTINELS = sentinels(Column("", "number"))
FILL_VALUES = _SENTINELS[np.abs(_SENTINELS) >= 99]  # Smaller ones, such as 0 and -1, are often real.
_CELLS = 100  # at least, across the middle half of a column
_LONG = 1e5  # A whole number of six digits or more may be an identifier.


def _rounded(values: np.ndarray, spread: np.ndarray | float, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Round each value to a power of ten that is small beside both it and `spread`. Return the powers too."""
    with np.errstate(all="ignore"):
        step = np.minimum(np.where(spread > 0, spread, np.inf) / _CELLS, np.abs(values) / 10)
        exponent = np.maximum(np.floor(np.log10(step)), 0 if whole else -np.inf)
        # 10 is exact and 0.1 is not, so each is applied in the way that gives the nearest float.
        up, down = 10 ** np.maximum(exponent, 0), 10 ** np.maximum(-exponent, 0)
        rounded = np.round(values * down / up) * up / down
    usable = np.isfinite(rounded)
    return np.where(usable, rounded, values), np.where(usable, up / down, 0)


def long_integers_rounded(values: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """Round those of a column's quantiles that could be someone's identifier."""
    is_long = (np.abs(values) >= _LONG) & (values == np.floor(values)) & (spread > 0)
    if not is_long.any():
        return values
    return np.where(is_long & ~np.isin(values, FILL_VALUES), _rounded(values, spread, whole=True)[0], values)


def middle_half(ordered: np.ndarray) -> float:
    """Return the range of the middle half of sorted values."""
    finite = ordered[np.isfinite(ordered)]
    return float(finite[3 * len(finite) // 4]) - float(finite[len(finite) // 4]) if len(finite) else 0.0


def blurred(values: np.ndarray, fewest: int) -> tuple[np.ndarray, np.ndarray]:
    """Move the values that fewer than `fewest` rows hold. Return all the values, and which are so rare.

    Those that round alike are spaced evenly, so they keep their order and their repeats but only their number
    is known. Noise would not do, since a state holds its seed.
    """
    distinct, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    rare = (counts < fewest) & np.isfinite(distinct)
    whole = not (distinct > np.floor(distinct)).any()
    centres, steps = _rounded(distinct[rare], middle_half(distinct), whole)
    first, stop = centres.searchsorted(centres), centres.searchsorted(centres, "right")
    offsets = (np.arange(len(centres)) - (first + stop) // 2) * steps / (stop - first)
    distinct[rare] = centres + (np.floor(offsets) if whole else offsets)
    return distinct[place], rare[place]
