"""False alarms and power of `compare` with `given`, at 500 + 500 rows and alpha = 0.05.

python benchmarks/given_study.py [RUNS] [--only CASE...]
"""

import argparse
import warnings

import numpy as np
from _common import in_parallel, print_row
from scipy.signal import lfilter

import discrepant as dt


def categories(rng, second, shift):
    """Six regions and two channels, in very different mixes."""
    weights = np.array([1, 2, 3, 4, 5, 6])[:: -1 if second else 1]
    region, online = rng.choice(6, 500, p=weights / 21), rng.random(500) < 0.3 + 0.3 * second
    outcome = np.cos(region) + online + (0.75 + 0.1 * region) * rng.normal(shift, size=500)
    columns = {"region": np.array(list("abcdef"))[region], "online": online}
    return columns | {"outcome": outcome, "other": rng.gamma(1 + region)}, ["region", "online"], None


def hours(rng, second, shift):
    """Three rush hours of 24 have more of the second sample's rows and a higher outcome. Warmth moves too."""
    rush = np.isin(np.arange(24), [8, 17, 18])
    weights = 1 + 3 * rush * second
    hour, warmth = rng.choice(24, 500, p=weights / weights.sum()), rng.normal(0.7 * second, size=500)
    outcome = 2 * rush[hour] + np.sin(warmth) + rng.normal(shift, size=500)
    return {"hour": hour, "warmth": warmth, "outcome": outcome}, ["hour", "warmth"], None


def series(rng, second, shift):
    """One covariate as in `numbers`. It and the noise have a correlation of 0.7 with the row before."""
    z, own, other = lfilter([0.51**0.5], [1, -0.7], rng.normal(size=(3, 550)))[:, 50:]
    z = z + 0.7 * second
    outcome = z + 0.4 * z**2 + np.sin(2 * z) + shift + own
    return {"z": z, "outcome": outcome, "other": np.exp((np.tanh(z) * z + other) / 2)}, ["z"], None


def numbers(count, rows_each=1):
    """Each covariate moves by 0.7 sd, and acts on two outcomes through curves and a product."""

    def draw(rng, second, shift):
        z = np.repeat(rng.normal(0.7 * second, size=(500 // rows_each, count)), rows_each, axis=0)
        effect = (z + 0.4 * z**2 + np.sin(2 * z)).sum(axis=1) / np.sqrt(count)
        own = np.repeat(rng.normal(size=len(z) // rows_each), rows_each)
        columns = {f"z{j}": z[:, j] for j in range(count)}
        outcomes = {
            "outcome": effect + shift + (own + rng.normal(size=500)) / np.sqrt(2),
            "other": np.exp((np.tanh(z[:, 0]) * z[:, -1] + rng.normal(size=500)) / 2),
        }
        groups = np.arange(500) // rows_each + 500 * second if rows_each > 1 else None
        return columns | outcomes, list(columns), groups

    return draw


CASES = {
    "categories": categories,
    "one": numbers(1),
    "two": numbers(2),
    "three": numbers(3),
    "six": numbers(6),
    "hours": hours,
    "subjects": numbers(1, rows_each=5),
    "series": series,
    "pairs": numbers(1),
}


def rejects(case, shift, seed):
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    rng = np.random.default_rng([seed, *case.encode()])
    (x, given, groups_x), (y, _, groups_y) = CASES[case](rng, False, 0), CASES[case](rng, True, shift)
    groups = None if groups_x is None else (groups_x, groups_y)
    design = {"groups": groups, "ordered": case == "series", "paired": case == "pairs"}
    return dt.compare(x, y, given=given, **design, n_resamples=99, rng=seed, n_jobs=1).reject


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=1000, help="With no change; a tenth have one.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print_row("Covariates", "Runs", "False alarms", "A shift of 0.4 sd is found")
    for case in arguments.only:
        level = np.mean(in_parallel(rejects, [(case, 0, seed) for seed in range(arguments.runs)]))
        power = np.mean(in_parallel(rejects, [(case, 0.4, seed) for seed in range(arguments.runs // 10)]))
        print_row(case, arguments.runs, f"{level:.1%}", f"{power:.0%}")


if __name__ == "__main__":
    main()
