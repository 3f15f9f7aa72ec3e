"""False alarms and power with survey weights.

A weighted sample is drawn with a bias that its weights correct, so the samples differ unless they are used.

    python benchmarks/weights_study.py ratings 1000
    python benchmarks/weights_study.py numbers 150
    python benchmarks/weights_study.py groups 200
    python benchmarks/weights_study.py edges 400
    python benchmarks/weights_study.py networks 400
"""

from functools import partial

import numpy as np
from _common import in_parallel, print_row, study_parser
from scipy.stats import norm

import discrepant as dt
from discrepant._arguments import Resampling
from discrepant._engine.hardware import hardware
from discrepant._pipeline.contrast import TwoSamples
from discrepant._pipeline.judge import judge
from discrepant._pipeline.run import Run
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles
from discrepant.models import GaussianGraph, NonNegativeGraph, PairwiseMRF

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
# The model, the rows, and the rows in a cluster.
FITS = {
    "GaussianGraph, 100 rows": (GaussianGraph(), 100, 1),
    "GaussianGraph, 300 rows": (GaussianGraph(), 300, 1),
    "Ranks, 300 rows": (GaussianGraph(transform="rank"), 300, 1),
    "30 clusters of 10": (GaussianGraph(), 300, 10),
    "eBIC, 300 rows": (GaussianGraph("ebic"), 300, 1),
    "NonNegativeGraph, 300 rows": (NonNegativeGraph(), 300, 1),
    "PairwiseMRF, 600 rows": (PairwiseMRF(), 600, 1),
}
# Each sample's rows and bias, and then the rows in a cluster.
NETWORK_PAIRS = {
    "300 + 300, both weighted": ((300, 0.7), (300, -0.7), 1),
    "1,000 + 100, the small weighted": ((1000, 0), (100, 0.7), 1),
    "30 + 30 clusters of 10, both weighted": ((300, 0.7), (300, -0.7), 10),
}
EDGE = 0.4  # the partial correlation of columns 2 and 3, and of columns 4 and 5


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


def network_sample(rng, n_rows, bias, cluster_size, edge=EDGE):
    """Rows, weights and clusters. The sample favours rows in which two unrelated columns agree."""
    n_clusters, candidates = n_rows // cluster_size, 20 + 4 * cluster_size
    x = rng.normal(size=(n_clusters, candidates, 6))
    if cluster_size > 1:
        x[:, :, 2:] = 0.7**0.5 * x[:, :, 2:] + 0.3**0.5 * rng.normal(size=(n_clusters, 1, 4))
    for column, rho in ((3, edge), (5, EDGE)):
        x[:, :, column] = rho * x[:, :, column - 1] + (1 - rho**2) ** 0.5 * x[:, :, column]
    chance = (1 + bias * np.tanh(2 * x[:, :, 0] * x[:, :, 1])) / 2
    first_accepted = np.argsort(rng.random(chance.shape) > chance, axis=1, kind="stable")[:, :cluster_size]
    kept = np.arange(n_clusters)[:, None], first_accepted
    weights = rng.lognormal(0, 0.4, n_rows) / chance[kept].ravel() if bias else None
    return x[kept].reshape(n_rows, 6), weights, np.arange(n_rows) // cluster_size


def fitted_edges(name, weighted, seed):
    """Whether any edge is false, the share of true ones found, and the coverage of 95% intervals."""
    model, n_rows, size = FITS[name]
    x, weights, clusters = network_sample(np.random.default_rng(seed), n_rows, 0.7, size)
    if isinstance(model, NonNegativeGraph):
        x = norm.isf(norm.sf(x) / 2)  # Half-normal columns, in the same order.
    edges = model.fit(x, weights=weights if weighted else None, groups=clusters if size > 1 else None).edges_
    truth = {("2", "3"): EDGE, ("4", "5"): EDGE}
    shown = {edge.names for edge in edges if model.penalty or (edge.pvalue or 1) <= 0.05}
    covered = [
        abs(edge.weight - truth.get(edge.names, 0)) <= 1.96 * edge.standard_error
        for edge in edges
        if edge.standard_error and isinstance(model, GaussianGraph)
    ]
    return bool(shown - set(truth)), len(shown & set(truth)) / 2, np.mean(covered) if covered else np.nan


def edges_study(runs):
    print_row("Fit", "Runs", "Any false edge", "Without the weights", "True edges found", "Coverage")
    for name in FITS:
        (false, power, coverage), (ignored, _, _) = (
            np.mean(in_parallel(fitted_edges, [(name, weighted, seed) for seed in range(count)]), axis=0)
            for weighted, count in ((True, runs), (False, runs // 4))
        )
        print_row(
            name, runs, *("-" if np.isnan(x) else f"{x:.1%}" for x in (false, ignored, power, coverage))
        )


def networks_reject(design, edge, weighted, seed):
    (x_design, y_design, size), rng = NETWORK_PAIRS[design], np.random.default_rng(seed)
    x, y = network_sample(rng, *x_design, size), network_sample(rng, *y_design, size, edge)
    weights, groups = (x[1], y[1]) if weighted else None, (x[2], len(x[2]) + y[2]) if size > 1 else None
    return dt.compare_networks(
        x[0], y[0], weights=weights, groups=groups, n_resamples=RESAMPLES, rng=seed
    ).reject


def networks_study(runs):
    print_row("Rows", "Runs", "False alarms", "Without the weights", "Power")
    for design in NETWORK_PAIRS:
        level, ignored = (
            share(networks_reject, runs, design, EDGE, True),
            share(networks_reject, runs // 4, design, EDGE, False),
        )
        print_row(design, runs, level, ignored, share(networks_reject, runs // 4, design, 0, True))


def share(rejects, runs, *arguments):
    return f"{np.mean(in_parallel(rejects, [(*arguments, seed) for seed in range(runs)])):.1%}"


def main():
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=["ratings", "numbers", "mmd", "groups", "edges", "networks"])
    parser.add_argument("runs", nargs="?", type=int, default=1000)
    arguments = parser.parse_args()
    runs = arguments.runs
    if arguments.study in ("edges", "networks"):
        (edges_study if arguments.study == "edges" else networks_study)(runs)
        return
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
