"""The choices of `choose_model` on known families and on real tables, and the level of `unusual_rows`."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import print_row, study_parser

import discrepant as dt
from discrepant import models
from discrepant._choice.choose import named
from discrepant._choice.ranking import ranked, score_all, simplest
from discrepant._choice.suitable import suitable_models
from discrepant._choice.table import FoldedTable
from discrepant._sources.source import as_frame
from discrepant._table.roles import Roles
from discrepant.models._base import density_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models.count_truths import dependent
from models.mixed_truths import random_field
from models.simplex_truths import shares
from models.truths import GRAPHS

ROWS = 2000
TRUTHS = {
    "GaussianGraph": GRAPHS["Gaussian"].draw,
    "NonNegativeGraph": GRAPHS["truncated Gaussian"].draw,
    "NonNegativeGraph(kind=sqrt)": GRAPHS["square root"].draw,
    "NonNegativeGraph(kind=gamma)": GRAPHS["gamma"].draw,
    "TorusGraph": GRAPHS["torus"].draw,
    "PairwiseMRF": GRAPHS["MRF"].draw,
    "MixedGraph": lambda rng, n: random_field(rng, [2, 2, 0, 0], degree=2).draw(rng, n),
    "SimplexGraph": shares,
    "CountGraph": lambda rng, n: models.CountGraph().fit(dependent(rng, n, 3, 4, 0.6)).sample(n, rng),
}


def _ranking(x, kernel=True, **roles):
    """The choice as `choose_model` makes it, without the last fit and its check."""
    table = FoldedTable.read(as_frame(x, "x"), Roles.checked(independent=False, **roles), "drop")
    candidates = named(suitable_models(table, 0.0), "drop")
    if not kernel:
        candidates.pop("KernelExponentialFamily", None)
    scores, reasons = score_all(candidates, table)
    ranking = ranked(scores, table.units)
    return simplest(ranking, list(candidates)).name, ranking, reasons


def families(arguments):
    """The kernel family costs as much as all the others, so it competes in each family's first run only."""
    print_row("Rows from", "Runs", "Chosen", "A simpler one that ties", "Another", "Ranked", "CPU seconds")
    for name in arguments.only or TRUTHS:
        outcomes, start = np.zeros(3, int), time.process_time()
        for run in range(arguments.runs):
            chosen, ranking, _ = _ranking(TRUTHS[name](np.random.default_rng(run), ROWS), kernel=not run)
            tied = name in [each.name for each in ranking if each.tied]
            outcomes[0 if chosen == name else 1 if tied else 2] += 1
            if not run:
                first = len(ranking), f"{time.process_time() - start:.1f}"
        print_row(name, arguments.runs, *outcomes, *first)


def _tables(data):
    return {
        "Penguins": pd.read_csv(data / "penguins/penguins.csv"),
        "Protein angles": pd.read_csv(data / "angles/phipsi.csv")[["phi", "psi"]],
        "Crashes": pd.read_csv(data / "counts/crashes.csv"),
        "Genes": pd.read_csv(data / "counts/brca.csv"),
        "Red wine": pd.read_csv(data / "wine/winequality-red.csv", sep=";"),
        "Signalling": pd.read_csv(data / "sachs/cyto_full_data.csv"),
        "Personality": pd.read_csv(data / "personality/bfi.csv").iloc[:, :25],
    }


def real(arguments):
    print_row(
        "Table", "Shape", "Chosen", "Per row", "Best other", "Per row", "Ranked", "Not ranked", "CPU seconds"
    )
    tables = _tables(arguments.data)
    for name in arguments.only or tables:
        start = time.process_time()
        chosen, ranking, reasons = _ranking(tables[name])
        pair = sorted(ranking, key=lambda each: each.name != chosen)[:2]
        cells = [cell for each in pair for cell in (each.name, f"{each.log_likelihood:.2f}")]
        shape = "{:,} x {}".format(*tables[name].shape)
        print_row(
            name,
            shape,
            *[*cells, "", ""][:4],
            len(ranking),
            len(reasons),
            f"{time.process_time() - start:.0f}",
        )
        print(*ranking, *reasons.items(), sep="\n", file=sys.stderr)


def _halves(table):
    table = table.dropna().drop_duplicates()
    return lambda rng: [table.iloc[part] for part in np.array_split(rng.permutation(len(table)), 2)]


def _fresh(draw, n=ROWS, blanks=0.0):
    def split(rng):
        x = draw(rng, n + ROWS)
        return x[:n], np.where(rng.random(x[n:].shape) < blanks, np.nan, x[n:])

    return split


def unusual(arguments):
    tables, gaussian = _tables(arguments.data), models.GaussianGraph
    cases = [
        ("Gaussian", gaussian(), _fresh(TRUTHS["GaussianGraph"])),
        ("Gaussian, 20% blank", gaussian(), _fresh(TRUTHS["GaussianGraph"], blanks=0.2)),
        ("Gaussian, 200 x 20", gaussian(), _fresh(lambda rng, n: rng.normal(size=(n, 20)), 200)),
        ("Angles", models.TorusGraph(), _fresh(TRUTHS["TorusGraph"])),
        ("Shares", models.SimplexGraph(), _fresh(shares)),
        ("Red wine", gaussian(), _halves(tables["Red wine"])),
        ("Signalling", gaussian(), _halves(tables["Signalling"])),
        ("Signalling, by ranks", gaussian(transform="rank"), _halves(tables["Signalling"])),
        ("Personality", gaussian(), _halves(tables["Personality"])),
        ("Genes", models.CountGraph(), _halves(tables["Genes"])),
        ("Penguins", models.MixedGraph(), _halves(tables["Penguins"])),
    ]
    print_row("Rows", "Family", "At 0.01", "At 0.05", "At 0.5", "At 0.01, by the model's draws")
    for name, model, split in cases:
        pvalues = [], []
        for run in range(arguments.runs):
            training, new = split(np.random.default_rng(run))
            model.fit(training, independent=True)
            for each in pvalues:
                each += dt.unusual_rows(model, new, alpha=1e-9, rng=run).pvalues.tolist()
                object.__setattr__(density_of(model), "tails", None)
        ours, by_draws = (np.array(each)[np.isfinite(each)] for each in pvalues)
        rates = [*(np.mean(ours <= alpha) for alpha in (0.01, 0.05, 0.5)), np.mean(by_draws <= 0.01)]
        print_row(name, type(model).__name__, *(f"{rate:.3f}" for rate in rates))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    studies = {"families": families, "real": real, "unusual": unusual}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", nargs="+", help="The families or tables to run.")
    arguments = parser.parse_args()
    if arguments.study != "families" and not arguments.data:
        parser.error("This study needs --data FOLDER.")
    studies[arguments.study](arguments)
