"""Changes that real tables undergo, as two-sample problems. Each function draws one sample."""

from functools import cache

import numpy as np
from sklearn import datasets

PROBLEMS = {}
NEEDING_DATA = ()


def problem(function):
    PROBLEMS[function.__name__] = function
    return function


def draw(name, seed, changed=True, folder=None):
    rng = np.random.default_rng([seed, *name.encode()])
    x, y = PROBLEMS[name](rng, False), PROBLEMS[name](rng, changed)
    return x, y[:40] if name == "small_against_large" else y


@cache
def _real(name):
    return getattr(datasets, f"load_{name}")().data


def _resample(rng, name, n):
    return _real(name)[rng.integers(len(_real(name)), size=n)]


def _factors(rng, n, d, k, shift=0.0, noise=0.5):
    loadings = np.random.default_rng(d).normal(size=(k, d)) / k**0.5
    return (rng.normal(size=(n, k)) + shift * np.eye(k)[0]) @ loadings + noise * rng.normal(size=(n, d))


@problem
def one_column_shift(rng, changed):
    return rng.normal(size=(150, 1)) + 0.28 * changed


@problem
def heavy_tailed_shift(rng, changed):
    return rng.standard_t(2, size=(250, 12)) + changed * 0.42 * np.eye(12)[3]


@problem
def few_of_many(rng, changed):
    return rng.normal(size=(150, 100)) + changed * 0.3 * (np.arange(100) < 5)


@problem
def factor_shift(rng, changed):
    return _factors(rng, 200, 30, 3, shift=0.33 * changed)


@problem
def shift_against_the_grain(rng, changed):
    return _factors(rng, 200, 12, 2, noise=0.25) + changed * 0.1 * np.eye(12)[5]


@problem
def one_column_widens(rng, changed):
    return rng.lognormal(size=(250, 10)) ** (1 + changed * 0.27 * np.eye(10)[2])


@problem
def skew(rng, changed):
    rows = rng.normal(size=(300, 6))
    if changed:
        rows[:, 0] = (rng.gamma(4, size=300) - 4) / 2
    return rows


@problem
def splits_in_two(rng, changed):
    rows = rng.normal(size=(250, 4))
    if changed:
        rows[:, 1] = 0.5 * rows[:, 1] + 0.866 * rng.choice([-1, 1], 250)
    return rows


@problem
def outliers(rng, changed):
    rows = _factors(rng, 300, 10, 3)
    return rows * np.where(rng.random((300, 1)) < 0.05 * changed, 3, 1)


@problem
def new_correlation(rng, changed):
    rows = rng.normal(size=(250, 15))
    rho = 0.38 * changed
    rows[:, 4] = rho * rows[:, 9] + (1 - rho**2) ** 0.5 * rows[:, 4]
    return rows


@problem
def all_correlations(rng, changed):
    rho = 0.2 + 0.09 * changed
    return rho**0.5 * rng.normal(size=(200, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(200, 20))


@problem
def curved_relation(rng, changed):
    rows = rng.normal(size=(300, 8))
    bend = 0.33 * changed
    rows[:, 1] = bend * (rows[:, 0] ** 2 - 1) / 2**0.5 + (1 - bend**2) ** 0.5 * rows[:, 1]
    return rows


@problem
def three_way(rng, changed):
    rows = rng.normal(size=(300, 4))
    agree = rng.random(300) < 0.4 * changed
    rows[agree, 2] = np.abs(rows[agree, 2]) * np.sign(rows[agree, 0] * rows[agree, 1])
    return rows


@problem
def tail_dependence(rng, changed):
    from scipy import stats

    rows = rng.normal(size=(250, 6))
    if changed:
        rows = stats.norm.ppf(stats.t.cdf(rows / np.sqrt(rng.chisquare(6, (250, 1)) / 6), 6))
    return rows


@problem
def blurred_ring(rng, changed):
    angle = rng.uniform(0, 2 * np.pi, 250)
    ring = np.c_[np.cos(angle), np.sin(angle), np.sin(2 * angle)]
    return ring + rng.normal(size=(250, 3)) * (0.05 + 0.011 * changed)


@problem
def lost_mode(rng, changed):
    centres = np.random.default_rng(1).normal(size=(12, 8)) * 2
    weights = np.r_[1 - 0.8 * changed, np.ones(11)]
    return centres[rng.choice(12, 300, p=weights / weights.sum())] + rng.normal(size=(300, 8))


@problem
def one_cluster_moves(rng, changed):
    centres, mode = np.random.default_rng(2).normal(size=(6, 5)) * 4, rng.integers(6, size=300)
    return centres[mode] + rng.normal(size=(300, 5)) + changed * 0.5 * (mode == 0)[:, None]


@problem
def mean_imputed(rng, changed):
    rows = _factors(rng, 250, 8, 2)
    rows[rng.random(250) < 0.05 * changed, 3] = 0.0
    return rows


@problem
def more_gaps(rng, changed):
    rows = _factors(rng, 250, 8, 2)
    rows[rng.random((250, 8)) < 0.05 + changed * 0.085 * np.eye(8)[0]] = np.nan
    return rows


@problem
def category_mix(rng, changed):
    import polars as pl

    weights = np.array([8, 5, 3, 2, 1, 1]) + changed * np.array([-2, 0, 0, 0, 2, 0])
    columns = {f"x{j}": rng.normal(size=300) for j in range(5)}
    columns["kind"] = rng.choice(list("abcdef"), 300, p=weights / weights.sum())
    columns["site"] = rng.choice(list("uvwxyz"), 300)
    return pl.DataFrame(columns)


@problem
def sparse_counts(rng, changed):
    rates = np.geomspace(0.05, 3, 30) * (1 + changed * 0.28 * (np.arange(30) % 5 == 0))
    return rng.poisson(rates * rng.gamma(4, 0.25, (200, 1))).astype(float)


@problem
def small_against_large(rng, changed):
    return rng.normal(size=(400, 8)) * (1 - 0.13 * changed)


@problem
def shuffled_column(rng, changed):
    rows = _resample(rng, "diabetes", 200)
    broken = rng.random(200) < 0.15 * changed
    rows[broken, 5] = _resample(rng, "diabetes", 200)[broken, 5]
    return rows + rng.normal(size=rows.shape) * 0.005


@problem
def sensor_noise(rng, changed):
    rows = np.log(_resample(rng, "breast_cancer", 150) + 0.01)
    return rows + rng.normal(size=rows.shape) * np.log(_real("breast_cancer") + 0.01).std(0) * (
        0.1 + 0.008 * changed
    )


@problem
def shifted_images(rng, changed):
    images = _resample(rng, "digits", 200).reshape(200, 8, 8)
    moved = rng.random(200) < 0.07 * changed
    images[moved] = np.roll(images[moved], 1, axis=1)
    return images.reshape(200, 64)


@problem
def embedding_topic(rng, changed):
    topics = np.random.default_rng(3).normal(size=(20, 128))
    topic = np.where(rng.random(200) < 0.1 * changed, 0, rng.integers(20, size=200))
    rows = topics[topic] + 1.5 * rng.normal(size=(200, 128))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
