"""Units: the sets of rows that are independent of each other, and that every resampling keeps whole."""

import numpy as np
from numpy.typing import ArrayLike

# A jackknife refits once for each unit, and more would hardly sharpen its t distribution.
MOST_UNITS = 100
# With fewer, a variance between units is mostly noise.
FEWEST_UNITS = 8
_MOST_LEVERAGE = 0.5  # Beyond it, one group is most of a sample, and no correction is reliable.


def merged(units: np.ndarray, most: int) -> np.ndarray:
    """Each row's label among at most `most` sets of whole units, which are of similar size."""
    sizes = np.bincount(units)
    if len(sizes) <= most:
        return units
    labels, loads = np.empty(len(sizes), int), np.zeros(most)
    for unit in np.argsort(-sizes, kind="stable"):
        labels[unit] = loads.argmin()
        loads[labels[unit]] += sizes[unit]
    return labels[units]


def members(labels: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers that have each label."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def degrees_of_freedom(labels: np.ndarray, weights: np.ndarray | None = None) -> int:
    """Return Kish's effective number of units, less one."""
    sizes = np.bincount(labels, weights).astype(np.float64)
    return max(round(sizes.sum() ** 2 / (sizes**2).sum()) - 1, 1)


def visible_shares(design: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return [unit, 1]: one less each unit's leverage. A fit follows a unit, and so hides the rest of it.

    The leverage is the unit's largest share in the second moments along any direction, as in a regression.
    Unit u holds the rows offsets[u] to offsets[u + 1].
    """
    basis, sizes, leverages = np.linalg.qr(design)[0], np.diff(offsets), np.empty((len(offsets) - 1, 1))
    for size in np.unique(sizes):
        units = basis[offsets[:-1][sizes == size, None] + np.arange(size)]
        products = units @ units.mT if size < basis.shape[1] else units.mT @ units
        leverages[sizes == size, 0] = np.linalg.eigvalsh(products).max(axis=1, initial=0)
    return 1 - np.minimum(leverages, _MOST_LEVERAGE)


def jackknife_parts(refits: ArrayLike) -> np.ndarray:
    """Return [unit, ...], whose squares add up to the variance, from the refits that leave out each unit."""
    refits = np.asarray(refits)
    return (refits - refits.mean(axis=0)) * np.sqrt(1 - 1 / len(refits))


class JackknifeSpread:
    """Accumulates the jackknife's standard error of an `estimate`, one refit at a time."""

    def __init__(self, estimate: np.ndarray) -> None:
        self.estimate, self.count = estimate, 0
        self.total, self.squares = np.zeros_like(estimate), np.zeros_like(estimate)

    def add(self, refit: np.ndarray) -> None:
        self.count += 1
        self.total += refit - self.estimate
        self.squares += (refit - self.estimate) ** 2

    def error(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.squares - self.total**2 / self.count, 0) * (1 - 1 / self.count))


def design_effects(z: np.ndarray, units: np.ndarray | None, weights: np.ndarray | None = None) -> np.ndarray:
    """Return each column's design effect: the largest over its products with the other columns.

    With `weights`, which add up to the effective number of rows, it is the effect beyond that number.
    """
    z = z - np.average(z, axis=0, weights=weights)
    weights = np.ones(len(z)) if weights is None else weights
    scaled = z * np.sqrt(weights)[:, None]
    mean, squares = scaled.T @ scaled / weights.sum(), scaled**2
    if units is None:
        count, crossed = len(z), (scaled * weights[:, None]).T @ scaled
        between = squares.T @ squares - 2 * mean * crossed + weights @ weights * mean**2
    else:
        parts = members(merged(units, MOST_UNITS))
        count = len(parts)
        between = sum((scaled[part].T @ scaled[part] - weights[part].sum() * mean) ** 2 for part in parts)
    ratios = between / np.maximum(squares.T @ z**2 - weights.sum() * mean**2, 1e-300)
    np.fill_diagonal(ratios, 0)
    return np.maximum(ratios.max(axis=1) * count / (count - 1), 1)
