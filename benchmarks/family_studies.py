"""How well MixedGraph, SimplexGraph and the sphere do.

python benchmarks/family_studies.py [false_edges] [dirichlet] [subjects] [accuracy] [ranking] [scale]
    [--runs N]
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from _common import peak_megabytes, print_row
from scipy.linalg import block_diag
from scipy.stats import vonmises_fisher
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from threadpoolctl import threadpool_limits

from discrepant import models
from discrepant.models._base import density_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models.mixed_truths import random_field
from models.simplex_truths import MATRIX, shares
from models.truths import edge_auc


def mixed(levels, penalty=0.0):
    return models.MixedGraph(penalty, categories=[j for j, count in enumerate(levels) if count])


def _independent(rng, n, levels, evenness, number):
    """A level's share is `evenness` times that of the one before."""

    def column(count):
        if not count:
            return number(size=n)
        chances = evenness ** np.arange(count)
        return rng.permutation(
            np.r_[np.arange(count), rng.choice(count, n - count, p=chances / chances.sum())]
        )

    return np.column_stack([column(count) for count in levels])


def false_edges(runs=1000):
    """The chance that any absent edge has an adjusted p-value of at most 0.05."""
    rng, levels = np.random.default_rng(0), [0, 0, 0, 2, 2, 3, 4]
    field, ising = random_field(rng, levels, 2, 0.4), random_field(rng, [2] * 8, 2, 0.4)

    def from_field(field, n):
        return iter(np.split(field.codes(rng, n * runs, sweeps=25), runs)).__next__

    problems = {
        "Independent, 100 rows": (mixed(levels), lambda: _independent(rng, 100, levels, 1, rng.normal), None),
        "Independent, 500 rows": (mixed(levels), lambda: _independent(rng, 500, levels, 1, rng.normal), None),
        "Log-normal numbers and rare levels, 300 rows": (
            mixed(levels),
            lambda: _independent(rng, 300, levels, 0.25, rng.lognormal),
            None,
        ),
        "Beside true edges, 500 rows": (mixed(levels), from_field(field, 500), field.edges),
        "Ising, beside true edges, 300 rows": (mixed([]), from_field(ising, 300), ising.edges),
    }
    print_row("Rows", "Any false edge")
    for name, (model, draw, edges) in problems.items():
        hits = 0
        for _ in range(runs):
            found = [tuple(map(int, edge.names)) for edge in model.fit(draw()).edges_ if edge.pvalue <= 0.05]
            hits += any(edges is None or not edges[pair] for pair in found)
        print_row(name, f"{hits / runs:.1%}")


def dirichlet(runs=200):
    """The same for Dirichlet shares, which have no edges."""
    rng, model = np.random.default_rng(0), models.SimplexGraph()
    problems = {
        "Dirichlet(2, ..., 2), 300 rows": lambda: rng.dirichlet([2] * 6, 300),
        "Sparse Dirichlet at 3 decimals, 500 rows": lambda: rng.dirichlet(
            [0.2, 0.3, 0.5, 1, 2, 8], 500
        ).round(3),
        "Dirichlet(0.15, 0.2, 1, 1, 20), 92 rows": lambda: rng.dirichlet([0.15, 0.2, 1, 1, 20], 92),
    }
    print_row("Rows", "Any false edge")
    for name, draw in problems.items():
        hits = [any((e.pvalue or 1) <= 0.05 for e in model.fit(draw()).edges_) for _ in range(runs)]
        print_row(name, f"{np.mean(hits):.1%}")


def subjects(runs=200):
    """The same for 40 subjects of 3 to 39 rows, each with effects of their own on four unrelated columns."""
    rng, levels, hits = np.random.default_rng(0), [0, 0, 2, 3], np.zeros(2)
    for _ in range(runs):
        subject = np.repeat(np.arange(40), rng.integers(3, 40, 40))
        x = rng.normal(size=(40, 4))[subject] + rng.normal(size=(len(subject), 4))
        x[:, 2], x[:, 3] = x[:, 2] > 0, np.digitize(x[:, 3], [-0.6, 0.6])
        fits = (mixed(levels).fit(x, groups=groups) for groups in (None, subject))
        hits += [min(edge.pvalue for edge in fit.edges_) <= 0.05 for fit in fits]
    print_row("Without groups", "With groups")
    print_row(*(f"{share:.1%}" for share in hits / runs))


def accuracy(runs=200):
    """Coverage of 95% intervals at 2,000 rows, and the slope of log error against log n."""
    rng, levels, sizes = np.random.default_rng(0), [0, 0, 2, 3], (500, 2000, 8000)
    field, natural = random_field(rng, levels, degree=3), np.array([1.0, -2.0, 2.0])
    sphere = models.ExponentialFamily(lambda x: x, support="sphere").fit(np.eye(3))

    def on_mixed(n):
        x = field.codes(rng, n, sweeps=15)
        model = mixed(levels).fit(x)
        # A category's terms are centred on its levels' shares.
        basis = block_diag(1, 1, [[-1, 1]], np.eye(3) - np.bincount(x[:, 3].astype(int)) / n)
        return model.interactions_ - basis @ field.matrix @ basis.T, model.standard_errors_

    def on_simplex(n):
        model = models.SimplexGraph().fit(shares(rng, n))
        return model.interactions_ - MATRIX, model.standard_errors_

    def on_sphere(n):
        x = vonmises_fisher(natural / 3, 3).rvs(n, rng)
        fit = density_of(sphere).refit(x)  # A new fit would compile again.
        return fit.theta - natural, np.sqrt((fit.influence(x) ** 2).sum(axis=0)) / n

    print_row("Family", "Coverage", "Slope")
    for name, fit in (("MixedGraph", on_mixed), ("SimplexGraph", on_simplex), ("Sphere", on_sphere)):
        results = {n: np.array([fit(n) for _ in range(runs)]) for n in sizes}
        misses, errors = results[2000][:, 0], results[2000][:, 1]
        covered = (np.abs(misses) <= 1.96 * errors)[errors > 0].mean()
        slope = np.polyfit(np.log(sizes), [np.log((r[:, 0] ** 2).mean()) / 2 for r in results.values()], 1)[0]
        print_row(name, f"{covered:.1%}", f"{slope:.2f}")


def nodewise(x, levels):
    """Each column's cross-validated lasso on the rest, with edges scored by their mean coefficient size."""
    parts = [np.eye(count)[x[:, j].astype(int), 1:] if count else x[:, [j]] for j, count in enumerate(levels)]
    owner, design = np.repeat(np.arange(len(levels)), [part.shape[1] for part in parts]), np.hstack(parts)
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    strength = np.zeros((len(levels),) * 2)
    for j, count in enumerate(levels):
        others = owner != j
        if count:
            # liblinear is the quicker, and takes only two classes.
            solver = "liblinear" if count == 2 else "saga"
            grid = np.geomspace(2, 200, 10) / len(x) ** 0.5 / 5
            model = LogisticRegressionCV(Cs=grid, l1_ratios=(1,), solver=solver, scoring="neg_log_loss")
            model.fit(design[:, others], x[:, j])
        else:
            model = LassoCV(cv=5).fit(design[:, others], design[:, ~others].ravel())
        sizes = np.abs(np.atleast_2d(model.coef_)).mean(axis=0)
        strength[j] = np.bincount(owner[others], sizes, len(levels)) / np.bincount(owner)
    return strength + strength.T


def ranking(runs=5):
    """Edge AUC and seconds on one thread, with each method's penalty chosen by five-fold cross-validation."""
    rng = np.random.default_rng(0)
    mixed([0, 2], "cv").fit(random_field(rng, [0, 2]).codes(rng, 100))  # Loads the compiled loops.
    print_row("Columns", "Rows", "AUC", "Nodewise AUC", "Seconds", "Nodewise seconds", "Ratio")
    for d, n in ((20, 300), (20, 1000), (40, 1000)):
        levels, results = [0, 0, 2, 4] * (d // 4), []
        for _ in range(runs):
            field = random_field(rng, levels, strength=0.15)
            x, start = field.codes(rng, n), time.process_time()
            ours, middle = mixed(levels, "cv").fit(x).strength_, time.process_time()
            theirs, end = nodewise(x, levels), time.process_time()
            results.append(
                [edge_auc(ours, field.edges), edge_auc(theirs, field.edges), middle - start, end - middle]
            )
        means = np.mean(results, axis=0)
        print_row(d, n, *(f"{value:.3f}" for value in means), f"{means[2] / means[3]:.2f}")


def scale(runs=1):
    """Seconds on one thread and peak memory, for 25 numbers, 13 booleans and 12 columns of 4 categories."""
    rng, levels = np.random.default_rng(0), [0] * 25 + [2] * 13 + [4] * 12
    x = random_field(rng, levels).codes(rng, 10_000, sweeps=20)
    mixed([0, 2], "cv").fit(x[:100, [0, 25]])
    print_row("Penalty", "2,500 rows", "5,000 rows", "10,000 rows", "Peak MB so far")
    for penalty in ("ebic", "cv", 0.0):
        times = []
        for n in (2500, 5000, 10_000):
            start = time.process_time()
            for _ in range(runs):
                mixed(levels, penalty).fit(x[:n])
            times.append(f"{(time.process_time() - start) / runs:.1f} s")
        print_row(penalty, *times, round(peak_megabytes()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    studies = {
        study.__name__: study for study in (scale, false_edges, dirichlet, subjects, accuracy, ranking)
    }
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in arguments.studies or studies:
            studies[name](*([arguments.runs] if arguments.runs else []))
