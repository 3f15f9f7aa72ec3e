"""False edges in tables as they come, and what modelling blanks gains.

python benchmarks/edge_study.py [false_edges] [selected] [blanks] [--runs N] [--only WORD] [--data FOLDER]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from _common import print_row, say_skipped, study_parser

from discrepant import models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import tables


def cases(folder):
    """Each has no true edge. The value is a model, and a function from a generator to `fit`'s arguments."""
    gaussian, modelled = models.GaussianGraph(), models.GaussianGraph(incomplete="model")

    def subjects(d, change=lambda x: x, count=40):
        def draw(rng):
            x, groups = tables.subjects(rng, d, count)
            return change(x), {"groups": groups}

        return draw

    def covariates(rng):
        x, groups = tables.subjects(rng, 6)
        given = rng.normal(size=(40, 4))[groups]
        table = np.c_[x + given @ rng.normal(size=(4, 6)), given]
        return table, {"groups": groups, "given": [6, 7, 8, 9]}

    found = {
        "40 subjects of 3 to 39 rows, 6 columns": (gaussian, subjects(6)),
        "The same, called `independent`": (
            gaussian,
            lambda r: (tables.subjects(r, 6)[0], {"independent": True}),
        ),
        "40 subjects, 15 columns": (gaussian, subjects(15)),
        "40 subjects, given 4 covariates of the subject": (gaussian, covariates),
        "40 subjects, `NonNegativeGraph`": (models.NonNegativeGraph(), subjects(4, np.abs)),
        "1,000 AR(1) rows with 0.8, 6 columns": (gaussian, lambda r: (tables.series(r), {"ordered": True})),
        "The same series, called `independent`": (
            gaussian,
            lambda r: (tables.series(r), {"independent": True}),
        ),
        "20% blanks in 500 rows of 6 columns, modelled": (modelled, lambda r: (tables.blanked(r), {})),
        "30 normal rows of 10 columns": (gaussian, lambda rng: (rng.normal(size=(30, 10)), {})),
        "100 log-normal rows of 10 columns": (gaussian, lambda rng: (rng.lognormal(size=(100, 10)), {})),
        "100 rows of a 10-column t(5)": (gaussian, lambda rng: (tables.student(rng, 100, 10), {})),
    }
    if folder:
        counts = np.loadtxt(folder / "microbiome/gut_counts.csv", delimiter=",", skiprows=1)
        name = f"{len(counts)} rows of {counts.shape[1]} shuffled gut counts, ranks"
        found[name] = (models.GaussianGraph(transform="rank"), lambda rng: (rng.permuted(counts, axis=0), {}))
    else:
        say_skipped("the gut counts")
    return found


def _chance_of_any(arguments, penalty, is_found):
    print_row("Rows", "Chance of any false edge")
    for name, (model, draw) in cases(arguments.data).items():
        if arguments.only in name:
            rng, hits = np.random.default_rng(0), 0
            for _ in range(arguments.runs):
                x, options = draw(rng)
                hits += any(map(is_found, model.set_params(penalty=penalty).fit(x, **options).edges_))
            print_row(name, f"{hits / arguments.runs:.1%}")


def false_edges(arguments):
    _chance_of_any(arguments, 0.0, lambda edge: edge.pvalue <= 0.05)


def selected(arguments):
    """The same for the edges that eBIC keeps."""
    _chance_of_any(arguments, "ebic", lambda edge: True)


def blanks(arguments):
    """Two columns go blank where a third is high. Each cell is a bias, and the coverage of 95% intervals."""
    pairs = list(tables.PARTIAL_CORRELATIONS)
    truth = np.array(list(tables.PARTIAL_CORRELATIONS.values()))
    print_row(
        "`incomplete`",
        *(f"{j} & {k}: {rho:.2f}" for (j, k), rho in zip(pairs, truth, strict=True)),
        "Mean of 1: 0",
    )
    for incomplete in ("model", "drop"):
        rng, found, means = np.random.default_rng(0), [], []
        for _ in range(arguments.runs):
            model = models.GaussianGraph(incomplete=incomplete).fit(tables.blank_where_high(rng, 1000))
            edges = {edge.names: (edge.weight, edge.standard_error) for edge in model.edges_}
            found.append([edges[pair] for pair in pairs])
            means.append(model.location_[1])
        weights, errors = np.transpose(found, (2, 0, 1))
        biases, covered = (
            weights.mean(axis=0) - truth,
            (np.abs(weights - truth) <= 1.96 * errors).mean(axis=0),
        )
        cells = (f"{bias:+.3f}, {share:.1%}" for bias, share in zip(biases, covered, strict=True))
        print_row(f'`"{incomplete}"`', *cells, f"{np.mean(means):+.3f}")


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", metavar="WORD", help="Run the cases whose name holds this.")
    arguments = parser.parse_args()
    studies = {study.__name__: study for study in (false_edges, selected, blanks)}
    warnings.simplefilter("ignore")
    for name in arguments.studies or studies:
        studies[name](arguments)
