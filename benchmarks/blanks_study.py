"""What modelling blanks by imputation gains over dropping rows, and whether it keeps its level.

python benchmarks/blanks_study.py [own] [margins] [--runs N] [--only WORD] [--data FOLDER]

A fifth of the cells are blank, nearly all in rows where the first column is high.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from _common import print_row, say_skipped, study_parser

from discrepant import models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import tables

ROWS, POOL = 500, 60_000


def mixed_chain(rng, n):
    """Number, boolean, number, category, number, number. Each depends on the one before alone."""
    x = rng.normal(size=(n, 6))
    x[:, 1] = rng.random(n) < 0.5
    x[:, 0] += 0.8 * x[:, 1]
    x[:, 3] = (rng.random((n, 1)) > np.where(x[:, 1:2] > 0, [0.2, 0.5], [0.4, 0.7])).sum(axis=1)
    x[:, 2] += 0.4 * x[:, 1]
    x[:, 4] += 0.3 * x[:, 3]
    x[:, 5] += 0.2 * x[:, 4]
    return x


def own_cases(rng):
    """Yield a remark, a model, many rows of its own family, their true edges, and a share of the runs."""
    yield "", models.MixedGraph(categories=[3]), mixed_chain(rng, POOL), ["01", "12", "13", "34", "45"], 1.0
    x = rng.normal(size=(POOL, 4))
    for j in range(1, 4):
        x[:, j] = 0.97 * x[:, j - 1] + np.sqrt(1 - 0.97**2) * x[:, j]
    yield ", correlations of 0.97", models.MixedGraph(), x, ["01", "12", "23"], 0.2
    chain = ["01", "12", "23", "34"]
    precision = np.eye(5) - 0.3 * (np.eye(5, k=1) + np.eye(5, k=-1))
    x = rng.multivariate_normal(np.ones(5), np.linalg.inv(precision), 3 * POOL)
    yield "", models.NonNegativeGraph(), x[(x > 0).all(axis=1)][:POOL], chain, 0.2
    yield (
        "",
        models.TorusGraph(),
        np.angle(np.exp(1j * rng.vonmises(0, 0.5, (POOL, 5)).cumsum(axis=1))),
        chain,
        0.15,
    )
    x = rng.normal(size=(POOL, 5))
    x[:, 1::2] += 0.3 * x[:, :-1:2]
    yield "", models.CountGraph(), rng.poisson(np.exp(1 + 0.8 * x)).astype(float), ["01", "23"], 0.1
    x = rng.normal(size=(POOL, 5))
    x[:, 1::2] += 0.4 * np.cos(2 * x[:, :-1:2])
    yield "", models.PairwiseMRF(), x, ["01", "23"], 0.15


def verdicts(model, x, true, truth):
    """Whether any false edge was found, the share of true ones, and that of intervals which cover."""
    edges = {"".join(edge.names): edge for edge in model.fit(x).edges_}
    found = {pair for pair, edge in edges.items() if edge.pvalue is not None and edge.pvalue <= 0.05}
    covered = [edge.low <= truth[pair] <= edge.high for pair, edge in edges.items() if edge.low is not None]
    return bool(found - set(true)), len(found & set(true)) / len(true), np.mean(covered or np.nan)


def own(options):
    kinds = ("False edge", "True edges found", "Intervals that cover")
    print_row("Family", "Runs", *(f"{kind}, {how}" for kind in kinds for how in ("modelled", "dropped")))
    for remark, model, pool, true, effort in own_cases(np.random.default_rng(0)):
        if options.only not in (name := f"`{type(model).__name__}`{remark}"):
            continue
        truth = {"".join(e.names): e.weight * ("".join(e.names) in true) for e in model.fit(pool).edges_}
        rng, runs, results = np.random.default_rng(1), round(effort * options.runs), []
        for _ in range(runs):
            x = tables.blank_where_first_is_high(rng, pool[rng.choice(len(pool), ROWS, replace=False)])
            results.append(
                [verdicts(model.set_params(incomplete=how), x, true, truth) for how in ("model", "drop")]
            )
        print_row(name, runs, *(f"{share:.1%}" for share in np.nanmean(results, axis=0).T.ravel()))


def margin_cases(folder):
    """Yield a name, a model, and a function from a generator to independent columns and `fit`'s options."""
    mixed, positive, mrf = models.MixedGraph, models.NonNegativeGraph, models.PairwiseMRF
    shape = (ROWS, 5)

    def exposed(rng):
        sizes = rng.lognormal(0, 0.7, (ROWS, 1))
        return np.c_[sizes, rng.poisson(sizes * rng.gamma(2, [0.3, 1, 5, 30], (ROWS, 4)))], {}

    def nearly_blank(rng):
        x = rng.normal(size=(ROWS, 3))
        x[rng.random(ROWS) < 0.8, 2] = np.nan
        return x, {}

    def subjects(rng):
        x, groups = tables.subjects(rng, 5, 40)
        return x, {"groups": groups}

    yield "Log-normal", mixed(), lambda rng: (rng.lognormal(size=shape), {})
    yield "Log-normal", positive(), lambda rng: (rng.lognormal(size=shape), {})
    yield "Half zeros", positive(), lambda rng: (rng.exponential(size=shape) * (rng.random(shape) < 0.5), {})
    yield "Counts, blank where the exposure is high", models.CountGraph(exposure="0"), exposed
    yield "t(3)", mrf(), lambda rng: (rng.standard_t(3, shape), {})
    yield "Two modes", models.TorusGraph(), lambda rng: (rng.vonmises(2.5 * (rng.random(shape) < 0.3), 8), {})
    yield "One column 86% blank", mixed(), nearly_blank
    yield "40 subjects of 3 to 39 rows", mixed(), subjects
    if folder is None:
        return say_skipped("the real columns")
    columns = ["body_mass_g", "species", "sex", "bill_length_mm", "flipper_length_mm"]
    penguins = pl.read_csv(folder / "penguins/penguins.csv", null_values="NA").select(columns).drop_nulls()
    birds = penguins.with_columns(pl.col("species", "sex").rank("dense")).to_numpy().astype(float)
    yield "Penguins, shuffled", mixed(categories=[1]), lambda rng: (rng.permuted(birds, axis=0), {})
    columns = ["age", "gender", "A1", "N1", "O5"]
    people = (
        pl.read_csv(folder / "personality/bfi.csv", null_values="NA").select(columns).drop_nulls().to_numpy()
    )
    yield (
        "Personality, shuffled",
        mixed(categories=[3]),
        lambda rng: (rng.permuted(people.astype(float), axis=0)[:ROWS], {}),
    )


def margins(options):
    print_row("Independent columns", "Family", "Runs", "False edge", "No p-values")
    for name, model, draw in margin_cases(options.data):
        if options.only not in name + type(model).__name__:
            continue
        rng, runs, results = np.random.default_rng(2), round(0.15 * options.runs), []
        for _ in range(runs):
            x, roles = draw(rng)
            model.set_params(incomplete="model").fit(tables.blank_where_first_is_high(rng, x), **roles)
            pvalues = [edge.pvalue for edge in model.edges_ if edge.pvalue is not None]
            results.append((min(pvalues, default=1) <= 0.05, not pvalues))
        print_row(
            name, f"`{type(model).__name__}`", runs, *(f"{share:.1%}" for share in np.mean(results, axis=0))
        )


if __name__ == "__main__":
    studies = {"own": own, "margins": margins}
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--runs", type=int, default=200, help="For MixedGraph. The other rows get a share.")
    parser.add_argument("--only", default="", metavar="WORD")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for study in arguments.studies:
        studies[study](arguments)
        print()
