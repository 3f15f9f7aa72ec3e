"""What `compare` loses by taking 128 landmarks in place of 512, as it does on millions of rows.

python benchmarks/landmark_study.py [SEEDS]

The problems are those that only kernels see. Each is diluted to keep it hard at 16,384 rows a side, and both
counts of landmarks are run on the same rows.
"""

import sys
from unittest import mock

import numpy as np
from _common import in_parallel, print_row
from problems import PROBLEMS

from discrepant._arguments import Resampling
from discrepant._engine.hardware import hardware
from discrepant._pipeline.contrast import TwoSamples
from discrepant._pipeline.judge import run_test
from discrepant._pipeline.run import Run
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles
from discrepant._table.table import Column, Table
from discrepant._views import base

ROWS = 16_384
# The problem, and how many rows of the second sample come from its changed distribution.
CASES = [("blob", 2200), ("hdgm", 3300), ("mixture", 2600), ("cluster", 1500), ("blob", 0), ("hdgm", 0)]


def rejections(name, n_changed, seed):
    rng, problem = np.random.default_rng([seed, n_changed, *name.encode()]), PROBLEMS[name]
    values = np.vstack([problem(rng, False, 2 * ROWS - n_changed), problem(rng, True, n_changed)])
    table = Table(tuple(Column(str(j), "number") for j in range(values.shape[1])), values, (ROWS, ROWS))
    pvalues = []
    for most in (base._MOST_DISTANCES, 1):
        with hardware(1) as machine, mock.patch.object(base, "_MOST_DISTANCES", most):
            run = Run.of(Resampling(0.05, 199, seed), machine)
            dataset = Dataset.of(table, Roles(), run.choosing)
            pvalues.append(run_test(dataset, TwoSamples(0), run).verdict.pvalue)
    return np.array(pvalues) <= 0.05


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 40)
    print_row("Problem", "Changed rows", "512 landmarks", "128 landmarks", "Change, with its standard error")
    for case in CASES:
        runs = 1.0 * np.array(in_parallel(rejections, [(*case, seed) for seed in seeds]))
        change = np.diff(runs)
        error = change.std(ddof=1) / len(runs) ** 0.5
        print_row(
            *case, *(f"{rate:.2f}" for rate in runs.mean(axis=0)), f"{change.mean():+.2f} ± {error:.2f}"
        )
