"""Stein moments on a sphere, on a simplex, and for numbers beside categories.

Each set has coordinates c, a matrix `A(c) = diag(a) - rr'` and a drift b, such that `b f + A grad f` has mean
zero under the model for every smooth f:

    sphere      c = x           A = I - xx'         b = As - (p - 1) x
    simplex     c = u           A = diag(u) - uu'   b = As + 1 - p u, which is finite at zeros
    a number    c = z           A = 1               b = s
    a category  c = indicators  A = 0               b = c - E[c | the other columns], and f ignores c

A count is a category of a few ranges. The functions f are waves in one column or in two. Resamples give each
moment its mean and spread, so whatever the fit absorbs is allowed for without a formula.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from .._engine.spread import centre_and_scale
from ..models._density import Density
from ..models._graphs.simplex.density import SimplexDensity
from .columns import FREQUENCIES, SteinStatistics

KINDS = ("sphere", "simplex", "product")

_MOST_PAIRS = 150  # Of columns. Beyond it, a random choice of them keeps a refit's cost linear.
# Shares enter as log(u + this share of their mean), which spreads out the small ones and survives zeros.
_SHARE_OFFSET = 0.25
# The least spread of a moment, as a share of what it would be without a fit. Where the fit cancels a moment,
# the solver's error must not be mistaken for evidence.
_LEAST_SPREAD = 0.03


class SteinOperator(NamedTuple):
    """c, b, a and r, each [row, coordinate], and the column that each coordinate belongs to."""

    coordinates: np.ndarray
    drift: np.ndarray
    diagonal: np.ndarray
    radial: np.ndarray
    columns: np.ndarray


def operator_of(density: Density, z: np.ndarray) -> SteinOperator:
    d = len(density.names)
    if isinstance(density, SimplexDensity):
        return SteinOperator(z, density.drift(z) + 1 - d * z, z, z, np.arange(d))
    if density.domain.kind == "sphere":
        return SteinOperator(z, density.grad(z) - (d - 1) * z, np.ones_like(z), z, np.arange(d))
    coordinates, drifts = list(z.T[:d, :, None]), list(density.grad(z).T[:, :, None])
    conditionals, codes = density.conditionals(z), density.level_codes(z)
    for j, probabilities in conditionals.items():
        coordinates[j] = codes[:, j, None] == np.arange(probabilities.shape[1])
        drifts[j] = coordinates[j] - probabilities
    columns = np.repeat(np.arange(d), [part.shape[1] for part in drifts])
    drift = np.hstack(drifts)
    numeric = np.broadcast_to(~np.isin(columns, list(conditionals)), drift.shape)
    return SteinOperator(
        np.hstack(coordinates, dtype=np.float64), drift, numeric, np.zeros_like(drift), columns
    )


@dataclass(frozen=True)
class Waves:
    """The functions f, which stay the same in every resample."""

    columns: np.ndarray  # [coordinate]
    discrete: np.ndarray  # [column]
    offsets: np.ndarray | None  # [coordinate]: for shares, what is added before the logarithm
    directions: np.ndarray  # [coordinate, wave]
    involves: np.ndarray  # [column, wave]

    @classmethod
    def draw(cls, density: Density, observed: SteinOperator, rng: np.random.Generator) -> Self:
        columns, d = observed.columns, len(density.names)
        discrete = np.bincount(columns) > 1
        pairs = rng.permutation(list(combinations(range(d), 2)))[:_MOST_PAIRS].reshape(-1, 2).astype(int)
        eye = np.eye(d)
        first, second = eye[:, pairs[:, 0]], eye[:, pairs[:, 1]]
        weights = np.hstack([*(f * eye for f in FREQUENCIES), first + second, first - second])
        weights[:, 2 * d :] *= FREQUENCIES[0]

        inputs, offsets = observed.coordinates, None
        if isinstance(density, SimplexDensity):
            offsets = _SHARE_OFFSET * density.means
            inputs = np.log(inputs + offsets)
        directions = weights[columns] / centre_and_scale(inputs)[1][:, None]
        phases = rng.uniform(0, 2 * np.pi, directions.shape)  # Each category gets one of its own.
        directions = np.where(discrete[columns, None] & (directions != 0), phases, directions)
        return cls(columns, discrete, offsets, directions, weights != 0)

    def sums(self, operator: SteinOperator, rows: slice = slice(None)) -> np.ndarray:
        """[coordinate, wave]: `b f + A grad f` summed over the rows, for the complex f = exp(i phase)."""
        inputs, drift, diagonal, radial = (part[rows] for part in operator[:4])
        slopes = np.ones_like(inputs)
        if self.offsets is not None:
            inputs, slopes = np.log(inputs + self.offsets), 1 / (inputs + self.offsets)
        phases = inputs @ self.directions
        outward = (radial * slopes) @ self.directions

        def moments(f: np.ndarray, derivative: np.ndarray) -> np.ndarray:
            direct = (diagonal * slopes).T @ derivative * self.directions
            return drift.T @ f + direct - radial.T @ (derivative * outward)

        # Single precision is several times as fast, and its error far below that of sampling.
        cos, sin = np.cos(phases.astype(np.float32)), np.sin(phases.astype(np.float32))
        return (moments(cos, -sin) + 1j * moments(sin, cos)).astype(np.complex64)

    def statistics(self, sums: np.ndarray, observed: SteinOperator) -> SteinStatistics:
        """From `sums` [1 + resample, coordinate, wave]."""
        squares = np.abs(sums - sums.mean(axis=0)) ** 2
        unfitted = np.square(observed.drift).sum(axis=0)[:, None]
        squares /= squares.mean(axis=0) + _LEAST_SPREAD**2 * unfitted + 1e-30
        d, single = len(self.discrete), self.involves.sum(axis=0) == 1
        shape, dependence = np.zeros((2, d, len(sums)))
        totals, partners = np.zeros((2, len(sums))), np.zeros(d, int)
        for j in range(d):
            by_wave, involved = squares[:, self.columns == j].sum(axis=1, dtype=np.float64), self.involves[j]
            if self.discrete[j]:
                by_wave[:, involved] = 0
            # A category has no shape of its own, so its entry holds what two other columns do together.
            shape[j] = by_wave @ (~single if self.discrete[j] else single & involved)
            by_partner = (self.involves & (single | involved | self.discrete[j])) @ by_wave.T
            by_partner[j] = 0
            by_partner -= by_partner.mean(axis=1, keepdims=True)
            by_partner /= by_partner.std(axis=1, keepdims=True) + 1e-30
            dependence[j], partners[j] = by_partner.max(axis=0), by_partner[:, 0].argmax()
            totals += np.stack([single, ~single]) @ by_wave.T
        return SteinStatistics(totals, shape, dependence, partners)
