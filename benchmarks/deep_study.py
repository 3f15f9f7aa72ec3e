"""`deep_mmd_test` beside `compare` on the same rows: python benchmarks/deep_study.py [PROBLEM...]

The deep test trains on half of each sample and tests on the other half. `compare` tests on all of it.
"""

import sys

import numpy as np
from _common import print_row
from problems import PROBLEMS

import discrepant as dt


def three_way(rng, changed, n):
    """Three of 20 columns interact, while every pair of them stays independent."""
    rows = rng.normal(size=(n, 20))
    tied = changed * (rng.random(n) < 0.3)
    rows[tied, 2] = np.abs(rows[tied, 2]) * np.sign(rows[tied, 0] * rows[tied, 1])
    return rows


def corners(rng, changed, n):
    """Noisy images that wrap around, each with a small corner somewhere. In some it faces the other way."""
    images, (top, left) = rng.normal(size=(n, 16, 16)), rng.integers(16, size=(2, n))
    facing = 1 - 2 * changed * (rng.random(n) < 0.5)
    for down, across in ((0, 0), (0, 1), (0, 2), (1, 0), (2, 0)):
        images[np.arange(n), (top + facing * down) % 16, (left + facing * across) % 16] += 3
    return images


OWN = {"three_way": three_way, "corners": corners}
# The problem, each sample's rows in all, and the runs both with and without a difference.
CASES = [
    ("blob", 900, 100),
    ("hdgm", 8000, 40),
    ("hdgm", 2000, 40),
    ("sparse_shift", 200, 40),
    ("three_way", 4000, 20),
    ("corners", 1500, 10),
]


def rejections(name, n, changed, runs):
    draw, found = OWN.get(name) or PROBLEMS[name], []
    for seed in range(runs):
        rng = np.random.default_rng([seed, n, changed])
        x, y = draw(rng, False, n), draw(rng, changed, n)
        found.append(
            [test(x, y, n_resamples=99, rng=seed, n_jobs=1).reject for test in (dt.deep_mmd_test, dt.compare)]
        )
    return np.sum(found, axis=0)


if __name__ == "__main__":
    print_row("Problem", "Rows a sample", "Runs", "Power: deep", "compare", "False alarms: deep", "compare")
    for name, n, runs in CASES:
        if name in sys.argv or not sys.argv[1:]:
            print_row(
                name, f"{n:,}", runs, *rejections(name, n, True, runs), *rejections(name, n, False, runs)
            )
