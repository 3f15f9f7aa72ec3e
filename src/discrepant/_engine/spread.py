"""A centre and a scale for each column, which a few wild values do not move."""

import numpy as np


def centre_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Medians, and standard deviations once each tail's last 1% is pulled in. A constant column gets 1."""
    ranked = np.sort(rows, axis=0).astype(np.float64, copy=False)
    centre, cut = ranked[len(rows) // 2].copy(), max(len(rows) // 100, int(len(rows) > 9))
    # A column that is nearly constant has nothing but its tails.
    cuts = np.where(ranked[cut] < ranked[-1 - cut], cut, 0)
    columns = np.arange(rows.shape[1])
    ranked = ranked.clip(ranked[cuts, columns], ranked[-1 - cuts, columns]) - centre
    reach = np.maximum(-ranked[0], ranked[-1])  # Dividing by it keeps the squares within range.
    scale = reach * (ranked / np.where(reach > 0, reach, 1)).std(axis=0)
    return centre, np.where(scale > 0, scale, 1.0)
