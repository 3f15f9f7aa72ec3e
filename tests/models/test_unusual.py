import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import discrepant as dt
from discrepant import models
from discrepant.models._base import density_of
from discrepant.models._tails import Tails


def linked(rng, n):
    x = rng.normal(size=(n, 3))
    x[:, 1] = x[:, 0] + 0.2 * x[:, 1]
    return pd.DataFrame(x, columns=["=a", "b", "c"])


@pytest.mark.parametrize(
    "draw", [linked, lambda rng, n: rng.lognormal(size=(n, 3))], ids=["right", "wrong model"]
)
def test_tail_probabilities_are_uniform_on_new_rows(draw):
    rng = np.random.default_rng(0)
    pvalues = dt.unusual_rows(models.GaussianGraph().fit(draw(rng, 5000)), draw(rng, 5000), rng=0).pvalues
    assert stats.kstest(pvalues, "uniform").statistic < 0.035
    assert np.mean(pvalues <= 0.01) == pytest.approx(0.01, abs=0.005)


def test_a_fit_to_few_rows_does_not_find_new_ones_unusual():
    rng = np.random.default_rng(0)
    fits = [models.GaussianGraph().fit(rng.normal(size=(200, 20))) for _ in range(5)]
    pvalues = np.array(
        [dt.unusual_rows(f, rng.normal(size=(1000, 20)), alpha=1e-9, rng=0).pvalues for f in fits]
    )
    assert np.mean(pvalues <= 0.1) == pytest.approx(0.1, abs=0.035)


def test_the_columns_at_fault_are_named_and_blanks_are_not():
    model = models.GaussianGraph().fit(linked(np.random.default_rng(0), 2000))
    x = [[0, 0, 0], [0, 2, 0], [0, 0, 7], [np.nan, 0, 7], [np.nan, 1, 0], [0, 2, 7], [0, 0, 1e300]]
    rows = {row.row: row.columns for row in dt.unusual_rows(model, x, rng=0).rows}
    assert rows == {1: ("b",), 2: ("c",), 3: ("c",), 5: ("b", "c"), 6: ("c",)}


def test_ranks_do_not_hide_a_value_far_beyond_the_training_range():
    model = models.GaussianGraph(transform="rank").fit(np.random.default_rng(0).lognormal(size=(300, 10)))
    (row,) = dt.unusual_rows(model, [[1.0] * 10, [1e4] + [1.0] * 9], rng=0).rows
    assert (row.row, row.columns) == (1, ("0",))


def test_impossible_values_have_probability_zero():
    rng = np.random.default_rng(0)
    gamma = models.NonNegativeGraph(kind="gamma").fit(rng.gamma(3, size=(3000, 2)))
    result = dt.unusual_rows(gamma, [[-1, 3], [3, 0], [3, np.inf], [3, 3]], rng=0)
    assert [(row.pvalue, row.columns) for row in result.rows] == [(0, ("0",)), (0, ("1",)), (0, ("1",))]


@pytest.mark.parametrize("family", [models.GaussianGraph, models.MixedGraph])
def test_rows_are_judged_given_their_covariates(family):
    rng = np.random.default_rng(0)
    site = rng.choice(["low", "high"], 2000, p=[0.9, 0.1])
    x = {"site": site, "size": rng.normal(size=2000) + 8 * (site == "high"), "wet": rng.normal(size=2000)}
    new = {"site": ["high", "low", "new", None], "size": [8, 8, 0, 0], "wet": [0, 0, 0, 0]}
    with pytest.warns(dt.DiscrepantWarning, match="2 rows with a blank, new or impossible covariate"):
        result = dt.unusual_rows(family().fit(x, given="site"), new, rng=0)
    assert result.pvalues[0] > 0.5 and np.isnan(result.pvalues[2:]).all() and result.n_scored == 2
    assert [(row.row, row.columns) for row in result.rows] == [(1, ("size",))]


def test_counts_at_a_large_exposure_are_not_unusual_for_that():
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 1, (2000, 1))
    x = np.hstack([rng.negative_binomial(5, 5 / (5 + 20 * size), (2000, 2)), size])
    pvalues = dt.unusual_rows(models.CountGraph(exposure=2).fit(x[:1400]), x[1400:], rng=0).pvalues
    assert abs(stats.spearmanr(pvalues, size[1400:, 0]).statistic) < 0.12
    assert stats.kstest(pvalues, "uniform").statistic < 0.08


def test_a_model_without_tails_uses_its_draws_and_says_so():
    rng = np.random.default_rng(0)
    model = models.GaussianGraph().fit(linked(rng, 500))
    model._fitted = replace(density_of(model), tails=None)
    with pytest.warns(dt.DiscrepantWarning, match="only if it is right"):
        pvalues = dt.unusual_rows(model, model.sample(2000, rng=1), rng=0).pvalues
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_tails_hold_no_single_row_and_count_ties():
    surprises = np.random.default_rng(0).exponential(size=203)
    assert not np.isin(Tails.of(surprises).knots, surprises).any()
    tied = Tails.of(np.repeat([0.1, 1.1, 2.1], [700, 200, 100]))
    assert tied.probability(np.array([0.1, 1.1, 2.1])) == pytest.approx([1, 0.3, 0.1], abs=0.01)


def test_the_command_writes_every_row_with_inert_text(cli, tmp_path):
    rng = np.random.default_rng(0)
    x = linked(rng, 500).assign(kind=rng.choice(["u", "v"], 500))
    models.MixedGraph().fit(x).save(tmp_path / "model")
    new = pd.DataFrame({"=a": [0, 5, 0], "b": 0.0, "c": [None, 0, 0], "kind": ["u", "v", "w"]})
    new.to_csv(tmp_path / "new.csv", index=False)
    done = cli("unusual", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--seed", 0)
    assert done.exit_code == 0 and "2 of 3 rows are unusual" in done.stdout and "draws" not in done.stdout
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["columns"] for row in rows] == ["", "'=a", "kind"]
    assert cli("unusual", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "new.csv").exit_code == 2


def test_an_impossible_count_or_exposure_spoils_only_its_own_row():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(1, 3, (2500, 1))
    model = models.CountGraph(exposure=2).fit(np.c_[rng.poisson(5 * exposure, (2500, 2)), exposure])
    with pytest.warns(dt.DiscrepantWarning, match="impossible covariate"):
        pvalues = dt.unusual_rows(model, [[9, 11, 2], [9, 1e18, 2], [9, 11, 0]], rng=0).pvalues
    assert pvalues[0] > 0.5 and pvalues[1] == 0 and np.isnan(pvalues[2])
