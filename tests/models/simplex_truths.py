"""Known densities on the simplex and the sphere, with exact samplers that owe nothing to the package."""

import numpy as np

POWERS = np.array([-0.5, 1.0, 0.5, 2.0])
MATRIX = np.array([[-4.0, 3, 0, 0], [3, -5, -2, 0], [0, -2, -3, 0], [0, 0, 0, 0]])


def shares(rng, n, matrix=MATRIX, powers=POWERS):
    """By rejection from a Dirichlet, so u' matrix u must not be positive."""
    kept = []
    while sum(map(len, kept)) < n:
        u = rng.dirichlet(powers + 1, 4 * n)
        chances = (u @ matrix * u).sum(axis=1)
        assert chances.max() <= 0
        kept.append(u[np.log(rng.random(len(u))) < chances])
    return np.concatenate(kept)[:n]


def bingham(rng, n, concentrations):
    """Unit vectors with the density exp(-concentrations' x^2)."""
    kept = []
    while sum(map(len, kept)) < n:
        x = rng.normal(size=(20 * n, len(concentrations)))
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        kept.append(x[np.log(rng.random(len(x))) < -(x**2) @ concentrations])
    return np.concatenate(kept)[:n]
