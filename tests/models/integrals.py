"""Rows for each family, and the total of a fit's likelihood by quadrature, which should be 1."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from discrepant import models
from discrepant.models._base import density_of
from discrepant.models._sampling.bridge import DRAWS, bridge_sampling


def box(low, high, power=1):
    """Midpoints and their volumes. A power of 3 resolves a density that is steep at its lower bound."""

    def grid(d, size):
        t = np.array(list(product((np.arange(size) + 0.5) / size, repeat=d)))
        return low + (high - low) * t**power, ((high - low) * power * t ** (power - 1) / size).prod(axis=1)

    return grid


def percentages(d, size):
    """Each part takes a share of what the earlier ones left."""
    angles, volumes = box(0, np.pi / 2)(d - 1, size)
    left = 100 * np.cumprod(np.c_[np.ones(len(angles)), np.cos(angles) ** 2], axis=1)
    volumes = volumes * (left[:, :-1] * np.sin(2 * angles)).prod(axis=1)
    return left * np.c_[np.sin(angles) ** 2, np.ones(len(angles))], volumes


def sphere(d, size):
    """By Archimedes, area is uniform in the height."""
    t, volumes = box(0, 1)(d - 1, size)
    circle = np.c_[np.cos(2 * np.pi * t[:, 0]), np.sin(2 * np.pi * t[:, 0])]
    heights = 2 * t[:, 1:] - 1
    return np.c_[circle * np.sqrt(1 - (heights**2).sum(axis=1))[:, None], heights], volumes * 2 * (
        d - 1
    ) * np.pi


def levels_and_numbers(d, size):
    x, volumes = box(-30, 50)(d - 1, size)
    return pd.DataFrame(np.tile(x, (3, 1))).assign(kind=np.repeat(list("abc"), len(x))), np.tile(volumes, 3)


def real(rng, n, d):
    x = rng.normal(size=(n, d)) + 0.7 * rng.normal(size=(n, 1))
    return 10 + 3 * x + np.cos(2 * x)


def positive(rng, n, d):
    return 4 * np.abs(rng.normal(size=(n, d)) + 0.7 * rng.normal(size=(n, 1)))


def degrees(rng, n, d):
    return 15 * (real(rng, n, d) - 10) % 360


def shares(rng, n, d):
    return 100 * rng.dirichlet([0.8, 2, 4][:d], n)


def directions(rng, n, d):
    x = real(rng, n, d) - 8
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def mixed(rng, n, d):
    x = real(rng, n, d)
    return pd.DataFrame(x[:, 1:]).assign(kind=np.array(list("abc"))[np.digitize(x[:, 0], [7, 10])])


def _logistic(params, x):
    import jax.numpy as jnp

    u = (x - params[0] - params[2] * x.mean()) / params[1]
    return -2 * jnp.logaddexp(u, -u).sum()


def _gamma(x):
    import jax.numpy as jnp

    return [jnp.log(x), x]


class Case(NamedTuple):
    model: Callable
    draw: Callable
    grid: Callable


LINE, HALF_LINE = box(-30, 50), box(0, 120, 3)
GRAPHS = {
    "GaussianGraph": Case(models.GaussianGraph, real, LINE),
    "PairwiseMRF": Case(models.PairwiseMRF, real, LINE),
    **{
        f"NonNegativeGraph, {kind}": Case(lambda k=kind: models.NonNegativeGraph(kind=k), positive, HALF_LINE)
        for kind in ("gaussian", "sqrt", "gamma")
    },
    "TorusGraph": Case(lambda: models.TorusGraph(units="degrees"), degrees, box(0, 360)),
    "SimplexGraph": Case(models.SimplexGraph, shares, percentages),
    "MixedGraph": Case(models.MixedGraph, mixed, levels_and_numbers),
}
OTHERS = {
    "KernelExponentialFamily": Case(lambda: models.KernelExponentialFamily(n_landmarks=30), real, LINE),
    "NeuralEnergy": Case(lambda: models.NeuralEnergy((16,), patience=200), real, LINE),
    "EnergyModel": Case(lambda: models.EnergyModel(_logistic, np.array([10.0, 4.0, 0.0])), real, LINE),
    "ExponentialFamily, half-line": Case(
        lambda: models.ExponentialFamily(_gamma, support="nonnegative"), positive, HALF_LINE
    ),
    "ExponentialFamily, box": Case(
        lambda: models.ExponentialFamily(lambda x: x, support=(0, 360)), degrees, box(0, 360)
    ),
    "ExponentialFamily, sphere": Case(
        lambda: models.ExponentialFamily(lambda x: x, support="sphere"), directions, sphere
    ),
}


def log_total(model, grid, d, size):
    x, volumes = grid(d, size)
    return logsumexp(model.log_likelihood(x), b=volumes)


def by_bridge(model, rng):
    """The general estimate of log Z, even for a family that has a closed form."""
    density = density_of(model)
    return bridge_sampling(density.log_q, density.domain, *density.sampler(rng).draw(DRAWS), rng)
