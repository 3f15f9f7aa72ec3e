"""Peak resident memory of `discrepant compare` on two Parquet files that are larger than it.

Usage: streaming_memory.py [ROWS]. The default of 10,000,000 rows a side needs 5 GB of temporary disk space.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from _common import print_row

COLUMNS, SHIFT = 32, 0.02
ROW_GROUP = 2**20  # PyArrow's default, and the largest in common use

# The peak is taken in a process of its own, which has not held the data.
RUN = """
import atexit, sys
from _common import peak_megabytes
from discrepant._cli import main
atexit.register(lambda: print(peak_megabytes()))
main()
"""


def write(path, n_rows, shift, rng):
    schema = pa.schema([(f"c{j}", pa.float64()) for j in range(COLUMNS)])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, n_rows, ROW_GROUP):
            columns = rng.standard_normal((COLUMNS, min(ROW_GROUP, n_rows - start)))
            columns[7] += shift
            writer.write_table(pa.table(list(columns), schema=schema))


def main():
    n_rows, rng = int(sys.argv[1]) if sys.argv[1:] else 10_000_000, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "x.parquet"), Path(folder, "y.parquet")]
        for path, shift in zip(paths, (0, SHIFT), strict=True):
            write(path, n_rows, shift, rng)
        size = sum(path.stat().st_size for path in paths) / 1e6
        start = time.perf_counter()
        command = [sys.executable, "-c", RUN, "compare", *paths, "--json", "--seed", "0"]
        output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
        elapsed = time.perf_counter() - start
    result, peak = json.loads(output[0]), float(output[1])
    named = ", ".join(column["name"] for column in result["columns"] if column["reject"])
    print_row(
        "Rows a side", "Files, MB", "Peak resident, MB", "Seconds", "p", f"Named (c7 moved by {SHIFT} sd)"
    )
    print_row(*["---"] * 6)
    print_row(f"{n_rows:,}", f"{size:,.0f}", f"{peak:,.0f}", f"{elapsed:.0f}", result["pvalue"], named)


if __name__ == "__main__":
    main()
