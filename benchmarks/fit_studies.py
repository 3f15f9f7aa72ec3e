"""How well the fits do.

python benchmarks/fit_studies.py [accuracy] [false_edges] [ranking] [flexible] [real] [--data FOLDER]
"""

import csv
import sys
import warnings
from pathlib import Path

import numpy as np
from _common import print_row, say_skipped, study_parser
from sklearn.covariance import graphical_lasso
from sklearn.model_selection import KFold, cross_val_score

from discrepant import models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import truths


def accuracy():
    """Coverage of 95% intervals, and the slope of log error against log n."""
    rng, sizes = np.random.default_rng(0), (1000, 4000, 16000)
    standardised = truths.Truth(models.PairwiseMRF, truths.GRAPHS["MRF"].draw, None, truths.interactions)
    print_row("Family", "Coverage", "Least", "Most", "Slope")
    for name, truth in (truths.TRUTHS | {"MRF, standardised": standardised}).items():
        target = truth.parameters
        if target is None:  # Its basis moves with the scaling, so the target is the limit of the fit.
            target = truth.model().fit(truth.draw(rng, 1_000_000)).interactions_[truths.PAIRS].ravel()
        estimates, errors = truths.estimates(truth, rng, 2000, 1000)
        covered = (np.abs(estimates - target) <= 1.96 * errors).mean(axis=0)
        squares = [((truths.estimates(truth, rng, n, 60)[0] - target) ** 2).mean() for n in sizes]
        slope = np.polyfit(np.log(sizes), np.log(squares) / 2, 1)[0]
        print_row(name, *(f"{f(covered):.1%}" for f in (np.mean, np.min, np.max)), f"{slope:.2f}")


def false_edges():
    """The chance of any adjusted p-value at most 0.05 among 6 independent columns."""
    rng, runs = np.random.default_rng(0), 400
    cases = [
        ("GaussianGraph", "normal", models.GaussianGraph(), rng.standard_normal),
        ("GaussianGraph", "log-normal", models.GaussianGraph(), lambda s: rng.lognormal(size=s)),
        ("NonNegativeGraph", "half-normal", models.NonNegativeGraph(), lambda s: abs(rng.standard_normal(s))),
        (
            "NonNegativeGraph, gamma",
            "gamma",
            models.NonNegativeGraph(kind="gamma"),
            lambda s: rng.gamma(2, 1, s),
        ),
        ("TorusGraph", "von Mises", models.TorusGraph(), lambda s: rng.vonmises(0, 1, s)),
        ("PairwiseMRF", "exponential", models.PairwiseMRF(), lambda s: rng.exponential(size=s)),
    ]
    print_row("Family", "Columns", "n = 150", "n = 1,000")
    for family, margin, model, draw in cases:
        alarms = [
            np.mean(
                [min(edge.pvalue for edge in model.fit(draw((n, 6))).edges_) <= 0.05 for _ in range(runs)]
            )
            for n in (150, 1000)
        ]
        print_row(family, margin, *(f"{rate:.1%}" for rate in alarms))


def entry_order(fits):
    """Scores that rank edges by the penalty at which they enter a path, and then by their last size."""
    last = np.abs(fits[-1])
    return (np.asarray(fits) != 0).sum(axis=0) + last / (1 + last.max())


def lasso_ranking(x):
    correlation = np.corrcoef(x.T)
    largest = np.abs(correlation - np.eye(len(correlation))).max()
    with warnings.catch_warnings(action="ignore"):
        penalties = np.geomspace(largest, largest / 30, 20)
        return entry_order([graphical_lasso(correlation, p, enet_tol=1e-6)[1] for p in penalties])


def path_ranking(model, x):
    """The same for one of our families, on a grid that spans the same range."""
    largest = model.set_params(penalty="ebic").fit(x).path_.penalties[0]
    fits = model.path(x / np.sqrt((x**2).mean(axis=0)), np.geomspace(largest, largest / 30, 20))
    return entry_order(fits if fits.ndim == 3 else np.linalg.norm(fits, axis=(3, 4)))


def ranking():
    """Edge AUC, as a mean over data sets with its standard error."""
    rng = np.random.default_rng(0)

    def report(name, scores):
        errors = np.std(scores, axis=0, ddof=1) / np.sqrt(len(scores))
        print_row(name, *(f"{m:.3f} ({e:.3f})" for m, e in zip(np.mean(scores, axis=0), errors, strict=True)))

    print_row("Data", "PairwiseMRF", "with cv", "Partial correlation")
    fits = (models.PairwiseMRF(), models.PairwiseMRF("cv"), models.GaussianGraph())
    sets = [truths.cosine_pairs(rng) for _ in range(10)]
    report(
        "cosine", [[truths.edge_auc(model.fit(x).strength_, edges) for model in fits] for x, edges in sets]
    )

    print_row("Interactions, kind", "NonNegativeGraph", "Graphical lasso", "Difference")
    for design, signs, share in (("negative", [1], 0.8), ("positive", [-1], 0.3), ("mixed", [-1, 1], 0.5)):
        for kind, power in (("gaussian", 1), ("sqrt", 0.5), ("gamma", 0.5)):
            scores = []
            for _ in range(8):
                upper = np.triu(np.kron(np.eye(2), np.ones((10, 10))) * (rng.random((20, 20)) < share), 1)
                upper *= rng.uniform(0.5, 1, upper.shape) * rng.choice(signs, upper.shape)
                matrix = upper + upper.T + np.eye(20) * (0.1 - np.linalg.eigvalsh(upper + upper.T)[0])
                x = truths.nonnegative_rows(rng, 1000, matrix, power, 2 if kind == "gamma" else 1)
                ranks = path_ranking(models.NonNegativeGraph(kind=kind), x), lasso_ranking(x)
                ours, theirs = (truths.edge_auc(rank, matrix) for rank in ranks)
                scores.append((ours, theirs, ours - theirs))
            report(f"{design}, {kind}", scores)


def flexible():
    """Total variation from the true density, by quadrature far beyond the data."""
    rng = np.random.default_rng(0)
    a, b = np.meshgrid(np.linspace(-20, 20, 400), np.linspace(-20, 20, 400))
    u, v, angle = rng.standard_normal(2000), rng.standard_normal(2000), rng.uniform(0, 2 * np.pi, 2000)
    radius = np.hypot(a, b)
    cases = {
        "Gaussian": (np.c_[u, u + v], -(a**2 + (b - a) ** 2) / 2),
        "banana": (np.c_[u, u**2 / 2 + v / 2], -(a**2) / 2 - 2 * (b - a**2 / 2) ** 2),
        "ring": (
            (3 + u[:, None] / 2) * np.c_[np.cos(angle), np.sin(angle)],
            -2 * (radius - 3) ** 2 - np.log(radius),
        ),
        "two modes": (
            np.c_[u + np.where(angle < np.pi, -2, 2), v],
            np.logaddexp(-((a - 2) ** 2) / 2, -((a + 2) ** 2) / 2) - b**2 / 2,
        ),
        "Student t, 5": (rng.standard_t(5, (2000, 2)), -3 * np.log((1 + a**2 / 5) * (1 + b**2 / 5))),
    }

    def shares(log_q):
        heights = np.exp(log_q.ravel() - log_q.max())
        return heights / heights.sum()

    fits = (models.GaussianGraph(), models.KernelExponentialFamily(), models.NeuralEnergy(progress=False))
    print_row("Data", *(type(model).__name__ for model in fits))
    for name, (x, log_p) in cases.items():
        fitted = (shares(model.fit(x).log_q(np.c_[a.ravel(), b.ravel()])) for model in fits)
        print_row(name, *(f"{np.abs(q - shares(log_p)).sum() / 2:.3f}" for q in fitted))


def real(folder):
    names = (folder / "sachs/cyto_full_data.csv").read_text().partition("\n")[0].split(",")
    x = np.loadtxt(folder / "sachs/cyto_full_data.csv", delimiter=",", skiprows=1)
    consensus = np.zeros((len(names),) * 2, bool)
    for pair in list(csv.reader((folder / "sachs/cyto_full_target.csv").read_text().splitlines()))[1:]:
        j, k = map(names.index, pair)
        consensus[j, k] = consensus[k, j] = True
    upper, count = np.triu_indices(len(names), 1), consensus.sum() // 2
    ranks = {
        "Graphical lasso": lasso_ranking(x),
        "Graphical lasso, logarithms": lasso_ranking(np.log(x)),
        "GaussianGraph": path_ranking(models.GaussianGraph(), x),
        "GaussianGraph, logarithms": path_ranking(models.GaussianGraph(), np.log(x)),
        **{
            f"NonNegativeGraph, {kind}": path_ranking(models.NonNegativeGraph(kind=kind), x)
            for kind in ("gaussian", "sqrt", "gamma")
        },
        "PairwiseMRF, logarithms": path_ranking(models.PairwiseMRF(), np.log(x)),
    }
    print_row("Sachs", "Edge AUC", f"Consensus edges in the top {count}")
    for name, rank in ranks.items():
        hits = consensus[upper][np.argsort(-rank[upper])[:count]].sum()
        print_row(name, f"{truths.edge_auc(rank, consensus):.2f}", hits)

    angles = np.loadtxt(folder / "angles/phipsi.csv", delimiter=",", skiprows=1, usecols=(3, 4))
    print(len(angles), "pairs of angles:", models.TorusGraph(units="degrees").fit(angles).edges_[0])
    for name, penalty in (("with the edge", 0), ("without it", 100)):
        scores = cross_val_score(models.TorusGraph(penalty), np.radians(angles), cv=KFold(5))
        print(f"Held-out loss in radians {name}: {-scores.mean():.2f}")


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY")
    arguments = parser.parse_args()
    studies = {study.__name__: study for study in (accuracy, false_edges, ranking, flexible, real)}
    for name in arguments.studies or studies:
        if name != "real":
            studies[name]()
        elif arguments.data:
            real(arguments.data)
        else:
            say_skipped(name)
