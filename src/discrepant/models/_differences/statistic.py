"""Studentised differences between two samples' coefficients, from each unit's influence on them."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..._inference.flips import Flips
from ..._inference.units import Units

_COEFFICIENTS_AT_ONCE = 1024
_TAIL_STARTS = 1e-300  # Beyond it, chi-square's tail probability underflows.


class EdgeInfluence(NamedTuple):
    """Coefficients that do not depend on the columns' units or means, edge after edge."""

    coefficients: np.ndarray
    influence: np.ndarray  # [unit, coefficient]: a sum over rows, whose mean over rows is the error
    sizes: np.ndarray  # [edge]: how many coefficients it has


def _squared_t(values: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return Welch's squared t [coefficient, resample] for the row means of `values`, summed by unit."""
    values = values - np.outer(rows, values.sum(axis=0) / rows.sum())
    terms, member = np.hstack([values, values**2, values * rows[:, None]]), labels.astype(np.float64)
    second, means, variance = terms.T @ member, [], np.finfo(float).tiny
    # The first sample has what the second leaves, which halves the products.
    for side, sums in ((1 - member, terms.sum(axis=0)[:, None] - second), (member, second)):
        (total, squares, crossed), n, count = np.split(sums, 3), rows @ side, side.sum(axis=0)
        mean = total / n
        residual = squares - 2 * mean * crossed + mean**2 * (rows**2 @ side)
        residual *= count / np.maximum(count - 1, 1)
        variance = variance + np.maximum(residual, 0) / n**2
        means.append(mean)
    return (means[1] - means[0]) ** 2 / variance


def _whitened(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Make each edge's coefficients uncorrelated, so that their squares add up to a chi-square."""
    values, ends = values.copy(), np.cumsum(sizes)
    for end, size in zip(ends[sizes > 1], sizes[sizes > 1], strict=True):
        block = values[:, end - size : end]
        block[:] = block @ np.linalg.eigh(block.T @ block)[1]
    return values


def edge_evidence(values: np.ndarray, sizes: np.ndarray, units: Units, labels: np.ndarray) -> np.ndarray:
    """[edge, resample]: about -log p, so that edges with many coefficients and with one can be ranked."""
    values, rows = _whitened(values, sizes), units.sizes.astype(np.float64)
    squares = np.empty((values.shape[1], labels.shape[1]))
    for start in range(0, len(squares), _COEFFICIENTS_AT_ONCE):
        part = slice(start, start + _COEFFICIENTS_AT_ONCE)
        squares[part] = _squared_t(values[:, part], rows, labels)
    if (sizes == 1).all():
        return squares / 2  # The same order, without a million tail probabilities.
    totals = np.add.reduceat(squares, np.cumsum(sizes) - sizes)
    tails = chdtrc(sizes[:, None], totals)
    return np.where(tails > _TAIL_STARTS, -np.log(np.maximum(tails, _TAIL_STARTS)), totals / 2)


def flip_contrasts(parts: np.ndarray, flips: Flips) -> tuple[np.ndarray, np.ndarray]:
    """Return [bundle, edge]: its units' `parts` in the second sample less the first's, and their variance."""
    sample, bundle = np.nonzero(flips.shares)
    contrasts = np.zeros((flips.shares.shape[1], parts.shape[1]))
    np.add.at(contrasts, bundle, parts * (2 * sample - 1)[:, None])
    return contrasts, np.maximum(np.square(contrasts).sum(axis=0), np.finfo(float).tiny)


def flip_evidence(parts: np.ndarray, flips: Flips) -> np.ndarray:
    """As `edge_evidence`, for weighted units, whose signs are flipped since they cannot be permuted."""
    contrasts, variance = flip_contrasts(parts, flips)
    return (contrasts.T @ flips.signs.T) ** 2 / variance[:, None] / 2
