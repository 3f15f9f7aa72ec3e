"""CountGraph against enumeration, on real counts, and on independent columns that share an exposure."""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from _common import print_row, say_skipped, study_parser

import discrepant as dt
from discrepant.models import CountGraph

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import count_truths as truths

ROWS, RHO = 300, 0.3
# These margins get the most runs.
MAIN = (
    "Negative binomial",
    "Zero-inflated",
    "Poisson-lognormal",
    "Rare: 97% zeros",
    "Gut microbes, shuffled",
)


def read(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def maximum_likelihood(runs=40):
    print_row(
        "Hidden correlation",
        "Mean weight",
        "By maximum likelihood",
        "Sd",
        "By maximum likelihood",
        "Standard error",
        "Largest gap, in errors",
    )
    for rho in (-0.8, 0, 0.8):
        rng, results = np.random.default_rng(0), []
        truth = CountGraph().fit(truths.dependent(rng, 5000, 2, 2, rho))
        for x in np.split(truth.sample(1000 * runs, rng), runs):
            model = CountGraph().fit(x, independent=True)
            (edge,) = model.edges_
            results.append((edge.weight, truths.maximum_likelihood(model, x, 40), edge.standard_error))
        ours, best, errors = np.transpose(results)
        figures = ours.mean(), best.mean(), ours.std(ddof=1), best.std(ddof=1), errors.mean()
        print_row(rho, *(f"{f:.3f}" for f in figures), f"{(np.abs(ours - best) / errors).max():.2f}")


def constants():
    print_row("Columns", "Mean count", "Hidden correlation", "Exposure", "Error of log Z", "`log_z_error_`")
    for d, mean, rho, top in ((2, 2, -0.8, 60), (2, 40, 0.95, 600), (3, 3, 0.9, 60), (3, 3, -0.6, 60)):
        rng = np.random.default_rng(0)
        x, share = truths.dependent(rng, 1000, d, mean, rho), rng.uniform(0.2, 1, (1000, 1))
        for model, exposure in (
            (CountGraph().fit(x), ()),
            (CountGraph(exposure=d).fit(np.c_[rng.binomial(x, share), share]), (0.9,)),
        ):
            row = np.r_[np.ones(d), exposure][None]
            (log_z,) = model.log_q(row) - model.log_likelihood(row)
            error = log_z - truths.enumerated_log_z(model, top, d, *exposure)
            print_row(d, mean, rho, "Yes" if exposure else "No", f"{error:.4f}", f"{model.log_z_error_:.4f}")


def held_out(data):
    print_row("Table", "Rows", "Negative binomials", "`CountGraph`", "Gain", "Standard error")
    for name in ("brca", "crashes"):
        x = read(data / "counts" / f"{name}.csv")
        folds, (ours, plain) = np.random.default_rng(0).permutation(len(x)) % 5, np.empty((2, len(x)))
        for held in folds == np.arange(5)[:, None]:
            ours[held] = CountGraph().fit(x[~held]).log_likelihood(x[held])
            plain[held] = truths.independent_negative_binomials(x[~held], x[held])
        figures = plain.mean(), ours.mean(), (ours - plain).mean(), (ours - plain).std() / np.sqrt(len(x))
        print_row(name, len(x), *(f"{f:.3f}" for f in figures))


def thinned(table, rng, rho):
    """Five real columns, drawn apart from each other, of which each row keeps a share: its exposure."""
    ordered = np.sort(table[:, rng.choice(table.shape[1], 5, replace=False)], axis=0).astype(int)
    counts = np.take_along_axis(ordered, (truths.uniforms(rng, ROWS, rho=rho) * len(table)).astype(int), 0)
    share = np.exp(rng.uniform(-np.log(15), 0, (ROWS, 1)))
    return np.c_[rng.binomial(counts, share), share]


def level(data):
    cases = {name: partial(truths.exposed, name=name, n=ROWS) for name in truths.RATES}
    if data:
        cases["Gut microbes, shuffled"] = partial(thinned, read(data / "microbiome" / "gut_counts.csv"))
        cases["Genes, shuffled"] = partial(thinned, read(data / "counts" / "brca.csv"))
    print_row("Margins", "Runs", "Any false edge", "Power, in 40 runs", "CPU ms a fit")
    for case, (name, draw) in enumerate(cases.items()):
        rng, runs, start = np.random.default_rng(case), 400 if name in MAIN else 100, time.process_time()
        false = [bool(found(draw(rng, rho=0))) for _ in range(runs)]
        seconds = (time.process_time() - start) / runs
        power = [("3", "4") in found(draw(rng, rho=RHO)) for _ in range(40)]
        print_row(name, runs, f"{np.mean(false):.1%}", f"{np.mean(power):.0%}", f"{1000 * seconds:.0f}")


def found(x):
    return [edge.names for edge in CountGraph(exposure=5).fit(x).edges_ if edge.pvalue <= 0.05]


def ebic(runs=10):
    print_row("eBIC, on the eight simulated margins", "Fits", "Any false edge")
    rng = np.random.default_rng(0)
    tables = [truths.exposed(rng, name, ROWS) for name in truths.RATES for _ in range(runs)]
    false = [bool(CountGraph("ebic", exposure=5).fit(x).edges_) for x in tables]
    print_row("Independent given the exposure", len(tables), f"{np.mean(false):.1%}")


def check(runs=100):
    """`check` on the rows of the fit, where the family is right."""
    rng = np.random.default_rng(0)
    linked = CountGraph().fit(truths.dependent(rng, 3000, 3, 8, 0.7))
    cases = {
        "Draws from a fit with strong edges": lambda: (linked.sample(150, rng), None),
        "Negative binomials with an exposure": lambda: (
            truths.exposed(rng, "Negative binomial", 150)[:, [0, 2, 4, 5]],
            3,
        ),
    }
    print_row("Rows", "Runs", "Rejected at 0.05", "At 0.2", "At 0.5")
    for name, draw in cases.items():
        pvalues = np.empty(runs)
        for run in range(runs):
            x, exposure = draw()
            model = CountGraph(exposure=exposure).fit(x, independent=True)
            pvalues[run] = dt.check(model, x, n_resamples=24, rng=run, n_jobs=1).pvalue
        print_row(name, runs, *(f"{np.mean(pvalues <= alpha):.0%}" for alpha in (0.05, 0.2, 0.5)))


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=("likelihood", "level", "check"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if not arguments.data and arguments.study != "check":
        say_skipped("the real counts")
    if arguments.study == "level":
        level(arguments.data)
        ebic()
    elif arguments.study == "check":
        check()
    else:
        maximum_likelihood()
        constants()
        if arguments.data:
            held_out(arguments.data)
