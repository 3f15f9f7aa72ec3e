"""A known member of each parametric family, with an exact sampler that owes nothing to the package."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from discrepant import models
from discrepant.models._base import density_of

PRECISION = np.array([[1.5, -0.6, 0.0], [-0.6, 2.0, 0.5], [0.0, 0.5, 1.0]])
MEAN = np.array([0.5, 0.2, 1.0])
FIRST_BLOCK, SECOND_BLOCK = np.array([[0.5, -0.2], [0.1, 0.3]]), np.array([[0.0, 0.3], [-0.3, 0.1]])
BLOCKS = np.array([FIRST_BLOCK, np.zeros((2, 2)), SECOND_BLOCK])
PAIRS = np.triu_indices(3, 1)


@dataclass(frozen=True)
class Truth:
    """`read(model)` gives the estimates of `parameters`, and their standard errors."""

    model: Callable
    draw: Callable
    parameters: np.ndarray
    read: Callable


def altered(model, **fields):
    """A copy of a fitted model, with some of its density's fields replaced."""
    other = copy.copy(model)
    other._fitted = replace(density_of(model), **fields)
    return other


def rejection(propose, log_acceptance):
    def draw(rng, n):
        kept = []
        while sum(map(len, kept)) < n:
            x = propose(rng, (4 * n, 3))
            chances = log_acceptance(x)
            assert chances.max() <= 0
            kept.append(x[np.log(rng.random(len(x))) < chances])
        return np.concatenate(kept)[:n]

    return draw


def gaussian(rng, shape):
    return rng.multivariate_normal(MEAN, np.linalg.inv(PRECISION), shape[0])


def roots(x):
    """Interactions of 1, 0 and -0.4 between square roots."""
    y = np.sqrt(x)
    return -((y[:, 0] - y[:, 1]) ** 2) / 2 - 0.4 * y[:, 1] * y[:, 2]


def chain(e, share=1.0):
    first = np.einsum("na,ab,nb->n", e[:, 0], FIRST_BLOCK, e[:, 1])
    return share * (first + np.einsum("na,ab,nb->n", e[:, 1], SECOND_BLOCK, e[:, 2]))


def on_circle(x):
    return np.stack([np.cos(x), np.sin(x)], axis=-1)


def bounded(x):
    return np.stack([np.tanh(x) / 0.628, (np.exp(-(x**2) / 2) - 0.5**0.5) / 0.278], axis=-1)


def interactions(model):
    return model.interactions_[PAIRS].ravel(), model.standard_errors_[PAIRS].ravel()


def precision(model):
    upper = np.triu_indices(3)
    return model.precision_[upper], model.standard_errors_[upper]


def parameters(model):
    return model.params_, model.standard_errors_


def beta_statistics(x):
    import jax.numpy as jnp

    return [jnp.log(x), jnp.log1p(-x)]


def logistic_log_q(params, x):
    import jax.numpy as jnp

    u = (x[0] - params[0]) / (2 * params[1])
    return -2 * jnp.logaddexp(u, -u)


GRAPHS = {
    "Gaussian": Truth(
        models.GaussianGraph, lambda rng, n: gaussian(rng, (n, 3)), PRECISION[np.triu_indices(3)], precision
    ),
    "truncated Gaussian": Truth(
        models.NonNegativeGraph,
        rejection(gaussian, lambda x: np.where((x > 0).all(axis=1), 0, -np.inf)),
        -PRECISION[PAIRS],
        interactions,
    ),
    "square root": Truth(
        lambda *penalty: models.NonNegativeGraph(*penalty, kind="sqrt"),
        rejection(lambda rng, shape: rng.exponential(1, shape), roots),
        np.array([1, 0, -0.4]),
        interactions,
    ),
    "gamma": Truth(
        lambda *penalty: models.NonNegativeGraph(*penalty, kind="gamma"),
        rejection(lambda rng, shape: rng.gamma([2, 0.8, 3], 1, shape), roots),
        np.array([1, 0, -0.4]),
        interactions,
    ),
    "torus": Truth(
        models.TorusGraph,
        rejection(lambda rng, shape: rng.vonmises([0, 1, -2], 0.7, shape), lambda x: chain(on_circle(x)) - 1),
        BLOCKS.ravel(),
        interactions,
    ),
    "MRF": Truth(
        lambda *penalty: models.PairwiseMRF(*penalty, standardise=False),
        rejection(lambda rng, shape: rng.standard_normal(shape), lambda x: chain(bounded(x), 0.3) - 2.4),
        0.3 * BLOCKS.ravel(),
        interactions,
    ),
}
WITH_JAX = {
    "beta": Truth(
        lambda: models.ExponentialFamily(beta_statistics, support=(0, 1)),
        lambda rng, n: rng.beta(2, 3, (n, 1)),
        np.array([1.0, 2.0]),
        parameters,
    ),
    "logistic": Truth(
        lambda: models.EnergyModel(logistic_log_q, np.array([0.0, 1.0])),
        lambda rng, n: rng.logistic(1, 2, (n, 1)),
        np.array([1.0, 2.0]),
        parameters,
    ),
}
TRUTHS = GRAPHS | WITH_JAX


def estimates(truth, rng, n, runs):
    """Estimates and standard errors from `runs` samples, indexed [run, parameter]."""
    model = truth.model().fit(truth.draw(rng, n))
    results = []
    for _ in range(runs):
        x = truth.draw(rng, n)
        if hasattr(model, "params_"):  # A new fit would compile again.
            fitted = density_of(model).refit(x)
            errors = np.sqrt((fitted.influence(fitted.standardise(x)) ** 2).sum(axis=0)) / n
            results.append((fitted.theta, errors))
        else:
            results.append(truth.read(model.fit(x)))
    return np.transpose(results, (1, 0, 2))


def cosine_pairs(rng, n=1000, d=20):
    """Rows in which each odd column is `cos(1.5 x) + noise` of the one before, and those edges."""
    x = rng.standard_normal((n, d))
    x[:, 1::2] = np.cos(1.5 * x[:, ::2]) + 0.5 * x[:, 1::2]
    return x, np.kron(np.eye(d // 2), [[0, 1], [1, 0]]) > 0


def sparse_precision(rng, d, degree=3):
    """A random sparse precision matrix with a unit diagonal and a least eigenvalue of 0.2."""
    upper = np.triu(rng.random((d, d)) < degree / d, 1) * rng.uniform(0.5, 1, (d, d))
    upper *= rng.choice([-1, 1], (d, d))
    return np.eye(d) + 0.8 * (upper + upper.T) / -np.linalg.eigvalsh(upper + upper.T)[0]


def gaussian_rows(rng, n, precision):
    return np.linalg.solve(np.linalg.cholesky(precision).T, rng.standard_normal((len(precision), n))).T


def nonnegative_rows(rng, n, matrix, power, shape=1.0, sweeps=200):
    """Rows from `x^(shape - 1) exp(-y' matrix y / 2 power)`, y = x^power: one Metropolis chain for each."""
    y = rng.exponential(1, (len(matrix), n)) ** 0.5
    for _ in range(sweeps):
        for j, row in enumerate(matrix):
            field, step = row @ y - row[j] * y[j], rng.standard_normal(n)
            new = y[j] * np.exp(step)
            gain = (shape * step - row[j] * (new**2 - y[j] ** 2) / 2 - field * (new - y[j])) / power
            y[j] = np.where(np.log(rng.random(n)) < gain, new, y[j])
    return y.T ** (1 / power)


def edge_auc(strength, edges):
    from sklearn.metrics import roc_auc_score

    upper = np.triu_indices(len(edges), 1)
    return roc_auc_score(edges[upper] != 0, np.abs(strength[upper]))
