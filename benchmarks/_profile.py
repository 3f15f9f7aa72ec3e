"""Where the CPU time of some work goes, as a tree of the package's functions. Linux only."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

INTERVAL = 0.003  # seconds of CPU time
LEAST_SHARE = 0.02
PLUMBING = ("_engine.workers", "_engine.jit", "_progress", "_cli.options")


def _stack(frame):
    """The package's functions from the outermost in, ending at any import."""
    names = []
    while frame:
        package, _, module = frame.f_globals.get("__name__", "").partition(".")
        function = frame.f_code.co_name
        if function == "<module>" and package not in ("", "__main__"):
            is_of_library = package == "discrepant" and len(names) == 1 and names[0].startswith("import ")
            names = names if is_of_library else [f"import {package}"]
        elif package == "discrepant" and module not in PLUMBING and not function.startswith("<"):
            names.append(f"{module.rpartition('.')[2]}.{function}")
        frame = frame.f_back
    return tuple(names[:1] if names and names[0].startswith("import ") else reversed(names))


def _lines(seconds, total, above=()):
    """Yield the calls under `above`. One that only hands on to another shares its line."""
    for stack in (s for s in seconds if s[:-1] == above and seconds[s] >= LEAST_SHARE * total):
        last = max(
            (s for s in seconds if s[: len(stack)] == stack and seconds[s] > 0.95 * seconds[stack]), key=len
        )
        title = stack[-1] if last == stack else f"{stack[-1]} > {last[-1]}"
        yield f"{seconds[stack] / total:4.0%} {title}"
        yield from ("    " + line for line in _lines(seconds, total, last))


def write_profile(work, path):
    """Do `work` on one core, so that the package starts no threads. Polars' time counts for its caller."""
    seconds, start = Counter(), time.process_time()
    last = [start]

    def sample(_, frame):
        passed, last[0] = time.process_time() - last[0], time.process_time()
        stack = _stack(frame) or ("other",)
        for depth in range(len(stack)):
            seconds[stack[: depth + 1]] += passed

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, INTERVAL, INTERVAL)
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.sched_setaffinity(0, cores)
    total = time.process_time() - start
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([f"{total:.2f} seconds of CPU time", *_lines(seconds, total), ""]))
