"""False edges, and power, when the columns' margins are not those of the graph's family.

python benchmarks/margins_study.py [level] [selected] [power] [groups] [shares] [--runs N]
    [--only FAMILY...] [--margins NAME...] [--data FOLDER]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from _common import print_row, say_skipped, study_parser
from scipy import stats

from discrepant import InputError, models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import tables

ROWS, COLUMNS = 300, 4
SACHS = "sachs/1. cd3cd28.xls"


def with_a_boolean(x):
    return np.column_stack([x[:, :-1], x[:, -1] > np.quantile(x[:, -1], 0.8, method="lower")])


def as_angles(x):
    return x / x.std(axis=0) % (2 * np.pi)


def as_counts(x):
    return np.abs(x if (x == x.round()).all() else (5 * x / x.std(axis=0)).round())


# Each family, with what brings columns into its support and leaves them independent.
FAMILIES = {
    "Gaussian": (models.GaussianGraph, np.asarray),
    "Ranks": (lambda penalty: models.GaussianGraph(penalty, transform="rank"), np.asarray),
    "Mixed": (models.MixedGraph, with_a_boolean),
    "Counts": (models.CountGraph, as_counts),
    "MRF": (models.PairwiseMRF, np.asarray),
    "Torus": (models.TorusGraph, as_angles),
    "Non-negative": (models.NonNegativeGraph, np.abs),
    "sqrt": (lambda penalty: models.NonNegativeGraph(penalty, kind="sqrt"), np.abs),
    "gamma": (lambda penalty: models.NonNegativeGraph(penalty, kind="gamma"), np.abs),
}

MARGINS = {
    "Log-normal": stats.lognorm(1).ppf,
    "Weibull(0.7)": stats.weibull_min(0.7).ppf,
    "Weibull(3)": stats.weibull_min(3).ppf,
    "t(3)": stats.t(3).ppf,
    "Half zeros": lambda u: stats.expon.ppf(np.maximum(2 * u - 1, 0)),
}

TABLES = {
    "Sachs": SACHS,
    "Parkinson's": "parkinsons/parkinsons_updrs.data",
    "Wine": "wine/winequality-white.csv",
    "Gut counts": "microbiome/gut_counts.csv",
    "Gene counts": "counts/brca.csv",
    "Taxis": "taxis/taxis.csv",
    "Bikes": "bikes/hour.csv",
    "Personality": "personality/bfi.csv",
    "Penguins": "penguins/penguins.csv",
    "Abalone": "classes/abalone.csv",
    "Beans": "classes/dry-beans.csv.gz",
    "Glass": "classes/glass.csv",
    "Breast cancer": "classes/breast-cancer.csv",
    "Digits": "digits/optdigits.tra",
    "Census": "census/employment.parquet",
    "Angles": "angles/phipsi.csv",
}


def numbers(path):
    """The complete rows of a table's numeric columns, less those that have few values."""
    if path.suffix == ".xls":
        table = pl.read_excel(path).to_pandas()
    elif path.suffix == ".parquet":
        table = pd.read_parquet(path)
    else:
        table = pd.read_csv(path, sep=None, engine="python")
    table = table.select_dtypes("number")
    return table.loc[:, table.nunique() > 5].dropna().astype(float)


def shuffled(table):
    def draw(rng):
        chosen = rng.permutation(table.shape[1])[:COLUMNS]
        return np.column_stack(
            [rng.choice(table[:, j], min(ROWS, len(table)), replace=False) for j in chosen]
        )

    return draw


def independent_columns(folder, wanted):
    draws = {name: lambda rng, ppf=ppf: ppf(rng.random((ROWS, COLUMNS))) for name, ppf in MARGINS.items()}
    if folder:
        draws |= {
            name: shuffled(numbers(folder / TABLES[name]).to_numpy()) for name in wanted & TABLES.keys()
        }
    else:
        say_skipped("the real tables")
    return {name: draws[name] for name in wanted if name in draws}


def significant(model):
    return {edge.names for edge in model.edges_ if edge.pvalue is not None and edge.pvalue <= 0.05}


def share(runs, outcome):
    """The mean of `outcome(rng)` over the runs that are not refused, and their number if some are."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(runs):
        try:
            outcomes.append(outcome(rng))
        except InputError:
            continue
    if not outcomes:
        return "refused"
    return f"{np.mean(outcomes):.1%}" + (f" of {len(outcomes)}" if len(outcomes) < runs else "")


def by_family(arguments, title, draws, penalty, measure):
    """Print a table of `measure(model)`, with a row for each of `draws` and a column for each family."""
    families = {name: family for name, family in FAMILIES.items() if name in arguments.only}

    def cell(name, draw, family, support):
        if name in TABLES and (name == "Angles") != (family is models.TorusGraph):
            return "-"
        return share(
            arguments.runs, lambda rng: measure(family(penalty).fit(support(draw(rng)), independent=True))
        )

    print_row(title, *families)
    for name, draw in draws.items():
        print_row(name, *(cell(name, draw, *family) for family in families.values()))
    print()


def level(arguments):
    draws = independent_columns(arguments.data, arguments.margins)
    by_family(arguments, "Any p-value of at most 0.05", draws, 0.0, lambda model: bool(significant(model)))


def selected(arguments):
    draws = independent_columns(arguments.data, arguments.margins)
    by_family(arguments, "Any edge kept by eBIC", draws, "ebic", lambda model: bool(model.edges_))


def linked_pairs(ppf, correlation):
    """Columns 0 and 1, and 2 and 3, are joined by a Gaussian copula."""

    def draw(rng):
        z = rng.normal(size=(ROWS, COLUMNS))
        z[:, [1, 3]] = correlation * z[:, [0, 2]] + np.sqrt(1 - correlation**2) * z[:, [1, 3]]
        return ppf(stats.norm.cdf(z))

    return draw


def power(arguments):
    pairs = {("0", "1"), ("2", "3")}
    draws = {
        f"{name}, {correlation}": linked_pairs(MARGINS[name], correlation)
        for name in ("Log-normal", "Weibull(3)")
        for correlation in (-0.3, 0.3)
    }
    by_family(arguments, "Edges found", draws, 0.0, lambda model: len(significant(model) & pairs) / 2)

    if arguments.data:
        sachs(numbers(arguments.data / SACHS))


def sachs(table):
    """The yardstick is the graph of ranks, which no margin can sway."""
    ranked = significant(models.GaussianGraph(transform="rank").fit(table, independent=True))
    print_row("Sachs", f"Of the {len(ranked)} edges of ranks", "Other edges")
    for name in ("Gaussian", "MRF", "Non-negative", "sqrt", "gamma"):
        found = significant(FAMILIES[name][0](0.0).fit(table, independent=True))
        print_row(name, len(found & ranked), len(found - ranked))
    print()


def groups(arguments):
    def any_edge(rng, family, change):
        x, labels = tables.subjects(rng, 4, 40)
        return bool(significant(family(0.0).fit(change(x), groups=labels)))

    names = [name for name in ("Gaussian", "Non-negative", "sqrt", "gamma") if name in arguments.only]
    print_row("Any p-value of at most 0.05, in 40 subjects", *names)
    for margin, change in {"Half-normal": np.abs, "Log-normal": np.exp}.items():
        outcomes = (lambda rng, name=name, f=change: any_edge(rng, FAMILIES[name][0], f) for name in names)
        print_row(margin, *(share(arguments.runs, outcome) for outcome in outcomes))


def shares(arguments):
    """Edges are departures from the Dirichlet distribution, which only the last row has."""
    parts, rows = np.array([0.5, 1, 2, 9]), 1500
    draws = {
        "Dirichlet": lambda rng: rng.dirichlet(parts, rows),
        "Dirichlet, 20 reads": lambda rng: rng.multinomial(20, rng.dirichlet(parts, rows)),
        "Dirichlet, 5 to 500 reads": lambda rng: rng.multinomial(
            (5 * 100 ** rng.random(rows)).astype(int), rng.dirichlet(parts, rows)
        ),
        "Independent log-normal amounts": lambda rng: rng.lognormal(size=(rows, len(parts))),
    }

    def any_edge(draw):
        return lambda rng: bool(significant(models.SimplexGraph().fit(draw(rng), independent=True)))

    print_row("Shares", "Any p-value of at most 0.05")
    for name, draw in draws.items():
        print_row(name, share(arguments.runs, any_edge(draw)))


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--only", nargs="+", default=FAMILIES, choices=FAMILIES, help="The families to run.")
    parser.add_argument("--margins", nargs="+", default=[*MARGINS, *TABLES], choices=[*MARGINS, *TABLES])
    arguments = parser.parse_args()
    studies = {study.__name__: study for study in (level, selected, power, groups, shares)}
    warnings.simplefilter("ignore")
    for name in arguments.studies or studies:
        studies[name](arguments)
