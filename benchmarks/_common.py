"""What the benchmarks share."""

import os
import sys
import time
from pathlib import Path


def study_folder():
    """The folder that holds problems.py and the public data sets, which are not distributed."""
    folder = Path(os.environ.get("DISCREPANT_STUDIES", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        sys.exit("Set DISCREPANT_STUDIES to the folder that holds problems.py and data/.")
    return folder


def problems():
    """The module of two-sample problems with known answers."""
    sys.path.insert(0, str(study_folder()))
    import problems

    return problems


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
