"""MixedGraph against autodiff, enumeration, closed forms and known fields."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from models.mixed_truths import random_field
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chisquare
from tolerances import assert_rate, assert_uniform

import discrepant as dt
from discrepant import InputError
from discrepant.models import GaussianGraph, MixedGraph
from discrepant.models._base import density_of
from discrepant.models._graphs.mixed import density as mixed_density
from discrepant.models._graphs.mixed.loss import MixedLoss

FIELD = random_field(np.random.default_rng(1), [0, 3, 2, 0, 4], degree=2.5, strength=0.35)


@pytest.fixture(scope="module")
def frame():
    return FIELD.draw(np.random.default_rng(0), 1500, sweeps=30)


@pytest.fixture(scope="module")
def model(frame):
    return MixedGraph().fit(frame)


def pairs(edges):
    return {edge.names for edge in edges}


def true_pairs(field):
    return {(f"x{j}", f"x{k}") for j, k in zip(*np.nonzero(np.triu(field.edges)), strict=True)}


def naive_losses(features, theta, z):
    """Each row's loss, from nothing but log q: autodiff for numbers, and enumeration for the rest."""
    matrix = jnp.append(theta, 0.0)[features.where]

    def log_q(row):
        parts = [
            jnp.asarray(features.contrasts[j])[row[j].astype(int)] if j in features.shares else row[j, None]
            for j in range(features.d)
        ]
        phi = jnp.concatenate(parts)
        base = sum(jnp.log(shares)[row[j].astype(int)] for j, shares in features.shares.items())
        return base + matrix[0] @ phi + phi @ matrix[1:] @ phi / 2

    def one(row):
        loss = (jax.grad(log_q)(row) ** 2 / 2 + jnp.diag(jax.hessian(log_q)(row))).sum()
        for j, shares in features.shares.items():
            others = jax.vmap(lambda level, j=j: log_q(row.at[j].set(level)))(jnp.arange(len(shares)) * 1.0)
            loss += jax.nn.logsumexp(others) - log_q(row)
        return loss

    return jax.vmap(one)(z), jax.vmap(log_q)(z), jax.vmap(jax.grad(log_q))(z)


def test_derivatives_agree_with_autodiff(frame):
    model = MixedGraph().fit(frame[["x0", "x1", "x2"]])
    graph = density_of(model)
    z = graph.standardise(graph.rows(frame[:12]))
    loss = MixedLoss(graph.features, z)

    def everything(theta):
        def rows(theta):
            return naive_losses(graph.features, theta, z)[0]

        mean_hessian = jax.jacfwd(jax.jacfwd(lambda theta: rows(theta).mean()))(theta)
        return *naive_losses(graph.features, theta, z), jax.jacfwd(rows)(theta), mean_hessian

    with jax.enable_x64(True):
        losses, log_q, grad, gradients, hessian = map(np.asarray, jax.jit(everything)(graph.theta))
    assert_allclose(model.score(frame[:12]), -losses.mean())
    assert_allclose(model.log_q(frame[:12]), log_q)
    assert_allclose(model.grad_log_density(frame[:12]), grad / graph.scale, atol=1e-12)
    assert_allclose(graph.row_gradients(z), gradients, atol=1e-10)
    assert_allclose(loss.gradient(loss.at(graph.theta)), gradients.mean(axis=0), atol=1e-10)
    assert_allclose(graph.hessian(z) - np.diag(loss.ridge), hessian, atol=1e-10)


@pytest.mark.parametrize("penalty", [0.0, 0.03, 0.15])
def test_the_fit_is_the_minimum(penalty, frame):
    graph = density_of(MixedGraph(penalty).fit(frame))
    features, theta, z = graph.features, graph.theta, graph.standardise(graph.rows(frame))
    gradient = graph.row_gradients(z).mean(axis=0) + MixedLoss(features, z).ridge * theta
    for group, part in enumerate(map(slice, features.bounds, features.bounds[1:])):
        threshold = 2 * penalty * np.sqrt(features.sizes[group]) * (group >= features.d)
        if theta[part].any():
            assert_allclose(gradient[part], -threshold * theta[part] / np.linalg.norm(theta[part]), atol=2e-6)
        else:
            assert np.linalg.norm(gradient[part]) <= threshold + 1e-5


@pytest.mark.parametrize("penalty", [0.0, 0.1, "ebic"])
def test_numbers_alone_give_the_gaussian_graph(penalty):
    rng = np.random.default_rng(0)
    x = random_field(rng, [0] * 5).codes(rng, 300) * [1, 10, 1e-3, 1, 1]
    mixed, gaussian = MixedGraph(penalty).fit(x), GaussianGraph(penalty).fit(x)
    assert_allclose(-mixed.interactions_, gaussian.precision_, rtol=1e-4)
    assert_allclose([e.weight for e in mixed.edges_], [e.weight for e in gaussian.edges_], atol=1e-5)
    if not penalty:
        # A doubtful edge's error grows to agree with its test, and the two tests differ a little.
        errors = np.array([[edge.standard_error for edge in fit.edges_] for fit in (mixed, gaussian)])
        assert_allclose(*errors[:, :5], rtol=1e-4)
        assert_allclose(*errors, rtol=0.1)
        assert_allclose(mixed.standard_errors_, gaussian.standard_errors_, rtol=0.1)


def test_two_booleans_give_the_log_odds_ratio_and_its_error():
    counts = np.array([900, 300, 200, 600])
    model = MixedGraph().fit(
        np.random.default_rng(0).permutation(np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], counts, axis=0))
    )
    assert_allclose(model.interactions_[0, 1], np.log(9), rtol=2e-3)
    assert_allclose(model.standard_errors_[0, 1], np.sqrt((1 / counts).sum()), rtol=5e-3)
    assert model.edges_[0].weight > 0


def test_errors_fall_as_the_root_of_the_rows_and_match_the_standard_errors():
    rng, field = np.random.default_rng(0), random_field(np.random.default_rng(2), [0, 2, 2, 0], degree=3)
    # A boolean's one term is the difference of its two levels.
    contrast = np.array([[1, 0, 0, 0, 0, 0], [0, -1, 1, 0, 0, 0], [0, 0, 0, -1, 1, 0], [0, 0, 0, 0, 0, 1]])
    upper, sizes = np.triu_indices(4, 1), []
    truth = (contrast @ field.matrix @ contrast.T)[upper]
    for n in (250, 4000):
        fits = [MixedGraph().fit(x) for x in np.split(field.codes(rng, 30 * n, sweeps=15), 30)]
        errors = np.array([fit.interactions_[upper] - truth for fit in fits])
        sizes.append(np.sqrt((errors**2).mean()))
    assert 3 < sizes[0] / sizes[1] < 5.3
    assert 0.8 < (errors / [fit.standard_errors_[upper] for fit in fits]).std() < 1.2


@pytest.mark.parametrize("penalty", [0.0, "ebic"])
def test_the_true_edges_are_found(penalty):
    model = MixedGraph(penalty).fit(FIELD.draw(np.random.default_rng(0), 6000, sweeps=20))
    assert pairs(edge for edge in model.edges_ if edge.pvalue < 0.01) == true_pairs(FIELD)
    assert not penalty or len(model.edges_) <= len(true_pairs(FIELD)) + 1


def test_cross_validation_keeps_the_true_edges(frame):
    assert pairs(MixedGraph("cv").fit(frame).edges_) >= true_pairs(FIELD)


def test_the_test_of_an_absent_edge_holds_its_level():
    rng = np.random.default_rng(0)
    draws = (np.c_[rng.choice(3, 400), rng.choice(3, 400, p=[0.5, 0.3, 0.2])] for _ in range(120))
    assert_uniform([MixedGraph(categories=[0, 1]).fit(x).edges_[0].pvalue for x in draws])


def test_rare_levels_and_skewed_numbers_make_no_false_edges():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(60):
        rare = [rng.permutation(np.r_[np.zeros(140), np.arange(10) % k + 1]) for k in (1, 2, 3)]
        model = MixedGraph(categories=[1, 2]).fit(np.column_stack([*rare, rng.lognormal(size=150)]))
        hits += min(edge.pvalue for edge in model.edges_) <= 0.2
    assert_rate(hits, 60, 0.2, at_most=True)


def test_levels_that_never_meet_give_a_finite_and_significant_edge():
    rng = np.random.default_rng(0)
    species = rng.choice(["a", "b", "c"], 300)
    island = np.where(species == "c", "north", rng.choice(["north", "south", "west"], 300))
    model = MixedGraph().fit({"species": species, "island": island, "size": rng.normal(size=300)})
    assert model.converged_ and np.abs(model.interactions_).max() < 10
    assert model.edges_[0].names == ("species", "island") and model.edges_[0].pvalue < 1e-3


def test_names_order_and_units_do_not_matter(frame):
    renamed = frame.assign(
        x1=frame.x1.map({"level 0": "z", "level 1": "a", "level 2": "m"}), x0=frame.x0 * 1e-6
    )
    for penalty in (0.0, 0.05):
        fits = [MixedGraph(penalty).fit(x) for x in (frame, renamed[renamed.columns[::-1]])]
        assert_allclose(fits[0].strength_, fits[1].strength_[::-1, ::-1], atol=1e-5)
        assert_allclose(*([edge.pvalue for edge in fit.edges_] for fit in fits), rtol=1e-3)


def test_interactions_give_the_log_density(model, frame):
    terms = pd.get_dummies(frame[:200], columns=["x1", "x4"], prefix_sep="=")[list(model.terms_)].to_numpy(
        float
    )
    rest = model.log_q(frame[:200]) - (terms @ model.interactions_ * terms).sum(axis=1) / 2
    linear = np.c_[terms, np.ones(200)]
    assert_allclose(linear @ np.linalg.lstsq(linear, rest)[0], rest, atol=1e-9)


@pytest.mark.parametrize(("most_states", "method"), [(100, "exact"), (0, "gibbs")])
def test_draws_follow_the_density(most_states, method, frame, monkeypatch):
    """Against quadrature of log q over one number, for every combination of levels."""
    monkeypatch.setattr(mixed_density, "MOST_STATES", most_states)
    model = MixedGraph().fit(frame[["x0", "x1", "x2", "x4"]])
    draws, diagnostics = model.sample(20_000, rng=0, return_diagnostics=True)
    assert diagnostics.method == method and diagnostics.mixed
    grid, states = np.linspace(-9, 9, 181), list(itertools.product(range(3), range(2), range(4)))
    mass = softmax(model.log_q(np.array([(x, *state) for state in states for x in grid]))).reshape(24, -1)
    x = density_of(model).rows(draws)
    which = np.ravel_multi_index(x[:, 1:].T.astype(int), (3, 2, 4))
    counts = np.bincount(which, minlength=24)
    assert chisquare(counts, 20_000 * mass.sum(axis=1)).pvalue > 0.001
    means = mass @ grid / mass.sum(axis=1)
    assert_allclose((x[:, 0] - means[which]).var(), (mass * (grid - means[:, None]) ** 2).sum(), rtol=0.04)
    assert np.abs(np.bincount(which, x[:, 0] - means[which]) / np.sqrt(counts)).max() < 4


def test_blanks_are_drawn_given_the_rest_of_their_row(model, frame):
    """Against log q over the levels of one blank and a grid of another."""
    holes = frame.iloc[[0] * 4000].assign(x0=np.nan, x1=None)
    filled = model.impute(holes, rng=0)
    assert set(filled["x4"]) == {frame.x4[0]} and set(filled["x3"]) == {frame.x3[0]}
    grid, levels = np.linspace(-9, 9, 181), sorted(set(frame.x1))
    cells = frame.iloc[[0] * 543].assign(x0=np.tile(grid, 3), x1=np.repeat(levels, 181))
    mass = softmax(model.log_q(cells)).reshape(3, -1)
    assert (
        chisquare([(filled["x1"] == level).sum() for level in levels], 4000 * mass.sum(axis=1)).pvalue > 0.001
    )
    assert_allclose(filled["x0"].mean(), mass.sum(axis=0) @ grid, atol=0.08)


def test_covariates_explain_edges_away_and_get_none(tmp_path):
    rng, n = np.random.default_rng(0), 1000
    site, age = rng.choice(["a", "b", "c"], n), rng.exponential(size=n)
    cause = age + (site == "b")
    table = pd.DataFrame({"site": site, "age": age, "size": cause + rng.normal(size=n)})
    table["ill"] = rng.logistic(size=n) < cause - 1
    table["kind"] = np.array(list("xyz"))[(rng.gumbel(size=(n, 3)) + np.outer(cause, [0, 1, -1])).argmax(1)]
    assert sum(e.pvalue < 1e-3 for e in MixedGraph().fit(table.drop(columns=["site", "age"])).edges_) >= 2
    MixedGraph().fit(table, given=["site", "age"]).save(tmp_path / "model")
    model = dt.load(tmp_path / "model")
    assert len(model.edges_) == 3 and all(edge.pvalue > 0.01 for edge in model.edges_)
    assert not MixedGraph("ebic").fit(table, given=["site", "age"]).edges_
    assert model.sample(5, rng=0).columns == ["size", "ill", "kind"]
    filled = model.impute(table.assign(size=np.nan), rng=0)
    assert np.polyfit(cause, filled["size"], 1)[0] == pytest.approx(1, abs=0.15)
    assert model.grad_log_density(table).shape == (n, 3) and np.isfinite(model.score(table))
    with pytest.raises(InputError, match="'twice' repeats the others"):
        MixedGraph().fit(table.assign(twice=2 * age), given=["age", "twice"])


def test_groups_keep_repeated_subjects_from_making_edges():
    rng, naive, grouped = np.random.default_rng(0), 0, 0
    for _ in range(8):
        subject = np.repeat(np.arange(24), rng.integers(3, 30, 24))
        latent = 2 * rng.normal(size=(24, 3))[subject] + rng.normal(size=(len(subject), 3))
        x = np.c_[latent[:, 0], latent[:, 1] > 0, np.digitize(latent[:, 2], [-1, 1])]
        naive += min(e.pvalue for e in MixedGraph(categories=[2]).fit(x, independent=True).edges_) <= 0.05
        grouped += (
            min(edge.pvalue for edge in MixedGraph(categories=[2]).fit(x, groups=subject).edges_) <= 0.05
        )
    assert naive >= 5 and grouped <= 2


def test_stability_tells_strong_edges_from_chance(frame):
    shares = MixedGraph(0.08).fit(frame).stability(frame, n_resamples=10, rng=0)
    assert shares[FIELD.edges].max() == 1 and shares[~FIELD.edges].mean() < 0.2


@pytest.mark.parametrize("penalty", [0.0, 0.02])
def test_categories_that_the_numbers_tell_apart_keep_their_shares(penalty):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 300, p=[0.5, 0.3, 0.2])
    x = np.c_[rng.integers(2, size=300), 12 * kind + rng.normal(size=300) * (1 + kind / 3), kind]
    model = MixedGraph(penalty, categories=[2]).fit(x)
    shares = np.bincount(model.sample(20_000, rng=0)[:, 2].astype(int), minlength=3) / 20_000
    assert_allclose(shares, np.bincount(kind) / 300, atol=0.015)
    assert "shares were matched" in model.notes_[-1]


def test_draws_come_as_the_data_did(model, frame):
    draws = model.sample(50, rng=0)
    assert draws.dtypes == [pl.Float64, pl.String, pl.Boolean, pl.Float64, pl.String]
    assert set(draws["x1"]) == set(frame.x1) and np.isfinite(model.score(draws))
    coded = np.c_[np.arange(90) % 3 * 10, np.arange(90) % 2 - 0.5]
    draws = MixedGraph(categories=[0]).fit(coded).sample(200, rng=0)
    assert set(draws[:, 0]) == {0, 10, 20} and set(draws[:, 1]) == {-0.5, 0.5}


def test_a_saved_model_keeps_its_categories(model, frame, tmp_path):
    model.save(tmp_path / "model")
    loaded = dt.load(tmp_path / "model")
    assert loaded.terms_ == model.terms_ and loaded.edges_ == model.edges_
    assert_array_equal(loaded.log_q(frame[frame.x1 == "level 2"]), model.log_q(frame)[frame.x1 == "level 2"])
    assert loaded.sample(5, rng=0).equals(model.sample(5, rng=0))


def test_more_columns_than_rows_need_a_penalty():
    rng = np.random.default_rng(0)
    x = random_field(rng, [0, 2, 3] * 10).draw(rng, 30)
    with pytest.raises(InputError, match="set a penalty"):
        MixedGraph().fit(x)
    for penalty in (0.3, "ebic"):
        model = MixedGraph(penalty).fit(x)
        assert model.converged_ and np.isfinite(model.interactions_).all()


def test_bad_input_is_named(model, frame):
    with pytest.raises(InputError, match="'x1' has the category 'new', which the model has not seen"):
        model.score(frame.assign(x1="new"))
    with pytest.raises(InputError, match="'x4' has 60 categories"):
        MixedGraph().fit(frame.assign(x4=[f"zone {i % 60}" for i in range(len(frame))]))
    with pytest.raises(InputError, match="'x5' is a function of other columns"):
        MixedGraph().fit(frame.assign(x5=frame.x1 == "level 0"))
    with pytest.raises(InputError, match="'x5' has one value for each category of 'x4'"):
        MixedGraph("ebic").fit(frame.assign(x5=frame.x4.str[-1].astype(float) ** 1.5))
    with pytest.raises(InputError, match="'x1' is always 'level 2'"):
        MixedGraph().fit(frame[frame.x1 == "level 2"])
    with pytest.raises(InputError, match="categories names 'x9'"):
        MixedGraph(categories=["x9"]).fit(frame)
    with pytest.raises(InputError, match="missing"):
        MixedGraph().fit(frame.assign(x1=frame.x1.where(frame.index > 0)))


def test_the_command_suggests_fits_and_samples(frame, cli, tmp_path):
    table, saved = tmp_path / "table.csv", tmp_path / "model"
    frame.to_csv(table, index=False)
    assert "--family mixed" in " ".join(cli("fit", table).stdout.split())
    done = cli("fit", table, "--family", "mixed", "--penalty", "ebic", "-o", saved)
    assert done.exit_code == 0 and "Fitted MixedGraph to 1,500 rows and 5 columns" in done.stdout
    assert cli("sample", saved, "-n", 200, "-o", tmp_path / "draws.csv", "--seed", 0).exit_code == 0
    draws = pd.read_csv(tmp_path / "draws.csv")
    assert set(draws.x4) == set(frame.x4) and draws.x2.dtype == bool


def test_an_interval_stops_at_the_largest_possible_weight():
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=80)
    table = {"kind": np.array(list("abcd"))[kind], "size": 3 * kind + rng.standard_t(2, 80)}
    edge = MixedGraph().fit(table, groups=np.arange(80) // 10).edges_[0]
    assert edge.low < edge.weight < edge.high == 1


def test_penguins_bills_change_sign_given_species_and_sex(data):
    penguins = pd.read_csv(data / "penguins/penguins.csv").dropna().drop(columns=["island", "year"])
    penguins = penguins.sample(frac=1, random_state=0)

    def weight(model):
        return next(e.weight for e in model.edges_ if e.names == ("bill_depth_mm", "flipper_length_mm"))

    assert weight(MixedGraph().fit(penguins.drop(columns=["species", "sex"]))) == pytest.approx(
        -0.44, abs=0.01
    )
    assert weight(MixedGraph().fit(penguins)) == pytest.approx(0.13, abs=0.02)
