"""Power and false alarms of `compare` and of simpler tests, in percent, at alpha = 0.05.

python benchmarks/power.py [SUITE] [SEEDS] [--data FOLDER] [--tests TEST...] [--only PROBLEM...]
"""

import warnings
from functools import partial

import class_problems
import more_problems
import niche_problems
import numpy as np
import problems
from _common import in_parallel, print_row, say_skipped, study_parser
from scipy import stats

import discrepant as dt

SUITES = {"named": problems, "more": more_problems, "classes": class_problems, "niche": niche_problems}
OURS = {"compare": dt.compare, "linear": partial(dt.compare, method="linear"), "median": dt.mmd_test}
DEFAULT_TESTS = {
    "named": ["compare", "linear", "median", "ks"],
    "more": ["compare", "median"],
    "classes": ["compare"],
    "niche": ["compare"],
}


def ks_rejects(x, y):
    """A Kolmogorov-Smirnov test of each column, with Bonferroni's correction."""
    if not isinstance(x, np.ndarray) or np.isnan(x).any():
        return np.nan
    warnings.filterwarnings("ignore", "ks_2samp: Exact calculation unsuccessful")
    return stats.ks_2samp(x, y).pvalue.min() * x.shape[1] <= 0.05


def run(suite, name, seed, tests, folder):
    """Each test's verdict with the change and without, and whether `compare`'s null interval covers 0.5."""
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    verdicts, covered = [], np.nan
    for changed in (True, False):
        x, y = SUITES[suite].draw(name, seed, changed, folder)
        for test in tests:
            if test == "ks":
                verdicts.append(ks_rejects(x, y))
                continue
            try:
                result = OURS[test](x, y, n_resamples=999 if changed else 199, rng=seed, n_jobs=1)
            except dt.InputError:
                if test != "median":  # One kernel cannot take missing values or categories.
                    raise
                verdicts.append(np.nan)
                continue
            verdicts.append(result.reject)
            if test == "compare" and not changed:
                covered = result.effect.low <= 0.5 <= result.effect.high
    return [*verdicts, covered]


def main():
    parser = study_parser(__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="named")
    parser.add_argument("seeds", nargs="?", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tests", nargs="+", choices=[*OURS, "ks"])
    parser.add_argument("--only", nargs="+", metavar="PROBLEM")
    arguments = parser.parse_args()
    suite, folder = arguments.suite, arguments.data
    tests, known = arguments.tests or DEFAULT_TESTS[suite], list(SUITES[suite].PROBLEMS)
    if not set(arguments.only or ()) <= set(known):
        parser.error(f"the problems are {', '.join(known)}")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)

    print_row("Problem", *tests, *(f"{test}, null" for test in tests), "Null AUC covered")
    rows = []
    for name in arguments.only or known:
        if name in SUITES[suite].NEEDING_DATA and folder is None:
            say_skipped(name)
            continue
        rows.append(100 * np.mean(in_parallel(run, [(suite, name, s, tests, folder) for s in seeds]), axis=0))
        print_row(name, *(f"{value:.0f}" for value in rows[-1]))
    if rows:
        means = np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)
        print_row(f"Mean of {len(rows)}", *(f"{value:.1f}" for value in means))


if __name__ == "__main__":
    main()
