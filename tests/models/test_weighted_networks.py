"""Survey weights and counts in fits and in comparisons of networks."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import discrepant as dt
from discrepant._cli import app
from discrepant.models import GaussianGraph, MixedGraph, NonNegativeGraph, PairwiseMRF, TorusGraph

COLUMNS = list("abc")


def poll(seed, n=300, bias=0.6, edge=0.0):
    """The sample favours rows in which a and b agree, and the weights undo that."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3 * n, 3))
    x[:, 2] += edge * x[:, 0]
    chance = (1 + bias * np.tanh(2 * x[:, 0] * x[:, 1])) / 2
    kept = np.flatnonzero(rng.random(3 * n) < chance)[:n]
    return pd.DataFrame(x[kept], columns=COLUMNS).assign(w=1 / chance[kept])


def counted(seed):
    table = poll(seed, 80, edge=0.5)[COLUMNS].assign(n=np.random.default_rng(seed).integers(4, size=80))
    return table, table.loc[table.index.repeat(table.n), COLUMNS].reset_index(drop=True)


def precision(x, weights):
    return np.linalg.inv(np.cov(x.T, aweights=weights, ddof=0))


def jackknife_errors(table, units):
    x, w = table[COLUMNS].to_numpy(), table.w.to_numpy()
    refits = np.array([precision(x, w * (units != unit)) for unit in np.unique(units)])
    rho = -refits[:, 0, 1:] / np.sqrt(refits[:, :1, 0] * refits[:, [1, 2], [1, 2]])
    return (np.std(values, axis=0) * np.sqrt(len(refits) - 1) for values in (refits, rho))


@pytest.mark.parametrize("grouped", [False, True])
def test_estimates_and_errors_match_weighted_refits(grouped):
    table = poll(0, edge=0.7)
    units = np.arange(300) // (10 if grouped else 1)
    model = GaussianGraph().fit(table, weights="w", groups=units if grouped else None)
    np.testing.assert_allclose(model.precision_, precision(table[COLUMNS].to_numpy(), table.w))
    np.testing.assert_allclose(model.location_, np.average(table[COLUMNS], axis=0, weights=table.w))
    of_precision, of_rho = jackknife_errors(table, units)
    np.testing.assert_allclose(model.standard_errors_, of_precision, rtol=0.03)
    errors = {edge.names: edge.standard_error for edge in model.edges_}
    assert errors["a", "c"] == pytest.approx(of_rho[1], rel=0.04)
    # The error of an edge that may be absent grows to agree with its test.
    assert 0.97 < errors["a", "b"] / of_rho[0] < 1.3
    assert model.summary().effective_rows == pytest.approx(table.w.sum() ** 2 / (table.w**2).sum())


@pytest.mark.parametrize("settings", [{}, {"transform": "rank"}, {"penalty": "ebic"}, {"penalty": "cv"}])
def test_weights_remove_the_edge_that_the_sampling_made(settings):
    def edges(model):
        return {edge.names for edge in model.edges_ if edge.pvalue < 0.01}

    table = poll(1, 1500, edge=0.5)
    assert edges(GaussianGraph(**settings).fit(table[COLUMNS])) >= {("a", "b"), ("a", "c")}
    assert edges(GaussianGraph(**settings).fit(table, weights="w")) == {("a", "c")}


@pytest.mark.parametrize("family", [NonNegativeGraph, PairwiseMRF, TorusGraph])
def test_whole_weights_give_the_estimate_of_the_repeated_rows(family):
    table, repeated = (rows.abs() for rows in counted(2))
    weighted, plain = family().fit(table, weights="n"), family().fit(repeated, independent=True)
    np.testing.assert_allclose(weighted.interactions_, plain.interactions_, atol=1e-7)


@pytest.mark.parametrize("grouped", [False, True])
def test_errors_of_another_family_follow_the_spread_of_weighted_estimates(grouped):
    groups = np.arange(600) // 30 if grouped else None
    tables = [poll(seed, 600).assign(w=lambda rows: rows.w**2) for seed in range(12)]
    fits = [TorusGraph().fit(table, weights="w", groups=groups) for table in tables]
    spread = np.var([fit.interactions_ for fit in fits], axis=0, ddof=1).mean()
    # Twelve coefficients in twelve fits fix the variance to about 12%.
    assert np.mean([fit.standard_errors_**2 for fit in fits]) == pytest.approx(spread, rel=0.35)


def test_ranks_follow_the_weighted_distribution():
    table, repeated = counted(2)
    weighted = GaussianGraph(transform="rank").fit(table, weights="n")
    plain = GaussianGraph(transform="rank").fit(repeated, independent=True)
    np.testing.assert_allclose(weighted.strength_, plain.strength_, atol=0.01)


def test_scale_zeros_and_equal_weights_change_nothing():
    table = poll(3)
    x, w = table[COLUMNS].to_numpy(), table.w.to_numpy()
    padded = GaussianGraph().fit(np.r_[x, 50 + x[:9]], weights=np.r_[1e200 * w, np.zeros(9)])
    np.testing.assert_allclose(padded.standard_errors_, GaussianGraph().fit(x, weights=w).standard_errors_)
    assert GaussianGraph().fit(x, weights=np.full(300, 7)).edges_ == GaussianGraph().fit(x).edges_


@pytest.mark.parametrize("model", [GaussianGraph("cv", transform="rank"), TorusGraph(), MixedGraph()])
def test_counts_give_the_fit_of_the_repeated_rows(model):
    table, repeated = counted(4)
    assert model.fit(table, counts="n").edges_ == model.fit(repeated, independent=True).edges_


def test_later_steps_repeat_counted_rows():
    (table, repeated), (other, other_repeated) = counted(5), counted(6)
    model, plain = GaussianGraph().fit(table, counts="n"), GaussianGraph().fit(repeated, independent=True)
    assert model.score(table) == plain.score(repeated)
    np.testing.assert_allclose(model.path(table, [0.1]), plain.path(repeated, [0.1]))
    result = dt.check(model, table, n_resamples=39, rng=0, n_jobs=1)
    assert result.same_rows and result.n == len(repeated)
    expected = dt.compare_networks(repeated, other_repeated, independent=True, rng=0)
    assert dt.compare_networks(table, other, counts="n", rng=0).edges == expected.edges


def test_networks_are_compared_as_populations():
    x, y = poll(7, 800), poll(8, 800, bias=-0.6)
    assert dt.compare_networks(x, y, ignore="w", rng=0).reject
    assert not dt.compare_networks(x, y, weights="w", rng=0).reject
    result = dt.compare_networks(x, poll(9, 800, bias=0, edge=0.5)[COLUMNS], weights="w", rng=0)
    assert [edge.names for edge in result.edges if edge.reject] == [("a", "c")]
    assert result.effective_rows[1] == pytest.approx(800) and "sign flips" in str(result)


def test_what_cannot_use_weights_refuses_them():
    table = poll(10)
    model = GaussianGraph(0.1).fit(table, weights="w")
    np.testing.assert_allclose(model.path(table, [0.1])[0], model.precision_)
    steps = [
        lambda: dt.check(model, table),
        lambda: model.score(table),
        lambda: model.stability(table),
        lambda: model.path(table, [0.1], given="c"),
        lambda: GaussianGraph().fit(table[COLUMNS], weights=table.w).path(table[COLUMNS], [0.1]),
        lambda: GaussianGraph(incomplete="model").fit(table, weights="w"),
        lambda: GaussianGraph().fit(table, weights="w", given="c"),
        lambda: GaussianGraph().fit(table, weights=-table.w),
        lambda: MixedGraph().fit(table, weights="w"),
        lambda: PairwiseMRF().fit(table, counts="w"),
        lambda: dt.compare_networks(table, table, model=MixedGraph(), weights="w"),
    ]
    for step in steps:
        with pytest.raises(dt.InputError, match="weight"):
            step()


def test_the_command_saves_a_weighted_model_whole(tmp_path):
    table, data, saved = poll(11), str(tmp_path / "poll.csv"), str(tmp_path / "poll.model")
    table.to_csv(data, index=False)
    result = CliRunner().invoke(app, ["fit", data, "--weights", "w", "-o", saved])
    assert result.exit_code == 0 and "3 columns" in result.output and "are worth" in result.output
    opened, model = dt.load(saved), GaussianGraph().fit(table, weights="w")
    np.testing.assert_allclose(opened.standard_errors_, model.standard_errors_)
    np.testing.assert_allclose(opened.log_q(table), model.log_q(table[COLUMNS]))
    assert opened.summary().effective_rows == pytest.approx(model.summary().effective_rows)
    refused = CliRunner().invoke(app, ["check", saved, data])
    assert refused.exit_code == 2 and "survey weights" in refused.output
