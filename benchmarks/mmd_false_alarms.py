"""False alarms of `mmd_test` at alpha = 0.05, over 2,000 runs a cell (standard error 0.5 points)."""

import numpy as np
from _common import in_parallel, print_row

import discrepant as dt

RUNS = 2000
SIZES = {
    "Single rows, 50 + 50": (50, 50, {}),
    "Single rows, 100 + 20": (100, 20, {}),
    "Single rows, 53 + 31": (53, 31, {}),
    "Bins, 320 + 320": (320, 320, {"max_bins": 32}),
    "Bins, 30 + 600": (30, 600, {"max_bins": 32}),
    "Bins, 331 + 263": (331, 263, {"max_bins": 32}),
    "Bins, linear method, 101 + 67": (101, 67, {"max_bins": 16, "method": "linear"}),
}
KINDS = {
    "Normal": lambda rows: rows,
    "Tied": lambda rows: (rows > 0.5) / 3,
    "Sorted by a column": lambda rows: rows[rows[:, 0].argsort()],
}


def rejects(size, kind, seed):
    m, n, options = SIZES[size]
    rng = np.random.default_rng([seed, *(size + kind).encode()])
    x, y = (KINDS[kind](rng.normal(size=(rows, 2))) for rows in (m, n))
    return dt.mmd_test(x, y, n_resamples=99, rng=rng, n_jobs=1, **options).reject


if __name__ == "__main__":
    print_row("Units and sizes", *KINDS)
    for size in SIZES:
        cells = ([(size, kind, seed) for seed in range(RUNS)] for kind in KINDS)
        print_row(size, *(f"{np.mean(in_parallel(rejects, cell)):.1%}" for cell in cells))
