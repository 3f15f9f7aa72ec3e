"""Separated modes get their shares of the rows, and rows with one mode are left alone."""

import numpy as np
import pytest
from models.modal import Separated, two_modes, two_modes_log_q
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import discrepant as dt
from discrepant import models
from discrepant.models._base import density_of
from discrepant.models._families.modes import find_modes

GRID = np.linspace(-12, 12, 241)


def _left_share(model):
    return softmax(model.log_q(GRID))[GRID < 0].sum()


def _count_modes(x, groups=None):
    modes = find_modes((x - x.mean(axis=0)) / x.std(axis=0), groups)
    return len(modes.shares) if modes else 1


def test_each_mode_has_its_share_of_the_draws(tmp_path):
    rng = np.random.default_rng(0)
    truth = Separated.at_random(rng, 3, 6, freedom=8)
    x = truth.draw(rng, 1000)
    model = models.KernelExponentialFamily(n_landmarks=20, bandwidth=1.0, ridge=0.01).fit(x)
    assert_allclose(truth.shares_of(model.sample(3000, rng=0)), truth.shares_of(x), atol=0.03)
    assert "3 separated modes" in model.notes_[0]

    density, z, step = density_of(model), rng.normal(size=(20, 6)), 1e-5 * np.eye(6)
    slopes = [(density.log_q(z + h) - density.log_q(z - h)) / 2e-5 for h in step]
    bends = [(density.grad(z + h) - density.grad(z - h)) @ h / 2e-10 for h in step]
    assert_allclose(density.grad(z), np.transpose(slopes), atol=1e-5)
    assert_allclose(density.curvature(z), np.transpose(bends), rtol=1e-4, atol=1e-4)
    sums, a = density.sums(z, 1.0), density.coefficients
    assert_allclose(
        a @ (sums.gamma[0] @ a / 2 - sums.g[0]) + sums.constant, 20 * density.column_losses(z).sum()
    )

    model.save(tmp_path / "model")
    assert_array_equal(dt.load(tmp_path / "model").log_q(x), model.log_q(x))


def test_a_refit_takes_the_shares_of_its_own_rows():
    x = two_modes(np.random.default_rng(0), 500, 10)
    model = models.KernelExponentialFamily(n_landmarks=10, bandwidth=1.0, ridge=0.01).fit(x)
    model._fitted = density_of(model).refit(-x[:, None])
    assert_allclose(_left_share(model), np.mean(x > 0), atol=0.01)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_a_network_weighs_modes_though_it_holds_out_one_of_them():
    x = np.sort(two_modes(np.random.default_rng(0), 500, 10))[::-1]
    model = models.NeuralEnergy((4,), max_steps=50).fit(x, ordered=True)
    assert_allclose(_left_share(model), np.mean(x < 0), atol=0.01)


def test_flat_curved_rounded_and_repeated_rows_have_one_mode():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 600)
    ring = np.c_[np.cos(angles), np.sin(angles)] * rng.normal(3, 0.5, (600, 1))
    subjects = rng.normal(size=(6, 2)).repeat(100, axis=0)
    for x in (rng.random((600, 2)), ring, rng.normal(size=(600, 3)).round(), subjects):
        assert _count_modes(x) == 1
    visits = subjects + rng.normal(0, 0.01, subjects.shape)
    assert _count_modes(visits, np.arange(600) // 100) == 1 < _count_modes(visits)


def test_a_narrow_mode_is_found_and_a_repeated_value_is_none():
    rng = np.random.default_rng(0)
    assert _count_modes(np.r_[rng.normal(0, 0.001, (200, 2)), rng.normal(8, 1, (200, 2))]) == 2
    x = rng.normal(8, 1, (400, 2))
    x[:150, 0] = 0
    assert _count_modes(x) == 1


def test_a_free_weight_is_undetermined_and_the_modes_can_still_be_weighed():
    x = two_modes(np.random.default_rng(0), 2000, 8)
    model = models.EnergyModel(two_modes_log_q, {"odds": 0.0, "left": -4.0, "right": 4.0}, weigh_modes=True)
    with pytest.warns(dt.DiscrepantWarning, match=r"odds.*between the modes"):
        model.fit(x)
    left, odds, right = model.summary().parameters
    assert (odds.name, odds.low, odds.high) == ("odds", -np.inf, np.inf)
    errors = np.sqrt(model.covariance_.diagonal())
    assert_allclose(errors, [np.sum(x < 0) ** -0.5, np.inf, np.sum(x > 0) ** -0.5], rtol=0.15)
    assert left.low < -4 < left.high < right.low < 4 < right.high
    assert "undetermined" in str(model.summary())
    assert_allclose(_left_share(model), np.mean(x < 0), atol=0.01)
