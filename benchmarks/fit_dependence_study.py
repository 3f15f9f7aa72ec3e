"""False edges and false alarms with no design named, on rows that depend on each other.

python benchmarks/fit_dependence_study.py [TASK...] [--runs N] [--only CASE...]

In every case the three columns are unrelated, and each row is normal.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from _common import in_parallel, print_row
from dependence_study import COLUMNS, OPTIONS, ROWS, named, series

import discrepant as dt
from discrepant.models import GaussianGraph


def cycles(share, rng, first):
    """Each column follows its own cycle of 150 to 600 rows, which holds this share of its variance."""
    turns = np.arange(ROWS)[:, None] / rng.uniform(150, 600, COLUMNS) + rng.random(COLUMNS)
    noise = rng.normal(size=(ROWS, COLUMNS))
    return named(np.sqrt(2 * share) * np.sin(2 * np.pi * turns) + np.sqrt(1 - share) * noise)


def visits(n_subjects, rng, first):
    """Shuffled repeated measures. The third column is constant within subjects, as an age is."""
    subject, within = rng.integers(n_subjects, size=ROWS), np.array([0.33, 0.33, 0])
    levels, noise = rng.normal(size=(n_subjects, COLUMNS)), rng.normal(size=(ROWS, COLUMNS))
    return named(np.sqrt(1 - within) * levels[subject] + np.sqrt(within) * noise) | {
        "patient": first + subject
    }


CASES = {
    "independent": partial(series, 0.0),
    **{f"AR(1) {rho}": partial(series, rho) for rho in (0.3, 0.6, 0.9, 0.95)},
    **{f"cycles {share}": partial(cycles, share) for share in (0.07, 0.3)},
    **{f"{count} subjects": partial(visits, count) for count in (15, 200)},
}


def false_pvalue(draw, seed):
    return any(edge.pvalue <= 0.05 for edge in GaussianGraph().fit(draw(0)).edges_)


def false_choice(draw, seed):
    return bool(GaussianGraph("ebic").fit(draw(0)).edges_)


def ksd_test(draw, seed):
    return dt.ksd_test(draw(0), np.negative, rng=seed, **OPTIONS).reject


def check(draw, seed):
    table = draw(0)
    return dt.check(GaussianGraph().fit(table), table, rng=seed, **OPTIONS).reject


def check_fresh(draw, seed):
    return dt.check(GaussianGraph().fit(draw(0)), draw(ROWS), rng=seed, **OPTIONS).reject


def compare_networks(draw, seed):
    return dt.compare_networks(draw(0), draw(ROWS), rng=seed, n_resamples=99).reject


TASKS = {
    task.__name__: task
    for task in (false_pvalue, false_choice, ksd_test, check, check_fresh, compare_networks)
}


def run(task, name, seed):
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    return TASKS[task](partial(CASES[name], np.random.default_rng([seed, list(CASES).index(name)])), seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"Any of {', '.join(TASKS)}.")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--only", nargs="*")
    arguments = parser.parse_args()
    tasks = arguments.tasks or TASKS
    print_row("Rows", *tasks)
    for name in arguments.only or CASES:
        runs = (in_parallel(run, [(task, name, seed) for seed in range(arguments.runs)]) for task in tasks)
        print_row(name, *(f"{np.mean(verdicts):.1%}" for verdicts in runs))


if __name__ == "__main__":
    main()
