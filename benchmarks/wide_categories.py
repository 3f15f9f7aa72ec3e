"""The power that `compare` loses when many categorical columns must share their coordinates.

python benchmarks/wide_categories.py [RUNS]

To keep the study short, 300 columns are given as few coordinates each as 1,024 or 2,048 columns would get.
"""

import sys
from unittest import mock

import numpy as np
from _common import in_parallel, print_row

from discrepant._arguments import Resampling
from discrepant._engine.hardware import hardware
from discrepant._pipeline.contrast import TwoSamples
from discrepant._pipeline.judge import run_test
from discrepant._pipeline.run import Run
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles
from discrepant._table.table import Column, Table
from discrepant._views import encoding

ROWS, COLUMNS, LEVELS = 100, 300, 10
COORDINATES = LEVELS, 4, 2
# The problem, and the chance that a cell of a changed row is taken from its pattern.
CASES = [("classes", 0.21), ("cluster", 0.32), ("twins", 0.33), ("no change", 0)]


def draw(name, chance, rng):
    codes = rng.integers(LEVELS, size=(2 * ROWS, COLUMNS))
    if name == "classes":
        patterns = (np.arange(ROWS)[:, None] + rng.integers(LEVELS, size=COLUMNS)) % LEVELS
    elif name == "twins":
        patterns = np.tile(rng.integers(LEVELS, size=(ROWS // 2, COLUMNS)), (2, 1))
    else:
        patterns = np.tile(rng.integers(LEVELS, size=COLUMNS), (ROWS // 10, 1))
    changed = codes[-len(patterns) :]
    np.copyto(changed, patterns, where=rng.random(changed.shape) < chance)
    columns = tuple(Column(str(j), "category", tuple(map(str, range(LEVELS)))) for j in range(COLUMNS))
    return Table(columns, codes.astype(float), (ROWS, ROWS))


def rejections(name, chance, seed):
    table, pvalues = draw(name, chance, np.random.default_rng([*name.encode(), seed])), []
    for each in COORDINATES:
        with hardware(1) as machine, mock.patch.object(encoding, "_ALL_CATEGORY_DIMENSIONS", each * COLUMNS):
            run = Run.of(Resampling(0.05, 99, seed), machine)
            dataset = Dataset.of(table, Roles(), run.choosing)
            pvalues.append(run_test(dataset, TwoSamples(0), run).verdict.pvalue)
    return np.array(pvalues) <= 0.05


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
    print_row("Problem", *(f"{each} coordinates" for each in COORDINATES))
    for name, chance in CASES:
        runs = in_parallel(rejections, [(name, chance, seed) for seed in seeds])
        print_row(name, *(f"{rate:.2f}" for rate in np.mean(runs, axis=0)))
