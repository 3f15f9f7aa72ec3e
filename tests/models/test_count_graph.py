"""CountGraph, against sums over every count and against tables whose structure is known."""

import json

import numpy as np
import pandas as pd
import pytest
from models import count_truths as truths
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import discrepant as dt
from discrepant import InputError
from discrepant.models import CountGraph
from discrepant.models._base import density_of
from discrepant.models._graphs.counts.margins import CELLS, Cells, Margins


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.5, 3, (400, 1))
    counts = rng.binomial(truths.dependent(rng, 400, 2, 24, -0.8), exposure / 3)
    return pd.DataFrame(np.c_[exposure, counts], columns=["depth", "a", "b"])


@pytest.fixture(scope="module")
def exposed(table):
    return CountGraph(exposure="depth").fit(table)


@pytest.mark.parametrize("rho", [-0.8, 0.8])
def test_two_columns_agree_with_maximum_likelihood(rho):
    rng = np.random.default_rng(0)
    x = CountGraph().fit(truths.dependent(rng, 2000, 2, 2, rho)).sample(2000, rng)
    model = CountGraph().fit(x)
    (edge,) = model.edges_
    assert np.sign(edge.weight) == np.sign(rho) and edge.pvalue < 1e-6
    assert abs(edge.weight - truths.maximum_likelihood(model, x)) < edge.standard_error


def test_log_q_is_the_documented_formula():
    model = CountGraph().fit(truths.dependent(np.random.default_rng(0), 500, 2, 2, 0.8))
    x = truths.every_row(6, 2)
    base, statistics = truths.pair_statistics(model, x)
    design, tilt = np.c_[statistics, np.ones(len(x))], model.log_q(x) - base
    coefficients = np.linalg.lstsq(design, tilt)[0]
    assert_allclose(design @ coefficients, tilt, atol=1e-8)
    assert_allclose(coefficients[0], model.interactions_[0, 1])


@pytest.mark.parametrize(("d", "mean", "top"), [(2, 15, 200), (3, 2, 30)])
def test_likelihood_and_draws_match_enumeration(d, mean, top):
    model = CountGraph().fit(truths.dependent(np.random.default_rng(0), 500, d, mean, 0.9))
    rows = truths.every_row(top, d)
    p = np.exp(model.log_likelihood(rows))
    assert abs(np.log(p.sum())) < 4 * model.log_z_error_ + 1e-3
    draws = model.sample(4000, 0)
    for f in (lambda x: x[:, 0], lambda x: x[:, 1] % 2, lambda x: np.log1p(x[:, 0] * x[:, 1])):
        assert abs(f(draws).mean() - f(rows) @ p / p.sum()) < 4 * f(draws).std() / np.sqrt(len(draws))


@pytest.mark.parametrize("depth", [0.6, 2.9])
def test_likelihood_and_blanks_are_conditional_on_the_exposure(exposed, depth):
    rows = pd.DataFrame(truths.every_row(150, 2), columns=["a", "b"]).assign(depth=depth)
    p = np.exp(exposed.log_likelihood(rows))
    assert abs(np.log(p.sum())) < 0.05
    assert_allclose(p @ rows.a, 24 * np.exp(0.125) * depth / 3, rtol=0.15)
    filled = exposed.impute(pd.DataFrame({"a": [5] * 500, "b": np.nan, "depth": depth}), 0)
    given = p * (rows.a == 5)
    assert (filled[:, 0] == 5).all()
    assert abs(filled[:, 1].mean() - given @ rows.b / given.sum()) < 4 * filled[:, 1].std() / np.sqrt(500)


def test_the_loss_is_each_column_given_the_rest(exposed):
    grid = np.c_[truths.every_row(300, 2), np.full(300**2, 2.0)]
    log_q = density_of(exposed).log_q(grid).reshape(300, 300)
    expected = special.logsumexp(log_q[:, 40]) + special.logsumexp(log_q[0]) - 2 * log_q[0, 40]
    assert_allclose(-exposed.score(pd.DataFrame({"a": [0], "b": [40], "depth": [2.0]})), expected, rtol=1e-6)


def test_derivatives_of_the_loss_match_finite_differences(exposed, table):
    density = density_of(exposed)
    z, theta = density.rows(table), density.theta + 0.05
    loss, steps = density.loss(z), 1e-5 * np.eye(len(theta))
    slopes = [(loss.at(theta + h).losses - loss.at(theta - h).losses).sum() / 2e-5 for h in steps]
    assert_allclose(loss.gradient(loss.at(theta)), slopes, atol=1e-7)
    assert_allclose(loss.row_gradients(loss.at(theta)).mean(axis=0), slopes, atol=1e-7)
    bends = [
        loss.gradient(loss.at(density.theta + h)) - loss.gradient(loss.at(density.theta - h)) for h in steps
    ]
    assert_allclose(density.hessian(z) - np.diag(loss.ridge), np.array(bends) / 2e-5, atol=1e-7)


@pytest.mark.parametrize("mean", [0.01, 3, 1e5, 1e12])
def test_cells_cover_every_count_once(mean):
    rng, design = np.random.default_rng(0), np.ones((500, 1))
    x = np.r_[rng.poisson(mean * rng.gamma(0.3, 1, (498, 1))), [[0], [1]]].astype(float)
    cells = Cells(Margins.of(x, design), design)
    assert cells.starts[0, 0] == 0 and (cells.widths >= 1).all()
    assert_array_equal(cells.codes(x), np.searchsorted(cells.starts[0], x, "right") - 1)
    codes = rng.integers(CELLS, size=x.shape)
    assert_array_equal(cells.codes(cells.counts(codes, rng)), codes)


def test_foreign_margins_give_uniform_pvalues_beside_an_exposure():
    """Weights over their errors are standard normal, even with rows enough to show a small bias."""
    rng, ratios = np.random.default_rng(0), []
    for name in truths.RATES:
        model = CountGraph(exposure=5).fit(truths.exposed(rng, name, 1500), independent=True)
        ratios += [edge.weight / edge.standard_error for edge in model.edges_]
    assert stats.kstest(ratios, "norm").pvalue > 0.01 and np.abs(ratios).max() < 3.8


@pytest.mark.parametrize("penalty", ["ebic", "cv", 0.1])
def test_a_penalty_finds_the_edge_among_large_counts(penalty):
    x = truths.exposed(np.random.default_rng(0), "Means of 300,000", 200, -0.6)[:, 2:]
    first, *others = CountGraph(penalty, exposure=3).fit(x).edges_
    assert first.names == ("1", "2") and first.weight < -0.3 and first.pvalue < 1e-4
    assert penalty == "cv" or not others


def test_counts_that_follow_their_exposure_closely_are_no_copies():
    rng = np.random.default_rng(0)
    exposure = rng.lognormal(0, 1, (200, 1))
    model = CountGraph(exposure=2).fit(np.c_[rng.poisson(1e5 * exposure, (200, 2)), exposure])
    assert model.notes_ == ("Adjusted for '2'.",) and model.edges_[0].pvalue > 0.05


def test_covariates_and_groups_remove_false_edges():
    rng = np.random.default_rng(0)
    site, age = rng.integers(3, size=300), rng.uniform(-2, 2, 300)
    a, b = rng.negative_binomial(5, 1 / (1 + np.exp(site + age**2 / 2)), (2, 300))
    table = pd.DataFrame({"a": a, "b": b, "site": np.array(list("uvw"))[site], "age": age})
    assert CountGraph().fit(table[["a", "b"]]).edges_[0].pvalue < 1e-6
    assert CountGraph().fit(table, given=["site", "age"]).edges_[0].pvalue > 0.05
    copies, subjects = np.tile(truths.dependent(rng, 30, 2, 9, 0), (8, 1)), np.arange(240) % 30
    plain, grouped = CountGraph().fit(copies, independent=True), CountGraph().fit(copies, groups=subjects)
    assert grouped.edges_[0].standard_error > 2 * plain.edges_[0].standard_error


def test_check_passes_its_own_draws_and_rejects_a_curved_relation():
    rng = np.random.default_rng(0)
    own = CountGraph().fit(truths.dependent(rng, 300, 2, 300, 0.6)).sample(200, rng)
    z = rng.standard_normal(200)
    curved = rng.poisson(np.exp(np.c_[5 + z / 2, 3 + z**2 / 2]))
    for x, misfit in ((own, False), (curved, True)):
        result = dt.check(CountGraph().fit(x), x, n_resamples=29, rng=0)
        assert result.reject == misfit
        assert not any("rounded" in note for note in result.notes)


def test_the_command_fits_saves_and_samples(table, exposed, cli, tmp_path):
    data, model = str(tmp_path / "x.csv"), str(tmp_path / "x.model")
    table.to_csv(data, index=False)
    done = cli("fit", data, "--family", "counts", "--exposure", "DEPTH", "-o", model, "--json")
    assert json.loads(done.stdout)["columns"] == ["a", "b"]
    assert_allclose(dt.load(model).log_q(table), exposed.log_q(table))
    assert all(map(str.isdecimal, cli("sample", model, "-n", "3").stdout.splitlines()[1].split(",")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(a=t.a - 1e3), "Negative values.*'a'"),
        (lambda t: t.assign(b=t.b + 0.5), "'b' has the value.*whole numbers"),
        (lambda t: t.assign(b=t.b * 1e20), "'b' has the value.*whole numbers"),
        (lambda t: t.assign(depth=np.log(t.depth)), "exposure 'depth' has the value -.*logarithm"),
        (lambda t: t.assign(depth=t.depth // 1), "exposure 'depth' has the value 0"),
        (lambda t: t.assign(depth=np.where(t.a > 9, "u", "v")), "exposure 'depth' does not hold numbers"),
        (lambda t: t.assign(depth=t.depth.where(t.a > 3)), "'depth'"),
        (lambda t: t.assign(depth=t.a + t.b), "sum of the counts"),
        (lambda t: t.assign(total=t.a + t.b), "'total' follows exactly from 'a', 'b'"),
        (lambda t: t.drop(columns="depth"), "depth"),
    ],
)
def test_bad_counts_and_exposures_are_refused(table, change, message):
    with pytest.raises(InputError, match=message):
        CountGraph(exposure="depth").fit(change(table))


def test_later_rows_and_settings_are_checked_too(table, exposed):
    with pytest.raises(InputError, match="name of a column"):
        CountGraph(exposure=table.depth).fit(table)
    with pytest.raises(InputError, match="above 0"):
        exposed.log_likelihood(table.assign(depth=0.0))
    with pytest.raises(InputError, match="whole numbers"):
        exposed.log_q(table.assign(a=0.5))


def test_rare_counts_that_add_up_by_chance_are_no_total():
    x = np.c_[np.random.default_rng(0).poisson(5, (80, 2)), np.zeros((80, 3))]
    x[0, [2, 4]] = x[1, [3, 4]] = 1
    assert CountGraph(0.1).fit(x).weights_.shape == (5, 5)
