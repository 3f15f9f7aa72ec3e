"""One column with ties, as cuts of a hidden Gaussian that covariates may shift: an ordered probit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

# More levels are merged, evenly on the hidden scale. That loses about 0.3% of the information.
_MOST_LEVELS = 32
# Ties that hide less than this share of a column's variance, over the root of the rows, bias nothing visibly.
_NEGLIGIBLE = 0.1
FAR = 40.0  # stands for infinity on the hidden scale
_MOST_STEPS, _TOLERANCE = 50, 1e-8


def normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _thresholds(masses: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(np.cumsum(masses)[:-1] / masses.sum(), 1e-15, 1 - 1e-15))


def _level_means(masses: np.ndarray) -> np.ndarray:
    """Return the mean of a standard normal within each level."""
    return -np.diff(normal_density(_thresholds(masses)), prepend=0, append=0) * masses.sum() / masses


def _reliability(masses: np.ndarray) -> float:
    return float(_level_means(masses) ** 2 @ masses / masses.sum())


def ties_matter(counts: np.ndarray) -> bool:
    """Take how often each distinct value occurs."""
    n = counts.sum()
    return len(counts) > 1 and _reliability(np.ones(n)) - _reliability(counts) > _NEGLIGIBLE / np.sqrt(n)


@dataclass(frozen=True)
class Probit:
    """Row i has level k if `design[i] @ slopes` plus a standard normal lies between thresholds k - 1 and k.

    Attributes:
        levels: Each row's level, or -1 for a blank.
        weights: Each row's weight, or 0 for a blank.
        masses: The weight of each level.
        theta: The thresholds, and then the slopes.
    """

    levels: np.ndarray
    design: np.ndarray
    weights: np.ndarray
    masses: np.ndarray
    theta: np.ndarray

    @classmethod
    def fit(cls, column: np.ndarray, design: np.ndarray, weights: np.ndarray) -> "Probit":
        present, levels = ~np.isnan(column), np.full(len(column), -1)
        codes = np.unique(column[present], return_inverse=True)[1]
        cuts = _thresholds(np.bincount(codes, weights[present]))
        if len(cuts) >= _MOST_LEVELS:
            kept = np.unique(np.searchsorted(cuts, np.linspace(cuts[0], cuts[-1], _MOST_LEVELS - 1)))
            codes = np.searchsorted(kept, codes)
        levels[present], masses = codes, np.bincount(codes, weights[present])
        theta = np.r_[_thresholds(masses), np.zeros(design.shape[1])]
        start = cls(levels, design, weights * present, masses, theta)
        return start._maximised() if design.shape[1] else start

    @cached_property
    def scores(self) -> np.ndarray:
        return _level_means(self.masses)

    @property
    def reliability(self) -> float:
        return _reliability(self.masses)

    @property
    def thresholds(self) -> np.ndarray:
        return self.theta[: len(self.masses) - 1]

    @property
    def slopes(self) -> np.ndarray:
        return self.theta[len(self.masses) - 1 :]

    def cuts(self, design: np.ndarray) -> np.ndarray:
        """Return [threshold, row]: where each row's residual is cut."""
        return self.thresholds[:, None] - design @ self.slopes

    def residuals(self) -> np.ndarray:
        """Return each row's score, less what its covariates predict."""
        if not len(self.slopes):
            return self.scores[self.levels]
        return (
            self.scores[self.levels] - self.scores[0] - np.diff(self.scores) @ ndtr(-self.cuts(self.design))
        )

    def influence(self, rows: np.ndarray) -> np.ndarray:
        """Return [row, parameter]: how far a unit of weight on each row moves `theta`."""
        levels = self.levels[rows]
        return (self._derivatives(levels, self.design[rows])[0] * (levels >= 0)[:, None]) @ self._covariance

    def _interval(self, levels: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds [lower or upper, row] of each row's residual, and the chance between them."""
        ends = np.concatenate([[-FAR], self.thresholds, [FAR]])
        bounds = ends[np.maximum(levels, 0) + np.arange(2)[:, None]] - design @ self.slopes
        # The lower tail keeps its precision.
        below = ndtr(np.where(bounds[0] > 0, -bounds[::-1], bounds))
        return bounds, np.maximum(below[1] - below[0], 1e-300)

    def _derivatives(
        self, levels: np.ndarray, design: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's gradient of the log likelihood, and minus the Hessian if there are `weights`."""
        bounds, chance = self._interval(levels, design)
        pulls = normal_density(bounds) / chance * [[-1], [1]]
        unit = np.eye(len(self.masses) + 1)[:, 1:-1]
        moves = [np.hstack([unit[levels + side], -design]) for side in (0, 1)]
        gradients = pulls[0, :, None] * moves[0] + pulls[1, :, None] * moves[1]
        hessian = np.diag(self._ridge)
        if weights is not None:
            for factor, move in zip((1, *bounds * pulls), (gradients, *moves), strict=True):
                hessian += (move.T * (weights * factor)) @ move
        return gradients, hessian

    @cached_property
    def _ridge(self) -> np.ndarray:
        """A standard normal prior keeps a slope finite where a covariate separates the levels."""
        return (np.arange(len(self.theta)) >= len(self.thresholds)).astype(np.float64)

    @cached_property
    def _covariance(self) -> np.ndarray:
        if len(self.slopes):
            return np.linalg.inv(self._derivatives(self.levels, self.design, self.weights)[1])
        count = len(self.masses)
        return np.linalg.inv(self._derivatives(np.arange(count), np.empty((count, 0)), self.masses)[1])

    @cached_property
    def _loss(self) -> float:
        chance = self._interval(self.levels, self.design)[1]
        return float(self.slopes @ self.slopes / 2 - self.weights @ np.log(chance))

    def _maximised(self) -> "Probit":
        """Newton's method, on a concave likelihood."""
        fit = self
        for _ in range(_MOST_STEPS):
            gradients, hessian = fit._derivatives(self.levels, self.design, self.weights)
            gradient = self.weights @ gradients - self._ridge * fit.theta
            step = np.linalg.solve(hessian, gradient)
            if step @ gradient < _TOLERANCE * self.weights.sum():
                break
            while (trial := replace(fit, theta=fit.theta + step))._loss > fit._loss:
                step /= 2
            fit = trial
        return fit
