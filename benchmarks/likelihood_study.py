"""The error of log Z, against quadrature in few columns and against closed forms in many."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from _common import print_row, study_parser
from scipy.special import i0

from discrepant import models
from discrepant.models._base import density_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import integrals
from models.mixed_truths import random_field


def quadrature():
    print_row("Family", "2 columns", "Standard error", "3 columns", "Standard error", "CPU seconds")
    for name, case in (integrals.GRAPHS | integrals.OTHERS).items():
        cells = []
        for d, size in ((2, 300), (3, 70)):
            model = case.model().fit(case.draw(np.random.default_rng(d), 1000, d))
            start, error = time.process_time(), model.log_z_error_
            seconds = time.process_time() - start
            cells += [f"{-integrals.log_total(model, case.grid, d, size):.4f}", f"{error:.4f}"]
        print_row(name, *cells, f"{seconds:.1f}")


def gaussian(rng, d):
    model = models.GaussianGraph().fit(rng.normal(size=(10 * d, d)) @ rng.normal(size=(d, d)))
    return model, density_of(model).log_z.value


def mixed(rng, d):
    model = models.MixedGraph().fit(random_field(rng, [2] * 12 + [3] * 3 + [0] * (d - 15)).draw(rng, 2000))
    return model, density_of(model).log_z.value


def phases(rng, d, strength=1.0):
    """A chain in which each angle is von Mises about the one before, so every margin is uniform."""
    model = models.TorusGraph(0.5).fit(rng.uniform(0, 6, (200, d)))
    couplings = strength * (np.eye(d, k=1) + np.eye(d, k=-1))[:, :, None, None] * np.eye(2)
    model._fitted = replace(density_of(model), nodes=np.zeros((d, 2)), couplings=couplings)
    return model, d * np.log(2 * np.pi) + (d - 1) * np.log(i0(strength))


def many_columns():
    print_row(
        "Model", "Columns", "Runs", "Mean error", "RMS error", "Standard error", "Worst ratio", "CPU seconds"
    )
    for name, build, d, runs in (
        ("Gaussian", gaussian, 50, 20),
        ("Gaussian", gaussian, 200, 1),
        ("15 categories, and numbers", mixed, 30, 2),
        ("A chain of angles", phases, 20, 2),
        ("A chain of angles", phases, 50, 1),
    ):
        results = []
        for run in range(runs):
            rng = np.random.default_rng(run)
            (model, truth), start = build(rng, d), time.process_time()
            value, error = integrals.by_bridge(model, rng)
            results.append((value - truth, error, time.process_time() - start))
        misses, errors, seconds = np.transpose(results)
        figures = (misses.mean(), np.sqrt(np.mean(misses**2)), errors.mean())
        worst = np.abs(misses / errors).max()
        print_row(name, d, runs, *(f"{f:.4f}" for f in figures), f"{worst:.1f}", f"{seconds.mean():.1f}")


if __name__ == "__main__":
    studies = {"quadrature": quadrature, "many-columns": many_columns}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    studies[parser.parse_args().study]()
