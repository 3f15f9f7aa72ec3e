"""False alarms, power and coverage of `compare_networks`, at alpha = 0.05.

python benchmarks/network_study.py [verdicts|sizes] [--runs N] [--only PATTERN]

The columns form a chain, in which neighbours correlate at 0.4. For the power, the second sample's link from
the first column to the second is cut. The second sample always has other units and means.
"""

import argparse
import re
import warnings

import numpy as np
import pandas as pd
from _common import print_row
from scipy import stats
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import discrepant as dt
from discrepant.models import GaussianGraph, MixedGraph


def linked(noise, cut, rho=0.4):
    """Columns with the chain's dependence, from independent standard ones."""
    precision = np.linalg.inv(toeplitz(rho ** np.arange(noise.shape[1])))
    if cut:
        precision[0, 1] = precision[1, 0] = 0
    root = np.linalg.cholesky(np.linalg.inv(precision))
    return noise @ root.T / np.linalg.norm(root, axis=1)


def normal(rng, n, cut, d=6):
    return linked(rng.normal(size=(n, d)), cut), None


def wide(rng, n, cut):
    return normal(rng, n, cut, 25)


def log_normal(rng, n, cut):
    return np.exp(normal(rng, n, cut)[0]), None


def tight_log_normal(rng, n, cut):
    return np.exp(linked(rng.normal(size=(n, 6)), cut, 0.7)), None


def unequal_tails(rng, n, cut):
    """The smaller sample is a multivariate t(5), and the larger one normal."""
    x = normal(rng, n, cut)[0]
    return x / np.sqrt(rng.chisquare(5, size=(n, 1)) / 5) if n < 200 else x, None


def subjects(rng, n, cut):
    subject = np.repeat(np.arange(n), rng.integers(3, 40, n))
    noise = rng.normal(size=(n, 6))[subject] + 0.5 * rng.normal(size=(len(subject), 6))
    return linked(noise, cut), subject


def series(rng, n, cut):
    return linked(lfilter([0.6], [1, -0.8], rng.normal(size=(n + 100, 6)), axis=0)[100:], cut), None


def counts(rng, n, cut):
    """Negative binomial, with about a third zeros."""
    steps = stats.norm.ppf(stats.nbinom.cdf(np.arange(300), 0.5, 0.1))
    return np.searchsorted(steps, normal(rng, n, cut)[0]).astype(float), None


def blanks(rng, n, cut):
    x = normal(rng, n, cut)[0]
    return np.where(rng.random(x.shape) < 0.2, np.nan, x), None


def selective_blanks(rng, n, cut):
    """In the smaller sample only, two columns are mostly blank where a third is high."""
    x = normal(rng, n, cut)[0]
    x[:, 1:3][(x[:, 3:4] > 0) & (rng.random((n, 2)) < 0.7) & (n < 300)] = np.nan
    return x, None


def mixed(rng, n, cut, shares=(0.3, 0.3, 0.4)):
    """A true member of MixedGraph: four numbers, a boolean and a category."""
    level = rng.choice(3, n, p=shares)
    flag = rng.random(n) < np.array([0.3, 0.5, 0.7])[level]
    numbers = pd.DataFrame(normal(rng, n, cut, 3)[0]).add_prefix("x")
    return numbers.assign(x3=rng.normal(size=n) + flag, flag=flag, level=np.array(list("abc"))[level]), None


def mixed_shares(rng, n, cut):
    """The categories' shares differ, and the edges do not."""
    return mixed(rng, n, cut, (0.6, 0.25, 0.15) if n < 300 else (0.3, 0.3, 0.4))


RANKS, BLANKS = {"model": GaussianGraph(transform="rank")}, {"model": GaussianGraph(incomplete="model")}
CASES = {
    "Normal, 60 + 300 rows": (normal, 60, 300, {}),
    "Normal, 200 + 200 rows": (normal, 200, 200, {}),
    "Normal, 25 columns, 300 + 300 rows": (wide, 300, 300, {}),
    "Normal, 25 columns, 80 + 1,000 rows": (wide, 80, 1000, {}),
    "Log-normal, 60 + 300 rows": (log_normal, 60, 300, {}),
    "Log-normal, linked at 0.7, 200 + 200 rows": (tight_log_normal, 200, 200, {}),
    "Log-normal with ranks, 60 + 300 rows": (log_normal, 60, 300, RANKS),
    "t(5) against normal, 100 + 400 rows": (unequal_tails, 100, 400, {}),
    "Subjects of 3 to 39 rows, 40 + 40": (subjects, 40, 40, {}),
    "Subjects of 3 to 39 rows, 40 + 120": (subjects, 40, 120, {}),
    "AR(1) rows with 0.8, 1,000 + 1,000": (series, 1000, 1000, {"ordered": True}),
    "Paired rows that correlate at 0.8, 200 + 200": (normal, 200, 200, {"paired": True}),
    "Skewed counts with ranks, 100 + 300 rows": (counts, 100, 300, RANKS),
    "20% blanks, 200 + 400 rows": (blanks, 200, 400, BLANKS),
    "Blanks that depend on a column, in one sample, 200 + 400 rows": (selective_blanks, 200, 400, BLANKS),
    "Mixed columns, 200 + 400 rows": (mixed, 200, 400, {"model": MixedGraph()}),
    "Mixed columns with other shares, 200 + 400 rows": (mixed_shares, 200, 400, {"model": MixedGraph()}),
}


def compared(draw, m, n, options, cut, seed, resamples):
    rng = np.random.default_rng([seed, cut])
    (x, x_groups), (y, y_groups) = draw(rng, m, False), draw(rng, n, cut)
    if options.get("paired"):
        y = 0.6 * y + 0.8 * draw(np.random.default_rng([seed, cut]), n, cut)[0]  # from the noise of x
    y = y.assign(x0=5 * y["x0"] + 100) if isinstance(y, pd.DataFrame) else 5 * y + 100
    groups = None if x_groups is None else [x_groups, m + y_groups]
    return dt.compare_networks(x, y, groups=groups, n_resamples=resamples, rng=seed, **options)


def true_changes(draw, options):
    """What the cut does to each weight, from fits to very many rows."""
    n, model = 5000 if draw is subjects else 100_000, options.get("model", GaussianGraph())
    tables = (draw(np.random.default_rng(0), n, cut)[0] for cut in (False, True))
    x, y = ({e.names: e.weight for e in model.fit(table, independent=True).edges_} for table in tables)
    return {names: y[names] - x[names] for names in x}


def verdicts(runs, cases):
    def if_cut(result):
        named = {edge.names for edge in result.edges if edge.reject}
        return result.reject, result.columns[:2] in named, bool(named - {result.columns[:2]})

    print_row("Samples", "False alarms", "Power", "The cut edge is named", "Another is named")
    for name, case in cases.items():
        equal = np.mean([compared(*case, False, seed, 199).reject for seed in range(runs)])
        unequal = np.mean([if_cut(compared(*case, True, seed, 199)) for seed in range(runs // 5)], axis=0)
        print_row(name, f"{equal:.1%}", *(f"{share:.0%}" for share in unequal))


def sizes(runs, cases):
    """The intervals and the test of strength, neither of which needs the permutations."""

    def if_equal(result):
        return result.strength.reject, np.mean([edge.low <= 0 <= edge.high for edge in result.edges])

    def if_cut(result, changes):
        return next(
            e.low <= changes[e.names] <= e.high for e in result.edges if e.names == result.columns[:2]
        )

    print_row("Samples", "False alarms of strength", "Equal edges covered", "The cut edge's change covered")
    for name, case in cases.items():
        changes = true_changes(case[0], case[3])
        equal = np.mean([if_equal(compared(*case, False, seed, 19)) for seed in range(runs)], axis=0)
        cut = np.mean([if_cut(compared(*case, True, seed, 19), changes) for seed in range(runs // 2)])
        print_row(name, *(f"{share:.1%}" for share in equal), f"{cut:.0%}")
    strengths(runs // 2)


def strengths(runs):
    """Networks of 15 columns. The first has a chain of partial correlations of 0.3 among its first ten."""
    first = np.r_[np.full(9, 0.3), np.zeros(5)]
    seconds = {
        "Has its edges elsewhere": first[::-1],
        "Has the opposite signs": -first,
        "Has edges of 0.4": first * 4 / 3,
    }

    def rows(rng, n, links):
        covariance = np.linalg.inv(np.eye(15) - np.diag(links, 1) - np.diag(links, -1))
        return rng.multivariate_normal(np.zeros(15), covariance, n)

    def differs(second, m, n, seed):
        rng = np.random.default_rng(seed)
        x, y = rows(rng, m, first), rows(rng, n, second)
        return dt.compare_networks(x, y, n_resamples=19, rng=seed).strength.reject

    shapes = (500, 500), (150, 1500)
    print_row("Strengths are said to differ if the second network", *(f"{m} + {n:,} rows" for m, n in shapes))
    for name, second in seconds.items():
        rates = (np.mean([differs(second, m, n, seed) for seed in range(runs)]) for m, n in shapes)
        print_row(name, *(f"{rate:.0%}" for rate in rates))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=["verdicts", "sizes"], default="verdicts")
    parser.add_argument("--runs", type=int, default=1000, help="for the false alarms; the rest get fewer")
    parser.add_argument("--only", default="", help="run only the cases whose name matches this pattern")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    chosen = {name: case for name, case in CASES.items() if re.search(options.only, name)}
    (sizes if options.study == "sizes" else verdicts)(options.runs, chosen)
