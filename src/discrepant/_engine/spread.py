"""A centre and a scale for each column, which are robust to outliers."""

import numpy as np

from .tensors import is_tensor, namespace, sorted_along

# A column's typical distance from its median is exceeded by one in so many of the values that differ from it.
_TAIL = 10
# Values count as no further out than this many typical distances.
_CLIP = 3
# The least scale, in typical distances. It keeps the rare values of a mostly constant column moderate.
_LEAST_SCALE = 0.25


def centre_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the medians and winsorised standard deviations of the columns' finite values."""
    columns = rows.T if is_tensor(rows) else np.ascontiguousarray(rows.T, dtype=np.float64)
    return centre_and_scale_sorted(sorted_along(columns, 1))


def centre_and_scale_sorted(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `centre_and_scale` from sorted columns [column, row]."""
    xp = namespace(ordered)
    index, finite = xp.arange(len(ordered), device=ordered.device), xp.isfinite(ordered)
    count, first = finite.sum(axis=1), finite.view(xp.uint8).argmax(axis=1)
    centre = xp.where(count > 0, ordered[index, first + count // 2], 0.0)
    with np.errstate(over="ignore"):
        away = sorted_along(xp.where(finite, abs(ordered - centre[:, None]), 0.0), 1)
    varied = xp.count_nonzero(away, axis=1)
    typical = xp.where(varied > 0, away[index, -1 - varied // _TAIL].clip(None, 1e307), 1.0)
    # Dividing before squaring keeps the squares within range.
    relative = xp.minimum(away, _CLIP * typical[:, None]) / typical[:, None]
    spread = xp.sqrt(xp.square(relative).sum(axis=1) / count.clip(1))
    return centre, xp.where(varied > 0, typical * spread.clip(_LEAST_SCALE), 1.0)
