"""Tables of counts with known structure, and oracles that list every pair of counts."""

import numpy as np
from scipy import optimize, special, stats

from discrepant.models._base import density_of

MEANS = np.array([0.5, 2, 5, 20, 300])


def _gamma(u, size):
    return special.gammaincinv(size, u) / size


def _lognormal(u, sd):
    return np.exp(sd * special.ndtri(u) - sd**2 / 2)


# Each takes uniform values [row, column] and the exposures [row, 1] to the rates of Poisson counts.
RATES = {
    "Negative binomial": lambda u, e: MEANS * e * _gamma(u, 2),
    "Zero-inflated": lambda u, e: MEANS * e * (u > 0.4) * _gamma((u - 0.4).clip(0) / 0.6, 5),
    "Poisson-lognormal": lambda u, e: MEANS * e * _lognormal(u, 1.5),
    "Means of 300,000": lambda u, e: 3e5 * e * _lognormal(u, 0.1),
    "Rare: 97% zeros": lambda u, e: 0.025 * e * _gamma(u, 0.5),
    "Means that level off": lambda u, e: MEANS * 2 * e / (1 + e) * _gamma(u, 10),
    "Zeros where exposure is low": lambda u, e: 50 * e * (u > 1 / (1 + e**2)) * _gamma(u, 10),
    "Spread that falls with exposure": lambda u, e: 100 * e * _lognormal(u, 1 / (0.5 + e)),
}


def uniforms(rng, n, d=5, rho=0.0):
    """Independent uniform columns, but for the last two, whose normal scores correlate at `rho`."""
    z = rng.standard_normal((n, d))
    z[:, -1] = rho * z[:, -2] + np.sqrt(1 - rho**2) * z[:, -1]
    return special.ndtr(z)


def exposed(rng, name, n, rho=0.0):
    """Five columns of counts, and then their exposure, whose 95% range spans a factor of 15."""
    exposure = rng.lognormal(0, 0.7, (n, 1))
    return np.hstack([rng.poisson(RATES[name](uniforms(rng, n, rho=rho), exposure)), exposure])


def dependent(rng, n, d, mean, rho):
    """Poisson-lognormal columns. The first has the correlation `rho` with each of the others."""
    z = rng.standard_normal((n, d))
    z[:, 1:] = rho * z[:, :1] + np.sqrt(1 - rho**2) * z[:, 1:]
    return rng.poisson(mean * np.exp(0.5 * z))


def every_row(top, d):
    return np.indices((top,) * d, dtype=float).reshape(d, -1).T


def enumerated_log_z(model, top, d, *covariates):
    """The log of the sum of q over all counts below `top`."""
    rows = every_row(top, d)
    return special.logsumexp(model.log_q(np.hstack([rows, np.tile(covariates, (len(rows), 1))])))


def pair_statistics(model, x):
    """The base and the seven statistics of the class's formula, without cells or covariates."""
    margins = density_of(model).margins
    mean, size = np.exp(margins.slopes[0]), margins.sizes
    stabilised = 2 * np.sqrt(size) * (np.arcsinh(np.sqrt(x / size)) - np.arcsinh(np.sqrt(mean / size)))
    u = (stabilised - margins.shifts) / margins.spreads / 4
    t = margins.units * u / np.sqrt(1 + u**2)
    base = stats.nbinom.logpmf(x, size, size / (size + mean)).sum(axis=1)
    return base, np.column_stack([t.prod(axis=1), t, t**2, x == 0])


def maximum_likelihood(model, x, top=60):
    """The interaction of two columns that maximises the likelihood, with the model's scores held."""
    (base, statistics), observed = pair_statistics(model, every_row(top, 2)), pair_statistics(model, x)[1]
    statistics = statistics - observed.mean(axis=0)

    def loss(theta):
        logits = base + statistics @ theta
        return special.logsumexp(logits), special.softmax(logits) @ statistics

    return optimize.minimize(loss, np.zeros(7), jac=True).x[0]


def independent_negative_binomials(train, test):
    """The log likelihood of each test row, after fitting each column by maximum likelihood."""

    def log_pmf(x, mean, log_size):
        return stats.nbinom.logpmf(x, np.exp(log_size), 1 / (1 + mean / np.exp(log_size)))

    def column(seen, new):
        best = optimize.minimize_scalar(lambda s: -log_pmf(seen, seen.mean(), s).sum(), bounds=(-7, 14))
        return log_pmf(new, seen.mean(), best.x)

    return sum(map(column, train.T, test.T))
