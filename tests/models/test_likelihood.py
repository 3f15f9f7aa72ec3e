"""Likelihoods add up to 1 in the data's units, and their errors are honest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from models import integrals
from models.mixed_truths import random_field
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

import discrepant as dt
from discrepant import InputError, models
from discrepant.models import _likelihood
from discrepant.models._base import density_of
from discrepant.models._domains import Domain, real_line
from discrepant.models._domains.sphere import Sphere
from discrepant.models._graphs.mixed import constant
from discrepant.models._sampling import bridge
from discrepant.models._sampling.diagnostics import Diagnostics

EXACT = Diagnostics("exact", 2000, None, 2000.0, True)


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(_likelihood, "DRAWS", 2000)


@pytest.mark.parametrize("name", [*integrals.GRAPHS, "KernelExponentialFamily", "ExponentialFamily, box"])
def test_a_likelihood_integrates_to_one(name):
    case, d = (integrals.GRAPHS | integrals.OTHERS)[name], 3 if name == "SimplexGraph" else 2
    model = case.model().fit(case.draw(np.random.default_rng(0), 500, d))
    assert "log_z" not in vars(density_of(model))
    assert abs(integrals.log_total(model, case.grid, d, 120)) < 4 * model.log_z_error_ + 0.002 < 0.05
    assert (model.log_z_error_ == 0) == (name in ("GaussianGraph", "MixedGraph"))


def test_a_saved_model_has_the_same_likelihood(tmp_path):
    x = integrals.degrees(np.random.default_rng(0), 200, 1)
    model = models.TorusGraph(units="degrees").fit(x)
    model.save(tmp_path / "model")
    assert_array_equal(dt.load(tmp_path / "model").log_likelihood(x), model.log_likelihood(x))


def test_covariates_make_a_gaussian_likelihood_that_of_a_regression():
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=1) * 5, columns=list("abc")
    )
    design = np.c_[np.ones(200), table["a"]]
    residuals = table[["b", "c"]].to_numpy() - design @ np.linalg.lstsq(design, table[["b", "c"]])[0]
    expected = stats.multivariate_normal(cov=residuals.T @ residuals / 200).logpdf(residuals)
    assert_allclose(models.GaussianGraph().fit(table, given="a").log_likelihood(table), expected)


def test_a_mixed_likelihood_adds_up_to_one_at_each_covariate(monkeypatch):
    rng = np.random.default_rng(0)
    table = random_field(rng, [3, 2, 0, 0], strength=0.4).draw(rng, 500)
    model = models.MixedGraph().fit(table, given="x3")
    levels = [np.unique(table["x0"]), [False, True], np.arange(-20, 20, 0.25)]
    grid = pd.MultiIndex.from_product([[-3.0, 0.0, 4.0], *levels], names=["x3", "x0", "x1", "x2"]).to_frame()
    exact = model.log_likelihood(grid)
    assert_allclose(logsumexp(exact.reshape(3, -1), b=0.25, axis=1), 0, atol=1e-8)

    monkeypatch.setattr(constant, "MOST_STATES", 1)
    model._fitted = replace(density_of(model))
    assert 0 < np.abs(model.log_likelihood(grid) - exact).max() < 3 * model.log_z_error_ < 0.2


def test_the_general_method_agrees_with_the_closed_form_in_50_columns():
    rng = np.random.default_rng(0)
    model = models.GaussianGraph().fit(rng.normal(size=(500, 50)) @ rng.normal(size=(50, 50)))
    value, error = integrals.by_bridge(model, rng)
    assert abs(value - density_of(model).log_z.value) < 3 * error < 0.05


def test_a_sphere_is_measured_by_its_area():
    rng, fisher = np.random.default_rng(0), stats.vonmises_fisher([0, 0, 0, 1], 5)
    value, error = bridge.bridge_sampling(fisher.logpdf, Sphere(4), fisher.rvs(2000, rng), EXACT, rng)
    assert abs(value) < 4 * error < 0.05


def test_counts_are_summed():
    class Counts(Domain):
        discrete = np.ones(2, bool)

    rng, counts = np.random.default_rng(0), stats.nbinom([0.5, 3], [0.5, 0.02])
    domain, z = Counts(np.zeros(2), np.full(2, np.inf)), counts.rvs((2000, 2), rng)
    value, error = bridge.bridge_sampling(lambda z: counts.logpmf(z).sum(axis=1), domain, z, EXACT, rng)
    assert abs(value) < 4 * error < 0.05


def _laplace_log_z(monkeypatch, schedules):
    """In 100 columns, a Gaussian fit to 1,000 draws hardly overlaps them."""
    monkeypatch.setattr(bridge, "_SCHEDULES", schedules)
    rng, log_q = np.random.default_rng(0), lambda z: -(np.abs(z) + np.log(2)).sum(axis=1)
    return bridge.bridge_sampling(log_q, real_line(100), rng.laplace(size=(2000, 100)), EXACT, rng)


def test_annealing_bridges_a_wide_gap(monkeypatch):
    plain, annealed = _laplace_log_z(monkeypatch, [(1, 200)]), _laplace_log_z(monkeypatch, [(128, 200)])
    assert abs(annealed.value) < 3 * annealed.error < 1.5 * plain.error


def test_chains_that_weigh_two_modes_wrongly_do_not_bias_the_constant():
    def log_q(z):
        return logsumexp(stats.norm([-8, 8]).logpdf(z), b=[0.98, 0.02], axis=1)

    rng = np.random.default_rng(0)
    z, stuck = rng.normal(rng.choice([-8, 8], (2000, 1))), Diagnostics("hmc", 2000, 2.0, 30.0, False)
    value, error = bridge.bridge_sampling(log_q, real_line(1), z, stuck, rng)
    assert abs(value) < 4 * error < 0.05


def test_what_has_no_likelihood_gets_no_number(monkeypatch):
    x = integrals.shares(np.random.default_rng(0), 300, 3)
    with pytest.raises(InputError, match='transform="rank" the model has no likelihood'):
        models.GaussianGraph(transform="rank").fit(x[:, :2]).log_likelihood(x[:, :2])
    with pytest.raises(InputError, match='transform="rank" the model has no likelihood'):
        models.GaussianGraph(transform="rank").fit(x[:, :2] // 20).log_likelihood([[0, 1]])
    parts = np.random.default_rng(0).dirichlet(np.full(6, 3), 100)
    with pytest.raises(InputError, match='transform="log-ratio" the model has no likelihood'):
        models.GaussianGraph(transform="log-ratio").fit(parts).log_likelihood(parts)
    with pytest.raises(InputError, match=r"Row 1 .* has no likelihood"):
        models.SimplexGraph().fit(x).log_likelihood([[20, 30, 50], [0, 50, 50]])

    monkeypatch.setattr(bridge, "_SCHEDULES", [(1, 3)])
    model = models.SimplexGraph().fit(x)
    monkeypatch.setattr(_likelihood, "MOST_ERROR", model.log_z_error_ / 2)
    with pytest.raises(InputError, match="standard error of log Z"):
        model.log_likelihood(x)


def test_looking_at_a_model_neither_computes_log_z_nor_fails_without_it():
    x = np.random.default_rng(0).normal(size=(200, 2))
    slow, without = models.PairwiseMRF().fit(x), models.GaussianGraph(transform="rank").fit(x)
    for model in (slow, without):
        assert "edges_" in dir(model) and type(model).__name__ in model._repr_html_()
    assert "log_z" not in vars(density_of(slow))
    assert not hasattr(without, "log_z_error_")
    with pytest.raises(InputError, match="no likelihood"):
        _ = without.log_z_error_
