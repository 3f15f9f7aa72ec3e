"""Ranks with eBIC, against R's huge and qgraph, on skewed columns from a known graph.

python benchmarks/network_peers.py [--rscript PATH] [--tables N] [--timing]

The peers come from `micromamba create -p DIR -c conda-forge r-huge r-qgraph`. Times are CPU seconds of the
warm fit alone, on one thread. `--timing` gives only the times against huge, as the means of many fits.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _common import print_row, study_parser
from fit_studies import entry_order
from threadpoolctl import threadpool_limits

from discrepant import models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import truths

SIZES = ((500, 25), (2000, 25), (1000, 100))
TIMED_FITS = 20  # of each table, since R's clock counts whole milliseconds


def ours(x, repeats):
    """The seconds, the chosen weights, and a ranking of the edges along the path that was searched."""
    model = models.GaussianGraph("ebic", transform="rank").fit(x)
    start = time.process_time()
    for _ in range(repeats):
        model.fit(x)
    seconds = (time.process_time() - start) / repeats
    return seconds, model.strength_, entry_order(model.path(x, model.path_.penalties))


def fit_all(rscript, tables, peers, repeats):
    """For each method, what `ours` gives for each table."""
    with threadpool_limits(1):
        fits = {"discrepant": [ours(x, repeats) for x in tables]}
    with tempfile.TemporaryDirectory() as folder:
        for i, x in enumerate(tables):
            np.savetxt(f"{folder}/x{i}.csv", x, delimiter=",")
        command = [rscript, Path(__file__).with_suffix(".R"), folder, str(repeats), *peers]
        subprocess.run(
            command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        )
        for peer in peers:
            outputs = [np.loadtxt(f"{folder}/{peer}_x{i}.csv", delimiter=",") for i in range(len(tables))]
            fits[peer] = [(output[0, 0], *np.split(output[1:], 2)) for output in outputs]
    return fits


def problems(count):
    """For each size: its label, the true precision matrices, and a table from each."""
    rng = np.random.default_rng(0)
    rng.normal(size=(50, 3))  # The recorded figures come from the draws after these.
    for n, d in SIZES:
        precisions = [truths.sparse_precision(rng, d) for _ in range(count)]
        yield (
            f"{n:,} x {d}",
            precisions,
            [np.exp(truths.gaussian_rows(rng, n, truth)) for truth in precisions],
        )


def scores(seconds, weights, ranking, precision):
    upper = np.triu_indices(len(precision), 1)
    kept, true = weights[upper] != 0, precision[upper] != 0
    aucs = truths.edge_auc(ranking, precision), truths.edge_auc(weights, precision)
    return *aucs, kept[true].mean(), np.sum(kept & ~true), seconds


def timing(rscript, count):
    print_row("Rows x columns", "discrepant, ms", "huge, ms", "Ratio")
    for size, _, tables in problems(count):
        methods = fit_all(rscript, tables, ["huge"], TIMED_FITS)
        here, there = (1000 * np.mean([fit[0] for fit in fits]) for fits in methods.values())
        print_row(size, f"{here:.1f}", f"{there:.1f}", f"{here / there:.2f}")


def accuracy(rscript, count):
    print_row(
        "Rows x columns", "Method", "AUC, path", "AUC, chosen", "True edges kept", "False edges", "Seconds"
    )
    for size, precisions, tables in problems(count):
        for name, fits in fit_all(rscript, tables, ["huge", "qgraph"], 1).items():
            each = [scores(*fit, precision) for fit, precision in zip(fits, precisions, strict=True)]
            along, chosen, kept, false, seconds = np.mean(each, axis=0)
            cells = f"{along:.3f}", f"{chosen:.3f}", f"{kept:.1%}", f"{false:.1f}", f"{seconds:.3f}"
            print_row(size, name, *cells)


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--rscript", default="Rscript", metavar="PATH")
    parser.add_argument("--tables", type=int, default=3, help="Tables of each size.")
    parser.add_argument("--timing", action="store_true", help="Only time the fits, against huge.")
    arguments = parser.parse_args()
    (timing if arguments.timing else accuracy)(arguments.rscript, arguments.tables)
