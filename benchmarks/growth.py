"""How time and memory grow with the audit's rows, the groups, the monitor's periods and wide categories.

python benchmarks/growth.py [CASE...] [--profile FOLDER]

Calls are warm. Each case is measured in a process of its own. Linux only.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from _common import peak_megabytes, print_row
from _profile import write_profile

import discrepant as dt


def table(n_rows, rng):
    """Eight correlated numbers and four categories."""
    numbers = rng.normal(size=(n_rows, 8)) + rng.normal(size=(n_rows, 1))
    labels = {f"c{c}": rng.choice(list("abcde"), n_rows) for c in range(4)}
    return pl.DataFrame({f"x{c}": column for c, column in enumerate(numbers.T)} | labels)


def audit(n_rows, rng):
    train, synthetic, holdout = (table(n_rows, rng) for _ in range(3))
    return partial(dt.audit, train, synthetic, holdout=holdout, rng=0)


def groups(n_groups, rng, shift=0.0):
    rows, site = table(20_000, rng), rng.integers(n_groups, size=20_000)
    rows = rows.with_columns(x0=rows["x0"] + shift * (site == 0), site=site)
    return partial(dt.compare_groups, rows, "site", rng=0)


def periods(n_periods, rng, n_reference=100, size=50):
    rows = table(size * (n_reference + n_periods), rng).with_columns(at=pl.int_range(pl.len()) // size)
    reference, later = rows[: size * n_reference], rows[size * n_reference :]
    return lambda: dt.Monitor(reference, time="at", every=1, rng=0).run(later)


def categories(n_columns, rng):
    levels = pl.Series([f"level {level}" for level in range(20)])
    x, y = (
        pl.DataFrame({f"c{c}": levels.gather(rng.integers(20, size=2000)) for c in range(n_columns)})
        for _ in range(2)
    )
    return partial(dt.compare, x, y, rng=0)


# What makes the call, what grows, and its two sizes.
CASES = {
    "audit": (audit, "rows in each table", 20_000, 200_000),
    "groups": (groups, "groups of 20,000 rows in all", 10, 100),
    "odd-group": (partial(groups, shift=1.0), "groups, of which one differs", 10, 100),
    "periods": (periods, "periods of 50 rows", 400, 4000),
    "categories": (categories, "columns of 20 categories", 200, 2000),
}


def timed(work):
    """Seconds on the clock, and of all cores together."""
    start = time.perf_counter(), time.process_time()
    work()
    return np.subtract((time.perf_counter(), time.process_time()), start)


def measure(name, profiles):
    warnings.simplefilter("ignore")
    make, what, *sizes = CASES[name]
    small, large = (make(size, np.random.default_rng(0)) for size in sizes)
    small()
    before, after = np.minimum(timed(small), timed(small)), timed(large)
    cells = f"{before[0]:.2f} and {after[0]:.2f}", *(f"{ratio:.1f}" for ratio in after / before)
    print_row(name, f"{sizes[0]:,} and {sizes[1]:,} {what}", *cells, f"{peak_megabytes():,.0f}")
    if profiles:
        write_profile(large, profiles / f"growth-{name}.txt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="Write the larger calls' profiles.")
    arguments = parser.parse_args()
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    print_row("Case", "Sizes", "Seconds", "Ratio", "Ratio of CPU time", "Peak MB")
    for name in arguments.cases:
        with ProcessPoolExecutor(1) as process:
            process.submit(measure, name, arguments.profile).result()
