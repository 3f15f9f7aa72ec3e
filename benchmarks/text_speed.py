"""Time and peak memory of `compare` on two files of distinct short texts, with no model.

python benchmarks/text_speed.py [ROWS ...] --data FOLDER

Each text is the start of one banking question and the end of another. Each size runs in a process of its own.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from _common import peak_megabytes, print_row, say_skipped, study_parser


def measure(folder):
    import discrepant as dt

    dt.compare(folder / "warm.txt", folder / "warm.txt", rng=0)
    start, cpu = time.perf_counter(), time.process_time()
    result = dt.compare(folder / "x.txt", folder / "y.txt", rng=0)
    return time.perf_counter() - start, time.process_time() - cpu, peak_megabytes(), result.pvalue


def main():
    parser = study_parser(__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[25_000, 50_000, 100_000, 200_000])
    arguments = parser.parse_args()
    if arguments.data is None:
        return say_skipped("the banking questions")
    words = [text.split() for text in pl.read_csv(arguments.data / "banking/train.csv")["text"]]
    rng = np.random.default_rng(0)
    print_row("Rows a side", "Seconds", "CPU seconds", "Peak MB", "p")
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            for name, count in (("warm", 50), ("x", rows), ("y", rows)):
                pairs = rng.integers(len(words), size=(count, 2))
                lines = (" ".join(words[a][:7] + words[b][-6:]) for a, b in pairs)
                Path(folder, f"{name}.txt").write_text("\n".join(lines), "utf-8")
            seconds, cpu, peak, pvalue = pool.apply(measure, [Path(folder)])
        print_row(f"{rows:,}", f"{seconds:.1f}", f"{cpu:.1f}", f"{peak:.0f}", pvalue)


if __name__ == "__main__":
    main()
