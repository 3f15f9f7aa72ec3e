"""What the gradients say to do with a sampler's draws: which are warm-up, and how to weigh the rest."""

import numpy as np

from .._arguments import Resampling
from .._engine.spread import centre_and_scale
from .._engine.workers import Threads
from .draws import SHORTEST_CHAIN, Draws
from .ksd import hard_edge, stein_test

# Weights would only harm draws that are right, so those must seldom get any.
_ALPHA, _RESAMPLES = 0.002, 999
_BUMPS = -1.0, 0.0, 1.0  # where a column's shape is examined, in units of its spread
_MOST_CROSSED = 20  # With more columns, their pairs would be too many for the draws to fit.
_FEWEST_EFFECTIVE = 100  # Weights that rest on fewer draws add more noise than they remove bias.


def warm_up(rows: np.ndarray, gradients: np.ndarray) -> int:
    """Return how many of a chain's first draws come before it reaches the target.

    Under the target, (x - c)'s(x) has the same mean in every mode, and far from it that product is extreme.
    A start that leaves the range of the chain's later half is dropped, up to where it crosses their median.
    """
    start = 0
    while len(rows) - start >= SHORTEST_CHAIN:
        half = (len(rows) - start) // 2
        product = np.einsum("ij,ij->i", rows[start:] - rows[-half:].mean(axis=0), gradients[start:])
        low, middle, high = np.quantile(product[-half:], [0, 0.5, 1])
        early = product[: np.argmax((product > middle) != (product[0] > middle))]
        if ((low <= early) & (early <= high)).all():
            break
        start += len(early)
        if len(early) < half:  # Otherwise that half held warm-up too, and what is left must be judged again.
            break
    return start


def are_biased(rows: np.ndarray, gradients: np.ndarray) -> bool:
    """Whether consecutive draws plainly fail the Stein test. At a hard edge, right draws would too."""
    draws = Draws(rows, gradients, ("",) * rows.shape[1], (len(rows),), ())
    if len(rows) < SHORTEST_CHAIN or not np.ptp(rows, axis=0).all() or hard_edge(draws):
        return False
    return stein_test(draws, True, None, Resampling.checked(_ALPHA, _RESAMPLES, 0), Threads(None)).reject


def _identities(rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return [row, function]: s g + g' for several functions g, each of which has mean 0 under the target."""
    centre, scale = centre_and_scale(rows)
    z, s = (rows - centre) / scale, gradients * scale
    parts = [s, s * z + 1]
    parts += [(s - (z - bump)) * np.exp(-((z - bump) ** 2) / 2) for bump in _BUMPS]
    if rows.shape[1] <= _MOST_CROSSED:
        j, k = np.triu_indices(rows.shape[1], 1)
        parts.append(s[:, j] * z[:, k] + s[:, k] * z[:, j])
    values = np.hstack(parts)
    return values / np.maximum(np.sqrt(np.square(values).mean(axis=0)), 1e-300)


def stein_weights(rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return the most even weights, by entropy, under which the draws meet Stein's identities.

    The identities are relaxed to their sampling error, and further if the weights would rest on few draws.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    values = _identities(rows, gradients)

    def dual(tilt: np.ndarray, slack: float) -> tuple[float, np.ndarray]:
        logs = values @ tilt
        return logsumexp(logs) + slack * tilt @ tilt / 2, softmax(logs) @ values + slack * tilt

    weights, tilt = np.full(len(rows), 1 / len(rows)), np.zeros(values.shape[1])
    for slack in np.geomspace(100, 1 / len(rows), 20):
        tilt = minimize(dual, tilt, (slack,), "L-BFGS-B", jac=True).x
        tilted = softmax(values @ tilt)
        if 1 / (tilted @ tilted) < min(_FEWEST_EFFECTIVE, len(rows) / 10):
            break
        weights = tilted
    return weights
