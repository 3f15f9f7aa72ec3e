"""A warm `discrepant compare` on the wine files, against the imports that it cannot avoid."""

import os
import statistics
import subprocess
import sys
import time

from _common import print_row, study_folder

REPEATS = 9


def main():
    wines = sorted((study_folder() / "data" / "wine").glob("*.csv"))
    commands = {
        'python -c "import numba, polars"': [sys.executable, "-c", "import numba, polars"],
        "discrepant --help": [sys.executable, "-m", "discrepant", "--help"],
        "discrepant compare": [sys.executable, "-m", "discrepant", "compare", *wines],
    }
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    times = {name: [] for name in commands}
    # The commands take turns, so that a busy spell slows them all. The first turn fills the caches.
    for _ in range(1 + (int(sys.argv[1]) if sys.argv[1:] else REPEATS)):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(some[1:]) for name, some in times.items()}
    print_row("Command", "Median seconds", "Times the imports")
    print_row("---", "---", "---")
    for name, median in medians.items():
        print_row(f"`{name}`", f"{median:.2f}", f"{median / next(iter(medians.values())):.2f}")


if __name__ == "__main__":
    main()
