"""False alarms, naming and time of `compare_groups`, at alpha = 0.05.

python benchmarks/groups_study.py level|naming|time [RUNS]
"""

import argparse
import warnings
from functools import partial

import numpy as np
from _common import in_parallel, print_row, seconds

import discrepant as dt

OPTIONS = {"n_resamples": 99, "n_jobs": 1}


def table(rng, sizes, width):
    site = np.repeat([f"s{g}" for g in range(len(sizes))], sizes)
    return {"site": site} | {f"v{j}": rng.normal(size=len(site)) for j in range(width)}


def false_alarm(count, seed):
    """Groups of 5 to 200 rows, with a skewed column and a category."""
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    rng = np.random.default_rng([seed, count])
    columns = table(rng, np.exp(rng.uniform(np.log(5), np.log(200), count)).astype(int), 2)
    columns["v1"] = np.exp(columns["v1"])
    columns["kind"] = rng.choice(list("abc"), len(columns["site"]), p=[0.8, 0.15, 0.05])
    return dt.compare_groups(columns, "site", rng=seed, **OPTIONS).reject


def naming(shift, seed):
    """Whether the shifted group of ten comes first and is named, and whether another is."""
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    columns = table(np.random.default_rng(seed), [100] * 10, 5)
    columns["v2"] += shift * (columns["site"] == "s3")
    groups = dt.compare_groups(columns, "site", rng=seed, **OPTIONS).groups
    return groups[0].name == "s3" and groups[0].reject, any(g.reject for g in groups if g.name != "s3")


def timings(rows, shifted, least):
    """Seconds for 2 and for 20 groups of the same rows, with a change in the `shifted` first of the 20."""
    columns = table(np.random.default_rng(0), [rows // 20] * 20, 10)
    group = np.arange(rows) // (rows // 20)
    columns["v0"] += np.where(group < shifted, least * (1 + group / 2), 0)
    halves = columns | {"site": np.where(group < 10, "a", "b")}
    return [seconds(partial(dt.compare_groups, own, "site", rng=0), 5) for own in (halves, columns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["level", "naming", "time"])
    parser.add_argument("runs", nargs="?", type=int, default=200)
    arguments = parser.parse_args()
    runs = arguments.runs
    if arguments.study == "level":
        print_row("Groups", "Runs", "False alarms")
        for count, own in ((3, 2 * runs), (10, runs), (50, runs // 2)):
            print_row(
                count, own, f"{np.mean(in_parallel(false_alarm, [(count, s) for s in range(own)])):.1%}"
            )
    elif arguments.study == "naming":
        print_row("Shift, in sd", "Named first", "Another is named")
        for shift in (0.6, 0.8, 3):
            shares = np.mean(in_parallel(naming, [(shift, seed) for seed in range(runs)]), axis=0)
            print_row(shift, *(f"{share:.1%}" for share in shares))
    else:
        warnings.simplefilter("ignore", dt.DiscrepantWarning)
        print_row("Rows", "Groups that differ", "Least shift", "2 groups, seconds", "20 groups", "Ratio")
        cases = (10_000, 0, 0), (10_000, 1, 1), (10_000, 20, 1), (10_000, 20, 0.1), (200_000, 1, 1)
        for rows, shifted, least in cases:
            two, twenty = timings(rows, shifted, least)
            print_row(f"{rows:,}", shifted, least, f"{two:.2f}", f"{twenty:.2f}", f"{twenty / two:.1f}")


if __name__ == "__main__":
    main()
