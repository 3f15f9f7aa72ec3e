"""The polychoric correlation of two ratings: the likeliest for their table, with the margins' thresholds.

The mode is taken in Fisher's z, under the arcsine prior on rho. That keeps an empty cell from giving 1 or -1.
"""

import numpy as np
from scipy.special import ndtr, owens_t

from .probit import FAR, normal_density

_LEAST_CHANCE = 1e-12  # A cell's chance is a difference, which round-off swamps below this.
_MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 60, 0.3, 1e-7


def _below(h: np.ndarray, k: np.ndarray, rho: np.ndarray) -> np.ndarray:
    """The bivariate normal distribution function, by Owen's T. Neither bound may be 0."""
    root = np.sqrt(1 - rho**2)
    wedges = owens_t(h, (k / h - rho) / root) + owens_t(k, (h / k - rho) / root)
    return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - wedges


def _cells(corners: np.ndarray) -> np.ndarray:
    return np.diff(np.diff(corners, axis=1), axis=2)


def _derivatives(h: np.ndarray, k: np.ndarray, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's chance, and its first two derivatives in rho, over that chance."""
    rest = 1 - rho**2
    below = np.minimum(ndtr(h), ndtr(k))  # as it is where either bound is infinite
    inner = (np.abs(h) < FAR) & (np.abs(k) < FAR)
    below[inner] = _below(*(array[inner] for array in np.broadcast_arrays(h, k, rho)))
    density = np.exp((2 * rho * h * k - h**2 - k**2) / (2 * rest)) / (2 * np.pi * np.sqrt(rest))
    bend = density * (rho * rest + h * k * (1 + rho**2) - rho * (h**2 + k**2)) / rest**2
    chance = np.maximum(_cells(below), 0) + _LEAST_CHANCE
    return chance, _cells(density) / chance, _cells(bend) / chance


def _through_thresholds(h: np.ndarray, k: np.ndarray, rho: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return [pair, level]: how far a row at each level of the first rating moves the mean of `scores`."""
    cuts = h[:, 1:-1]
    given_cut = np.diff(ndtr((k - rho * cuts) / np.sqrt(1 - rho**2)), axis=2)
    slopes = -(given_cut * np.diff(scores, axis=1)).sum(axis=2) * (normal_density(cuts[:, :, 0]) > 0)
    at_or_below = np.triu(np.ones((scores.shape[1], cuts.shape[1])))
    return slopes @ at_or_below.T - (slopes * ndtr(cuts[:, :, 0])).sum(axis=1, keepdims=True)


def polychoric(
    tables: np.ndarray, first: np.ndarray, second: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Take counts [pair, level, level], and each rating's thresholds [pair, level + 1] from -FAR to FAR.

    Return the correlations, and how far a row moves each: through its cell, and then through its level of
    either rating, which moves that one's thresholds. The last two are for ratings without blanks.
    """
    first, second = (np.where(ends == 0, 1e-12, ends) for ends in (first, second))
    h, k, rho = first[:, :, None], second[:, None, :], start[:, None, None].copy()
    scores, curvature = np.empty(tables.shape), np.empty(rho.shape)
    active, longest, before = np.arange(len(rho)), np.full(rho.shape, _LONGEST_STEP), np.zeros(rho.shape)

    def total(cells: np.ndarray) -> np.ndarray:
        return cells.sum(axis=(1, 2), keepdims=True)

    for _ in range(_MOST_STEPS):
        r, counts = rho[active], tables[active]
        chance, slope, bend = _derivatives(h[active], k[active], r)
        # The observed information allows for a wrong model, but far from the maximum it may be negative.
        observed, expected = total(counts * (slope**2 - bend)), total(counts) * total(chance * slope**2)
        scores[active] = slope
        curvature[active] = np.maximum(observed, expected / 2) + (1 + r**2) / (1 - r**2) ** 2
        step = (total(counts * slope) - r / (1 - r**2)) / curvature[active] / (1 - r**2)
        longest[active] /= np.where(step * before[active] < 0, 2, 1)  # The maximum has been passed.
        before[active] = step = np.clip(step, -longest[active], longest[active])
        rho[active] = np.tanh(np.arctanh(r) + step)
        if not len(active := active[np.abs(step[:, 0, 0]) > _TOLERANCE]):
            break
    scores /= curvature
    flipped = (array.transpose(0, 2, 1) for array in (k, h, rho, scores))
    return rho[:, 0, 0], scores, -_through_thresholds(h, k, rho, scores), -_through_thresholds(*flipped)
