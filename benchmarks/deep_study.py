"""`deep_mmd_test` beside `compare` on the same rows: python benchmarks/deep_study.py [RUNS_FACTOR]

The deep test trains on half of each sample and tests on the other half. `compare` tests on all of it.
"""

import sys

import numpy as np
from _common import print_row, problems

import discrepant as dt

# The problem, each sample's rows in all, and the runs with and without a difference.
CASES = [("blob", 900, 50, 30), ("hdgm", 8000, 10, 4), ("hdgm", 2000, 12, 8), ("sparse_shift", 200, 25, 20)]


def rejections(name, n, changed, runs):
    draw, found = problems().PROBLEMS[name], []
    for seed in range(runs):
        rng = np.random.default_rng([seed, n, changed])
        x, y = draw(rng, False, n), draw(rng, changed, n)
        found.append(
            [test(x, y, n_resamples=99, rng=seed, n_jobs=1).reject for test in (dt.deep_mmd_test, dt.compare)]
        )
    return [f"{hits} of {runs}" for hits in np.sum(found, axis=0)]


if __name__ == "__main__":
    factor = float(sys.argv[1]) if len(sys.argv) > 1 else 1
    print_row("Problem", "Rows a sample", "Power: deep", "compare", "False alarms: deep", "compare")
    for name, n, *runs in CASES:
        counts = [
            rejections(name, n, changed, max(round(factor * r), 1))
            for changed, r in zip((True, False), runs, strict=True)
        ]
        print_row(name, f"{n:,}", *counts[0], *counts[1])
