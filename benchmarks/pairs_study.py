"""Which pairs of groups `compare_groups` names, and pairing by a key in `compare`, at alpha = 0.05.

python benchmarks/pairs_study.py groups|keys [RUNS]
"""

import argparse

import numpy as np
import pandas as pd
from _common import in_parallel, print_row

import discrepant as dt
from discrepant._arguments import Resampling
from discrepant._engine.hardware import hardware
from discrepant._pipeline.judge import run_test
from discrepant._pipeline.run import Run
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles
from discrepant._tasks.groups.contrast import ManyGroups
from discrepant._tasks.groups.differences import differences

OPTIONS = {"n_resamples": 19, "n_jobs": 1}
# Each case has its groups' sizes, and the shift of every second group, in standard deviations.
CASES = {
    "4 groups of 50": ([50] * 4, 1),
    "4 groups of 6": ([6] * 4, 4),
    "6 groups of 4 to 400": ([4, 8, 30, 60, 400, 200], 2),
    "6 groups of 60, the shifted ones also wider": ([60] * 6, 4),
    "4 groups of 10 subjects with 1 to 20 rows": ([10] * 4, 3),
    "4 groups of 100, given a band on which the shift depends": ([100] * 4, 2),
    "10 groups of 300, given that band": ([300] * 10, 2),
    "4 groups of 40 to 300, with weights": ([40, 100, 300, 150], 1.5),
    "100 groups of 100": ([100] * 100, 2),
}


def grouped_table(case, rng):
    """A normal column, a skewed one and a rare category, and the options that the case needs."""
    sizes, shift = CASES[case]
    site, options, columns = np.repeat(np.arange(len(sizes)), sizes), {}, {}
    level, kind = rng.normal(size=(len(site), 2)), rng.choice(list("abc"), len(site), p=[0.8, 0.18, 0.02])
    if "subjects" in case:
        subject = np.repeat(np.arange(len(site)), rng.integers(1, 21, len(site)))
        site, kind, options = site[subject], kind[subject], {"groups": subject}
        level = 0.9 * level[subject] + 0.44 * rng.normal(size=(len(subject), 2))
    moved = site % 2
    if "wider" in case:
        level *= 1 + 4 * moved[:, None]
    if "given" in case:
        band = rng.random(len(site)) < np.linspace(0.2, 0.8, len(sizes))[site]
        level, moved = level + 2 * band[:, None], moved * band
        columns, options = {"band": band}, {"given": "band"}
    if "weights" in case:  # Groups 0 and 1 oversample high values, and their weights undo that.
        tilt = 0.7 * (site < 2)
        level[:, 1] += tilt
        options = {"weights": np.exp(-tilt * level[:, 1])}
    columns |= {"site": site, "x": level[:, 0] + shift * moved, "y": np.exp(level[:, 1]), "kind": kind}
    return columns, options


def named_pairs(case, seed):
    """Whether any two equal groups are said to differ, and the share of the unequal pairs that are.

    It takes the steps of `compare_groups` that lead to the pairs, since the others take most of the time.
    """
    columns, options = grouped_table(case, np.random.default_rng(seed))
    site = columns.pop("site")
    parts = [site == g for g in range(site.max() + 1)]
    tables = [{name: values[rows] for name, values in columns.items()} for rows in parts]
    options = {key: own if key == "given" else [own[rows] for rows in parts] for key, own in options.items()}
    with hardware(1) as machine:
        run = Run.of(Resampling.checked(0.05, 19, seed), machine)
        dataset = Dataset.open(tables, Roles.checked(**options), machine.workers, run.choosing)
        tested = run_test(dataset, ManyGroups(range(len(parts))), run)
        pairs = differences(tested.sums, tested.design.units, "given" in options, tested.verdict.pvalue, 0.05)
    named, unequal = pairs.pvalues <= 0.05, pairs.groups.sum(axis=1) % 2 == 1
    return named[~unequal].any(), named[unequal].mean()


def keyed(gain, seed):
    """The verdicts on 29 pairs in order, the same shuffled, and those with a thirtieth first row."""
    rng = np.random.default_rng(seed)
    level, names = rng.normal(0, 3, 30), [f"S{i:02}" for i in range(30)]
    x, y = (pd.DataFrame({"subject": names, "y": level + up + rng.normal(0, 0.3, 30)}) for up in (0, gain))
    shuffled = y[:29].sample(frac=1, random_state=seed)
    tables = (x[:29], y[:29]), (x[:29], shuffled), (x, shuffled)
    return [dt.compare(*pair, paired=True, rng=seed, **OPTIONS).reject for pair in tables]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["groups", "keys"])
    parser.add_argument("runs", nargs="?", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.study == "groups":
        print_row("Groups", "Shift", "Runs", "Two equal groups are named", "Unequal pairs found")
        for case, (sizes, shift) in CASES.items():
            runs = max(arguments.runs // (1 if len(sizes) < 10 else 5), 1)
            shares = np.mean(in_parallel(named_pairs, [(case, seed) for seed in range(runs)]), axis=0)
            print_row(case, f"{shift} sd", runs, *(f"{share:.0%}" for share in shares))
    else:
        print_row("Gain", "29 pairs in order", "Shuffled", "Shuffled, and one row has no partner")
        for gain in (0, 0.3):
            shares = np.mean(in_parallel(keyed, [(gain, seed) for seed in range(arguments.runs)]), axis=0)
            print_row(gain, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
