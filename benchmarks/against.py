"""The speed and memory of this tree over those of the last release, in one run. Below 1 is better.

python benchmarks/against.py [CASE...] [--revision REVISION] [--rounds N] [--profile FOLDER]

Each measurement has a process of its own, and the two trees take turns. Calls are warm. Commands are timed
whole, on Parquet tables of 16 numbers and 3 categories, and beside a yardstick: the imports of NumPy and
Polars, or a Polars process that scans the same files and sums each column. Linux only.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from _common import peak_megabytes, print_row, seconds
from _profile import write_profile

ROOT = Path(__file__).resolve().parents[1]
# Enough for a call to compile all that the measured one needs, the linear method included.
WARM_ROWS = 40_000
LAST_RELEASE = "1b663db"
# The rows of each table that the commands read. A table is written only if some case names it.
TABLES = {"small": 500, "half": 1_500_000, "large": 3_000_000, "dated": 3_000_000, "shuffled": 3_000_000}
NUMBERS, DAYS = 16, 200
IMPORTS = "import numpy, polars"
# A command is timed without the imports of this script.
COMMAND = """
from discrepant._cli import main
try:
    main()
finally:
    print([0, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000])
"""
SCAN = """
import sys, polars as pl
for path in sys.argv[1:]:
    pl.scan_parquet(path).select(pl.col(pl.Float64).sum(), pl.col(pl.String).str.len_bytes().sum()).collect()
"""

LARGE = "compare large-x.parquet large-y.parquet --seed 0"
PERIODS = "dt.Monitor(labelled(x, 100), time=0, every=1, rng=0).run(labelled(y, 100, first=100))"


class Case(NamedTuple):
    work: str  # An expression in `dt` and the samples `x` and `y`, or else the words of a command.
    rows: int = 0
    columns: int = 32
    repeats: int = 1  # Timings in one process
    rounds: int = 2  # Processes for each tree
    yardstick: str = ""  # A program that gets the command's files
    is_first_run: bool = False  # Whether no compiled loop is cached yet


CASES = {
    "help": Case("--help", rounds=9),
    "command": Case("compare small-x.parquet small-y.parquet --seed 0", rounds=7, yardstick=IMPORTS),
    "first-command": Case(
        "compare small-x.parquet small-y.parquet --seed 0", rounds=1, yardstick=IMPORTS, is_first_run=True
    ),
    "mmd_test": Case("dt.mmd_test(x, y, rng=0)", 5000, repeats=7),
    "ksd_test": Case("dt.ksd_test(x, -x, rng=0)", 10_000, repeats=3),
    "compare": Case("dt.compare(x, y, rng=0)", 5000, repeats=3),
    "compare-million": Case("dt.compare(x, y, rng=0)", 1_000_000, rounds=1),
    "compare-wide": Case("dt.compare(x, y, rng=0)", 300, 3000, 2),
    "given": Case("dt.compare(x, y, given=[1, 2], rng=0)", 20_000, 16, 2),
    "given-many-rows": Case("dt.compare(x, y, given=[1, 2], rng=0)", 200_000, 16, rounds=1),
    "groups": Case("dt.compare_groups(labelled(np.r_[x, y], 10), 0, rng=0)", 5000, 10, 3),
    "monitor-rows": Case("dt.Monitor(x, every=2000, rng=0).run(y[:6000])", 20_000, 10, 2),
    "monitor-periods": Case(PERIODS, 100_000, 10, 2),
    "audit": Case("dt.audit(x[::2], y, holdout=x[1::2], rng=0)", 6000, 10, 2),
    "gaussian-path": Case("dt.models.GaussianGraph().path(x, [0.2, 0.14, 0.1, 0.08])", 1000, 500, 7),
    "network": Case("dt.models.GaussianGraph('ebic', transform='rank').fit(chained(x))", 500, 25, 50),
    "nonnegative": Case("dt.models.NonNegativeGraph(0.1).fit(abs(x))", 2000, 200, 2),
    "mrf": Case("dt.models.PairwiseMRF(0.1).fit(x)", 2000, 50, 3),
    "files": Case(LARGE, rounds=1, yardstick=SCAN),
    "files-given": Case(f"{LARGE} --given k0", rounds=1, yardstick=SCAN),
    "files-given-number": Case(f"{LARGE} --given c1", rounds=1, yardstick=SCAN),
    # Without the column that differs, no single column settles the test, and every view sums every row.
    "files-alike": Case(f"{LARGE} --ignore c0", rounds=1, yardstick=SCAN),
    "files-alike-given": Case(f"{LARGE} --ignore c0 --given k0", rounds=1, yardstick=SCAN),
    # As many rows as files-by has, and like its groups they do not differ.
    "files-halves": Case(
        "compare half-x.parquet half-y.parquet --ignore c0 --seed 0", rounds=1, yardstick=SCAN
    ),
    "files-by": Case("compare large-x.parquet --by k0 --seed 0", rounds=1, yardstick=SCAN),
    "files-monitor": Case("monitor dated-x.parquet --time at --every day --seed 0", rounds=1, yardstick=SCAN),
    "files-shuffled": Case(
        "monitor shuffled-x.parquet --time at --every day --seed 0", rounds=1, yardstick=SCAN
    ),
}


def warm_call(case):
    import numpy as np

    import discrepant as dt

    x, y = np.random.default_rng(0).standard_normal((2, case.rows, case.columns), np.float32)
    y[:, 0] += 0.02

    def labelled(rows, count, first=0):
        """The rows after a first column that cuts them into so many runs."""
        return np.c_[first + np.arange(len(rows)) * count // len(rows), rows]

    def chained(rows):
        """Skewed columns, each of which depends on the one before."""
        return np.exp(rows + np.roll(rows, 1, axis=1) / 2)

    names = {"dt": dt, "np": np, "labelled": labelled, "chained": chained}
    eval(case.work, names | {"x": x[:WARM_ROWS], "y": y[:WARM_ROWS]})
    return lambda: eval(case.work, names | {"x": x, "y": y})


def run_command(case):
    from discrepant._cli import main

    sys.argv[1:] = case.work.split()
    with contextlib.suppress(SystemExit):
        main()


def run(arguments, folder, **variables):
    """The seconds that a Python process takes, and what it prints."""
    # Both trees get bytecode, as an installed package has.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{arguments} failed with {variables}:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def measure(name, source, folder, profile=""):
    """Seconds, and the process's peak megabytes, with the package under `source`."""
    cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if CASES[name].is_first_run else {}
    arguments = [Path(__file__).resolve(), "--measure", name, profile]
    if not (CASES[name].rows or profile):
        arguments = ["-c", COMMAND, *CASES[name].work.split()]
    whole, output = run(arguments, folder, PYTHONPATH=str(source), **cache)
    call, megabytes = json.loads(output.splitlines()[-1])
    return call or whole, megabytes


def files_of(case):
    return [word for word in case.work.split() if word.endswith(".parquet")]


def write_table(path, seed):
    """Independent rows. A table whose name ends in y has one column moved by a fiftieth of its sd."""
    import numpy as np
    import polars as pl

    kind, side = path.stem.split("-")
    n_rows, rng = TABLES[kind], np.random.default_rng(seed)
    columns = {f"c{j}": rng.normal(0.02 * (j == 0 and side == "y"), size=n_rows) for j in range(NUMBERS)}
    for j, n_levels in enumerate((4, 12, 50)):
        levels = pl.Series([f"level {level}" for level in range(n_levels)])
        columns[f"k{j}"] = levels.gather(rng.integers(n_levels, size=n_rows))
    if kind in ("dated", "shuffled"):
        microseconds = rng.integers(DAYS * 86_400 * 10**6, size=n_rows)
        if kind == "dated":
            microseconds.sort()
        columns["at"] = np.datetime64("2024-01-01", "us") + microseconds
    pl.DataFrame(columns).write_parquet(path)


def compared(name, sources, folder, rounds):
    """The cells of one case's row."""
    case, turns, yardsticks = CASES[name], [], []
    for _ in range(rounds or case.rounds):
        turns.append([measure(name, source, folder) for source in sources])
        if case.yardstick:
            yardsticks += [run(["-c", case.yardstick, *files_of(case)], folder)[0] for _ in range(2)]
    cells = []
    for quantity, form in enumerate((".3g", ",.0f")):
        here, there = (min(turn[tree][quantity] for turn in turns) for tree in (0, 1))
        cells += [format(here, form), format(there, form), f"{here / there:.2f}"]
    return [*cells, f"{min(turn[0][0] for turn in turns) / min(yardsticks):.1f}" if yardsticks else ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--revision", default=LAST_RELEASE)
    parser.add_argument("--rounds", type=int, help="Processes for each tree and case. The best one counts.")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="Write this tree's profiles there.")
    arguments = parser.parse_args()
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    archive = subprocess.run(["git", "archive", arguments.revision, "src"], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        parser.error(f"git cannot give the sources of {arguments.revision}")

    with tempfile.TemporaryDirectory() as scratch:
        folder, revision = Path(scratch), arguments.revision
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        for file in {file for name in ["command", *arguments.cases] for file in files_of(CASES[name])}:
            write_table(folder / file, list(file.encode()))
        sources = [ROOT / "src", folder / "src"]
        for source in sources:
            for name in ("command", "compare"):  # These fill the caches of bytecode and compiled loops.
                measure(name, source, folder)
        print_row("Case", "Seconds", revision, "Ratio", "Peak MB", revision, "Ratio", "Times the yardstick")
        print_row(*["---"] * 8)
        for name in arguments.cases:
            print_row(name, *compared(name, sources, folder, arguments.rounds))
            if arguments.profile:
                measure(name, sources[0], folder, arguments.profile.resolve() / f"{name}.txt")


def measure_here(name, profile):
    case = CASES[name]
    work = warm_call(case) if case.rows else partial(run_command, case)
    timed = partial(seconds, work, case.repeats)
    return write_profile(timed, profile) if profile else timed()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps([measure_here(*sys.argv[2:]), peak_megabytes()]))
    else:
        main()
