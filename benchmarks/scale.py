"""How the time and memory of `compare` grow with rows and columns, and where its two methods cross."""

import tracemalloc

import numpy as np
from _common import print_row, seconds

import discrepant as dt


def samples(rows, columns, shift):
    x, y = np.random.default_rng(0).standard_normal((2, rows, columns), np.float32)
    y[:, 5] += shift
    return x, y


def timed(pair, repeats=1, **options):
    results = []
    return seconds(lambda: results.append(dt.compare(*pair, rng=0, **options)), repeats), results[0]


if __name__ == "__main__":
    for method in ("quadratic", "linear"):
        timed(samples(300, 32, 1), method=method)
    print_row("Rows a side", "Quadratic", "Linear")
    for rows in (2500, 5000, 10_000, 15_000, 30_000):
        print_row(
            rows, *(f"{timed(samples(rows, 32, 0.02), 2, method=m)[0]:.2f}" for m in ("quadratic", "linear"))
        )
    print_row("Rows a side", "Seconds", "p", "First column")
    for rows in (100_000, 1_000_000):
        time, result = timed(samples(rows, 32, 0.02))
        print_row(rows, f"{time:.2f}", result.pvalue, result.columns[0])
    print_row("Columns, 1,000 rows a side", "Seconds", "MB")
    for columns in (250, 500, 1000, 2000):
        pair = samples(1000, columns, 0.5)
        time = timed(pair, 2)[0]
        tracemalloc.start()
        timed(pair)
        print_row(columns, f"{time:.2f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()
