"""False alarms and power with no design named, on rows that depend on each other and on rows that do not.

python benchmarks/dependence_study.py level [RUNS] [--task compare|mmd_test|groups] [--only CASE...]
python benchmarks/dependence_study.py power [RUNS] --data FOLDER
"""

import warnings
from functools import partial

import numpy as np
import problems
from _common import in_parallel, print_row, study_parser
from scipy.signal import lfilter

import discrepant as dt

ROWS, COLUMNS = 1000, 3
OPTIONS = {"n_resamples": 99, "n_jobs": 1}


def named(rows):
    return dict(zip("abc", rows.T, strict=True))


def series(rho, rng, first):
    noise = rng.normal(size=(ROWS + 500, COLUMNS))
    return named(lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=0)[500:])


def cycle(amplitude, rng, first):
    """A cycle of 150 to 600 rows, which each sample joins at a random point."""
    wave = np.sin(2 * np.pi * (np.arange(ROWS) / rng.uniform(150, 600) + rng.random()))
    return named(amplitude * wave[:, None] + rng.normal(size=(ROWS, COLUMNS)))


def visits(n_subjects, rng, first):
    """Shuffled repeated measures. The third column is each subject's own, as an age is."""
    subject = rng.integers(n_subjects, size=ROWS)
    rows = rng.normal(size=(n_subjects, COLUMNS))[subject] + [0.7, 0.7, 0] * rng.normal(size=(ROWS, COLUMNS))
    return named(rows) | {"patient": first + subject}


CASES = {
    "independent": partial(series, 0.0),
    **{f"AR(1) {rho}": partial(series, rho) for rho in (0.3, 0.6, 0.9, 0.95)},
    **{f"cycle {amplitude}": partial(cycle, amplitude) for amplitude in (0.4, 1.5)},
    **{f"{count} subjects": partial(visits, count) for count in (15, 200)},
}


def both(result):
    """Whether the result rejects, and whether it would for independent rows."""
    return result.reject, (result.pvalue_if_independent or result.pvalue) <= result.alpha


def verdicts(task, name, seed):
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    rng = np.random.default_rng([seed, list(CASES).index(name)])
    tables = [CASES[name](rng, ROWS * sample) for sample in range(3 if task == "groups" else 2)]
    if task == "groups":
        table = {column: np.concatenate([t[column] for t in tables]) for column in tables[0]}
        result = dt.compare_groups(table | {"site": np.arange(3).repeat(ROWS)}, "site", rng=seed, **OPTIONS)
    else:
        result = getattr(dt, task)(*tables, rng=seed, **OPTIONS)
    return both(result)


def power(name, seed, folder):
    """Whether a change is found by default and with `independent`, in the rows as drawn and then sorted."""
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    x, y = problems.draw(name, seed, folder=folder)
    by_column = [rows[np.argsort(rows[:, seed % rows.shape[1]], kind="stable")] for rows in (x, y)]
    return [
        found for samples in ((x, y), by_column) for found in both(dt.compare(*samples, rng=seed, **OPTIONS))
    ]


def main():
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=["level", "power"])
    parser.add_argument("runs", nargs="?", type=int, default=400)
    parser.add_argument("--task", default="compare")
    parser.add_argument("--only", nargs="*")
    arguments = parser.parse_args()
    if arguments.study == "level":
        print_row("Rows", "False alarms", "If taken as independent")
        for name in arguments.only or CASES:
            if arguments.task != "mmd_test" or "subjects" not in name:
                runs = in_parallel(verdicts, [(arguments.task, name, seed) for seed in range(arguments.runs)])
                print_row(name, *(f"{share:.1%}" for share in np.mean(runs, axis=0)))
        return
    print_row("Problem", "By default", "`independent`", "Sorted, by default", "Sorted, `independent`")
    shares = []
    for name in arguments.only or problems.PROBLEMS:
        runs = in_parallel(power, [(name, seed, arguments.data) for seed in range(arguments.runs)])
        shares.append(np.mean(runs, axis=0))
        print_row(name, *(f"{share:.0%}" for share in shares[-1]))
    print_row("Mean", *(f"{share:.1%}" for share in np.mean(shares, axis=0)))


if __name__ == "__main__":
    main()
