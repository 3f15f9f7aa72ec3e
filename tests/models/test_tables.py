"""Ranks, blanks, and tables that invite a wrong fit."""

import csv
import json
import warnings
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from models import tables
from models.truths import GRAPHS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.model_selection import GridSearchCV
from tolerances import assert_uniform

import discrepant as dt
from discrepant import DiscrepantWarning, InputError
from discrepant._sources import source as sources
from discrepant.models import (
    EnergyModel,
    ExponentialFamily,
    GaussianGraph,
    NonNegativeGraph,
    SimplexGraph,
    TorusGraph,
)
from discrepant.models._base import density_of

pytestmark = pytest.mark.filterwarnings("error::discrepant.DiscrepantWarning")
SAVED = Path(__file__).parent / "format2"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x(rng):
    return rng.multivariate_normal(np.zeros(3), tables.COVARIANCE, 400)


def test_ranks_are_the_gaussian_fit_of_normal_scores(x):
    scores = stats.norm.ppf(stats.rankdata(x, axis=0) / 401)
    model = GaussianGraph(transform="rank").fit(np.exp(3 * x))
    assert_allclose(model.precision_, np.linalg.inv(np.cov(scores.T, bias=True)))
    assert_allclose(model.log_q(np.exp(3 * x)), GaussianGraph().fit(scores).log_q(scores), atol=1e-9)


def test_draws_from_ranks_have_the_columns_own_values(rng):
    counts = np.c_[rng.poisson(0.4, 6000), rng.lognormal(size=6000)]
    draws = GaussianGraph(transform="rank").fit(counts).sample(6000, 1)
    for column, drawn in zip(counts.T, draws.T, strict=True):
        assert np.isin(drawn, column).all() and stats.ks_2samp(column, drawn).statistic < 0.03


def test_modelled_blanks_maximise_the_likelihood_of_what_is_present(rng):
    x = tables.blank_where_high(rng, 150)
    present, lower = ~np.isnan(x), np.tril_indices(3)

    def unpack(theta):
        root = np.zeros((3, 3))
        root[lower] = theta[3:]
        return theta[:3], root @ root.T

    def loss(theta):
        mean, covariance = unpack(theta)
        return -sum(
            stats.multivariate_normal.logpdf(
                x[(present == p).all(1)][:, p], mean[p], covariance[p][:, p]
            ).sum()
            for p in np.unique(present, axis=0)
        )

    mean, covariance = unpack(optimize.minimize(loss, np.r_[np.zeros(3), np.eye(3)[lower]]).x)
    model = GaussianGraph(incomplete="model").fit(1e4 + 1e-3 * x)
    assert_allclose(1e3 * (model.location_ - 1e4), mean, atol=1e-4)
    assert_allclose(1e-6 * model.precision_, np.linalg.inv(covariance), atol=1e-3)


def test_modelled_blanks_are_unbiased_with_honest_errors_where_dropping_is_not(rng):
    truth, modelled, dropped = tables.PARTIAL_CORRELATIONS["0", "1"], [], []
    for _ in range(50):
        x = tables.blank_where_high(rng, 500)
        for found, incomplete in ((modelled, "model"), (dropped, "drop")):
            edge = next(
                e for e in GaussianGraph(incomplete=incomplete).fit(x).edges_ if e.names == ("0", "1")
            )
            found.append((edge.weight - truth) / edge.standard_error)
    assert_uniform(stats.norm.cdf(modelled))
    assert 0.7 < np.std(modelled) < 1.35 and np.mean(dropped) < -1


def test_covariates_that_explain_the_blanks_are_allowed_for(rng):
    x = tables.blank_where_high(rng, 4000)
    adjusted = GaussianGraph(incomplete="model").fit(x[:, [0, 1, 2]], given=[0])
    joint = GaussianGraph(incomplete="model").fit(x)
    assert_allclose(adjusted.precision_, joint.precision_[1:, 1:], rtol=1e-5)


@pytest.mark.parametrize("penalty", ["cv", "ebic"])
def test_blanks_do_not_pass_for_evidence_when_a_penalty_is_chosen(rng, penalty):
    counts = []
    for x in rng.normal(size=(8, 400, 6)):
        x[:, 1] += x[:, 0]
        x[rng.random(x.shape) < 0.45] = np.nan
        edges = GaussianGraph(penalty, incomplete="model").fit(x).edges_
        assert edges[0].names == ("0", "1")
        counts.append(len(edges))
    assert np.mean(counts) <= (9 if penalty == "cv" else 1.25)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_default_names_the_options_and_the_rows_that_they_keep(x, streamed, tmp_path, monkeypatch):
    x[:30, 1] = x[30:32] = np.nan
    np.save(tmp_path / "x.npy", x)
    if streamed:
        monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    with pytest.raises(
        InputError, match=r'missing value.*"drop".* keeps 368 of the 400.*"model".* keeps 398'
    ):
        GaussianGraph().fit(tmp_path / "x.npy")


def test_dropping_is_the_fit_of_the_complete_rows(x):
    x[:30, 1] = np.nan
    model, complete = TorusGraph(incomplete="drop").fit(x), TorusGraph().fit(x[30:])
    assert model.edges_ == complete.edges_ and model.score(x) == complete.score(x[30:])
    assert model.n_rows_ == 370 and "Dropped 30 of 400" in model.notes_[0]


def test_blanks_that_cannot_be_modelled_are_refused(x, rng):
    with pytest.raises(InputError, match="SimplexGraph cannot model blanks"):
        SimplexGraph(incomplete="model").fit(x)
    with pytest.raises(InputError, match="incomplete must be"):
        GaussianGraph(incomplete="fill").fit(x)
    with pytest.raises(InputError, match="transform must be"):
        GaussianGraph(transform="log").fit(x)
    with pytest.raises(InputError, match="cannot be modelled"):
        GaussianGraph(0.1, incomplete="model").fit(tables.blanked(rng, 20, 25))
    x[:200, 0] = x[200:, 2] = np.nan
    with pytest.raises(InputError, match="Only 0 rows hold '0' and '2'"):
        GaussianGraph(incomplete="model").fit(x)
    with pytest.raises(InputError, match=r'"drop".* keeps 0 of'):
        GaussianGraph(incomplete="drop").fit(x)


def test_imputed_values_follow_the_conditional_gaussian(x):
    model = GaussianGraph().fit(x)
    filled = model.impute(np.tile([np.nan, 2.0, np.nan], (4000, 1)), 0)
    covariance = np.linalg.inv(model.precision_[::2, ::2])
    mean = model.location_[::2] - covariance @ model.precision_[::2, 1] * (2 - model.location_[1])
    assert (filled[:, 1] == 2).all()
    assert_allclose(filled[:, ::2].mean(axis=0), mean, atol=4 / 4000**0.5)
    assert_allclose(np.cov(filled[:, ::2].T), covariance, atol=5 / 4000**0.5)


@pytest.mark.parametrize(("name", "high"), [("square root", 30), ("torus", np.pi)])
def test_imputed_values_follow_the_conditional_density(rng, name, high):
    model = GRAPHS[name].model().fit(GRAPHS[name].draw(rng, 2000))
    drawn = model.impute(np.tile([2.0, np.nan, 0.0], (1000, 1)), 0)[:, 1]
    grid = np.linspace(-np.pi if name == "torus" else 0, high, 5000)
    mass = np.exp(model.log_q(np.c_[np.full(5000, 2.0), grid, np.zeros(5000)])).cumsum()
    assert_uniform(np.interp(drawn, grid, mass / mass[-1]))


@pytest.fixture
def survey(rng):
    school, age = np.repeat(np.arange(20), 15), rng.uniform(10, 18, 300).round(1)
    items = rng.multivariate_normal(np.zeros(3), tables.COVARIANCE, 300) + (age[:, None] - 14) / 2
    items = np.where(rng.random((300, 3)) < 0.1, np.nan, np.clip(items + 3, 1, 5).round())
    return pd.DataFrame(items, columns=list("abc")).assign(school=school, age=age)


def test_the_command_takes_a_survey_as_python_does(cli, survey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey.to_csv("survey.csv", index=False)
    flags = "--transform rank --incomplete model --groups school --given age --penalty 0.1 --stability 10"
    outputs = "--impute filled.csv --edges edges.csv -o model --report page.html --json --seed 0"
    done = cli("fit", "survey.csv", *flags.split(), *outputs.split())
    model = GaussianGraph(0.1, transform="rank", incomplete="model").fit(survey, groups="school", given="age")
    summary = json.loads(done.stdout)
    assert summary["given"] == ["age"] and summary["columns"] == list("abc")
    assert_allclose([edge["pvalue"] for edge in summary["edges"]], [edge.pvalue for edge in model.edges_])
    first = next(csv.DictReader(Path("edges.csv").read_text().splitlines()))
    assert float(first["stability"]) == model.stability(survey, n_resamples=10, rng=0)[0, 1] == 1
    assert "stability" in Path("page.html").read_text()

    filled, items = pd.read_csv("filled.csv").to_numpy(), survey[list("abc")].to_numpy()
    assert_array_equal(filled, dt.load("model").impute(survey, 0))
    assert np.isin(filled, [1, 2, 3, 4, 5]).all() and (filled == items)[~np.isnan(items)].all()
    rows, _ = np.nonzero(np.isnan(items))
    assert np.corrcoef(survey.age[rows], filled[np.isnan(items)])[0, 1] > 0.5


def test_every_model_is_written_in_the_current_format(x, tmp_path):
    GaussianGraph().fit(x).save(tmp_path / "model")
    assert json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))["format"] == 3


def test_a_file_of_format_2_still_opens():
    """It is never regenerated: it stands for the ones that users hold."""
    model, expected = (
        dt.load(SAVED / "GaussianGraph.model"),
        json.loads((SAVED / "expected.json").read_text()),
    )
    assert model.get_params() == {"penalty": 0.0, "transform": "rank", "incomplete": "model"}
    assert_allclose(model.grad_log_density(expected["x"]), expected["grad"], rtol=1e-8)
    assert [edge.pvalue for edge in model.edges_] == expected["pvalues"]


def test_skew_names_ranks(x):
    with pytest.warns(DiscrepantWarning, match='transform="rank"'):
        GaussianGraph("cv").fit(np.exp(x))
    assert 'transform="rank"' in GaussianGraph().fit(np.exp(x)).notes_[0]
    assert GaussianGraph(transform="rank").fit(np.exp(x)).notes_ == ()
    assert GaussianGraph().fit(np.c_[x[:, :2], x[:, 2] > 1.5]).notes_ == ()


def test_the_noise_of_small_counts_makes_no_edges_and_real_ones_remain(rng):
    fit, amounts = dt.models.SimplexGraph().fit, rng.gamma([2, 3, 20], size=(4000, 3))
    counts = rng.multinomial(40, amounts / amounts.sum(axis=1, keepdims=True))
    model = fit(counts)
    assert model.edges_[0].pvalue > 0.01 and "counts of '0', '1'" in model.notes_[0]
    assert_allclose(model.powers_, [1, 2, 19], rtol=0.3)
    assert density_of(model).was_fitted_to(density_of(model).read(counts[::-1]).whole())
    assert fit(counts / 40).edges_[0].pvalue < 0.01
    amounts[:, 1] += 2 * amounts[:, 0]
    assert fit(rng.multinomial(40, amounts / amounts.sum(axis=1, keepdims=True))).edges_[0].pvalue < 0.01


def test_codes_subjects_and_correlation_matrices_are_noticed(x, rng):
    frame = pd.DataFrame(x, columns=list("abc"))
    assert "'region'" in GaussianGraph().fit(frame.assign(region=rng.integers(1, 4, 400))).notes_[0]
    for name, labels in (("subject#", rng.integers(40, size=400)), ("animal", np.arange(400) // 10)):
        with pytest.warns(DiscrepantWarning) as raised:
            GaussianGraph().fit(frame.assign(**{name: labels}))
        assert f"groups={name!r}" in str(raised[0].message)
    with pytest.warns(DiscrepantWarning, match="correlation or covariance"):
        GaussianGraph(0.5).fit(np.corrcoef(rng.normal(size=(6, 50))))


@pytest.mark.parametrize("kind", ["gaussian", "sqrt", "gamma"])
def test_one_column_far_from_zero_does_not_decide_the_graph(rng, kind):
    warnings.filterwarnings("ignore", ".*does not integrate")  # The kind is wrong on purpose.
    x = GRAPHS["gamma"].draw(rng, 3000)
    x = np.c_[x, 1 + 0.002 * rng.normal(size=3000)]
    for penalty in ("ebic", "cv"):
        alone, beside = (NonNegativeGraph(penalty, kind=kind).fit(some) for some in (x[:, :3], x))
        assert alone.strength_[0, 1] > 0
        assert beside.strength_[0, 1] == pytest.approx(alone.strength_[0, 1], rel=0.3)


def test_a_fit_that_does_not_integrate_says_so(rng):
    with pytest.warns(DiscrepantWarning, match="does not integrate"):
        ExponentialFamily(lambda r: [r**2, r**3]).fit(rng.gamma(4, size=300) - 3)
    with pytest.warns(DiscrepantWarning, match="does not integrate"):
        NonNegativeGraph().fit(rng.lognormal(0, 1.5, (500, 2)))


def test_a_search_over_kinds_warns_or_compares_like_with_like(rng):
    warnings.filterwarnings("ignore", ".*does not integrate")  # The kind is wrong on purpose.
    x, grid = GRAPHS["gamma"].draw(rng, 4000), {"kind": ["gaussian", "gamma"]}
    with pytest.warns(DiscrepantWarning, match="comparable_score"):
        GridSearchCV(NonNegativeGraph(), grid, cv=2).fit(x)
    search = GridSearchCV(NonNegativeGraph(), grid, cv=2, scoring=NonNegativeGraph.comparable_score)
    assert search.fit(x).best_params_ == {"kind": "gamma"}
    assert search.fit(GRAPHS["truncated Gaussian"].draw(rng, 8000)).best_params_ == {"kind": "gaussian"}


def test_a_weight_may_depend_on_several_columns(rng):
    x = rng.normal(0.5, 1, (20_000, 2))
    family = ExponentialFamily(lambda r: [r, -(r**2) / 2], weight=lambda r: 4 - (r**2).sum())
    family.fit(x[(x**2).sum(axis=1) < 4])
    assert (np.abs(family.params_ - [0.5, 0.5, 1, 1]) < 4 * family.standard_errors_).all()


def test_a_function_that_would_change_in_float64_is_refused(rng):
    x, key = rng.normal(size=(50, 2)), jax.random.key(0)
    with pytest.raises(InputError, match="draws from a JAX key"):
        EnergyModel(lambda p, r: -p * jnp.sum((r - jax.random.normal(key, (2,))) ** 2), 1.0).fit(x)
    with pytest.raises(InputError, match=r"float32 constants.*astype"):
        ExponentialFamily(lambda r: jax.lax.mul(r * r, jnp.ones(2, jnp.float32))).fit(x)
    centre = np.asarray(jax.random.normal(key, (2,)))
    model = ExponentialFamily(lambda r: -((r - jax.random.normal(key, (2,), jnp.float32)) ** 2) / 2).fit(x)
    assert_allclose(model.params_, 1 / ((x - centre) ** 2).mean(axis=0), rtol=1e-5)
