"""A centre and a scale for each column, which a few wild values do not move."""

import numpy as np

# A column's typical distance from its median is the one that this share of its other values exceed.
_TAIL = 0.1
# Values count as no further out than this many typical distances.
_CLIP = 3
# A mostly constant column keeps this share of its typical distance, so its few other values do not tower.
_LEAST_SCALE = 0.25


def centre_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Medians, and standard deviations with the tails pulled in. Values that are not finite are skipped."""
    return centre_and_scale_sorted(np.sort(np.ascontiguousarray(rows.T, dtype=np.float64), axis=1))


def centre_and_scale_sorted(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same from sorted columns [column, row]."""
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
