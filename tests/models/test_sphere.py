"""Densities of directions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models.simplex_truths import bingham
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp, vonmises_fisher

import discrepant as dt
from discrepant import InputError
from discrepant.models import EnergyModel, ExponentialFamily, score_matching_loss
from discrepant.models._base import density_of

NATURAL = np.array([1.0, -2.0, 2.0])


def fisher(rng, n):
    return vonmises_fisher(NATURAL / 3, 3).rvs(n, rng)


def linear(x):
    return x


def squares(x):
    return -(x[:2] ** 2)


def curved(params, x):
    return params @ x + jnp.sin(params[0] * x[1]) * x[2] + x @ x


def test_von_mises_fisher_has_its_closed_form():
    """Mardia, Kent and Laha (2016): (I - mean xx') theta = (p - 1) mean x."""
    x = fisher(np.random.default_rng(0), 200)
    expected = np.linalg.solve(np.eye(3) - x.T @ x / 200, 2 * x.mean(axis=0))
    model = ExponentialFamily(linear, support="sphere").fit(x)
    assert_allclose(model.params_, expected)
    assert_allclose(density_of(model).refit(x.round(2)).theta, expected, atol=0.02)


def test_the_loss_is_the_projected_one():
    x = fisher(np.random.default_rng(0), 200)
    model = EnergyModel(curved, NATURAL, support="sphere").fit(x)
    params = model.params_

    def projected(row):
        s, across = jax.grad(curved, 1)(params, row), jnp.eye(3) - jnp.outer(row, row)
        laplacian = jnp.trace(across @ jax.hessian(curved, 1)(params, row)) - 2 * row @ s
        return across @ s, s @ across @ s / 2 + laplacian

    with jax.enable_x64(True):
        gradients, losses = map(np.asarray, jax.jit(jax.vmap(projected))(x))
        plain = jax.jit(lambda x: score_matching_loss(curved, params, x, support="sphere"))(x)
    assert_allclose(model.grad_log_density(x), gradients, atol=1e-12)
    assert_allclose([-model.score(x), plain], losses.mean())
    assert model.converged_ and np.abs(params - NATURAL).max() < 2


def test_errors_fall_as_the_root_of_the_rows_and_match_the_standard_errors():
    rng, sizes = np.random.default_rng(0), []
    model = ExponentialFamily(linear, support="sphere").fit(fisher(rng, 2000))
    for n in (125, 2000):
        errors = np.array([density_of(model).refit(fisher(rng, n)).theta - NATURAL for _ in range(60)])
        sizes.append(np.sqrt((errors**2).mean()))
    assert 3 < sizes[0] / sizes[1] < 5.3
    assert 0.8 < (errors / model.standard_errors_).std() < 1.2


def test_draws_reach_both_poles_of_an_axial_density(tmp_path):
    rng = np.random.default_rng(0)
    ExponentialFamily(squares, support="sphere").fit(bingham(rng, 500, [20, 12, 0])).save(tmp_path / "model")
    model = dt.load(tmp_path / "model", statistics=squares)
    draws, diagnostics = model.sample(1000, rng=0, return_diagnostics=True)
    exact = bingham(rng, 5000, [*model.params_, 0])
    assert diagnostics.mixed
    assert_allclose(np.linalg.norm(draws, axis=1), 1)
    for j in range(3):
        assert ks_2samp(draws[:, j], exact[:, j]).pvalue > 0.001


def test_bad_input_is_named():
    x = fisher(np.random.default_rng(0), 50)
    for model, rows, message in [
        (ExponentialFamily(linear, support="sphere"), 2 * x, "length 2. Divide each row"),
        (ExponentialFamily(linear, support="sphere"), x[:, 0], "cosine and sine"),
        (ExponentialFamily(linear, support="sphere", weight=linear), x, "no weight"),
        (ExponentialFamily(lambda x: [x, x @ x], support="sphere"), x, "Statistic 3 .* constant"),
        (EnergyModel(jnp.dot, NATURAL, "denoising", support="sphere"), x, "needs the real line"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(rows)
