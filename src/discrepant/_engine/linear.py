"""Linear algebra that NumPy lacks. Importing SciPy's would take longer than a small comparison."""

import numpy as np

_DIRECT_SIZE = 32


def upper_inverse(upper: np.ndarray) -> np.ndarray:
    """Invert upper triangular matrices [..., n, n] by halves, in a fraction of the time of `inv`."""
    half = upper.shape[-1] // 2
    if upper.shape[-1] <= _DIRECT_SIZE:
        return np.linalg.inv(upper)
    out = np.zeros(upper.shape)
    first = out[..., :half, :half] = upper_inverse(upper[..., :half, :half])
    second = out[..., half:, half:] = upper_inverse(upper[..., half:, half:])
    out[..., :half, half:] = -(first @ upper[..., :half, half:]) @ second
    return out


def nonnegative_minimum(gram: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the w >= 0 that minimises w'Gw / 2 - target'w, for a positive definite G (Lawson and Hanson)."""
    weights, free = np.zeros(len(target)), np.zeros(len(target), bool)
    for _ in range(3 * len(target)):
        gains = np.where(free, 0, target - gram @ weights)
        if gains.max() <= 1e-12 * np.abs(target).max():
            break
        free[gains.argmax()] = True
        while True:
            best = np.zeros(len(target))
            best[free] = np.linalg.solve(gram[free][:, free], target[free])
            crossing = np.flatnonzero(best < 0)
            if not len(crossing):
                break
            # Move towards the best weights until the first of them reaches zero, and hold that one there.
            steps = weights[crossing] / (weights[crossing] - best[crossing])
            weights = np.maximum(weights + steps.min() * (best - weights), 0)
            free[crossing[steps.argmin()]] = False
        weights = best
    return weights
