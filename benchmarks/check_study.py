"""False alarms and power of `check`. Every run draws fresh rows, fits them, and checks the fit.

python benchmarks/check_study.py [parametric | others | power] [--runs N] [--only PATTERN]
"""

import argparse
import re
import warnings

import numpy as np
from _common import print_row
from _truths import FAMILIES, truth

import discrepant as dt
from discrepant import models

# The fewest resamples at which both parts of the test can use their whole share of alpha = 0.05.
RESAMPLES = 99


def check(model, x, seed):
    return dt.check(model, x, n_resamples=RESAMPLES, rng=seed, n_jobs=1)


def parametric(options):
    print_row("Family", "Columns", "Rows", "Rejected", "By the Stein test", "Runs")
    for family, make in FAMILIES.items():
        for d, n in ((2 if family == "torus" else 1, 200), (5, 500)):
            if re.search(options.only, family):
                samples = truth(family, d).sample(options.runs * n, 102).reshape(-1, n, d)
                results = [check(make().fit(x), x, seed) for seed, x in enumerate(samples)]
                print_row(family, d, n, *_shares(results))


def _shares(results):
    rates = np.mean([(result.reject, result.stein_pvalue <= 0.04) for result in results], axis=0)
    return *(f"{rate:.1%}" for rate in rates), len(results)


def _rates(cases, options):
    """Each case has a name, a function that fits, one that draws, and the training and fresh rows."""
    print_row("Case", "Method", "Rejected", "By the Stein test", "Runs")
    for name, fit, draw, n, n_fresh in cases:
        if re.search(options.only, name):
            rows, results = draw(np.random.default_rng(200), options.runs * (n + n_fresh)), []
            for seed, x in enumerate(np.split(rows, options.runs)):
                results.append(check(fit(x[:n]), x[n:] if n_fresh else x, seed))
            print_row(name, results[0].method, *_shares(results))


def _of(family, d):
    return lambda rng, n: truth(family, d).sample(n, rng)


def _rounded(rng, n):
    x = rng.normal(size=(n, 3))
    return np.c_[(5 * x[:, 0]).round(), x[:, 1].round(1), x[:, 2].round(2)]


def _refitting(make):
    """Refit the first model, so that JAX compiles once and not in every run."""
    first = []

    def fit(x):
        if not first:
            first.append(make().fit(x))
        return first[0]._refit(x)

    return fit


def _logistic():
    import jax.numpy as jnp

    def log_q(params, x):
        t = (x - params["centre"]) * jnp.exp(-params["log_scale"])
        return -2 * jnp.logaddexp(t / 2, -t / 2).sum()

    return models.EnergyModel(log_q, {"centre": 0.0, "log_scale": 0.0})


def _gamma():
    import jax.numpy as jnp

    return models.ExponentialFamily(lambda x: jnp.concatenate([jnp.log(x), x]), support="nonnegative")


def others(options):
    gaussian, neural = models.GaussianGraph, models.NeuralEnergy(hidden=(32,), max_steps=500)
    cases = [
        ("Gaussian, fresh rows, 5 columns, 300 + 300", gaussian().fit, _of("gaussian", 5), 300, 300),
        ("Gaussian, fresh rows, 2 columns, 100 + 1,000", gaussian().fit, _of("gaussian", 2), 100, 1000),
        ("Gaussian, rounded to 0, 1 and 2 decimals, 300 rows", gaussian().fit, _rounded, 300, 0),
        ("Gaussian, 20 columns, 200 rows", gaussian().fit, _of("gaussian", 20), 200, 0),
        ("Gaussian, 8 columns, 40 rows", gaussian().fit, _of("gaussian", 8), 40, 0),
        ("Truncated, 5 columns, 50 rows", FAMILIES["truncated"]().fit, _of("truncated", 5), 50, 0),
        ("Penalised Gaussian, cv, 5 columns, 150 rows", gaussian("cv").fit, _of("gaussian", 5), 150, 0),
        ("Penalised Gaussian, ebic, 5 columns, 150 rows", gaussian("ebic").fit, _of("gaussian", 5), 150, 0),
        ("Penalised Gaussian, 0.25, 5 columns, 150 rows", gaussian(0.25).fit, _of("gaussian", 5), 150, 0),
        ("Kernel family, 1 column, 150 rows", models.KernelExponentialFamily(n_landmarks=30).fit,
         lambda rng, n: rng.logistic(size=(n, 1)), 150, 0),
        ("ExponentialFamily, gamma, 1 column, 200 rows", _refitting(_gamma),
         lambda rng, n: rng.gamma(3, size=(n, 1)), 200, 0),
        ("EnergyModel, logistic, 1 column, 200 rows", _refitting(_logistic),
         lambda rng, n: rng.logistic(size=(n, 1)), 200, 0),
        ("ExponentialFamily, gamma, 5 columns, 500 rows", _refitting(_gamma),
         lambda rng, n: rng.gamma(3, size=(n, 5)), 500, 0),
        ("EnergyModel, logistic, 5 columns, 500 rows", _refitting(_logistic),
         lambda rng, n: rng.logistic(size=(n, 5)), 500, 0),
        ("NeuralEnergy, 2 columns, 500 rows", neural.fit, _of("gaussian", 2), 500, 0),
    ]  # fmt: skip
    _rates(cases, options)


def _one_skewed(rng, n):
    return np.c_[rng.normal(size=(n, 9)), rng.gamma(6, size=n)]


def _bent(rng, n):
    x = rng.normal(size=(n, 5))
    x[:, 1] += 0.5 * np.cos(1.5 * x[:, 0])
    return x


def power(options):
    fit = models.GaussianGraph().fit
    cases = [
        ("Normal, 100 rows (false alarms)", fit, lambda rng, n: rng.normal(size=(n, 1)), 100, 0),
        ("Gamma(4), 100 rows", fit, lambda rng, n: rng.gamma(4, size=(n, 1)), 100, 0),
        ("t(6), 3 columns, 300 rows", fit, lambda rng, n: rng.standard_t(6, size=(n, 3)), 300, 0),
        ("One Gamma(6) among 10 columns, 300 rows", fit, _one_skewed, 300, 0),
        ("One curved relation among 5 columns, 300 rows", fit, _bent, 300, 0),
    ]
    _rates(cases, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["parametric", "others", "power"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="run only the cases whose name matches this pattern")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    {"parametric": parametric, "others": others, "power": power}[options.study](options)
