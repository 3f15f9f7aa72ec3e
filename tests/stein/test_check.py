import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from tolerances import assert_uniform

import discrepant as dt
from discrepant import models
from discrepant._arguments import Resampling
from discrepant._engine.workers import Threads
from discrepant._stein import plan
from discrepant._stein.check import resample, stein_evidence
from discrepant.models._base import density_of


def check(model, x, **options):
    return dt.check(model, x, **{"n_resamples": 99, "rng": 0, "n_jobs": 1} | options)


def stein_pvalue(model, x, fitted_to, rng):
    """The Stein test alone, for a model fitted to "these" rows, to "other" rows, or to none."""
    density = density_of(model)
    method = plan.CORRECTED if fitted_to else plan.HELD_OUT
    chosen = plan.CheckPlan(method, density, density.standardise(x), fitted_to == "these", [])
    source = density.sampler(rng) if fitted_to == "other" else None
    return stein_evidence(resample(chosen, source, Resampling(0.05, 99, 0), rng, Threads(1)))[1]


def stein_rejects(*arguments):
    return stein_pvalue(*arguments) <= 0.05


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (models.GaussianGraph(), lambda rng: rng.normal(size=(100, 2))),
        (models.NonNegativeGraph(kind="gamma"), lambda rng: rng.gamma(2, size=(100, 1))),
        (models.TorusGraph(), lambda rng: rng.vonmises(1, 1.5, size=(100, 1))),
    ],
)
def test_the_corrected_test_keeps_its_level(model, draw):
    rng = np.random.default_rng(0)
    samples = [draw(rng) for _ in range(80)]
    assert_uniform([stein_pvalue(model.fit(x), x, "these", rng) for x in samples])


def test_refitting_gives_uniform_pvalues_with_few_rows_a_column():
    pvalues = []
    for seed, x in enumerate(np.random.default_rng(0).normal(size=(30, 40, 8))):
        result = dt.check(models.GaussianGraph().fit(x), x, n_resamples=25, rng=seed, n_jobs=1)
        pvalues.append(result.stein_pvalue)
    assert result.method == "parametric-bootstrap"
    assert np.mean(pvalues) == pytest.approx(0.5, abs=3.5 * (12 * len(pvalues)) ** -0.5)


def test_the_correction_gives_power_on_the_training_rows():
    rng = np.random.default_rng(1)
    fits = [(models.GaussianGraph().fit(x), x) for x in rng.gamma(4, size=(100, 100, 1))]
    corrected, plain = (sum(stein_rejects(*fit, rows, rng) for fit in fits) for rows in ("these", None))
    assert corrected >= max(70, plain + 15)


def test_fresh_rows_allow_for_the_error_of_the_fit():
    rng = np.random.default_rng(2)
    fits = [(models.GaussianGraph().fit(x[:100]), x[100:]) for x in rng.normal(size=(200, 200, 1))]
    assert_uniform([stein_pvalue(*fit, "other", rng) for fit in fits])
    assert sum(stein_rejects(*fit, None, rng) for fit in fits) > 20
    assert check(fits[0][0], fits[0][1] + 1).reject


def test_the_wrong_columns_are_named():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(600, 5)), columns=list("abcde"))
    frame["c"] = rng.exponential(size=600)
    frame["e"] += np.cos(1.5 * frame["a"])
    result = check(models.GaussianGraph().fit(frame), frame[::-1][list("edcba")], n_resamples=499)
    assert (result.reject, result.same_rows, result.question) == (True, True, "family")
    wrong = {column.name: column.summary for column in result.columns if column.reject}
    assert {"c", "e"} <= set(wrong) <= {"a", "c", "e"}
    assert "depends on a" in wrong["e"]
    assert result.pvalue == pytest.approx(min(result.stein_pvalue / 0.8, result.samples_pvalue / 0.2))


def test_the_seed_replays_a_check_of_a_saved_model(tmp_path):
    x = np.random.default_rng(4).vonmises(0, 1, size=(150, 2))
    model = models.TorusGraph().fit(x)
    model.save(tmp_path / "model")
    first = check(model, x, rng=None)
    assert check(dt.load(tmp_path / "model"), x, rng=first.seed, n_jobs=2).to_dict() == first.to_dict()
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["r_hat"] < 1.05


def test_angles_may_be_given_in_another_turn():
    x = np.degrees(np.random.default_rng(5).vonmises(0, 1, size=(600, 1)))
    model = models.TorusGraph(units="degrees").fit(x[:400])
    one, other = check(model, x[400:]), check(model, x[400:] % 360)
    assert (one.stein_pvalue, one.samples_pvalue) == (other.stein_pvalue, other.samples_pvalue)


def test_rounded_training_rows_can_be_declared():
    x = np.random.default_rng(6).normal(size=(100, 2))
    model = models.GaussianGraph().fit(x)
    assert "same_rows=True" in check(model, x.round(4)).notes[0]
    assert check(model, x.round(4), same_rows=True).statistic == pytest.approx(
        check(model, x).statistic, abs=0.02
    )


def test_rounding_is_no_misfit_but_counts_are():
    x = np.abs(np.random.default_rng(13).normal(size=(1000, 2)))
    rounded = np.c_[x[:, 0].round(1), x[:, 1]]
    result = check(models.NonNegativeGraph().fit(rounded), rounded, n_resamples=999)
    assert result.pvalue > 0.01 and "'0' are rounded" in result.notes[0]
    assert check(models.NonNegativeGraph().fit(x.round()), x.round()).reject


def test_a_column_that_has_stuck_is_named():
    x = np.random.default_rng(14).normal(size=(500, 3))
    result = check(models.GaussianGraph().fit(x[:300]), x[300:] * [1, 0, 1])
    assert (result.reject, result.columns[0].name) == (True, "1")


def test_a_penalty_that_removes_a_real_edge_is_rejected():
    x = np.random.default_rng(7).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200)
    result = check(models.GaussianGraph(penalty=0.9).fit(x), x, n_resamples=999)
    assert (result.method, result.n_resamples) == ("parametric-bootstrap", 199)
    assert result.stein_pvalue == 1 / 200
    assert check(models.GaussianGraph(penalty=0.01).fit(x), x).pvalue > 0.01


@pytest.mark.parametrize("penalty", [0, 0.01])
def test_many_rows_are_thinned_with_a_note(monkeypatch, penalty):
    monkeypatch.setattr(plan, "_MOST_ROWS", dict.fromkeys(plan._MOST_ROWS, 100))
    x = np.random.default_rng(8).exponential(size=(1000, 2))
    result = check(models.GaussianGraph(penalty).fit(x), x)
    assert (result.n, result.reject) == (100, True)
    assert "100 of the 1,000 rows" in result.notes[0]


def test_wrong_weights_on_far_modes_pass_the_stein_test_but_not_the_check():
    rng = np.random.default_rng(9)
    x = rng.normal(size=(400, 1)) + np.where(rng.random((400, 1)) < 0.2, -5, 5)
    model = models.EnergyModel(lambda m, row: jnp.logaddexp(*(-((row - m) ** 2) / 2)), np.array([-4.0, 4.0]))
    model.fit(x)
    assert dt.ksd_test(x, model.grad_log_density, rng=0).pvalue > 0.01
    result = check(model, x, n_resamples=499)
    assert result.stein_pvalue > 0.01
    assert (result.reject, result.samples_pvalue) == (True, 1 / 500)


def test_a_model_that_cannot_be_sampled_is_tested_on_half_of_the_rows():
    x = np.random.default_rng(10).normal(size=(120, 2))
    model = models.GaussianGraph(penalty=0.01).fit(x)
    density_of(model).couplings[:] *= -1
    with pytest.warns(dt.DiscrepantWarning, match="does not integrate"):
        result = check(model, x)
    assert (result.method, result.question, result.n, result.samples_pvalue) == (
        "held-out",
        "density",
        60,
        None,
    )
    assert result.pvalue == result.stein_pvalue


def test_a_network_is_tested_on_its_validation_rows():
    x = np.random.default_rng(11).normal(size=(300, 1))
    with pytest.warns(dt.DiscrepantWarning, match="converge"):
        model = models.NeuralEnergy(hidden=(4,), max_steps=1).fit(x)
    chosen = plan.plan(density_of(model), x, True, True, np.random.default_rng(0))
    assert (chosen.method, chosen.density) == ("held-out", density_of(model))
    np.testing.assert_array_equal(
        np.sort(chosen.z, 0), np.sort(density_of(model).standardise(x[density_of(model).held_out(x)]), 0)
    )


X = np.random.default_rng(12).gamma(2, size=(60, 2))


@pytest.mark.parametrize(
    ("model", "x", "options", "words"),
    [
        ("saved.model", X, {}, "discrepant.load"),
        (models.GaussianGraph(), X, {}, "not fitted"),
        (None, X[:5], {}, "at least 20 rows"),
        (None, X[:, :1], {}, "columns"),
        (None, -X, {}, "Negative values"),
        (None, np.where(X > 3, np.nan, X), {}, "row"),
        (None, X, {"same_rows": "yes"}, "same_rows"),
        (None, X, {"n_resamples": 19}, "at least 25 resamples"),
    ],
)
def test_bad_input_is_named(model, x, options, words):
    with pytest.raises(dt.InputError, match=words):
        check(model or models.NonNegativeGraph().fit(X), x, **options)
