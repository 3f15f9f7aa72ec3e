"""`check` on fits to dependent, ranked, incomplete and adjusted rows, and on the other sets."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from tolerances import assert_uniform

import discrepant as dt
from discrepant import models
from discrepant._stein.latent import rank_bounds
from discrepant._stein.moments import Waves, operator_of
from discrepant.models._base import density_of
from discrepant.models._hidden.draws import draw_unseen

CHAIN = 0.6 ** np.abs(np.subtract.outer(np.arange(3), np.arange(3)))


def check(model, x, **options):
    return dt.check(model, x, **{"n_resamples": 99, "rng": 0, "n_jobs": 1} | options)


def normal(rng, n):
    return rng.multivariate_normal(np.zeros(3), CHAIN, n)


def mixed(rng, n):
    level = rng.choice(3, n, p=[0.3, 0.3, 0.4])
    flag = rng.random(n) < np.array([0.3, 0.5, 0.7])[level]
    return pd.DataFrame({"x": rng.normal(size=n) + flag, "flag": flag, "level": np.array(list("abc"))[level]})


def subjects(rng):
    subject = np.repeat(np.arange(60), rng.integers(3, 20, 60))
    frame = pd.DataFrame(normal(rng, 60)[subject] + 0.3 * normal(rng, len(subject)), columns=list("abc"))
    return frame.assign(subject=subject)


def series(rng):
    return lfilter([0.6], [1, -0.8], normal(rng, 900), axis=0)[100:]


def selective_blanks(rng):
    x = normal(rng, 200)
    x[(x[:, 0] > 0) & (rng.random(200) < 0.7), 1] = np.nan
    return x


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize(
    ("model", "draw", "options"),
    [
        (models.GaussianGraph(), subjects, {"groups": "subject"}),
        (models.GaussianGraph(), series, {"ordered": True}),
        (models.GaussianGraph(incomplete="model"), selective_blanks, {}),
        (models.GaussianGraph(transform="rank"), lambda rng: np.digitize(normal(rng, 100), [0, 1]), {}),
        (models.GaussianGraph(0.45), lambda rng: normal(rng, 300), {}),
        (models.MixedGraph(), lambda rng: mixed(rng, 100), {}),
    ],
    ids=["groups", "ordered", "blanks", "ratings", "penalty", "mixed"],
)
def test_rows_from_the_model_are_not_rejected(model, draw, options):
    rng, pvalues = np.random.default_rng(0), []
    for seed in range(12):
        x = draw(rng)
        pvalues.append(check(model.fit(x, **options), x, n_resamples=9, alpha=0.2, rng=seed).stein_pvalue)
    assert_uniform(pvalues, at_most=True)


def test_misfits_are_still_found_in_such_fits():
    rng = np.random.default_rng(1)
    x = normal(rng, 600)
    x[:, 2] = np.abs(x[:, 0]) + 0.5 * rng.normal(size=600)
    ratings, holed = np.digitize(x, [-1, 0, 0.7, 1.4]), np.where(rng.random(x.shape) < 0.2, np.nan, x)
    ranked = check(models.GaussianGraph(transform="rank").fit(ratings), ratings)
    assert (ranked.reject, ranked.question) == (True, "copula")
    assert check(models.GaussianGraph(incomplete="model").fit(holed), holed).reject
    assert check(models.GaussianGraph(incomplete="drop").fit(holed), holed).reject
    groups = np.arange(1200) // 2
    doubled = check(models.GaussianGraph().fit(x[groups], groups=groups), x[groups], groups=groups)
    assert (doubled.reject, doubled.n) == (True, 600)


def test_drawing_within_ranks_recovers_the_correlation_that_ties_hide():
    x = (normal(np.random.default_rng(2), 4000) > 0).astype(float)
    density = density_of(models.GaussianGraph(transform="rank").fit(x))
    _, latent = draw_unseen(density, rank_bounds(x), None, True, np.random.default_rng(3))
    np.testing.assert_array_equal(latent > [np.min(latent[x[:, j] == 1, j]) - 1e-12 for j in range(3)], x)
    assert np.corrcoef(x.T)[0, 1] < 0.45
    np.testing.assert_allclose(np.corrcoef(latent.T), CHAIN, atol=0.07)


def test_covariates_are_allowed_for():
    rng = np.random.default_rng(4)
    frame = mixed(rng, 400).assign(y=rng.normal(size=400), age=rng.exponential(size=400))
    frame["x"] += 3 * frame["age"]
    numbers = frame.drop(columns="level")
    assert check(models.GaussianGraph().fit(numbers, given=["age", "flag"]), numbers).pvalue > 0.02
    assert check(models.GaussianGraph().fit(numbers, given="flag"), numbers).reject
    result = check(models.MixedGraph().fit(frame, given="age"), frame, n_resamples=25)
    assert not result.reject and len(result.columns) == 4


def test_what_cannot_be_checked_says_so():
    x = subjects(np.random.default_rng(5))
    labels = x.pop("subject")
    model = models.GaussianGraph().fit(x, groups=labels)
    with pytest.raises(dt.InputError, match="groups="):
        check(model, x)
    with pytest.raises(dt.InputError, match=r"cannot be checked.*leaves 10"):
        check(model, x, groups=labels % 10)


def test_a_test_of_the_estimate_says_that_it_is_one():
    x = normal(np.random.default_rng(6), 1200)
    model = models.GaussianGraph(0.4).fit(x[:600])
    own, fresh = check(model, x[:600]), check(model, x[600:], same_rows=False)
    assert (own.question, own.reject, fresh.question, fresh.reject) == ("family", False, "density", True)
    assert "The fitted density itself differs" in str(fresh) and "does not fit" not in str(fresh)


def _directions(rng, n):
    """Von Mises and Fisher's distribution about the third axis, with concentration 3."""
    height = 1 + np.log(np.exp(-6) + rng.random(n) * (1 - np.exp(-6))) / 3
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.c_[np.sqrt(1 - height**2)[:, None] * np.c_[np.cos(angle), np.sin(angle)], height]


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (models.SimplexGraph(), lambda rng, n: rng.dirichlet([0.7, 2, 3], n)),
        (models.MixedGraph(), mixed),
        (models.ExponentialFamily(lambda row: jnp.asarray(row), support="sphere"), _directions),
    ],
    ids=["simplex", "mixed", "sphere"],
)
def test_the_moments_have_mean_zero_under_the_truth_only(model, draw):
    rng = np.random.default_rng(7)
    density = density_of(model.fit(draw(rng, 40_000)))

    def largest_t(z):
        operator = operator_of(density, z)
        waves = Waves.draw(density, operator, np.random.default_rng(0))
        sums = np.array([waves.sums(operator, slice(start, start + 40)) for start in range(0, 4000, 40)])
        own = waves.discrete[waves.columns, None] & waves.involves[waves.columns]
        return (np.abs(sums.mean(axis=0)) / sums.std(axis=0) * 10)[~own].max()

    z = density.standardise(density.rows(draw(rng, 4000)))
    assert largest_t(z) < 4
    assert largest_t(density.domain.fold(z * [1.5, 1, 1])) > 8


def test_a_three_way_interaction_is_no_ising_model(cli, tmp_path):
    rng = np.random.default_rng(8)
    frame = pd.DataFrame(rng.random((500, 4)) < 0.5, columns=list("abcd"))
    frame["c"] = np.where(frame["a"] ^ frame["b"] ^ (rng.random(500) < 0.3), "yes", "no")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    models.MixedGraph().fit(tmp_path / "rows.csv").save(tmp_path / "model")
    words = "--json", "--seed", 0, "--resamples", 99
    found = json.loads(cli("check", tmp_path / "model", tmp_path / "rows.csv", *words).stdout)
    assert found["same_rows"] and {c["name"] for c in found["columns"] if c["reject"]} == set("abc")


def test_zeros_are_no_misfit_on_the_simplex_but_two_clusters_are():
    rng = np.random.default_rng(9)
    shares = rng.dirichlet([0.4, 2, 3], 300).round(3)
    assert (shares == 0).any() and check(models.SimplexGraph().fit(shares), shares).pvalue > 0.02
    clusters = np.vstack([rng.dirichlet(alpha, 100) for alpha in ([20, 3, 3], [3, 20, 3], [9, 9, 30])])
    clusters = rng.permutation(clusters)
    assert check(models.SimplexGraph().fit(clusters), clusters).reject


def test_the_command_follows_a_fits_groups(cli, tmp_path):
    subjects(np.random.default_rng(10)).to_csv(tmp_path / "rows.csv", index=False)
    cli("fit", tmp_path / "rows.csv", "--groups", "subject", "-o", tmp_path / "model")
    found = json.loads(cli("check", tmp_path / "model", tmp_path / "rows.csv", "--json").stdout)
    assert (found["n"], found["same_rows"]) == (60, True)


def test_a_model_whose_refits_fail_gets_no_pvalue(monkeypatch):
    def refuse(density, x):
        raise dt.InputError("no fit")

    x = np.random.default_rng(11).exponential(size=(300, 2))
    model = models.GaussianGraph("ebic").fit(np.log(x))
    monkeypatch.setattr(type(density_of(model)), "refit", refuse)
    with pytest.raises(dt.InputError, match="seldom be fitted to its own draws"):
        check(model, x[:200] - 1)


def test_draws_that_lack_a_rare_category_are_drawn_again():
    frame = mixed(np.random.default_rng(12), 100)
    frame.loc[:1, "level"] = ["rare", "rarer"]
    result = check(models.MixedGraph().fit(frame), frame, n_resamples=9, alpha=0.2)
    assert result.method == "parametric-bootstrap"
