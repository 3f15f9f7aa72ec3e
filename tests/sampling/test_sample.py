from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from models.truths import altered
from scipy.signal import lfilter

import discrepant as dt
from discrepant import models
from discrepant.models._base import density_of
from discrepant.models._sampling import jumps
from discrepant.models._sampling.diagnostics import mixing
from discrepant.models._sampling.integrable import check_tails, negative_direction

N = 6000


def rows(kind, d, n=500):
    """Dependent columns on the line, the half-line or the circle."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d)) + 0.7 * rng.normal(size=(n, 1))
    return {"real": 3 + x + 0.3 * np.cos(2 * x), "positive": np.logaddexp(x, 0), "angle": (x + 2) % 6.28}[
        kind
    ]


def assert_moments(model, draws, low, high):
    """Compare the first two moments with midpoint quadrature of exp(log_q), in standard errors."""
    d = draws.shape[1]
    # Squared spacing resolves a density that is steep at its lower bound.
    t = (np.arange(300) + 0.5) / 300
    grid = np.stack(np.meshgrid(*[t] * d), axis=-1).reshape(-1, d)
    x = low + (high - low) * grid**2
    log_q = model.log_q(x)
    mass = np.exp(log_q - log_q.max()) * grid.prod(axis=1)

    def moments(x):
        return np.hstack([x, x**2, x.prod(axis=1, keepdims=True)])

    errors = moments(draws).mean(axis=0) - mass @ moments(x) / mass.sum()
    assert (np.abs(errors) < 4.5 * moments(draws).std(axis=0) / len(draws) ** 0.5).all()


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    ("model", "kind", "low", "high", "method"),
    [
        (models.GaussianGraph(), "real", -6, 12, "exact"),
        (models.PairwiseMRF(), "real", -20, 26, "gibbs"),
        (models.KernelExponentialFamily(n_landmarks=15, bandwidth=1.0, ridge=0.01), "real", -9, 15, "hmc"),
        (models.NonNegativeGraph(kind="gaussian"), "positive", 0, 25, "gibbs"),
        (models.NonNegativeGraph(kind="sqrt"), "positive", 0, 25, "gibbs"),
        (models.NonNegativeGraph(kind="gamma"), "positive", 0, 25, "gibbs"),
        (models.TorusGraph(), "angle", 0, 2 * np.pi, "gibbs"),
    ],
)
def test_moments_agree_with_quadrature(model, kind, low, high, method, d):
    draws, found = model.fit(rows(kind, d)).sample(N, 1, return_diagnostics=True)
    assert (draws.shape, found.method, found.mixed) == ((N, d), method, True)
    assert found.effective_size > N / 2
    assert_moments(model, draws, low, high)


def test_nuts_agrees_with_quadrature_between_and_above_bounds():
    low, high = np.array([0.0, 1.0]), np.array([np.inf, 4.0])
    x = np.random.default_rng(1).normal([1, 2], 1, size=(2000, 2))
    model = models.ExponentialFamily(
        lambda x: jnp.append(x, x[1] * x[0]), base=lambda x: -x @ x / 2, support=(low, high)
    )
    draws, found = model.fit(x[((x > low) & (x < high)).all(axis=1)]).sample(N, 2, return_diagnostics=True)
    assert (found.method, found.mixed) == ("nuts", True)
    assert ((draws > low) & (draws < high)).all()
    assert_moments(model, draws, low, np.array([10.0, 4.0]))


@pytest.mark.parametrize(
    ("family", "kind"),
    [(models.GaussianGraph, "real"), (models.NonNegativeGraph, "positive"), (models.TorusGraph, "angle")],
)
def test_refitting_recovers_the_parameters(family, kind):
    model = family().fit(np.abs(rows("real", 4, 2000) - 2) if kind == "positive" else rows(kind, 4, 2000))
    again = family().fit(model.sample(N, 3))
    errors = again.standard_errors_
    assert (
        np.abs(density_of(again).matrix() - density_of(model).matrix())[errors > 0] < 4.5 * errors[errors > 0]
    ).all()


def two_modes():
    """Angles locked near (0, 0) or (pi, pi), with 80% of the mass at the first."""
    model = models.TorusGraph().fit(rows("angle", 2))
    couplings = np.zeros((2, 2, 2, 2))
    couplings[0, 1, 0, 0] = couplings[1, 0, 0, 0] = 40
    return altered(model, nodes=np.array([[np.log(4) / 2, 0], [0, 0]]), couplings=couplings)


def test_separated_modes_get_their_true_weights():
    model = two_modes()
    draws, found = model.sample(2000, 4, return_diagnostics=True)
    assert found.mixed
    assert_moments(model, draws, 0, 2 * np.pi)
    assert np.mean(np.cos(draws[:, 0]) > 0) == pytest.approx(0.8, abs=0.045)


def test_chains_that_have_not_mixed_warn_and_stay_out_of_a_check(monkeypatch):
    model = two_modes()
    x = model.sample(300, 5)
    monkeypatch.setattr(jumps, "MOST_COLUMNS", 0)
    with pytest.warns(dt.DiscrepantWarning, match="not mixed"):
        _, found = model.sample(100, 5, return_diagnostics=True)
    assert found.r_hat > 1.2 and found.effective_size < 25
    with pytest.warns(dt.DiscrepantWarning, match="not mixed"):
        assert dt.check(model, x, n_resamples=99, rng=0).samples_pvalue is None


def test_diagnostics_match_an_autoregression():
    noise = np.random.default_rng(6).normal(size=(1100, 32, 1))
    chains = lfilter([1], [1, -0.6], noise, axis=0)[100:]
    r_hat, time = mixing(chains)
    assert r_hat < 1.01 and time == pytest.approx(1.6 / 0.4, rel=0.15)
    assert mixing(chains + np.arange(32)[:, None] % 2)[0] > 1.05
    assert mixing(chains * 4 ** (np.arange(32)[:, None] % 2))[0] > 1.05


def test_the_seed_replays_the_draws():
    model = models.PairwiseMRF().fit(rows("real", 2))
    np.testing.assert_array_equal(model.sample(7, 1), model.sample(7, 1))
    assert not np.array_equal(model.sample(7, 1), model.sample(7, 2))
    with pytest.raises(dt.InputError, match="whole number"):
        model.sample(2.5)


def test_a_graph_that_does_not_integrate_is_refused():
    gaussian = models.GaussianGraph().fit(rows("real", 2))
    positive = models.NonNegativeGraph().fit(rows("positive", 2))
    for model, words in ((gaussian, "positive definite"), (positive, "keeps rising with '")):
        density_of(model).couplings[0, 1] = density_of(model).couplings[1, 0] = 50
        with pytest.raises(dt.InputError, match=f"does not integrate.*{words}"):
            model.sample(10)
    gamma = models.NonNegativeGraph(kind="gamma").fit(rows("positive", 2))
    density_of(gamma).nodes[1, 0] = -1.2
    with pytest.raises(dt.InputError, match="'1' has infinite mass near zero"):
        gamma.sample(10)


def test_copositive_matrices_need_not_be_positive_definite():
    horn = np.array([np.roll([1, -1, 1, 1, -1], shift) for shift in range(5)])
    assert negative_direction(horn + 0.05 * np.eye(5)) is None
    y = negative_direction(horn - 0.05 * np.eye(5))
    assert (y >= 0).all() and y @ horn @ y < 0.05 * y @ y


@pytest.mark.parametrize(
    ("log_q", "kind", "integrates"),
    [
        (lambda z: -np.log1p(z**2).sum(axis=1), "real", True),
        (lambda z: -(z[:, 0] ** 2) / 18 - z[:, 0] / 2 - z[:, 1] ** 2 * np.exp(-z[:, 0]) / 2, "real", True),
        (lambda z: np.log(np.exp(-(z**2).sum(axis=1)) + 1e-300), "real", True),
        (lambda z: (-0.7 * np.log(z) - z).sum(axis=1), "positive", True),
        (lambda z: -0.4 * np.log1p(z**2).sum(axis=1), "real", False),
        (lambda z: -(z[:, 0] ** 2), "real", False),
        (lambda z: (0.01 * z**3 - z**2).sum(axis=1), "real", False),
        (lambda z: (-1.1 * np.log(z) - z).sum(axis=1), "positive", False),
    ],
)
def test_tails_are_probed(log_q, kind, integrates):
    model = (models.GaussianGraph if kind == "real" else models.NonNegativeGraph)().fit(rows(kind, 2))
    model = SimpleNamespace(log_q=log_q, domain=density_of(model).domain, names=("a", "b"))
    if integrates:
        assert check_tails(model) is None
    else:
        with pytest.raises(dt.InputError, match="does not integrate"):
            check_tails(model)
