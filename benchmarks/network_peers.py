"""Ranks with eBIC, against R's huge and qgraph, on skewed columns from a known graph.

python benchmarks/network_peers.py [--rscript PATH] [--tables N]

The peers come from `micromamba create -p DIR -c conda-forge r-huge r-qgraph`. Times are CPU seconds of the
fit alone. Set OMP_NUM_THREADS=1 to give each one thread.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _common import print_row, study_parser
from fit_studies import entry_order

from discrepant import models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import truths

SIZES = ((500, 25), (2000, 25), (1000, 100))


def ours(x):
    """The seconds, the chosen weights, and a ranking of the edges along the path that was searched."""
    start = time.process_time()
    model = models.GaussianGraph("ebic", transform="rank").fit(x)
    seconds = time.process_time() - start
    return seconds, model.strength_, entry_order(model.path(x, model.path_.penalties))


def scores(seconds, weights, ranking, precision):
    upper = np.triu_indices(len(precision), 1)
    kept, true = weights[upper] != 0, precision[upper] != 0
    aucs = truths.edge_auc(ranking, precision), truths.edge_auc(weights, precision)
    return *aucs, kept[true].mean(), np.sum(kept & ~true), seconds


def main(rscript, count):
    rng = np.random.default_rng(0)
    ours(rng.normal(size=(50, 3)))  # compiles
    print_row(
        "Rows x columns", "Method", "AUC, path", "AUC, chosen", "True edges kept", "False edges", "Seconds"
    )
    for n, d in SIZES:
        precisions = [truths.sparse_precision(rng, d) for _ in range(count)]
        tables = [np.exp(truths.gaussian_rows(rng, n, precision)) for precision in precisions]
        found = {"discrepant": list(map(ours, tables))}
        with tempfile.TemporaryDirectory() as folder:
            for i, x in enumerate(tables):
                np.savetxt(f"{folder}/x{i}.csv", x, delimiter=",")
            subprocess.run([rscript, Path(__file__).with_suffix(".R"), folder], check=True)
            for peer in ("huge", "qgraph"):
                outputs = [np.loadtxt(f"{folder}/{peer}_x{i}.csv", delimiter=",") for i in range(count)]
                found[peer] = [(output[0, 0], *np.split(output[1:], 2)) for output in outputs]
        for name, fits in found.items():
            each = [scores(*fit, precision) for fit, precision in zip(fits, precisions, strict=True)]
            along, chosen, kept, false, seconds = np.mean(each, axis=0)
            cells = f"{along:.3f}", f"{chosen:.3f}", f"{kept:.1%}", f"{false:.1f}", f"{seconds:.3f}"
            print_row(f"{n:,} x {d}", name, *cells)


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--rscript", default="Rscript", metavar="PATH")
    parser.add_argument("--tables", type=int, default=3, help="Tables of each size.")
    arguments = parser.parse_args()
    main(arguments.rscript, arguments.tables)
