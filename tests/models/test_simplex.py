"""SimplexGraph against autodiff, a published table and exact draws; and compositions in other families."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from models.simplex_truths import MATRIX, POWERS, shares
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp
from tolerances import assert_uniform

import discrepant as dt
from discrepant import InputError, models
from discrepant.models import SimplexGraph
from discrepant.models._base import density_of


@pytest.fixture(scope="module")
def u():
    return shares(np.random.default_rng(0), 4000)


def test_scealy_and_wood_table_3(data):
    model = SimplexGraph(powers=(-0.8, -0.85, 0, -0.2, 0), cap=0.01).fit(data / "microbiome/shares.csv")
    table = [-127480.09, 14068.391, 1782.2618, -240.07657, -8191.1725]
    table += [-8.0026799, 374.69398, -46.638659, 9.0276334, -39.208915]
    assert_allclose(model.interactions_[np.triu_indices(4)], table, rtol=1e-7)
    assert not model.interactions_[4].any()


@pytest.mark.parametrize("cap", [None, 0.2])
def test_the_loss_and_its_derivatives_agree_with_autodiff(cap, u):
    """`s'Ms / 2 + div(Ms)` in the first p - 1 shares, where M is a matrix."""
    model = SimplexGraph(cap=cap).fit(u)
    graph, rows = density_of(model), u[:30]
    theta = np.r_[graph.nodes[graph.free], graph.couplings[*graph.pairs, 0, 0]]

    def log_q(theta, free):
        row = jnp.append(free, 1 - free.sum())
        nodes, t = jnp.zeros((4, 2)).at[np.nonzero(graph.free)].set(theta[:7]), row / graph.spreads
        edges = theta[7:] @ (t[graph.pairs[0]] * t[graph.pairs[1]])
        return nodes[:, 0] @ t**2 + nodes[:, 1] @ jnp.log(row) + edges

    def flow(theta, free):
        row = jnp.append(free, 1 - free.sum())
        if cap:
            matrix = graph.unit * jnp.minimum(row.min(), cap**2) * (jnp.diag(row) - jnp.outer(row, row))
        else:
            t, towards = row / graph.means, jnp.eye(4) - row
            matrix = towards.T * (2 * graph.spreads**2 * t**2 / (1 + t)) @ towards
        return matrix[:3, :3] @ jax.grad(log_q, 1)(theta, free)

    def losses(theta):
        def one(free):
            divergence = jnp.trace(jax.jacfwd(flow, 1)(theta, free))
            return jax.grad(log_q, 1)(theta, free) @ flow(theta, free) / 2 + divergence

        return jax.vmap(one)(rows[:, :3])

    def everything(theta):
        values, slopes = jax.vmap(jax.value_and_grad(log_q, 1), (None, 0))(theta, rows[:, :3])
        return values, slopes, losses(theta), jax.jacfwd(losses)(theta), jax.hessian(losses)(theta).mean(0)

    with jax.enable_x64(True):
        values, slopes, loss, gradients, hessian = map(np.asarray, jax.jit(everything)(theta))
    grad = model.grad_log_density(rows)
    assert_allclose(model.log_q(rows), values)
    assert_allclose(grad[:, :3] - grad[:, 3:], slopes)
    assert_allclose(model.score(rows), -loss.mean())
    assert_allclose(graph.losses(graph.sums(rows)).sum(), loss.mean())
    assert_allclose(graph.row_gradients(rows), gradients, atol=1e-9)
    assert_allclose(graph.hessian(rows), hessian, atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"powers": POWERS, "cap": 0.1}], ids=["default", "capped"])
def test_errors_fall_as_the_root_of_the_rows_and_match_the_standard_errors(settings):
    rng, upper, sizes = np.random.default_rng(0), np.triu_indices(3, 1), []
    for n in (500, 8000):
        fits = [SimplexGraph(**settings).fit(shares(rng, n)) for _ in range(16)]
        errors = np.array([fit.interactions_ - MATRIX for fit in fits])
        sizes.append(np.sqrt((errors**2).mean()))
    assert 2.8 < sizes[0] / sizes[1] < 5.7
    assert 0.75 < (errors[:, *upper] / [fit.standard_errors_[upper] for fit in fits]).std() < 1.25
    assert_allclose(np.mean([fit.powers_ for fit in fits], axis=0), POWERS, atol=0.06)


def test_a_dirichlet_has_no_edges():
    rng = np.random.default_rng(0)
    assert_uniform(
        [SimplexGraph().fit(rng.dirichlet([0.7, 2, 5], 1100)).edges_[0].pvalue for _ in range(200)]
    )


def test_penalties_find_the_true_edges():
    x = shares(np.random.default_rng(0), 20_000, 3 * MATRIX)
    assert {edge.names for edge in SimplexGraph("ebic").fit(x).edges_} == {("0", "1"), ("1", "2")}
    assert {edge.names for edge in SimplexGraph("cv").fit(x).edges_} >= {("0", "1"), ("1", "2")}
    graph = density_of(SimplexGraph(0.05).fit(x))
    weights, gradient = graph.weights()[graph.pairs], graph.row_gradients(x).mean(axis=0)
    assert 0 < np.count_nonzero(weights) < 3
    assert_allclose(gradient[:7], 0, atol=1e-9)
    assert_allclose(gradient[7:][weights != 0], -0.1 * np.sign(weights[weights != 0]), atol=1e-5)
    assert (np.abs(gradient[7:][weights == 0]) < 0.1).all()


def test_zeros_from_rounding_barely_move_the_fit(u):
    rounded = u.round(3)
    assert (rounded == 0).any(axis=1).mean() > 0.03
    exact, model = SimplexGraph().fit(u), SimplexGraph().fit(rounded)
    assert_allclose(model.powers_, exact.powers_, atol=0.02)
    assert_allclose(model.interactions_, exact.interactions_, atol=0.1)
    assert np.isfinite(model.score(rounded)) and np.isfinite(density_of(model).drift(rounded)).all()


def test_a_power_that_would_not_integrate_is_held():
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet([200, 300, 500], 100) for _ in range(6)]
    fits = [density_of(SimplexGraph().fit(x)) for x in tables]
    assert all(fit.powers.min() > -1 for fit in fits) and any(fit.pinned.any() for fit in fits)
    for fit, x in zip(fits, tables, strict=True):
        gradient, held = fit.row_gradients(x).mean(axis=0), np.r_[fit.pinned[fit.free], False]
        assert_allclose(gradient[~held], 0, atol=1e-7)
        assert held.any() == ("is held at" in fit.notes[-1])


def test_a_zero_in_every_row_needs_the_default_weight():
    x = np.random.default_rng(0).dirichlet([0.15] * 12 + [3], 2000)
    x = x[(x < 1e-4).any(axis=1)]
    x[x < 1e-4] = 0
    assert_allclose(SimplexGraph("ebic").fit(x).powers_[:-1], -0.85, atol=0.1)
    with pytest.raises(InputError, match="Every row holds a zero"):
        SimplexGraph(cap=0.01).fit(x)


def test_percentages_counts_and_the_reference_s_place_change_nothing(u):
    model, rng = SimplexGraph().fit(u), np.random.default_rng(0)
    percent = SimplexGraph(reference="d").fit(pd.DataFrame(100 * u[:, ::-1], columns=list("dcba")))
    assert_allclose(percent.interactions_[::-1, ::-1], model.interactions_, atol=1e-8)
    assert_allclose(percent.sample(40, rng=0).sum(axis=1), 100)
    counts = (u * rng.integers(10**6, 10**7, (len(u), 1))).round()
    assert_allclose(SimplexGraph().fit(counts).interactions_, model.interactions_, atol=0.01)
    with pytest.warns(dt.DiscrepantWarning, match="divided by its own"):
        SimplexGraph().fit(u[:, 1:])


def test_draws_follow_the_density(u):
    model = SimplexGraph().fit(u)
    draws, diagnostics = model.sample(5000, rng=0, return_diagnostics=True)
    exact = shares(np.random.default_rng(1), 20_000, model.interactions_ - 1, model.powers_)
    assert diagnostics.mixed
    assert_allclose(draws.sum(axis=1), 1)
    for direction in [*np.eye(4), [1, -1, 0, 0], [0, 1, 1, 0]]:
        assert ks_2samp(draws @ direction, exact @ direction).pvalue > 0.001


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({}, lambda u: u - 0.1, "Negative values"),
        ({}, lambda u: u * (np.arange(len(u)) > 0)[:, None], "zero in every column"),
        ({"powers": -1}, None, "above -1"),
        ({"powers": [0, 0]}, None, "2 values, and there are 4"),
        ({"cap": 0}, None, "cap must be"),
        ({"reference": "rest"}, None, "the columns are"),
    ],
)
def test_bad_input_is_named(settings, change, message, u):
    with pytest.raises(InputError, match=message):
        SimplexGraph(**settings).fit(change(u) if change else u)


def test_the_command_fits_and_samples(u, cli, tmp_path):
    table, saved = tmp_path / "shares.csv", tmp_path / "model"
    pd.DataFrame(u, columns=list("abcd")).to_csv(table, index=False)
    refused = cli("fit", table)
    assert refused.exit_code == 2 and "--family simplex" in " ".join(refused.stderr.split())
    flags = ["--powers=-0.5,1,0.5,2", "--cap", 0.1, "--reference", "d"]
    assert "of 3 pairs" in cli("fit", table, "--family", "simplex", *flags, "-o", saved).stdout
    assert_allclose(dt.load(saved).interactions_, SimplexGraph(powers=POWERS, cap=0.1).fit(u).interactions_)
    assert cli("sample", saved, "-n", 5).stdout.startswith("a,b,c,d")


COMPOSITIONS = {
    "a trace part last": lambda rng: rng.dirichlet([50, 30, 20, 1e-2], 200),
    "rounded": lambda rng: rng.dirichlet([2] * 6, 500).round(3),
    "whole percentages": lambda rng: (100 * rng.dirichlet([2] * 15, 300)).round(),
    "float32": lambda rng: rng.dirichlet([2] * 5, 300).astype(np.float32),
    "hours of a day": lambda rng: (24 * rng.dirichlet([8, 8, 3, 2], 300)).round(1),
    "counts at one depth": lambda rng: rng.multinomial(2000, rng.dirichlet([2] * 5, 300)),
    "more parts than rows": lambda rng: rng.dirichlet([1] * 60, 30),
    "beside other columns": lambda rng: np.c_[rng.gamma(9, 5, 300), rng.dirichlet([2] * 4, 300).round(3)],
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_other_graphs_refuse_a_composition(name):
    for seed in range(10):
        x = COMPOSITIONS[name](np.random.default_rng(seed))
        for model in (models.GaussianGraph(), models.NonNegativeGraph("ebic"), models.MixedGraph(0.1)):
            with pytest.raises(InputError, match=r"composition.*SimplexGraph"):
                model.fit(x)


def test_measured_parts_and_other_families_get_a_warning():
    rng = np.random.default_rng(0)
    x = rng.dirichlet([2] * 4, 300)
    with pytest.warns(dt.DiscrepantWarning, match="add up to about 100.*SimplexGraph"):
        models.GaussianGraph().fit(100 * x * rng.normal(1, 0.01, x.shape))
    with pytest.warns(dt.DiscrepantWarning, match="SimplexGraph"):
        models.KernelExponentialFamily(n_landmarks=10).fit(x.round(2))


def test_ordinary_tables_are_not_taken_for_compositions():
    rng = np.random.default_rng(0)
    opposed = rng.multivariate_normal([10] * 3, 1.49 * np.eye(3) - 0.49, 300)
    narrow = 1 / 3 + 1e-3 * rng.normal(size=(300, 3))
    likert = [rng.integers(1, 6, (12, 6)) for _ in range(100)]
    for x in (opposed, narrow, rng.dirichlet([2] * 6, 300)[:, :4], *likert):
        assert not [note for note in models.GaussianGraph(0.1).fit(x).notes_ if note.kind == "doubt"]
