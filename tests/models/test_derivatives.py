"""Hand-written derivatives against autodiff, and the loss against the Fisher divergence."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models.truths import GRAPHS, altered
from numpy.testing import assert_allclose
from scipy import stats

from discrepant import InputError, models
from discrepant.models._base import density_of


def documented_log_q(name, model):
    """Each family's log q, written from its docstring."""
    if name == "Gaussian":
        return lambda x: -(x - model.location_) @ model.precision_ @ (x - model.location_) / 2
    if name == "kernel":

        def kernel(x):
            z = (x - density_of(model).location) / density_of(model).scale
            bumps = jnp.exp(-((z - density_of(model).landmarks) ** 2).sum(axis=1) / model.bandwidth_**2)
            return bumps @ density_of(model).coefficients - z @ density_of(model).base_precision @ z / 2

        return kernel

    def pairs(e):
        return jnp.einsum("ja,jkab,kb", e, model.interactions_, e) / 2

    def torus(x):
        e = jnp.stack([jnp.cos(x), jnp.sin(x)], axis=1)
        return (model.linear_ * e).sum() + pairs(e)

    def mrf(z):
        e = jnp.stack([jnp.tanh(z) / 0.628, (jnp.exp(-(z**2) / 2) - 0.5**0.5) / 0.278], axis=1)
        return (density_of(model).nodes * jnp.c_[z, -(z**2) / 2, e]).sum() - 0.025 * z @ z + pairs(e)

    def nonnegative(x):
        y = x if model.kind == "gaussian" else jnp.sqrt(x)
        linear = model.linear_ @ (jnp.log(x) if model.kind == "gamma" else y) + model.roots_ @ y
        return linear + y @ model.interactions_ @ y / 2

    return {"torus": torus, "MRF": mrf}.get(name, nonnegative)


@pytest.mark.parametrize("name", [*GRAPHS, "kernel"])
def test_density_gradient_and_score_agree_with_autodiff(name):
    x = GRAPHS.get(name, GRAPHS["MRF"]).draw(np.random.default_rng(0), 300)
    model = GRAPHS[name].model() if name in GRAPHS else models.KernelExponentialFamily(n_landmarks=20)
    log_q = documented_log_q(name, model.fit(x))
    with jax.enable_x64(True):
        everything = jax.jit(
            jax.vmap(lambda x: (log_q(x), jax.grad(log_q)(x), jax.hessian(log_q)(x).diagonal()))
        )
        value, grad, curvature = map(np.asarray, everything(x))
    h, dh = 1, 0
    if isinstance(model, models.NonNegativeGraph):
        power, scale = {"gaussian": 1, "sqrt": 1.5, "gamma": 2}[model.kind], np.sqrt((x**2).mean(axis=0))
        h = np.minimum(x / scale, 3) ** power
        dh = power * h / x * (x / scale < 3)
    assert np.ptp(model.log_q(x) - value) < 1e-8
    assert_allclose(model.grad_log_density(x), grad, rtol=1e-8, atol=1e-8)
    assert_allclose(-model.score(x), (h * (grad**2 / 2 + curvature) + dh * grad).sum(axis=1).mean())


@pytest.mark.parametrize("name", GRAPHS)
def test_graph_fit_is_stationary_and_its_influence_predicts_a_refit(name):
    x = GRAPHS[name].draw(np.random.default_rng(1), 4000)
    model = GRAPHS[name].model().fit(x)
    z = density_of(model).standardise(x)
    psi = density_of(model).influence(z)
    assert np.abs(psi.mean(axis=0)).max() < 1e-9

    change = density_of(model).refit(x[20:]).grad(z[:50]) - density_of(model).grad(z[:50])
    for j in range(3):
        index, jacobian = list(density_of(model).jacobians(z[:50]))[j]
        predicted = jacobian @ psi[20:].mean(axis=0)[index]
        assert np.linalg.norm(change[:, j] - predicted) < 0.1 * np.linalg.norm(predicted)


def test_kernel_fit_minimises_its_penalised_loss():
    x = stats.zscore(GRAPHS["MRF"].draw(np.random.default_rng(2), 200))
    model = models.KernelExponentialFamily(n_landmarks=15, bandwidth=1.5, ridge=0.1).fit(x)
    c, best = density_of(model).landmarks, density_of(model).coefficients
    norm = np.exp(-((c[:, None] - c) ** 2).sum(axis=2) / 1.5**2) + 1e-3 * np.eye(15)

    def objective(a):
        return 0.1 * a @ norm @ a / 2 - altered(model, coefficients=a).score(x)

    assert_allclose([objective(best + step) - objective(best - step) for step in np.eye(15)], 0, atol=1e-9)


# The support, the distribution, its log q, the true parameters, and the documented weight.
CASES = {
    "real": (
        "real",
        stats.logistic(0.5, 2),
        lambda p, x: -2 * jnp.logaddexp((x - p[0]) / (2 * p[1]), (p[0] - x) / (2 * p[1])),
        [0.5, 2.0],
        np.ones_like,
    ),
    "nonnegative": (
        "nonnegative",
        stats.gamma(3, scale=0.5),
        lambda p, x: p[0] * jnp.log(x) - p[1] * x,
        [2.0, 2.0],
        lambda x: np.minimum(x, 3) ** 2,
    ),
    "interval": (
        (-1, 3),
        stats.beta(2, 3, loc=-1, scale=4),
        lambda p, x: p[0] * jnp.log(x + 1) + p[1] * jnp.log(3 - x),
        [1.0, 2.0],
        lambda x: ((x + 1) * (3 - x) / 4) ** 2,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_objective_is_the_fisher_divergence_plus_a_constant(case):
    support, distribution, log_q, truth, weight = CASES[case]
    # Equally spaced quantiles turn a mean over rows into a quadrature.
    x = distribution.ppf((np.arange(100_000) + 0.5) / 100_000)
    true_grad = (distribution.logpdf(x + 1e-7) - distribution.logpdf(x - 1e-7)) / 2e-7
    losses, divergences = [], []
    with jax.enable_x64(True):
        loss = jax.jit(lambda p, x: models.score_matching_loss(log_q, p, x, support=support))
        grad = jax.jit(jax.vmap(jax.grad(log_q, 1), (None, 0)))
        for shift in ([0, 0], [1, 0], [0, -0.8], [-0.5, 1]):
            params = np.add(truth, shift)
            losses.append(float(loss(params, x)))
            divergences.append((weight(x) * (np.asarray(grad(params, x)) - true_grad) ** 2).mean() / 2)
    assert divergences[0] < 1e-10
    assert min(divergences[1:]) > 0.003
    assert_allclose(np.subtract(losses[1:], losses[0]), divergences[1:], rtol=2e-3)


@pytest.mark.parametrize("method", ["sliced", "denoising"])
def test_random_objectives_average_to_the_exact_one(method):
    x = np.random.default_rng(3).standard_normal((50, 3)).astype(np.float32)

    def log_q(p, x):
        return -p * jnp.logaddexp(x.sum(), 0.0) - x @ x / 2

    def loss(key, method):
        return models.score_matching_loss(log_q, 3.0, x, method=method, key=key, noise=0.01, n_draws=2)

    draws = np.asarray(
        jax.jit(jax.vmap(lambda key: loss(key, method)))(jax.random.split(jax.random.key(0), 400))
    )
    assert draws.std() > 0.01
    assert abs(draws.mean() - jax.jit(lambda: loss(None, "exact"))()) < 4 * draws.std() / 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sliced"}, "Pass key="),
        ({"method": "fast"}, "method must be"),
        ({"support": (1, 0)}, "low below high"),
        ({"method": "denoising", "support": "nonnegative"}, "needs the real line"),
    ],
)
def test_objective_refuses_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        models.score_matching_loss(lambda p, x: -p * x @ x, 1.0, np.ones((3, 2)), **options)
