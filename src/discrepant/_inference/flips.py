"""The statistic for rows with survey weights, which are not exchangeable and so cannot be permuted.

Each unit's weighted sum is centred at the pooled mean, and a resample flips its sign: a wild bootstrap with
the null imposed. Units that hold the same clusters in different samples form a bundle, and share a sign.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .between import Terms
from .statistic import Statistics

_SUMS_AT_ONCE = 2**18
_CONSTANT = 1e-5  # A feature that varies less than this share of its size holds only float32's round-off.
_ROUND_OFF = 1e-9
_DIFFERENCE = np.array([[1, -1], [-1, 1]])  # the square of a difference, as a quadratic form


def effective_rows(weight: np.ndarray) -> float:
    """Return how many rows of equal weight would give as precise a mean (Kish's number)."""
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


@dataclass(frozen=True)
class Flips:
    """The resamples of weighted units."""

    signs: np.ndarray  # [1 + resample, bundle], of which the first are all 1
    shares: np.ndarray  # [sample, bundle]: of the sample's weight. Those above 0 are the units, in order.
    effective: np.ndarray  # [sample]: its effective rows

    def among(self, samples: np.ndarray) -> Self:
        return replace(self, shares=self.shares[samples], effective=self.effective[samples])

    def terms(self, sums: np.ndarray, mixing: np.ndarray, each: bool = False) -> Terms:
        """Return each sample's unbiased squared distance from the pooled mean, times its effective rows.

        `sums` [unit, block, feature] come from weights that add up to 1 in each sample. See `FeatureMMD`
        for `mixing`. For two samples, every term is a multiple of the weighted MMD^2.
        """
        (count, _), (_, n_blocks, size) = self.shares.shape, sums.shape
        centred = self._centred(sums.reshape(len(sums), -1))
        same_bundle = self._squares(centred).sum(axis=1, keepdims=True)
        variances = np.einsum("sbf,sbf->sf", centred, centred)
        widening = self._widening(variances)[:, None]
        values = np.empty((n_blocks, len(mixing), count, len(self.signs)))
        step = max(_SUMS_AT_ONCE // variances.size, 1)
        for start in range(0, len(self.signs), step):
            run = slice(start, start + step)
            squares = self._squares(self.signs[run] @ centred) - same_bundle
            squares[:, int(start == 0) :] *= widening
            mixed = (squares.reshape(-1, size) @ mixing.T).reshape(count, -1, n_blocks, len(mixing))
            values[..., run] = mixed.transpose(2, 3, 0, 1) * self.effective[:, None]
        tolerance = _ROUND_OFF * (self.effective @ variances).reshape(n_blocks, size) @ np.abs(mixing).T
        tolerances, n_kept = np.repeat(tolerance[:, :, None], count, axis=2), n_blocks if each else 0
        return Terms(
            Statistics(values.sum(axis=2), tolerance),
            Statistics(values.sum(axis=0), tolerances.sum(axis=0)),
            Statistics(values[:n_kept], tolerances[:n_kept]),
        )

    def mmd(self, sums: np.ndarray) -> np.ndarray:
        """Return the weighted MMD^2 of two samples [1 + resample], from a kernel's `sums` [unit, unit]."""
        sample, bundle = np.nonzero(self.shares)
        centring = np.eye(len(sample)) - np.outer(self.shares[sample, bundle], self._parts[sample])
        factors = (self._pair_factors * _DIFFERENCE)[np.ix_(sample, sample)] * (bundle[:, None] != bundle)
        signs = self.signs[:, bundle]
        return np.einsum("bu,bu->b", signs @ (factors * (centring @ sums @ centring.T)), signs)

    @property
    def _pair_factors(self) -> np.ndarray:
        """[sample, sample]: what makes up for the pairs within a bundle, which are left out."""
        return 1 / (1 - self.shares @ self.shares.T)

    @property
    def _parts(self) -> np.ndarray:
        """Each sample's part in the pooled mean."""
        return self.effective / self.effective.sum()

    def _centred(self, sums: np.ndarray) -> np.ndarray:
        """Return [sample, bundle, feature], with zeros where a sample has no unit."""
        centred = np.zeros((*self.shares.shape, sums.shape[1]))
        centred[self.shares > 0] = sums
        centred -= self.shares[:, :, None] * (self._parts @ centred.sum(axis=1))
        centred *= np.abs(centred).sum(axis=(0, 1)) > _CONSTANT * np.abs(sums).sum(axis=0)
        return centred

    def _squares(self, means: np.ndarray) -> np.ndarray:
        """Return the square of each sample's gap to the pooled mean, for `means` [sample, any, feature]."""
        factors, parts = self._pair_factors, self._parts
        flat = means.reshape(len(means), -1)
        if len(means) == 2:  # Both gaps are multiples of the one difference.
            gap = np.einsum("sf,sf->f", flat, (factors * _DIFFERENCE) @ flat)
            return np.outer(parts[::-1] ** 2, gap).reshape(means.shape)
        with_pooled = flat * ((factors * parts) @ flat)
        squares = np.diag(factors)[:, None] * flat**2 - 2 * with_pooled + parts @ with_pooled
        return squares.reshape(means.shape)

    def _widening(self, variances: np.ndarray) -> np.ndarray:
        """Return [sample, feature]: the factor that lifts each gap's variance to the pooled estimate.

        A small sample that happens to lack a rare value shows no variance in it, so flips alone would take
        that lack for a certain difference.
        """
        loadings = np.square(np.eye(len(variances)) - self._parts)
        separate = loadings @ variances
        pooled = np.outer(loadings @ (1 / self.effective), (self._parts * self.effective) @ variances)
        return np.maximum(pooled / np.maximum(separate, 1e-300), 1)
