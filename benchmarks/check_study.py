"""False alarms and power of `check`. Every run draws fresh rows, fits them, and checks the fit.

python benchmarks/check_study.py [parametric | others | tables | power] [--runs N] [--only PATTERN]
"""

import argparse
import copy
import re
import warnings
from functools import partial

import network_study as tables_of
import numpy as np
from _common import print_row
from _truths import FAMILIES, truth
from scipy.special import softmax
from scipy.stats import vonmises_fisher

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
        model = copy.copy(first[0])
        model._fitted = model._fitted.refit(x)
        return model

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


def _spoilt(x):
    """Make the last column a folded function of the first, which no pairwise linear model has."""
    x = x.copy()
    x[:, -1] += 0.8 * np.abs(x[:, 0])
    return x


def tables(options):
    """At alpha = 0.2, which needs fewer refits and fewer runs for the same precision."""
    gaussian, mixed, simplex = models.GaussianGraph, models.MixedGraph(), models.SimplexGraph()
    ranks, blanks = gaussian(transform="rank"), gaussian(incomplete="model")

    def of(draw, n):
        return lambda rng: draw(rng, n, False)

    def ratings(rng):
        return np.digitize(tables_of.linked(rng.normal(size=(500, 6)), False), [-0.5, 0.3, 0.8, 1.3]), None

    def shares(decimals):
        return lambda rng: (rng.dirichlet([0.5, 1, 2, 3], 300).round(decimals), None)

    def directions(rng):
        return vonmises_fisher([0, 0, 1], 3).rvs(200, rng), None

    def folded(rng):
        return _spoilt(rng.normal(size=(300, 4))), None

    def three_way(rng):
        x = rng.random((300, 5)) < 0.5
        x[:, 2] = x[:, 0] ^ x[:, 1] ^ (rng.random(300) < 0.38)
        return x, None

    def logistic_normal(rng):
        return softmax(rng.normal(size=(300, 4)), axis=1), None

    sphere = _refitting(lambda: models.ExponentialFamily(lambda row: row, support="sphere"))
    cases = [
        ("40 subjects of 3 to 39 rows", gaussian().fit, of(tables_of.subjects, 40), False),
        ("100 such subjects, fresh ones", gaussian().fit, of(tables_of.subjects, 100), True),
        (
            "1,000 AR(1) rows with 0.8",
            partial(gaussian().fit, ordered=True),
            of(tables_of.series, 1000),
            False,
        ),
        ("300 rows with 20% blanks", blanks.fit, of(tables_of.blanks, 300), False),
        ("The same, fresh rows", blanks.fit, of(tables_of.blanks, 300), True),
        (
            "200 rows with blanks that depend on a column",
            blanks.fit,
            of(tables_of.selective_blanks, 200),
            False,
        ),
        ("200 rows of skewed counts, ranks", ranks.fit, of(tables_of.counts, 200), False),
        ("500 rows of ratings, ranks", ranks.fit, ratings, False),
        ("200 log-normal rows, ranks, fresh rows", ranks.fit, of(tables_of.log_normal, 200), True),
        ("MixedGraph, 300 rows", mixed.fit, of(tables_of.mixed, 300), False),
        ("SimplexGraph, 300 rows rounded to 3 decimals", simplex.fit, shares(3), False),
        ("ExponentialFamily on the sphere, 200 rows", sphere, directions, False),
        ("Misfit: a folded relation, ranks, 300 rows", ranks.fit, folded, False),
        ("Misfit: a three-way interaction of booleans, 300 rows", mixed.fit, three_way, False),
        ("Misfit: logistic normal shares, 300 rows", simplex.fit, logistic_normal, False),
    ]
    print_row("Case", "Rejected at 20%", "Runs")
    for name, fit, draw, fresh in cases:
        if not re.search(options.only, name):
            continue
        rng, rejected = np.random.default_rng(300), []
        for seed in range(options.runs // 4 if name.startswith("Misfit") else options.runs):
            x, groups = draw(rng)
            model = fit(x) if groups is None else fit(x, groups=groups)
            x, groups = draw(rng) if fresh else (x, groups)
            rejected.append(
                dt.check(model, x, groups=groups, n_resamples=24, alpha=0.2, rng=seed, n_jobs=1).reject
            )
        print_row(name, f"{np.mean(rejected):.0%}", len(rejected))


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
    parser.add_argument("study", choices=["parametric", "others", "tables", "power"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="run only the cases whose name matches this pattern")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    {"parametric": parametric, "others": others, "tables": tables, "power": power}[options.study](options)
