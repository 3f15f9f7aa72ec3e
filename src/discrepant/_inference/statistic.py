"""The MMD statistic, from sums of a kernel. Every test and every source of sums comes through here."""

from typing import NamedTuple

import numpy as np

from .._engine.forms import quadratic_forms
from .._engine.tiles import Tiles
from .._engine.workers import Workers
from .units import Units

_ROUND_OFF = 256 * np.finfo(np.float64).eps
# The share of a feature's variance that may be round-off in float32, once a projection has magnified it.
_NOISE = 1e-6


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


def labelling_of(units: Units) -> Labelling:
    """Return the labellings of units that are labelled 0 or 1, as the statistics take them."""
    return smaller_side((units.labels == 0).astype(np.int8), units.sizes)


def resampled_mmd(tiles: Tiles, units: Units, workers: Workers, error: float = 0.0) -> Statistics:
    """Return the unbiased MMD^2 of each kernel in `tiles`, under each labelling of the units.

    `error` bounds the relative errors of the kernel's values. They average out over the pairs of rows, but
    are all that varies where each row of one sample is paired with its copy.
    """
    labels, m, n = labelling_of(units)
    within, row_sums = quadratic_forms(tiles, units.offsets, labels, workers)
    touching = np.einsum("ku,ub->kb", row_sums, labels)
    values, tolerance = mmd_from_sums(within, touching, row_sums.sum(axis=1, keepdims=True), m, n)
    return Statistics(values, tolerance * (1 + error / m.min() / _ROUND_OFF))


class FeatureMMD:
    """`resampled_mmd` for feature maps, where G = FF' less its diagonal and F holds the units' sums.

    MMD^2 is linear in a'Ga, a'G1 and 1'G1. Completing the square leaves one product of F with signed
    weights, and a term that is linear in the diagonal and in the square of F's total. The product has the
    `precision`, and float32 is enough for sums that are centred.
    """

    def __init__(self, labelling: Labelling, precision: type[np.floating] = np.float32) -> None:
        labels, m, n = labelling
        # The coefficients of a'Ga, a'G1 and 1'G1, and of G[u, u], which is in the first two.
        probes = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0]])[:, :, None]
        within, touching, total, own = mmd_from_sums(probes[0], probes[1], probes[2], m, n).values
        root = np.sqrt(within)
        self.signed = (root * labels + touching / (2 * root)).astype(precision)
        self.round_off = float(256 * np.finfo(precision).eps)
        # The diagonal is the size of what cancels, both in the linear term and within a gap.
        self.of_diagonal = 16 * _ROUND_OFF / m.min() ** 2 + _NOISE * (precision == np.float32) / (m * n).min()
        # In samples of one size no labelling changes the linear term, so the first stands for all.
        some = slice(1 if (m == n).all() else None)
        of_square = total - touching**2 / (4 * within)
        self.linear = np.vstack([-own[some] * labels[:, some] - total[some], of_square[some]])

    def __call__(self, sums: np.ndarray, mixing: np.ndarray, diagonal: np.ndarray) -> Statistics:
        """Return MMD^2 as [block, kernel, 1 + resample].

        `sums` is [unit, block, feature]. Each row of `mixing` [kernel, feature] weights a block's features
        into one kernel. `diagonal` [unit, block, kernel] is subtracted from G[u, u].
        """
        n_units, n_blocks, size = sums.shape
        gaps = sums.reshape(n_units, -1).astype(self.signed.dtype).T @ self.signed
        squares = mixing.astype(gaps.dtype) @ np.square(gaps, out=gaps).reshape(n_blocks, size, -1)
        terms = np.concatenate([diagonal, [sums.sum(axis=0) ** 2 @ mixing.T]]).reshape(n_units + 1, -1)
        values = squares + (terms.T @ self.linear).reshape(n_blocks, len(mixing), -1)
        tolerance = self.round_off * squares.max(axis=2) + self.of_diagonal * diagonal.sum(axis=0)
        return Statistics(values, tolerance)
