"""False alarms and power with survey weights.

A weighted sample is drawn with a bias that its weights correct, so the samples differ unless they are used.

    python benchmarks/weights_study.py ratings 1000
    python benchmarks/weights_study.py numbers 150
    python benchmarks/weights_study.py groups 200
"""

from functools import partial

import numpy as np
from _common import in_parallel, print_row, study_parser

import discrepant as dt
from discrepant._arguments import Resampling
from discrepant._engine.hardware import hardware
from discrepant._pipeline.contrast import TwoSamples
from discrepant._pipeline.judge import judge
from discrepant._pipeline.run import Run
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles

RESAMPLES = 99
BIAS = 0.5  # in standard deviations of the first column
SHIFT = 0.35
# Each sample's rows and whether it is weighted, and then the rows in a cluster.
DESIGNS = {
    "500 + 500, both weighted": ((500, True), (500, True), 1),
    "500 + 500, one weighted": ((500, True), (500, False), 1),
    "2,000 + 200, the small weighted": ((2000, False), (200, True), 1),
    "200 + 2,000, the large weighted": ((200, False), (2000, True), 1),
    "30 + 30 clusters of 10, both weighted": ((300, True), (300, True), 10),
}


def sample(rng, n_rows, bias, cluster_size=1, shift=0.0):
    """Rows, weights and clusters. The population has a normal and a skewed column, a rare flag and noise."""
    cluster = np.arange(n_rows) // cluster_size
    common = rng.normal(size=(n_rows, 2))[cluster]
    first, noise = (0.2**0.5 * common + 0.8**0.5 * rng.normal(size=(n_rows, 2))).T
    first += bias
    rows = np.c_[
        first + shift,
        np.exp(0.6 * first + 0.8 * noise),
        rng.random(n_rows) < 0.02,
        rng.normal(size=(n_rows, 5)),
    ]
    # The factor that undoes the bias, times noise such as an adjustment for non-response adds.
    weights = np.exp(-bias * first) * rng.lognormal(0, 0.4, n_rows) if bias else None
    return rows, weights, cluster


def pair(design, shift, seed):
    (m, x_weighted), (n, y_weighted), size = DESIGNS[design]
    rng = np.random.default_rng([seed, list(DESIGNS).index(design)])
    x, y = sample(rng, m, BIAS * x_weighted, size), sample(rng, n, -BIAS * y_weighted, size, shift)
    return (x[0], y[0]), (x[1], y[1]), (x[2], m + y[2]) if size > 1 else None


def compare_rejects(design, shift, weighted, seed, ratings=False):
    """The verdict of `compare`, breaks included, without its explanations."""
    samples, weights, groups = pair(design, shift, seed)
    if ratings:  # Two answers on a scale of four, and the flag.
        samples = [
            np.c_[np.digitize(r[:, 0], [-1, 0, 1]), np.digitize(r[:, 1], [0.5, 1, 3]), r[:, 2]]
            for r in samples
        ]
    roles = Roles(groups=groups, weights=weights if weighted else None)
    with hardware(1) as machine:
        run = Run.of(Resampling(0.05, RESAMPLES, seed), machine)
        dataset = Dataset.open(samples, roles, machine.workers, run.choosing)
        return judge(dataset, TwoSamples(), run).pvalue <= 0.05


def mmd_rejects(design, shift, weighted, seed):
    samples, weights, _ = pair(design, shift, seed)
    options = {"n_resamples": RESAMPLES, "rng": seed, "n_jobs": 1, "independent": True}
    return dt.mmd_test(*samples, weights=weights if weighted else None, **options).reject


def groups_reject(crossed, shift, seed):
    """Four groups of 100 to 400 rows. If `crossed`, every cluster has rows of every group."""
    rng = np.random.default_rng(seed)
    biases, sizes = (BIAS, -BIAS, BIAS, -BIAS), (100, 200, 300, 400)
    parts = [sample(rng, n, bias, shift=shift * (n == 300)) for n, bias in zip(sizes, biases, strict=True)]
    rows, weights, _ = map(np.concatenate, zip(*parts, strict=True))
    cluster = rng.integers(40, size=len(rows))
    rows[:, 1] *= rng.lognormal(0, 0.5 * crossed, 40)[cluster]
    table = dict(zip("abcdefgh", rows.T, strict=True)) | {"group": np.repeat(list("pqrs"), sizes)}
    options = {"n_resamples": RESAMPLES, "rng": seed, "n_jobs": 1, "groups": cluster if crossed else None}
    return dt.compare_groups(table, "group", weights=weights, **options).reject


def share(rejects, runs, *arguments):
    return f"{np.mean(in_parallel(rejects, [(*arguments, seed) for seed in range(runs)])):.1%}"


def main():
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=["ratings", "numbers", "mmd", "groups"])
    parser.add_argument("runs", nargs="?", type=int, default=1000)
    arguments = parser.parse_args()
    runs = arguments.runs
    if arguments.study == "groups":
        print_row("Four groups", "Runs", "False alarms", "Power")
        for crossed, name in enumerate(["Independent rows", "40 clusters that cross the groups"]):
            level = share(groups_reject, runs, crossed, 0)
            print_row(name, runs, level, share(groups_reject, runs // 5, crossed, SHIFT))
        return
    rejects = (
        mmd_rejects
        if arguments.study == "mmd"
        else partial(compare_rejects, ratings=arguments.study == "ratings")
    )
    print_row("Rows", "Runs", "False alarms", "Without the weights", "Power")
    for design, (*_, size) in DESIGNS.items():
        if size == 1 or rejects is not mmd_rejects:
            level, ignored = (
                share(rejects, runs, design, 0, True),
                share(rejects, max(runs // 50, 10), design, 0, False),
            )
            print_row(
                design, f"{runs:,}", level, ignored, share(rejects, max(runs // 20, 20), design, SHIFT, True)
            )


if __name__ == "__main__":
    main()
