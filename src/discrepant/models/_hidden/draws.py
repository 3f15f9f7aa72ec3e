"""Draws of what a Gaussian fit sees only in part: blanks, and ranks, which stand for intervals."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, ndtri

if TYPE_CHECKING:
    from .._graphs.gaussian import GaussianDensity

_SWEEPS = 50  # Enough for the correlation of two binary columns to settle.
_LEAST_PROBABILITY = 1e-15


def _truncated(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard normal draws between the bounds."""
    # Probabilities near 0 are exact and those near 1 are not, so upper tails are mirrored.
    sign = np.where(low > 0, -1.0, 1.0)
    start, end = ndtr(sign * low), ndtr(sign * high)
    probability = np.clip(
        start + (end - start) * rng.random(len(low)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY
    )
    return np.clip(sign * ndtri(probability), low, high)


def draw_unseen(
    density: "GaussianDensity",
    bounds: tuple[np.ndarray, np.ndarray],
    design: np.ndarray | None,
    refit: bool,
    rng: np.random.Generator,
) -> tuple["GaussianDensity", np.ndarray]:
    """Complete rows x that lie within `bounds` before their adjustment for `design`, and their density.

    With `refit`, drawing and fitting take turns (stochastic EM), so that the density suits the drawn rows.
    """
    low, high = bounds
    offsets = np.zeros(low.shape) if design is None else design @ density.preparation.slopes
    z = density.standardise(np.clip(density.location + offsets, low, high) - offsets)
    unseen = np.flatnonzero((low < high).any(axis=0))
    for _ in range(_SWEEPS):
        least, most = density.standardise(low - offsets), density.standardise(high - offsets)
        for j in unseen:
            couplings = density.couplings[j, :, 0, 0]
            spread = np.abs(couplings[j]) ** -0.5
            mean = z[:, j] + (z @ couplings + density.nodes[j, 0]) * spread**2
            z[:, j] = mean + spread * _truncated(
                (least[:, j] - mean) / spread, (most[:, j] - mean) / spread, rng
            )
        if refit and design is not None:
            explained = design @ np.linalg.lstsq(design - design.mean(axis=0), z, rcond=None)[0]
            z, offsets = z - explained, offsets + explained * density.scale
        if refit:
            density = density.refit(density.in_user_units(z))
    return density, density.in_user_units(z)


def imputed(density: "GaussianDensity", values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each blank given the intervals that the other values of its row stand for."""
    preparation, d = density.preparation, len(density.names)
    if preparation.hidden_slopes is not None:
        preparation = replace(preparation, slopes=preparation.hidden_slopes)
    filled, gappy = values[:, :d].copy(), np.isnan(values).any(axis=1)
    x, design = filled[gappy], preparation.apply(values[gappy])[1]
    pairs = zip(preparation.margins, x.T, strict=False)
    low, high = np.stack([margin.interval(column) for margin, column in pairs if margin], axis=2)
    drawn = draw_unseen(replace(density, preparation=preparation), (low, high), design, False, rng)[1]
    filled[gappy] = np.where(np.isnan(x), preparation.restore(drawn, design), x)
    return filled
