"""What the benchmarks share."""

import argparse
import os
import sys
import time
from pathlib import Path

WHERE_FROM = "docs/reference/studies.md says where to get them"


def study_parser(description):
    """A script's argument parser, with `--data FOLDER` for the public data sets."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=_folder, metavar="FOLDER", help=f"Public data sets: {WHERE_FROM}.")
    return parser


def _folder(text):
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder: {WHERE_FROM}")
    return Path(text).resolve()


def say_skipped(what):
    print(f"Skipped {what}: no --data FOLDER was given ({WHERE_FROM}).", file=sys.stderr)


def seconds(work, repeats=3):
    """The best of `repeats` timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes():
    """This process's peak resident memory so far (Linux)."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def print_row(*cells):
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def in_parallel(function, arguments):
    """`function(*each)` for each of `arguments`, on every core. STUDY_JOBS limits the processes."""
    from joblib import Parallel, delayed

    return Parallel(int(os.environ.get("STUDY_JOBS", -1)))(delayed(function)(*each) for each in arguments)
