"""A warm `discrepant compare` on two small files, against the imports that it cannot avoid.

The files are the wines under --data, or else random numbers of the same shape.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _common import print_row, study_parser


def random_files(folder):
    rng, header = np.random.default_rng(0), ",".join("abcdefghijkl")
    for name, n_rows, shift in (("x.csv", 1599, 0), ("y.csv", 4898, 1)):
        np.savetxt(
            folder / name, rng.normal(shift, size=(n_rows, 12)), "%.2f", ",", header=header, comments=""
        )
    return folder


def main(folder, repeats):
    commands = {
        'python -c "import numba, polars"': [sys.executable, "-c", "import numba, polars"],
        "discrepant --help": [sys.executable, "-m", "discrepant", "--help"],
        "discrepant compare": [sys.executable, "-m", "discrepant", "compare", *sorted(folder.glob("*.csv"))],
    }
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    times = {name: [] for name in commands}
    # The commands take turns, so that a busy spell slows them all. The first turn fills the caches.
    for _ in range(1 + repeats):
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
    parser = study_parser(__doc__)
    parser.add_argument("repeats", nargs="?", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.data / "wine" if arguments.data else random_files(Path(scratch)), arguments.repeats)
