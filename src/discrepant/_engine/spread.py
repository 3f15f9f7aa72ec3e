"""A centre and a scale for each column, which are robust to outliers."""

import numpy as np

# A column's typical distance from its median is exceeded by this share of the values that differ from it.
_TAIL = 0.1
# Values count as no further out than this many typical distances.
_CLIP = 3
# The least scale, in typical distances. It keeps the rare values of a mostly constant column moderate.
_LEAST_SCALE = 0.25


def centre_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the medians and winsorised standard deviations of the columns' finite values."""
    return centre_and_scale_sorted(np.sort(np.ascontiguousarray(rows.T, dtype=np.float64), axis=1))


def centre_and_scale_sorted(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `centre_and_scale` from sorted columns [column, row]."""
    index, finite = np.arange(len(ordered)), np.isfinite(ordered)
    count = finite.sum(axis=1)
    centre = np.where(count > 0, ordered[index, finite.argmax(axis=1) + count // 2], 0.0)
    with np.errstate(over="ignore"):
        away = np.sort(np.where(finite, np.abs(ordered - centre[:, None]), 0.0), axis=1)
    varied = np.count_nonzero(away, axis=1)
    typical = away[index, -1 - (_TAIL * varied).astype(np.int64)]
    typical = np.where(varied, np.minimum(typical, 1e307), 1.0)
    # Dividing before squaring keeps the squares within range.
    relative = np.minimum(away, _CLIP * typical[:, None]) / typical[:, None]
    spread = np.sqrt(np.square(relative).sum(axis=1) / np.maximum(count, 1))
    return centre, np.where(varied, typical * np.maximum(spread, _LEAST_SCALE), 1.0)
