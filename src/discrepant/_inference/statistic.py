"""The MMD statistic, from sums of a kernel. Every test and every source of sums comes through here."""

from typing import NamedTuple

import numpy as np

from .._engine.features import feature_forms
from .._engine.forms import quadratic_forms
from .._engine.tiles import Tiles
from .._engine.workers import Workers
from .units import Units

_ROUND_OFF = 256 * np.finfo(np.float64).eps


class Statistics(NamedTuple):
    values: np.ndarray  # [kernel, 1 + resample]
    tolerance: np.ndarray  # [kernel]: values this close differ by round-off alone

    def plus(self, other: "Statistics") -> "Statistics":
        return Statistics(self.values + other.values, self.tolerance + other.tolerance)


class Labelling(NamedTuple):
    labels: np.ndarray  # [unit, 1 + resample]: 1 for the sample that has m rows
    m: np.ndarray
    n: np.ndarray


def mmd_from_sums(
    within: np.ndarray,
    touching: np.ndarray,
    total: np.ndarray,
    m: np.ndarray,
    n: np.ndarray,
    biased: bool = False,
) -> Statistics:
    """Return MMD^2 from a'Ga, a'G1 and 1'G1, where a marks the units of the sample with m rows."""
    pairs_m, pairs_n = (m * m, n * n) if biased else (m * (m - 1), n * (n - 1))
    terms = within / pairs_m, (total - 2 * touching + within) / pairs_n, -2 * (touching - within) / (m * n)
    size = np.sum([np.maximum(term.max(axis=-1), -term.min(axis=-1)) for term in terms], axis=0)
    return Statistics(terms[0] + terms[1] + terms[2], _ROUND_OFF * size)


def smaller_side(labels: np.ndarray, sizes: np.ndarray) -> Labelling:
    """Return labels that mark the smaller sample, and both samples' rows under each labelling.

    The other sample's sum is found by subtraction, which would lose its digits if it were the small one.
    """
    if 2 * (sizes @ labels[:, 0]) > sizes.sum():
        labels = 1 - labels
    m = np.einsum("u,ub->b", sizes.astype(np.float64), labels)
    return Labelling(labels, m, sizes.sum() - m)


def resampled_mmd(tiles: Tiles, units: Units, workers: Workers) -> Statistics:
    """Return the unbiased MMD^2 of each kernel in `tiles`, under each labelling of the units."""
    labels, m, n = smaller_side((units.labels == 0).astype(np.int8), units.sizes)
    within, row_sums = quadratic_forms(tiles, units.offsets, labels, workers)
    touching = np.einsum("ku,ub->kb", row_sums, labels)
    return mmd_from_sums(within, touching, row_sums.sum(axis=1, keepdims=True), m, n)


def feature_mmd(
    sums: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray, labelling: Labelling
) -> Statistics:
    """Return `resampled_mmd` for feature maps, as [block, kernel, 1 + resample]. See `feature_forms`."""
    labels, m, n = labelling
    values, tolerance = mmd_from_sums(*feature_forms(sums, mixing, diagonal, labels), m, n)
    # Subtracting the diagonal cancels digits, so the tolerance grows with its size.
    return Statistics(values, tolerance + 16 * _ROUND_OFF * diagonal.sum(axis=0) / m.min() ** 2)
