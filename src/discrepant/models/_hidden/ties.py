"""The correlations of a Gaussian copula in which some columns have ties.

A tied value is an interval of its hidden column, and is scored by the mean there. By Mehler's formula, two
columns' scores have the covariance `sum_m rho^m a_jm a_km`, where a_jm is the coefficient of the m-th Hermite
polynomial in column j's scores. Solving that for rho serves ratings, masses at zero and untied columns alike,
with or without covariates, in a few matrix products. Two ratings without covariates then take the maximum
likelihood estimate, which is the usual one, and is a little more precise where rho is large.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from .._chunks import slices
from .._em import with_ones
from .base import Hidden, made_positive, unit_diagonal
from .polychoric import polychoric
from .probit import FAR, Probit, normal_density

_TERMS = 48  # The rest of the series moves a correlation of 0.95 by less than 0.001.
_LARGEST = 0.9999
_BISECTIONS = 36
_RATING_LEVELS = 11  # as in a scale from 0 to 10
_ROWS_FOR_SLOPES = 500  # The margins' part in an influence is small, so a rough average will do.


class Ties(Hidden):
    """Take normal scores with NaN for blanks, and weights that add up to the effective number of rows."""

    def __init__(self, x: np.ndarray, tied: Sequence[int], design: np.ndarray, weights: np.ndarray) -> None:
        d = x.shape[1]
        self.n, self.design, self.shares = weights.sum(), design, weights / weights.sum()
        self.present, self.pairs = ~np.isnan(x), np.triu_indices(d, 1)
        # A rare level may be missing from a resample, which leaves its column constant.
        varies = np.fmax.reduce(x) > np.fmin.reduce(x)
        self.probits = {j: Probit.fit(x[:, j], design, weights) for j in tied if varies[j]}
        self.slopes = {j: probit.slopes for j, probit in self.probits.items() if len(probit.slopes)}
        self.untied = ~np.isin(np.arange(d), list(self.probits))
        self.reliability = np.array(
            [self.probits[j].reliability if j in self.probits else 1 for j in range(d)]
        )
        self.overlap = np.maximum(self._mean_products(self.present, self.present), 1e-300)
        self.residuals = self._residuals(x) * varies

        observed = self._mean_products(self.residuals, self.residuals) / self.overlap
        # An untied column is scaled within the rows of each pair, lest blanks blur a strong correlation.
        spread = self._mean_products(self.residuals**2, self.present) / self.overlap
        self.spread = np.where(self.untied[:, None] & (spread > 0), np.sqrt(spread), 1)
        self.covariance = observed / (self.spread * self.spread.T)
        self.rho = self._solved()
        self._by_likelihood()
        # Blanks add a little noise too, as no two pairs then rest on quite the same rows.
        noise = 1 / self.reliability - 1 + (1 - self.overlap.diagonal()) ** 2
        repaired = made_positive(self.rho, noise, self.n)
        self.repaired = repaired is not None
        self.correlation = self.rho if repaired is None else unit_diagonal(repaired)

    def least_inflation(self) -> np.ndarray:
        return super().least_inflation() / self.overlap[self.pairs]

    def _mean_products(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.T * self.shares) @ b

    def _residuals(self, x: np.ndarray) -> np.ndarray:
        """Return the scores less their means given the covariates, with 0 for blanks."""
        residuals, design = np.where(self.present, x, 0), with_ones(self.design)
        for j, probit in self.probits.items():
            residuals[:, j] = probit.residuals()
        # Even after a probit, so that batches leave nothing behind where it does not fit.
        whole = self.present.all(axis=0)
        for columns in [np.flatnonzero(whole), *np.flatnonzero(~whole)[:, None]]:
            weighted = design.T * (self.shares * self.present[:, columns].all(axis=1))
            slopes = (
                np.linalg.pinv(weighted @ design, 1e-10, hermitian=True) @ weighted @ residuals[:, columns]
            )
            residuals[:, columns] -= design @ slopes
        residuals *= self.present
        sd = np.sqrt(self.shares @ residuals**2 / self.overlap.diagonal())
        return residuals / np.where(self.untied & (sd > 0), sd, 1)

    def _series(self, rows: np.ndarray | slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For m from 1, yield a_m [column, row], and minus its derivative in each cut [threshold, row]."""
        probits, design, tied = self.probits.values(), self.design[rows], list(self.probits)
        cuts = np.vstack([np.empty((0, len(design))), *(probit.cuts(design) for probit in probits)])
        jumps = np.concatenate([[], *(np.diff(probit.scores) for probit in probits)])
        starts = np.cumsum([0, *(len(probit.thresholds) for probit in probits)])[:-1]
        before, term = np.zeros_like(cuts), jumps[:, None] * normal_density(cuts)
        for m in range(1, _TERMS + 1):
            a = np.full((len(self.untied), len(design)), float(m == 1))
            a[tied] = np.add.reduceat(term, starts) / np.sqrt(m)
            before, term = term, (cuts * term - np.sqrt(m - 1) * before) / np.sqrt(m)
            yield a, term

    def _solved(self) -> np.ndarray:
        """Return the correlations at which the series equals the scores' covariance, and keep its slope."""
        d, series = len(self.untied), np.zeros((_TERMS + 1, len(self.pairs[0])))
        if self.design.shape[1]:
            width = sum(len(probit.thresholds) for probit in self.probits.values())
            for rows in slices(len(self.shares), 32 * min(width + d, 256)):
                root = self.present[rows].T * np.sqrt(self.shares[rows])
                for m, (a, _) in enumerate(self._series(rows), 1):
                    a *= root
                    series[m] += (a @ a.T)[self.pairs]
            series /= self.overlap[self.pairs]
        else:
            for m, (a, _) in enumerate(self._series(slice(1)), 1):
                series[m] = a[self.pairs[0], 0] * a[self.pairs[1], 0]
        self.first_terms = self._square(np.maximum(series[1], 1e-300), 1)
        # This shrinks about as the prior of `polychoric` does, and leaves untied pairs alone.
        lost = 1 - np.outer(self.reliability, self.reliability)
        series[1] += (lost / np.maximum(self.n * self.overlap, 1))[self.pairs]
        rho, covariance = np.zeros(series.shape[1]), self.covariance[self.pairs]
        for halvings in range(1, _BISECTIONS):
            rho += np.sign(covariance - polyval(rho, series, tensor=False)) * _LARGEST / 2**halvings
        slope = polyval(rho, series[1:] * np.arange(1, _TERMS + 1)[:, None], tensor=False)
        self.slope = self._square(np.maximum(slope, 1 / self.n), np.inf)
        return self._square(rho, 1)

    def _square(self, values: np.ndarray, diagonal: float) -> np.ndarray:
        matrix = np.full((len(self.untied),) * 2, float(diagonal))
        matrix[self.pairs] = matrix[self.pairs[::-1]] = values
        return matrix

    def _by_likelihood(self) -> None:
        """Estimate the pairs of ratings again, and keep each cell's influence. A blank is the last level."""
        sizes = {j: len(probit.masses) for j, probit in self.probits.items() if not len(probit.slopes)}
        self.ratings = np.array([j for j, size in sizes.items() if size <= _RATING_LEVELS], int)
        if len(self.ratings) < 2:
            return
        size, (first, second) = max(sizes[j] for j in self.ratings), np.triu_indices(len(self.ratings), 1)
        self.levels = np.array([self.probits[j].levels % (size + 1) for j in self.ratings])
        ends = np.full((len(self.ratings), size + 1), FAR)
        for row, j in zip(ends, self.ratings, strict=True):
            row[: sizes[j]] = -FAR, *self.probits[j].thresholds
        self.cells, weights = np.zeros((len(first), size + 1, size + 1)), self.n * self.shares
        for part in slices(len(first), 8 * self.cells[0].size):
            a, b = first[part], second[part]
            codes = (self.levels[p] * (size + 1) + self.levels[q] for p, q in zip(a, b, strict=True))
            tables = np.array([np.bincount(cells, weights, (size + 1) ** 2) for cells in codes])
            tables = tables.reshape(-1, size + 1, size + 1)[:, :-1, :-1]
            j, k = self.ratings[a], self.ratings[b]
            rho, cells, by_first, by_second = polychoric(
                tables, ends[a], ends[b], self.rho[j, k].clip(-0.95, 0.95)
            )
            self.rho[j, k] = self.rho[k, j] = rho
            self.cells[part, :-1, :-1] = cells
            self.cells[part, :-1] += (by_first.T * self.overlap[j, k] / self.overlap[j, j]).T[:, :, None]
            self.cells[part, :, :-1] += (by_second.T * self.overlap[j, k] / self.overlap[k, k]).T[:, None]
        self.cells *= self.n

    @cached_property
    def _sensitivities(self) -> dict[int, np.ndarray]:
        """For each tied column, [parameter, column]: the derivatives of its pairs' series in its probit."""
        n, (d, q) = len(self.shares), (len(self.untied), self.design.shape[1])
        rows = np.random.default_rng(0).permutation(n)[: _ROWS_FOR_SLOPES if q else 1]
        found = {j: np.zeros((len(probit.theta), d)) for j, probit in self.probits.items()}
        ends = np.cumsum([len(probit.thresholds) for probit in self.probits.values()], dtype=int)
        design = self.design[rows].T
        for m, (a, terms) in enumerate(self._series(rows), 1):
            for j, term in zip(found, np.split(terms, ends), strict=False):
                moves = np.concatenate([-term, design * term.sum(axis=0)])
                found[j] += moves @ a.T * (self.rho[j] ** m / len(rows))
        return found

    def influence(self, rows: np.ndarray) -> np.ndarray:
        d = len(self.untied)
        psi = self._moment_influence(rows) if len(self.ratings) < max(d, 2) else np.zeros((len(rows), d, d))
        if len(self.ratings) > 1:
            first, second = np.triu_indices(len(self.ratings), 1)
            levels, j, k = self.levels[:, rows].T, self.ratings[first], self.ratings[second]
            psi[:, j, k] = psi[:, k, j] = self.cells[np.arange(len(j)), levels[:, first], levels[:, second]]
        return psi

    def _moment_influence(self, rows: np.ndarray) -> np.ndarray:
        """Each pair's influence is the sum of two halves, one for either column."""
        present, residuals = self.present[rows], self.residuals[rows]
        a, scaled = next(self._series(rows))[0].T * present, residuals[:, :, None] / self.spread
        half = scaled * scaled.transpose(0, 2, 1)
        # A row's expected product varies with its covariates about as the first term of its series does.
        half -= a[:, :, None] * a[:, None] * (self.covariance / self.first_terms)
        excess = (scaled[:, self.untied] ** 2 - 1) * present[:, self.untied, None] * present[:, None]
        half[:, self.untied] -= excess * self.covariance[self.untied]
        half /= 2 * self.overlap
        for j, sensitivity in self._sensitivities.items():
            half[:, j] -= self.n * self.probits[j].influence(rows) @ sensitivity
        return (half + half.transpose(0, 2, 1)) / self.slope
