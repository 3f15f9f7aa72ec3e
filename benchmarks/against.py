"""The speed and memory of this tree over those of a git revision, in one run. Below 1 is better.

python benchmarks/against.py REVISION [CASE...] [--rounds N]

Each measurement is warm and has a process of its own, and the two trees take turns. Linux only.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from _common import peak_megabytes, print_row, seconds

ROOT = Path(__file__).resolve().parents[1]
# Enough for a call to compile all that the measured one needs, the linear method included.
WARM_ROWS = 40_000
# Files of fewer rows are read whole.
STREAMED_ROWS = 1_200_000

PERIODS = "dt.Monitor(labelled(x, 100), time=0, every=1, rng=0).run(labelled(y, 100, first=100))"


class Case(NamedTuple):
    work: str  # An expression in `dt` and the samples `x` and `y`, or else the words of a command.
    rows: int = 0
    columns: int = 32
    repeats: int = 1  # Timings in one process
    rounds: int = 2  # Processes for each tree


CASES = {
    "help": Case("--help", rounds=9),
    "startup": Case("compare x.csv y.csv --seed 0", rounds=5),
    "mmd_test": Case("dt.mmd_test(x, y, rng=0)", 5000, repeats=7),
    "ksd_test": Case("dt.ksd_test(x, -x, rng=0)", 10_000, repeats=3),
    "compare": Case("dt.compare(x, y, rng=0)", 5000, repeats=3),
    "compare-million": Case("dt.compare(x, y, rng=0)", 1_000_000, rounds=1),
    "compare-wide": Case("dt.compare(x, y, rng=0)", 300, 3000, 2),
    "given": Case("dt.compare(x, y, given=[1, 2], rng=0)", 20_000, 16, 2),
    "groups": Case("dt.compare_groups(labelled(np.r_[x, y], 10), 0, rng=0)", 5000, 10, 3),
    "monitor-rows": Case("dt.Monitor(x, every=2000, rng=0).run(y[:6000])", 20_000, 10, 2),
    "monitor-periods": Case(PERIODS, 100_000, 10, 2),
    "audit": Case("dt.audit(x[::2], y, holdout=x[1::2], rng=0)", 6000, 10, 2),
    "gaussian-path": Case("dt.models.GaussianGraph().path(x, [0.2, 0.14, 0.1, 0.08])", 1000, 500, 7),
    "nonnegative": Case("dt.models.NonNegativeGraph(0.1).fit(abs(x))", 2000, 200, 2),
    "mrf": Case("dt.models.PairwiseMRF(0.1).fit(x)", 2000, 50, 3),
    "streaming": Case("compare x.parquet y.parquet --seed 0", rounds=1),
}


def measure_call(case):
    import numpy as np

    import discrepant as dt

    x, y = np.random.default_rng(0).standard_normal((2, case.rows, case.columns), np.float32)
    y[:, 0] += 0.02

    def labelled(rows, count, first=0):
        """The rows after a first column that cuts them into so many runs."""
        return np.c_[first + np.arange(len(rows)) * count // len(rows), rows]

    names = {"dt": dt, "np": np, "labelled": labelled}
    eval(case.work, names | {"x": x[:WARM_ROWS], "y": y[:WARM_ROWS]})
    return seconds(lambda: eval(case.work, names | {"x": x, "y": y}), case.repeats)


def measure_command(case):
    start = time.perf_counter()
    from discrepant._cli import app

    app(case.work.split(), standalone_mode=False)
    return time.perf_counter() - start


def measure(name, source, folder):
    """Seconds, and the process's peak megabytes, with the package under `source`."""
    # Both trees get bytecode, as an installed package has.
    environment = {**os.environ, "PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, Path(__file__).resolve(), "--measure", name]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed under {source}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def write_files(folder, names):
    import numpy as np
    from startup import random_files
    from streaming_memory import SHIFT, write

    random_files(folder)
    if "streaming" in names:
        rng = np.random.default_rng(0)
        write(folder / "x.parquet", STREAMED_ROWS, 0, rng)
        write(folder / "y.parquet", STREAMED_ROWS, SHIFT, rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("revision")
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, help="Processes for each tree and case. The best one counts.")
    arguments = parser.parse_args()
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    archive = subprocess.run(["git", "archive", arguments.revision, "src"], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        parser.error(f"git cannot give the sources of {arguments.revision}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        write_files(folder, arguments.cases)
        sources = [ROOT / "src", folder / "src"]
        for source in sources:
            measure("startup", source, folder)  # Fills the caches of bytecode and compiled loops.
        print_row("Case", "Seconds", arguments.revision, "Ratio", "Peak MB", arguments.revision, "Ratio")
        print_row(*["---"] * 7)
        for name in arguments.cases:
            rounds = range(arguments.rounds or CASES[name].rounds)
            turns = [[measure(name, source, folder) for source in sources] for _ in rounds]
            cells = []
            for quantity, form in enumerate((".3g", ",.0f")):
                here, there = (min(turn[tree][quantity] for turn in turns) for tree in (0, 1))
                cells += [format(here, form), format(there, form), f"{here / there:.2f}"]
            print_row(name, *cells)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        case = CASES[sys.argv[2]]
        print(json.dumps([measure_call(case) if case.rows else measure_command(case), peak_megabytes()]))
    else:
        main()
