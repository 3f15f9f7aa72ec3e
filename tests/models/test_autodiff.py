import pickle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import truths
from numpy.testing import assert_allclose
from scipy import stats

import discrepant as dt
from discrepant import DiscrepantWarning, InputError
from discrepant.models import EnergyModel, ExponentialFamily, GaussianGraph, NeuralEnergy
from discrepant.models._base import density_of
from discrepant.models._families import optimise


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class Normal(NamedTuple):
    mean: Any
    log_sd: Any


def normal_log_q(params, x):
    return -jnp.sum((x - params.mean) ** 2) * jnp.exp(-2 * params.log_sd) / 2


def quadratic_statistics(x):
    return [x, jnp.outer(x, x)[np.triu_indices(3)] * np.array([-0.5, -1, -1, -0.5, -1, -0.5])]


def test_exponential_family_reproduces_the_gaussian(rng):
    x = truths.GRAPHS["Gaussian"].draw(rng, 3000) * [1e-3, 1, 1e3]
    model, gaussian = ExponentialFamily(quadratic_statistics).fit(x), GaussianGraph().fit(x)
    precision, errors = truths.precision(gaussian)
    assert_allclose(model.params_, np.r_[gaussian.precision_ @ gaussian.location_, precision], rtol=1e-8)
    assert_allclose(model.standard_errors_[3:], errors, rtol=0.002)
    assert_allclose(model.score(x), gaussian.score(x))
    assert_allclose(pickle.loads(pickle.dumps(model)).grad_log_density(x), gaussian.grad_log_density(x), 1e-6)
    assert not jax.config.jax_enable_x64


def test_known_variances_for_the_truncated_normal():
    x = stats.halfnorm.ppf((np.arange(50_000) + 0.5) / 50_000)
    options = {"support": "nonnegative", "weight": lambda x: jnp.minimum(jnp.log1p(x), 2)}
    mean = ExponentialFamily(lambda x: x, base=lambda x: -(x**2) / 2, **options).fit(x)
    variance = EnergyModel(lambda v, x: -(x**2) / (2 * v), 0.5, **options).fit(x)
    assert_allclose([mean.params_[0], variance.params_], [0, 1], atol=1e-3)
    assert_allclose(len(x) * mean.standard_errors_**2, 2.795459, rtol=2e-3)
    assert_allclose(len(x) * variance.standard_errors_**2, 2.379507, rtol=2e-3)


@pytest.mark.parametrize("name", truths.WITH_JAX)
def test_standard_errors_match_the_spread_of_estimates(rng, name):
    truth, runs = truths.WITH_JAX[name], 60
    estimates, errors = truths.estimates(truth, rng, 2000, runs)
    assert abs((((estimates - truth.parameters) / errors) ** 2).mean() - 1) < 3 * np.sqrt(2 / runs)


def test_energy_model_finds_the_closed_form_from_afar_and_reloads(rng, tmp_path):
    x, path = (rng.standard_normal(3000) + 40) * 1e-6, tmp_path / "model"
    model = EnergyModel(normal_log_q, Normal(0, 0)).fit(x)
    assert model.converged_
    assert_allclose(model.params_, [x.mean(), np.log(x.std())], rtol=1e-6)
    assert_allclose(model.standard_errors_.mean, x.std() / np.sqrt(3000), rtol=1e-5)
    z = density_of(model).standardise(x[:5, None])
    assert_allclose(next(density_of(model).jacobians(z))[1], np.c_[np.full(5, 1 / x.std()), 2 * z], rtol=1e-5)

    model.save(path)
    with pytest.raises(InputError, match=r"discrepant.load\(path, log_q=...\)"):
        dt.load(path)
    with pytest.raises(InputError, match="Also pass params="):
        dt.load(path, log_q=normal_log_q)
    with pytest.raises(InputError, match="not the density that was saved"):
        dt.load(path, log_q=lambda p, x: 2 * normal_log_q(p, x), params=Normal(1, 1))
    loaded = dt.load(path, log_q=normal_log_q, params=Normal(1, 1))
    assert loaded.params_ == model.params_ and loaded.standard_errors_ == model.standard_errors_


def test_sliced_and_exact_agree_and_denoising_fits_the_smoothed_density(rng):
    x = stats.zscore(truths.GRAPHS["Gaussian"].draw(rng, 2000))
    exact = GaussianGraph().fit(x)

    def log_q(params, x):
        return quadratic_statistics(x)[1] @ params["precision"]

    start = {"precision": np.eye(3)[np.triu_indices(3)]}
    sliced = EnergyModel(log_q, start, "sliced").fit(x)
    precision, errors = truths.precision(exact)
    assert sliced.standard_errors_ is None
    # Four draws a row add less variance than the rows themselves have.
    assert 0 < np.abs((sliced.params_["precision"] - precision) / errors).max() < 3
    smoothed = np.linalg.inv(np.corrcoef(x.T) + 0.25 * np.eye(3))[np.triu_indices(3)]
    denoised = EnergyModel(log_q, start, "denoising", noise=0.5).fit(x)
    assert (np.abs(denoised.params_["precision"] - smoothed) < 3 * errors).all()


def test_a_kink_and_a_fit_without_a_minimum_are_reported(rng):
    with pytest.warns(DiscrepantWarning) as raised:
        model = EnergyModel(lambda p, x: -jnp.abs(x) * jnp.exp(p), 0.0).fit(rng.laplace(size=250))
    assert not model.converged_ and model.standard_errors_ is None
    assert "did not converge" in str(raised[0].message) and "ReLU" in str(raised[1].message)


def test_an_undetermined_parameter_has_an_infinite_standard_error(rng):
    with pytest.warns(DiscrepantWarning, match="offset"):
        model = EnergyModel(lambda p, x: p["offset"] - p["rate"] * x @ x, {"offset": 0, "rate": 1})
        errors = model.fit(rng.standard_normal(250)).standard_errors_
    assert errors["offset"] == np.inf and 0 < errors["rate"] < 0.1


def test_optimisers_leave_a_saddle_and_admit_failure():
    def well(t):
        return (t @ t - 1) ** 2 - 2, 4 * (t @ t - 1) * t

    def curvature(t):
        return 4 * (t @ t - 1) * np.eye(len(t)) + 8 * np.outer(t, t)

    theta, converged = optimise.newton(well, curvature, np.zeros(1), 100)
    assert converged and abs(theta[0]) == pytest.approx(1)
    assert not optimise.newton(well, curvature, np.full(1, 50.0), 2)[1]
    assert optimise.quasi_newton(well, np.full(60, 0.5), 100)[1]
    assert not optimise.quasi_newton(lambda t: (-t @ t, -2 * t), np.ones(60), 100)[1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ExponentialFamily(lambda x: [x, 2 * x]), "statistic 2 .* a combination"),
        (ExponentialFamily(jnp.sqrt), "not finite at the row"),
        (ExponentialFamily(np.log), "jax.numpy in place of NumPy"),
        (ExponentialFamily(jnp.square, support=(0, 1)), "outside this model's support from 0 to 1"),
        (ExponentialFamily(jnp.square, support="positive"), "support must be"),
        (ExponentialFamily("x"), "must be functions"),
        (EnergyModel(lambda p, x: p * x**2, 1.0), "one number for one row"),
        (EnergyModel(normal_log_q, {}), "pytree of finite numbers"),
        (NeuralEnergy(hidden=64), "hidden must list"),
        (NeuralEnergy(learning_rate=0), "learning_rate must be"),
    ],
)
def test_bad_functions_and_settings_are_refused(rng, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(rng.standard_normal((50, 2)))


def test_network_learns_a_curve_from_rounded_rows_and_stops_early(rng, tmp_path):
    u, v = rng.standard_normal((2, 3000))
    x = np.c_[u, u**2 / 2 + v / 2]
    true_grad = np.c_[2 * u * v - u, -2 * v][1500:]
    model = NeuralEnergy((32, 32), patience=300).fit(x[:1500].round(1))
    assert model.converged_ and "Values repeat" in model.notes_[0]
    assert len(model.validation_losses_) - 1 - model.validation_losses_.argmin() == 300 / 50
    model.save(tmp_path / "model")
    errors = [
        np.median((fit.grad_log_density(x[1500:]) - true_grad) ** 2)
        for fit in (dt.load(tmp_path / "model"), GaussianGraph().fit(x))
    ]
    assert errors[0] < errors[1] / 5
