"""Networks of columns that a table shows only in part: ratings and other ties, shares and read counts.

ties        false edges, power and coverage of GaussianGraph(transform="rank")
severities  compare_networks on one hidden network that two samples show differently
ratios      the same for transform="log-ratio"
batches     numbered plates as a covariate, and a covariate that is a true number
qgraph      the personality network beside R's qgraph (needs --data, and Rscript with qgraph)
"""

import subprocess
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from _common import in_parallel, print_row, say_skipped, study_parser

import discrepant as dt
from discrepant.models import GaussianGraph

RANKS, RATIOS = GaussianGraph(transform="rank"), GaussianGraph(transform="log-ratio")


def chain(d, weight=0.35):
    return weight * (np.eye(d, k=1) + np.eye(d, k=-1))


def scattered(rng, d, edges):
    """Partial correlations of 0.35 on some links of a chain in random order, two thirds of them positive."""
    links = rng.choice([0.35, 0.35, -0.35], d - 1) * (rng.permutation(d - 1) < edges)
    upper, order = np.diag(links, 1), rng.permutation(d)
    return (upper + upper.T)[np.ix_(order, order)]


def gaussian(rng, n, partials):
    covariance = np.linalg.inv(np.eye(len(partials)) - partials)
    z = rng.standard_normal((n, len(partials))) @ np.linalg.cholesky(covariance).T
    return z / np.sqrt(covariance.diagonal())


def rated(z, levels, floor=0.5):
    """With a floor of 0.5, 69% of the ratings are 0."""
    return np.digitize(z, np.linspace(floor, floor + 1.3, levels - 1)).astype(float)


def mixed(z):
    """Yes or no, a mass at zero, a continuous column and a rating, in turn."""
    forms = [partial(rated, levels=2), partial(np.maximum, 0), np.exp, partial(rated, levels=5)]
    return np.column_stack([forms[j % 4](column) for j, column in enumerate(z.T)])


def reads(rng, amounts, depth=10_000, uneven=0.0):
    depths = (depth * rng.lognormal(0, uneven, len(amounts))).astype(int) + 20
    return rng.multinomial(depths, amounts / amounts.sum(axis=1, keepdims=True))


def tied_table(rng, n, show=mixed, d=8, kind=""):
    """Return a table, its fit's options, and the true partial correlations."""
    truth = chain(d, 0.4)
    z = gaussian(rng, n, truth)
    if kind == "subjects":
        groups = rng.choice(40, n, p=np.arange(3, 43) / 900)
        return show(0.7 * z + 0.7 * gaussian(rng, 40, truth)[groups]), {"groups": groups}, truth
    if kind == "series":
        for i in range(1, n):
            z[i] = 0.7 * z[i - 1] + np.sqrt(0.51) * z[i]
        return show(z), {"ordered": True}, truth
    if kind == "covariates":
        given = np.c_[rng.random(n) < 0.2, rng.normal(size=n)]
        return np.c_[show(z + (given @ [1.5, 0.6])[:, None]), given], {"given": [d, d + 1]}, truth
    if kind == "weights":
        z = gaussian(rng, 3 * n, truth)
        chance = np.where(z[:, 0] * z[:, 3] > 0, 0.5, 1 / 6)
        kept = rng.random(3 * n) < chance
        return show(z[kept]), {"weights": 1 / chance[kept]}, truth
    return np.where(rng.random(z.shape) < 0.2 * (kind == "blanks"), np.nan, show(z)), {}, truth


def shares_table(rng, d, depth=None, uneven=0.0, spread=0.5, edges=np.inf, n=500, closed=False):
    """`spread` is the standard deviation of the parts' mean log amounts."""
    truth = scattered(rng, d, edges)
    amounts = np.exp(gaussian(rng, n, truth) * rng.uniform(0.7, 1.4, d) + rng.normal(0, spread, d))
    x = amounts if depth is None else reads(rng, amounts, depth, uneven)
    x = x / x.sum(axis=1, keepdims=True) if depth is None or closed else x
    seen = (x > 0).sum(axis=0) > 0
    return x[:, seen], {}, truth[np.ix_(seen, seen)]


def outcome(model, draw, seed):
    """Whether any edge is false, and the shares of true edges found, and of true and absent ones covered."""
    warnings.simplefilter("ignore")
    x, options, truth = draw(np.random.default_rng(seed))
    model = GaussianGraph(**model.get_params() | {"incomplete": "model" if np.isnan(x).any() else "error"})
    edges = model.fit(x, **options).edges_
    true = np.array([truth[int(edge.names[0]), int(edge.names[1])] for edge in edges])
    weight, error, pvalue = np.array([(e.weight, e.standard_error, e.pvalue) for e in edges], float).T
    found, covered, real = pvalue <= 0.05, np.abs(weight - true) <= 1.96 * error, true != 0
    return found[~real].any(), found[real].mean(), covered[real].mean(), covered[~real].mean()


def report(model, cases, runs):
    print_row("Rows", "Runs", "Any false edge", "Edges found", "Edges covered", "Absent edges covered")
    for name, (draw, share) in cases.items():
        count = round(runs * share)
        rates = np.mean(in_parallel(outcome, [(model, draw, seed) for seed in range(count)]), axis=0)
        print_row(name, count, *("" if np.isnan(rate) else f"{rate:.1%}" for rate in rates))


def ties(arguments):
    cases = {
        f"{n:,} rows, {levels} levels": (partial(tied_table, n=n, show=partial(rated, levels=levels)), 1)
        for levels in (2, 4, 7)
        for n in (300, 3000)
    }
    rare = partial(rated, levels=2, floor=1.5)
    cases["300 rows, 7% say yes"] = partial(tied_table, n=300, show=rare), 0.5
    cases["60 rows, 3 levels"] = partial(tied_table, n=60, show=partial(rated, levels=3)), 0.5
    cases["300 rows, 25 columns, 2 levels"] = (
        partial(tied_table, n=300, d=25, show=partial(rated, levels=2)),
        0.25,
    )
    cases |= {f"{n:,} rows, mixed": (partial(tied_table, n=n), 0.5) for n in (300, 3000)}
    for kind in ("blanks", "covariates", "subjects", "series", "weights"):
        cases[f"1,000 rows, mixed, {kind}"] = partial(tied_table, n=1000, kind=kind), 0.25
    report(RANKS, cases, arguments.runs)


def ratios(arguments):
    cases = {"6 independent amounts, shares": (partial(shares_table, d=6, edges=0), 1)}
    for d, edges, share in ((6, 2, 1), (6, 5, 0.5), (10, 9, 1), (30, 29, 0.5), (100, 99, 0.2)):
        for name, depth in (("shares", None), ("10,000 reads", 10_000)):
            cases[f"{d} parts, {edges} edges, {name}"] = (
                partial(shares_table, d=d, edges=edges, depth=depth),
                share,
            )
    uneven = partial(shares_table, depth=10_000, uneven=1.0, spread=2.0)
    cases["30 parts, some rare, uneven depths"] = partial(uneven, d=30), 0.5
    cases["The same, as shares with zeros"] = partial(uneven, d=30, closed=True), 0.25
    cases["100 parts, many rare, uneven depths"] = partial(uneven, d=100), 0.1
    report(RATIOS, cases, arguments.runs)


def differs(model, shows, sizes, change, seed):
    warnings.simplefilter("ignore")
    rng, first = np.random.default_rng(seed), chain(8, 0.4)
    second = first.copy()
    second[3, 4] = second[4, 3] = 0.4 - change
    samples = zip(shows, sizes, (first, second), strict=True)
    x, y = (show(rng, gaussian(rng, n, truth)) for show, n, truth in samples)
    result = dt.compare_networks(x, y, model=model, n_resamples=99, rng=seed)
    covered = [e.low <= (second - first)[int(e.names[0]), int(e.names[1])] <= e.high for e in result.edges]
    return result.reject, result.strength.reject, np.mean(covered)


def at_two_severities(levels):
    return [lambda _, z, shift=shift: rated(z + shift, levels) for shift in (-0.5, 0.8)]


DEPTHS = [lambda rng, z, depth=depth: reads(rng, np.exp(z), depth) for depth in (100, 10_000)]
SPREADS = [lambda rng, z: np.exp(z * rng.uniform(0.7, 1.4, z.shape[1]))] * 2
SEVERITIES = [
    ("2 levels", RANKS, at_two_severities(2), (300, 300), 0.5),
    ("2 levels", RANKS, at_two_severities(2), (3000, 3000), 0.5),
    ("4 levels", RANKS, at_two_severities(4), (300, 3000), 0.25),
    ("7 levels", RANKS, at_two_severities(7), (300, 300), 0.25),
    ("7 levels", RANKS, at_two_severities(7), (3000, 3000), 0.25),
    ("100 reads and 10,000", RATIOS, DEPTHS, (500, 500), 0.25),
    ("Shares, with unlike spreads", RATIOS, SPREADS, (3000, 3000), 0.25),
]


def severities(arguments):
    print_row("Samples", "Rows", "Runs", "False alarms", "Of strength", "Changes covered", "Power")
    for name, model, shows, sizes, share in SEVERITIES:
        count = round(arguments.runs * share)
        equal, unequal = (
            np.mean(
                in_parallel(differs, [(model, shows, sizes, change, seed) for seed in range(runs)]), axis=0
            )
            for change, runs in ((0, count), (0.4, count // 5))
        )
        rates = (f"{rate:.1%}" for rate in equal)
        print_row(name, "{:,} + {:,}".format(*sizes), count, *rates, f"{unequal[0]:.0%}")


def adjusted(n, effect, numbered, seed):
    """Whether any edge is false, whether the true one is found, and whether batches were chosen."""
    rng = np.random.default_rng(seed)
    number, x = rng.integers(24, size=n), rng.normal(size=(n, 5))
    x[:, 1] += 3.5 / np.sqrt(n) * x[:, 0]
    x += effect * (rng.normal(size=24) if numbered else np.linspace(-1.7, 1.7, 24))[number, None]
    model = GaussianGraph().fit(np.c_[x, number], given=[5])
    found = {edge.names for edge in model.edges_ if edge.pvalue <= 0.05}
    return bool(found - {("0", "1")}), ("0", "1") in found, "batch" in " ".join(model.notes_)


def batches(arguments):
    print_row("Covariate with 24 values", "Rows", "Any false edge", "A weak edge found", "Taken as batches")
    cases = {
        "Plates, effects of 1 sd": (1, True),
        "Plates, 0.3 sd": (0.3, True),
        "A number, straight": (1, False),
    }
    for name, case in cases.items():
        for n in (100, 1000):
            rates = np.mean(
                in_parallel(adjusted, [(n, *case, seed) for seed in range(arguments.runs)]), axis=0
            )
            print_row(name, f"{n:,}", *(f"{rate:.1%}" for rate in rates))


QGRAPH = """
suppressMessages(library(qgraph)); x <- read.csv(commandArgs(TRUE)[1])
times <- replicate(5, sum(system.time(r <<- cor_auto(x, verbose = FALSE))[1:2]))
cat(min(times), format(-cov2cor(solve(r)), digits = 10))
"""


def qgraph(arguments):
    if arguments.data is None:
        return say_skipped("the personality network")
    items = pd.read_csv(arguments.data / "personality/bfi.csv").filter(regex=r"^[ACENO]\d$").dropna()
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        items.astype(int).to_csv(file.name, index=False)
        done = subprocess.run([arguments.rscript, "-e", QGRAPH, file.name], capture_output=True, check=True)
    theirs, *entries = map(float, done.stdout.split())
    partials, times = pd.DataFrame(np.reshape(entries, (25, 25)), items.columns, items.columns), []
    for _ in range(5):
        start = time.process_time()
        edges = RANKS.fit(items).edges_
        times.append(time.process_time() - start)
    gap = max(abs(edge.weight - partials.loc[edge.names]) for edge in edges)
    print_row("Largest difference in 300 edges", "CPU seconds, with standard errors", "`cor_auto`, without")
    print_row(f"{gap:.4f}", f"{min(times):.2f}", f"{theirs:.2f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (ties, severities, ratios, batches, qgraph)}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--rscript", default="Rscript")
    chosen = parser.parse_args()
    studies[chosen.study](chosen)
