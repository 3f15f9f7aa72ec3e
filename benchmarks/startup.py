"""`discrepant compare` on 500 + 500 rows of 16 numbers and 3 categories, against the imports that it needs.

Every run has an empty cache of compiled loops, as on a new machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from _common import print_row

ROWS = 500


def write_files(folder):
    rng = np.random.default_rng(0)
    for name, change in (("x", 0), ("alike", 0), ("changed", 1)):
        numbers = rng.normal(size=(16, ROWS))
        numbers[:4] = np.exp(numbers[:4]).round(2)
        numbers[4] += change
        numbers[5] += change * numbers[6]
        columns = {f"number {c}": values for c, values in enumerate(numbers)}
        columns |= {f"kind {n}": rng.choice([f"level {k}" for k in range(n)], ROWS) for n in (3, 8, 30)}
        pl.DataFrame(columns).write_csv(folder / f"{name}.csv")
        pl.DataFrame(columns).write_parquet(folder / f"{name}.parquet")


def main(folder, repeats):
    write_files(folder)
    commands = {'python -c "import numpy, polars"': ["-c", "import numpy, polars"]}
    pairs = [f"compare x.{form} {y}.{form}" for form in ("parquet", "csv") for y in ("alike", "changed")]
    commands |= {f"discrepant {words}": ["-m", "discrepant", *words.split()] for words in ("--help", *pairs)}
    # An installed package has its bytecode.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": str(folder / "cache")}
    times = {name: [] for name in commands}
    # The commands take turns, so that a busy spell slows them all. The first turn writes the bytecode.
    for _ in range(1 + repeats):
        for name, words in commands.items():
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *words], check=True, capture_output=True, cwd=folder, env=environment
            )
            times[name].append(time.perf_counter() - start)
    if (folder / "cache").exists():
        sys.exit("A command compiled its loops, which no small job should.")
    medians = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    print_row("Command", "Median seconds", "Times the imports")
    print_row("---", "---", "---")
    for name, median in medians.items():
        print_row(f"`{name}`", f"{median:.2f}", f"{median / next(iter(medians.values())):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", nargs="?", type=int, default=9)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().repeats)
