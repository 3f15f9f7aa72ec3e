"""The energy distance from the target to 200 of 4,000 draws, chosen in three ways.

python benchmarks/thinning_study.py [RUNS]
"""

import argparse
from functools import partial

import numpy as np
from _common import in_parallel, print_row
from scipy.signal import lfilter
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit

import discrepant as dt

DRAWS, KEPT, TRUE_DRAWS = 4000, 200, 6000


def normals(d, rng, n):
    x = rng.normal(size=(n, d))
    return x, -x


def funnel(rng, n):
    v = rng.normal(0, 3, (n, 1))
    y = rng.normal(size=(n, 8)) * np.exp(v / 2)
    return np.c_[v, y], np.c_[
        -v / 9 - 4 + (y**2).sum(axis=1, keepdims=True) * np.exp(-v) / 2, -y * np.exp(-v)
    ]


def modes(rng, n, scale=1):
    """A fifth of the mass lies 10 standard deviations from the rest."""
    x = scale * rng.normal(size=(n, 2)) + np.outer(rng.random(n) < 0.2, [10, 0])
    return x, np.outer(expit(10 * x[:, 0] - 50 - np.log(4)), [10, 0]) - x


def chain(d, rho, start, rng, n):
    x = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n, d)), axis=0)
    x += rho ** np.arange(1, n + 1)[:, None] * (start + rng.normal(size=d))
    return x, -x


def moved(d, mean, scale, rng, n):
    x = rng.normal(mean, scale, (n, d))
    return x, -x


def flat(rng, n):
    x = rng.uniform(-4, 4, (n, 2))
    return x, -x


def log_gammas(rng, n, shape=2):
    x = np.log(rng.gamma(shape, size=(n, 3)))
    return x, 2 - np.exp(x)


NORMALS = {d: partial(normals, d) for d in (2, 5, 20, 50)}
# The target, and the sampler if its draws are not perfect.
CASES = {f"Perfect: {d} normals": (target, target) for d, target in NORMALS.items()} | {
    "Perfect: a funnel of 9": (funnel, funnel),
    "Perfect: modes of 80% and 20%": (modes, modes),
    "A chain at 0.9, 5 normals": (NORMALS[5], partial(chain, 5, 0.9, 0)),
    "A chain at 0.99, 20 normals": (NORMALS[20], partial(chain, 20, 0.99, 0)),
    "Warm-up from 50 sd at 0.98, 2 normals": (NORMALS[2], partial(chain, 2, 0.98, 50)),
    "Warm-up from 50 sd at 0.95, 20 normals": (NORMALS[20], partial(chain, 20, 0.95, 50)),
    "Biased: mean 1 and sd 2, 2 normals": (NORMALS[2], partial(moved, 2, 1, 2)),
    "Biased: sd 1.2, 20 normals": (NORMALS[20], partial(moved, 20, 0, 1.2)),
    "Biased: mean 0.3, 50 normals": (NORMALS[50], partial(moved, 50, 0.3, 1)),
    "Biased: sd 0.7, 5 normals": (NORMALS[5], partial(moved, 5, 0, 0.7)),
    "Biased: uniform for 2 normals": (NORMALS[2], flat),
    "Biased: 3 log-gammas of shape 1 for 2": (log_gammas, partial(log_gammas, shape=1)),
    "Biased: the modes with sd 1.5": (modes, partial(modes, scale=1.5)),
}


def distances(case, seed):
    """Twice the mean distance to true draws, less that within the chosen, for each way of choosing."""
    _, sampler = CASES[case]
    x, gradients = sampler(np.random.default_rng(seed), DRAWS)
    choices = (
        np.arange(0, DRAWS, DRAWS // KEPT),
        dt.stein_thin(x, gradients, KEPT),
        dt.stein_thin(x, gradients, KEPT, greedy=True),
    )
    truth = true_draws(case)
    return [2 * cdist(x[rows], truth).mean() - cdist(x[rows], x[rows]).mean() for rows in choices]


def true_draws(case):
    return CASES[case][0](np.random.default_rng([1, 1]), TRUE_DRAWS)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=20)
    runs = parser.parse_args().runs
    print_row("Draws", "Every 20th", "`stein_thin`", "`greedy=True`", "Runs in which it beats every 20th")
    for case in CASES:
        found = np.array(in_parallel(distances, [(case, seed) for seed in range(runs)]))
        found -= pdist(true_draws(case)).mean()
        wins = f"{np.count_nonzero(found[:, 1] < found[:, 0])} of {runs}"
        print_row(case, *(f"{1000 * mean:,.1f}" for mean in found.mean(axis=0)), wins)


if __name__ == "__main__":
    main()
