"""The intervals of a network's edges and centralities.

coverage   how often each 95% interval holds the truth
stability  `order_stability_` beside refits that really drop rows (the personality items need --data)
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from _common import in_parallel, print_row, say_skipped, study_parser
from _truths import truth as chain_member
from hidden_study import chain, gaussian, rated

from discrepant.models import CountGraph, GaussianGraph, MixedGraph

MEASURES = ("strength", "expected_influence", "predictability")
RANKS = GaussianGraph(transform="rank")
POPULATION = 100_000


def field(model, *names):
    """[name, column], with NaN for None."""
    columns = model.centrality_
    return np.array([[getattr(column, name) for column in columns] for name in names], float)


def dense(d, size):
    """Every pair has an edge, of either sign, and of up to this size."""
    upper = np.triu(np.random.default_rng(0).uniform(-size, size, (d, d)), 1)
    return upper + upper.T


def normal(partials, n, model=None, show=np.asarray, design=""):
    """Return a function that fits one sample, the true weights, and the true predictabilities."""
    model = model or GaussianGraph()

    def fit(rng):
        z, options = gaussian(rng, n, partials), {"independent": True}
        if design == "groups":
            groups = rng.choice(40, n, p=np.arange(3, 43) / 900)
            z, options = 0.7 * z + 0.7 * gaussian(rng, 40, partials)[groups], {"groups": groups}
        if design == "series":
            for i in range(1, n):
                z[i] = 0.7 * z[i - 1] + np.sqrt(0.51) * z[i]
            options = {"ordered": True}
        if design == "weights":
            z = gaussian(rng, 3 * n, partials)
            chance = np.where(z[:, 0] * z[:, 3] > 0, 0.5, 1 / 6)
            kept = rng.random(3 * n) < chance
            z, options = z[kept], options | {"weights": 1 / chance[kept]}
        if design == "blanks":
            z[rng.random(z.shape) < 0.1] = np.nan
        if design == "tails":
            z = z / np.sqrt(rng.chisquare(8, (n, 1)))
        return model.fit(show(z), **options)

    return fit, partials, 1 - 1 / np.linalg.inv(np.eye(len(partials)) - partials).diagonal()


def from_population(model, rows, n):
    """The truth is the fit to a large population, from which samples are drawn with replacement."""
    whole = model.fit(rows, independent=True)
    explained = field(whole, "predictability")[0]

    def fit(rng):
        return model.fit(rows[rng.integers(len(rows), size=n)], independent=True)

    return fit, whole.weights_, explained


def member(family, d, n, everywhere=0.0):
    """A chain of that family, or one in which each pair is joined by a share of the chain's coupling."""
    model = chain_member(family, d)
    if everywhere:
        couplings = (1 - np.eye(d))[:, :, None, None] * model._fitted.couplings[0, 1] * everywhere
        model._fitted = replace(model._fitted, couplings=couplings)
    rows = model.sample(POPULATION, 0)
    return from_population(type(model)(**model.get_params()), rows, n)


def mixed(partials, n):
    """Two numbers, two booleans and a category of three levels, cut from Gaussian columns."""
    z = gaussian(np.random.default_rng(0), POPULATION, partials)
    rows = np.c_[z[:, 0], z[:, 1] > 0, z[:, 2], z[:, 3] > 0.8, np.digitize(z[:, 4], [-0.5, 0.5])]
    return from_population(MixedGraph(categories=[4]), rows, n)


def counts(partials, n):
    """Poisson counts whose log rates are Gaussian."""
    rng = np.random.default_rng(0)
    return from_population(CountGraph(), rng.poisson(np.exp(1 + gaussian(rng, POPULATION // 2, partials))), n)


def ratings(z):
    return rated(z, 5, floor=-0.3)


SPARSE, DENSE = chain(10), dense(10, 0.2)
CASES = {
    "Gaussian, no edges": lambda: normal(0 * SPARSE, 300),
    "Gaussian, sparse": lambda: normal(SPARSE, 300),
    "Gaussian, dense": lambda: normal(DENSE, 300),
    "Gaussian, dense, 5,000 rows": lambda: normal(DENSE, 5000),
    "Gaussian, sparse, 60 rows": lambda: normal(SPARSE, 60),
    "Gaussian, sparse, 50 columns": lambda: normal(chain(50), 300),
    "Gaussian, dense, 50 columns": lambda: normal(dense(50, 0.08), 300),
    "t(8), dense": lambda: normal(DENSE, 300, design="tails"),
    "Ratings, sparse": lambda: normal(SPARSE, 500, RANKS, ratings),
    "Ratings, dense": lambda: normal(DENSE, 500, RANKS, ratings),
    "40 groups, sparse": lambda: normal(SPARSE, 800, design="groups"),
    "40 groups, dense": lambda: normal(DENSE, 800, design="groups"),
    "40 groups of ratings, dense": lambda: normal(DENSE, 800, RANKS, ratings, "groups"),
    "A series, dense": lambda: normal(DENSE, 1000, design="series"),
    "Survey weights, dense": lambda: normal(DENSE, 500, design="weights"),
    "A tenth blank, dense": lambda: normal(
        dense(6, 0.25), 300, GaussianGraph(incomplete="model"), design="blanks"
    ),
    "Log-ratios, sparse": lambda: normal(SPARSE, 500, GaussianGraph(transform="log-ratio"), np.exp),
    "Non-negative, sparse": lambda: member("truncated", 5, 1000),
    "Non-negative, dense": lambda: member("truncated", 5, 1000, 0.5),
    "Torus, sparse": lambda: member("torus", 5, 1000),
    "Torus, dense": lambda: member("torus", 5, 1000, 0.4),
    "Mixed, sparse": lambda: mixed(chain(5), 500),
    "Mixed, dense": lambda: mixed(dense(5, 0.3), 500),
    "Counts, sparse": lambda: counts(chain(5), 500),
}


def covered(name, runs):
    """Return the share of intervals that cover, for the edges and each measure, and the worst column's."""
    warnings.simplefilter("ignore")
    fit, weights, explained = CASES[name]()
    truths = np.array([np.abs(weights).sum(axis=1), weights.sum(axis=1), explained])
    edges, hits, rng = [], [], np.random.default_rng(1)
    for _ in range(runs):
        model = fit(rng)
        edges += [e.low <= weights[tuple(map(int, e.names))] <= e.high for e in model.edges_]
        low, high = (field(model, *(measure + end for measure in MEASURES)) for end in ("_low", "_high"))
        hits.append(np.where(np.isnan(low), np.nan, (low <= truths) & (truths <= high)))
    cells = [f"{np.mean(edges):.3f}"]
    for shares in np.mean(hits, axis=0):
        cells.append("-" if np.isnan(shares).all() else f"{shares.mean():.3f} ({shares.min():.2f})")
    return cells


def coverage(arguments):
    names = [name for name in CASES if arguments.only in name]
    print_row("Rows", "Edges", "Strength", "Expected influence", "Predictability")
    for name, cells in zip(
        names, in_parallel(covered, [(name, arguments.runs) for name in names]), strict=True
    ):
        print_row(name, *cells)


def by_dropping(model, x, runs):
    """The coefficient as Epskamp and others compute it, for each measure, by bisection on refits."""
    rng, shares, passed = np.random.default_rng(0), np.arange(16) / 20, {}

    def measures(rows):
        return field(model.fit(rows, independent=True), *MEASURES)

    whole, found = measures(x), []
    for m in range(len(MEASURES)):
        low, high = 0, len(shares)
        while high - low > 1:
            if (middle := (low + high) // 2) not in passed:
                parts = [measures(rng.permutation(x)[round(shares[middle] * len(x)) :]) for _ in range(runs)]
                kept = [
                    [np.corrcoef(a, b)[0, 1] >= 0.7 for a, b in zip(whole, part, strict=True)]
                    for part in parts
                ]
                passed[middle] = np.mean(kept, axis=0) >= 0.95
            low, high = (middle, high) if passed[middle][m] else (low, middle)
        found.append(shares[low])
    return found


def stability(arguments):
    rng = np.random.default_rng(0)
    tables = {
        "Dense, 300 rows": gaussian(rng, 300, DENSE),
        "Dense, 1,000 rows": gaussian(rng, 1000, DENSE),
        "A ring, whose columns are all alike": gaussian(
            rng, 1000, 0.35 * (np.roll(np.eye(10), 1, 0) + np.roll(np.eye(10), -1, 0))
        ),
    }
    if arguments.data is None:
        say_skipped("the personality items")
    else:
        items = pd.read_csv(arguments.data / "personality/bfi.csv").filter(regex=r"^[ACENO]\d$").dropna()
        tables |= {"Personality, as numbers": items.to_numpy(), "Its first 400 rows": items.to_numpy()[:400]}
    print_row("Table", "Strength", "Expected influence", "Predictability")
    for name, x in tables.items():
        ours = GaussianGraph().fit(x, independent=True).order_stability_.values()
        refitted = by_dropping(GaussianGraph(), x, arguments.runs)
        print_row(name, *(f"{a:.2f} ({b:.2f})" for a, b in zip(ours, refitted, strict=True)))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, stability)}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="Run the cases whose names hold this text.")
    chosen = parser.parse_args()
    studies[chosen.study](chosen)
