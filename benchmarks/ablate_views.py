"""What each view and each family of statistics adds to the power of `compare`, in percentage points.

python benchmarks/ablate_views.py [SEEDS] [--data FOLDER] [--only PROBLEM...]

Each run computes the evidence of every family once. Families are then left out of the merged p-value in turn,
so all comparisons are paired. The level is exact with any families, so false alarms need no study here.
"""

import warnings
from collections import defaultdict
from unittest import mock

import numpy as np
from _common import in_parallel, print_row, say_skipped, study_parser
from power import SUITES

import discrepant as dt
from discrepant._inference.pvalues import combine
from discrepant._pipeline import contrast

SUITE_OF = {name: suite for suite in SUITES.values() for name in suite.PROBLEMS}


class Captured(Exception):
    """Carries the names and the evidence of the families out of `compare`, which skips the explanation."""


def capture(sums, weighed, others, scans):
    names = [
        (type(view).__name__, family.name + scope)
        for view in weighed
        for family in view.families
        for scope in (["", ", in all blocks"] if family.spread_weight else [""])
    ]
    names += [(type(view).__name__, "") for view in (*scans, *sums.views.ladders)][: len(others)]
    raise Captured(names, [family for view in weighed.values() for family in view.families] + others)


def run(problem, seed, folder):
    """Return how the verdict changes without each view and without each family."""
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    try:
        with mock.patch.object(contrast, "conclude", capture):
            dt.compare(
                *SUITE_OF[problem].draw(problem, seed, True, folder), n_resamples=199, rng=seed, n_jobs=1
            )
    except Captured as captured:
        names, families = captured.args
    weights, values = map(np.array, zip(*families, strict=True))

    def rejects(view=None, family=""):
        kept = [not (name[0] == view and family in ("", name[1])) for name in names]
        return int(combine(values[kept], weights=weights[kept])[1] <= 0.05)

    full = rejects()
    return {key: rejects(*key) - full for key in {*names, *((view, "") for view, _ in names)}}


def main():
    parser = study_parser(__doc__)
    parser.add_argument("seeds", nargs="?", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=SUITE_OF, metavar="PROBLEM")
    arguments = parser.parse_args()
    changes = defaultdict(lambda: defaultdict(list))
    for problem in arguments.only or SUITE_OF:
        if problem in SUITE_OF[problem].NEEDING_DATA and arguments.data is None:
            say_skipped(problem)
            continue
        for changed in in_parallel(run, [(problem, s, arguments.data) for s in range(arguments.seeds)]):
            for key, change in changed.items():
                changes[key][problem].append(100 * change)
    print_row("View left out", "Family, if only one", "Change where it applies", "Largest losses")
    for key, by_problem in sorted(changes.items()):
        every = np.concatenate(list(by_problem.values()))
        worst = sorted((np.mean(runs), problem) for problem, runs in by_problem.items())[:3]
        losses = ", ".join(f"{problem} {loss:.0f}" for loss, problem in worst if loss < 0)
        print_row(*key, f"{every.mean():+.1f} ± {every.std() / len(every) ** 0.5:.1f}", losses)


if __name__ == "__main__":
    main()
