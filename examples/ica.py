"""Independent component analysis by score matching, beside maximum likelihood (Hyvarinen 2005).

Four logistic sources of unit variance are mixed by a random matrix A. The model is
log q(W, x) = sum_k G(w_k' x), where G is the sources' log density. Its normalising constant, |det W|, happens
to be known, so maximum likelihood is there to compare with. Score matching never uses it.

    python examples/ica.py [RUNS]        # needs the jax extra
"""

import sys

import jax.numpy as jnp
import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from discrepant.models import EnergyModel

SOURCES = 4
SCALE = np.sqrt(3) / np.pi  # of the logistic distribution with unit variance


def log_q(unmixing, x):
    u = unmixing @ x / (2 * SCALE)
    return -2 * jnp.logaddexp(u, -u).sum()


def maximum_likelihood(x, start):
    def loss(flat):
        w = flat.reshape(start.shape)
        u = x @ w.T / (2 * SCALE)
        value = 2 * np.logaddexp(u, -u).sum() / len(x) - np.linalg.slogdet(w)[1]
        return value, (np.tanh(u).T @ x / (SCALE * len(x)) - np.linalg.inv(w).T).ravel()

    return minimize(loss, start.ravel(), jac=True, method="BFGS", tol=1e-8).x.reshape(start.shape)


def squared_error(unmixing, mixing):
    """The distance of W A from the identity, apart from the order and signs of the sources."""
    product = np.abs(unmixing @ mixing)
    order = linear_sum_assignment(product, maximize=True)[1]
    return ((product[:, order] - np.eye(SOURCES)) ** 2).sum()


def errors(rng, n):
    mixing = rng.standard_normal((SOURCES, SOURCES))
    x = rng.logistic(0, SCALE, (n, SOURCES)) @ mixing.T
    # Both methods see whitened rows, and start from the identity.
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(x.T)))
    white, start = x @ whitening.T, np.eye(SOURCES)
    estimates = EnergyModel(log_q, start).fit(white).params_, maximum_likelihood(white, start)
    return [squared_error(estimate @ whitening, mixing) for estimate in estimates]


def main(runs=7):
    rng, sizes, means = np.random.default_rng(0), [500, 1000, 2000, 4000, 8000, 16000], []
    print(f"Squared error, geometric mean of {runs} runs\n{'rows':>6}  score matching  maximum likelihood")
    for n in sizes:
        means.append(np.exp(np.log([errors(rng, n) for _ in range(runs)]).mean(axis=0)))
        print(f"{n:>6}  {means[-1][0]:>14.4f}  {means[-1][1]:>18.4f}", flush=True)
    slopes = np.polyfit(np.log(sizes), np.log(means), 1)[0]
    print(f"{'slope':>6}  {slopes[0]:>14.2f}  {slopes[1]:>18.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
