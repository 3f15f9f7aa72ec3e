"""Speed and memory of the graph fits: python benchmarks/fit_speed.py [path] [memory] [stream] [--small]

The path is compared with scikit-learn, and with R's glasso where Rscript has it (Debian: r-cran-glasso).
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from _common import peak_megabytes, print_row, seconds

from discrepant import models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models.truths import gaussian_rows, sparse_precision

SMALL = "--small" in sys.argv

GLASSO = """
arguments <- commandArgs(TRUE); d <- as.integer(arguments[2]); penalties <- as.numeric(arguments[-(1:2)])
s <- matrix(readBin(arguments[1], "double", d * d), d)
fit <- function(rho) glasso::glasso(s, rho, penalize.diagonal = FALSE)$wi
cat(system.time(fits <- lapply(penalties, fit))[["elapsed"]])
writeBin(unlist(fits), arguments[1])
"""


def path_auc(fits, truth):
    """Edges are ranked by the penalty at which they enter, and then by their last size."""
    from models.truths import edge_auc

    last = np.abs(fits[-1]) / np.sqrt(np.outer(fits[-1].diagonal(), fits[-1].diagonal()))
    return edge_auc((np.asarray(fits) != 0).sum(axis=0) + last / (1 + last), truth)


def with_scikit_learn(x, penalties):
    from sklearn.covariance import graphical_lasso

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        correlation = np.corrcoef(x.T)
        fits = [graphical_lasso(correlation, penalty)[1] for penalty in penalties]
    return time.perf_counter() - start, fits


def with_r(x, penalties):
    with tempfile.TemporaryDirectory() as folder:
        file, script, d = Path(folder, "matrix"), Path(folder, "glasso.R"), x.shape[1]
        np.corrcoef(x.T).tofile(file)
        script.write_text(GLASSO)
        command = ["Rscript", script, file, str(d), *map(str, penalties)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return float(done.stdout), np.fromfile(file).reshape(-1, d, d)


def gaussian_problem(d, n):
    """Rows, their precision, and ten penalties from the first edge's down to sqrt(log(d) / n)."""
    rng = np.random.default_rng(0)
    truth = sparse_precision(rng, d)
    x = gaussian_rows(rng, n, truth)
    largest = np.abs(np.corrcoef(x.T) - np.eye(d)).max()
    return x, truth, np.geomspace(largest, np.sqrt(np.log(d) / n), 10)


def path():
    x, truth, penalties = gaussian_problem(60 if SMALL else 500, 1000)
    fits = models.GaussianGraph().path(x, penalties)
    ours = seconds(lambda: models.GaussianGraph().path(x, penalties), 5)
    print_row("Ten penalties", "Seconds", "Ratio", "Edge AUC")
    print_row("GaussianGraph.path", f"{ours:.3f}", 1, f"{path_auc(fits, truth):.3f}")
    peers = {"scikit-learn graphical_lasso": with_scikit_learn}
    if shutil.which("Rscript"):
        peers["R glasso"] = with_r
    else:
        print("Rscript is not installed, so glasso is left out.")
    for name, peer in peers.items():
        taken, fits = peer(x, penalties)
        print_row(name, f"{taken:.2f}", f"{taken / ours:.0f}", f"{path_auc(fits, truth):.3f}")


def in_new_process(*words):
    """A process of its own gives each fit its own peak of memory."""
    subprocess.run([sys.executable, __file__, "--one", *map(str, words)], check=True)


def one(family, d, n, penalty, file=None):
    d, n, rng = int(d), int(n), np.random.default_rng(0)
    kind = getattr(models, family)
    kind(0.1).fit(rng.random((100, 3)))  # Compilation is not part of the time.
    x = file
    if file is None:
        x = rng.standard_normal((n, d))
        x[:, 1:] += 0.5 * x[:, :-1]
        x = np.abs(x) if family == "NonNegativeGraph" else x
    start = time.perf_counter()
    if penalty == "path":
        kind().path(x, np.geomspace(0.5, np.sqrt(np.log(d) / n), 10))
    else:
        kind(penalty if penalty in ("cv", "ebic") else float(penalty)).fit(x)
    print_row(family, d, n, penalty, f"{time.perf_counter() - start:.2f}", f"{peak_megabytes():.0f}")


def memory():
    print_row("Family", "Columns", "Rows", "Penalty", "Seconds", "Peak MB")
    for penalty in ("path", 0.1, "ebic", "cv"):
        in_new_process("GaussianGraph", 50 if SMALL else 2000, 1000, penalty)
    for family, d in (("NonNegativeGraph", 200), ("PairwiseMRF", 50)):
        for n, penalty in ((2000, 0.1), (8000, 0.1), (32000, 0.1), (2000, 0), (8000, 0), (2000, "cv")):
            if not SMALL or n == 2000:
                in_new_process(family, 5 if SMALL else d, n, penalty)


def stream():
    import polars as pl

    rng, rows, parts = np.random.default_rng(0), 10_000 if SMALL else 500_000, 20
    with tempfile.TemporaryDirectory() as folder:
        for part in range(parts):
            frame = pl.DataFrame(np.abs(rng.standard_normal((rows, 32), np.float32)))
            frame.write_parquet(Path(folder, f"{part:02}.parquet"))
        print_row("Family, from Parquet", "Columns", "Rows", "Penalty", "Seconds", "Peak MB")
        for family in ("GaussianGraph", "NonNegativeGraph"):
            in_new_process(family, 32, rows * parts, 0, folder)


if __name__ == "__main__":
    if "--one" in sys.argv:
        one(*sys.argv[2:])
    else:
        parts = [part for part in (path, memory, stream) if part.__name__ in sys.argv]
        for part in parts or (path, memory, stream):
            part()
