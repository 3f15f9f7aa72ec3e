"""Slow, plain versions of what the package computes fast. They share no code with it."""

import math

import numpy as np

from discrepant import kernels


def _radial(profile):
    return lambda a, b: profile(np.sqrt(((a[:, None] - b[None]) ** 2).sum(-1)))


def _matern(r, nu):
    from scipy.special import kv

    s = np.maximum(math.sqrt(2 * nu) * r, 1e-30)
    return 2 ** (1 - nu) / math.gamma(nu) * s**nu * kv(nu, s)


def _own(a, b):
    return np.exp(-np.abs(a[:, None] - b[None]).sum(-1) / 3)


# Each kernel beside its formula.
KERNELS = {
    "gaussian": (kernels.Gaussian(1.7), _radial(lambda r: np.exp(-(r**2) / 1.7**2))),
    "laplace": (kernels.Laplace(1.7), _radial(lambda r: np.exp(-r / 1.7))),
    "imq": (kernels.IMQ(1.7), _radial(lambda r: (1 + r**2 / 1.7**2) ** -0.5)),
    "matern-0.5": (kernels.Matern(1.7, 0.5), _radial(lambda r: _matern(r / 1.7, 0.5))),
    "matern-1.5": (kernels.Matern(1.7), _radial(lambda r: _matern(r / 1.7, 1.5))),
    "matern-2.5": (kernels.Matern(1.7, 2.5), _radial(lambda r: _matern(r / 1.7, 2.5))),
    "energy": (kernels.Energy(), _radial(lambda r: -r)),
    "polynomial": (kernels.Polynomial(), lambda a, b: (a @ b.T / a.shape[1] + 1) ** 3),
    "own": (_own, _own),
}


def gaussian(bandwidth):
    return _radial(lambda r: np.exp(-((r / bandwidth) ** 2)))


def naive_mmd2(x, y, kernel, biased=False):
    def mean_within(rows):
        values = kernel(rows, rows)
        return values.mean() if biased else values[~np.eye(len(rows), dtype=bool)].mean()

    return mean_within(x) + mean_within(y) - 2 * kernel(x, y).mean()


def ar1(rng, n, d, rho):
    from scipy.signal import lfilter

    return lfilter([math.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n + 200, d)), axis=0)[200:]
