"""Power and false alarms of `compare`, of its linear method, and of the median-bandwidth test.

python benchmarks/power.py [named|more] [SEEDS]
"""

import sys
import warnings
from functools import partial

import more_problems
import numpy as np
from _common import in_parallel, print_row, problems

import discrepant as dt

TESTS = {"Median MMD": dt.mmd_test, "compare": dt.compare, "Linear": partial(dt.compare, method="linear")}


def run(suite, name, seed):
    """Each test's verdict with the change, each one's without, and whether the null interval covers 0.5."""
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    source, verdicts = problems() if suite == "named" else more_problems, []
    for changed in (True, False):
        x, y = source.draw(name, seed, changed)
        for label, test in TESTS.items():
            if label == "Linear" and suite != "named":
                continue
            try:
                result = test(x, y, n_resamples=999 if changed else 199, rng=seed, n_jobs=1)
            except dt.InputError:  # One kernel cannot take gaps or categories.
                verdicts.append(np.nan)
                continue
            verdicts.append(result.reject)
            if label == "compare":
                effect = result.effect
    return [*verdicts, effect.low <= 0.5 <= effect.high]


def main(suite="named", seeds="100"):
    labels = list(TESTS)[: 3 if suite == "named" else 2]
    print_row("Problem", *labels, *(f"{label}, null" for label in labels), "Null AUC covered")
    rows = []
    for name in (problems() if suite == "named" else more_problems).PROBLEMS:
        rows.append(
            100 * np.mean(in_parallel(run, [(suite, name, seed) for seed in range(int(seeds))]), axis=0)
        )
        print_row(name, *(f"{value:.0f}" for value in rows[-1]))
    print_row("Mean", *(f"{value:.1f}" for value in np.nanmean(rows, axis=0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
