"""Smooth functions of the covariates, on which both the features and the labels are regressed."""

import numpy as np

from ..._arguments import ceil_div
from ..._engine.features import unit_sums
from ..._engine.workers import Threads
from ..._table.table import Column
from ..._views.encoding import Encoding

# Cosines of the covariates, and the independent rows that each needs.
_WAVES, _ROWS_A_WAVE = 100, 8
# Their frequencies, in radians for a typical step along one covariate: smooth trends, and sharper bends.
_FREQUENCIES = (0.7, 1.6)
# Random directions seldom follow one number among many, so up to half the waves run along single numbers.
_SINGLE_FREQUENCIES = (0.8, 1.6, 2.4)
# Directions with less than this variance are dropped.
_WEAKEST = 1e-5
# The labels get few functions, since strata that followed their noise would make the p-value too small.
_ROWS_A_LABEL_FUNCTION = 50
_FIT_ROWS, _ROWS_AT_ONCE = 2**14, 2**11


def principal_axes(centred: np.ndarray) -> np.ndarray:
    """Return the matrix that makes these columns uncorrelated, each with a variance of 1."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return axes[:, variances > _WEAKEST] / np.sqrt(variances[variances > _WEAKEST])


class Basis:
    """The functions, with the simplest first."""

    def __init__(
        self, columns: tuple[Column, ...], pooled: np.ndarray, n_independent: int, rng: np.random.Generator
    ) -> None:
        self.encoding, self.n_independent = Encoding(columns, pooled, rng), n_independent
        count, width = min(_WAVES, n_independent // _ROWS_A_WAVE), self.encoding(pooled[:1]).scaled.shape[1]
        scales = np.resize(_FREQUENCIES, count) / np.sqrt(len(columns))
        self.frequencies = rng.standard_normal((width, count)) * scales
        self.phases, self.height = rng.uniform(0, 2 * np.pi, count), np.sqrt(2 / max(count, 1))
        axes = np.eye(width, len(self.encoding.numbers)).repeat(2, axis=1)  # for a cosine and a sine
        single = np.kron(_SINGLE_FREQUENCIES, axes)[:, : count // 2]
        self.frequencies[:, : single.shape[1]] = single
        self.phases[: single.shape[1]] = np.arange(single.shape[1]) * np.pi / 2

    def __call__(self, covariates: np.ndarray) -> np.ndarray:
        batch = self.encoding(covariates)
        waves = np.cos(self._angles(batch.scaled, np.float64)) * self.height
        return np.hstack([batch.scaled, batch.scores, waves])

    def _angles(self, points: np.ndarray, precision: type[np.floating]) -> np.ndarray:
        slopes = np.vstack([self.frequencies, self.phases], dtype=precision)
        return np.c_[points, np.ones_like(points, shape=len(points))] @ slopes

    def sums(self, covariates: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return the functions summed by unit. The cosines are in float32, which is many times as fast."""
        batch = self.encoding(covariates)
        angles = self._angles(batch.scaled, np.float32)
        waves = unit_sums(np.cos(angles, out=angles), edges) * self.height
        return np.hstack([unit_sums(batch.scaled, edges), unit_sums(batch.scores, edges), waves])

    def combined(self, covariates: np.ndarray, weights: np.ndarray, threads: Threads) -> np.ndarray:
        """Return `self(covariates) @ weights`, with the cosines in float32. Missing weights count as 0."""

        def combine(_: None, part: np.ndarray) -> np.ndarray:
            batch = self.encoding(part)
            waves = np.cos(self._angles(batch.scaled, np.float64), dtype=np.float32)
            ends = np.cumsum([batch.scaled.shape[1], batch.scores.shape[1], waves.shape[1]])
            first, second, third = np.split(np.pad(weights, (0, ends[-1] - len(weights))), ends[:-1])
            return batch.scaled @ first + batch.scores @ second + waves @ (third * self.height)

        parts = np.array_split(covariates, ceil_div(len(covariates), _ROWS_AT_ONCE))
        return np.concatenate(list(threads.map(combine, None, parts)))

    def discriminant(self, covariates: np.ndarray, sample: np.ndarray, threads: Threads) -> np.ndarray:
        """Return each row's value of the function that best tells its `sample` (Fisher's discriminant)."""
        count, step = self.n_independent // _ROWS_A_LABEL_FUNCTION + 1, ceil_div(len(sample), _FIT_ROWS)
        functions = self(covariates[::step])[:, :count]
        functions -= functions.mean(axis=0)
        axes, members = principal_axes(functions), sample[::step, None] == np.unique(sample[::step])
        means = axes.T @ (functions.T @ members) / np.sqrt(members.sum(axis=0))
        weights = (axes @ np.linalg.svd(means, full_matrices=False)[0][:, :1]).sum(axis=1)
        return self.combined(covariates, weights, threads).round(6)  # Round-off must not part equal rows.
