"""The memory of every process when `discrepant compare` runs on a Dask cluster of two worker processes.

Usage: cluster_memory.py [ROWS]. The default of 100,000,000 rows in all needs 2.5 GB of temporary disk space.
This process is the scheduler, and the client is another.
"""

import json
import multiprocessing
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _common import peak_megabytes, print_row
from distributed import Client, LocalCluster, SchedulerPlugin

FILE_ROWS, SHIFT, BILLION = 1_000_000, 0.01, 10**9

# A trial with few rows must take the path that many would.
RUN = """
import atexit
from _common import peak_megabytes
from discrepant._cli import main
from discrepant._sources import source
source.STREAM_ABOVE = 0
atexit.register(lambda: print(peak_megabytes()))
main()
"""


def write(folder, n_rows, shift, seed):
    import numpy as np
    import polars as pl

    rng, regions = np.random.default_rng(seed), pl.Series(["north", "south", "east", "west"])
    folder.mkdir()
    for start in range(0, n_rows, FILE_ROWS):
        a, b, c = rng.standard_normal((3, min(FILE_ROWS, n_rows - start)))
        columns = {
            "a": a,
            "b": b + shift,
            "c": np.exp(a + c),
            "region": regions[rng.integers(4, size=len(a))],
        }
        pl.DataFrame(columns).write_parquet(folder / f"part-{start // FILE_ROWS}.parquet")


class TaskMeter(SchedulerPlugin):
    """Counts the tasks, and the most that the scheduler holds of them at one time."""

    def __init__(self, scheduler):
        self.scheduler, self.sizes = scheduler, {}
        self.most_tasks = self.most_shared = self.most_in_jobs = 0

    def transition(self, key, start, finish, *args, **kwargs):
        tasks = self.scheduler.tasks
        if finish == "waiting" and key not in self.sizes:
            self.sizes[key] = len(pickle.dumps(tasks[key].run_spec))
            held = {name: self.sizes.get(name, 0) for name in tasks}
            shared = sum(size for name, size in held.items() if name.endswith("shared"))
            self.most_tasks = max(self.most_tasks, len(held))
            self.most_shared = max(self.most_shared, shared)
            self.most_in_jobs = max(self.most_in_jobs, sum(held.values()) - shared)


def main():
    n_rows = int(sys.argv[1]) if sys.argv[1:] else 100_000_000
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "x"), Path(folder, "y")]
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            pool.starmap(write, [(path, n_rows // 2, s * SHIFT, s) for s, path in enumerate(paths)])
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            meter, idle = TaskMeter(cluster.scheduler), peak_megabytes()
            cluster.scheduler.add_plugin(meter)
            flags = ["--json", "--seed", "0", "--scheduler", cluster.scheduler_address]
            command, start = [sys.executable, "-c", RUN, "compare", *paths, *flags], time.perf_counter()
            output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
            elapsed, workers = time.perf_counter() - start, client.run(peak_megabytes).values()

    result = json.loads(output[0])
    named = ", ".join(column["name"] for column in result["columns"] if column["reject"])
    # A job lists its pieces, so its size grows at most in proportion to the rows.
    at_a_billion = meter.most_shared + meter.most_in_jobs * BILLION / n_rows
    print_row("Rows in all", f"{n_rows:,}")
    print_row("Seconds", f"{elapsed:.0f}")
    print_row(f"p, and the columns named (b moved by {SHIFT} sd)", f"{result['pvalue']}; {named}")
    print_row("Peak of each worker, MB", ", ".join(f"{peak:,.0f}" for peak in workers))
    print_row("Peak of the client, MB", f"{float(output[1]):,.0f}")
    print_row("Peak of the scheduler, MB", f"{peak_megabytes():,.0f}, of which {idle:,.0f} when idle")
    print_row("Tasks in all, and the most held at once", f"{len(meter.sizes):,}; {meter.most_tasks}")
    print_row("Most held in tasks, MB", f"{(meter.most_shared + meter.most_in_jobs) / 1e6:.1f}")
    print_row("The same at a billion rows, at most", f"{at_a_billion / 1e6:.0f}")


if __name__ == "__main__":
    main()
