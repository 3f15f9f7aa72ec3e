from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from tolerances import assert_rate, assert_uniform

from discrepant._engine.workers import Threads
from discrepant._tasks.impact.estimator import Estimator, Forecast, Observed
from discrepant._tasks.impact.fits import Reweighting
from discrepant._tasks.impact.metrics import Problem
from discrepant._tasks.impact.relation import Arrivals
from discrepant._tasks.impact.rows import Rows

TWO, THREE = Problem(("a", "b"), (1,), True), Problem(("a", "b", "c"), (0, 1, 2), True)


def by_scikit_learn(metric, rows):
    y, guess, n_classes = rows.target, rows.prediction, rows.score.shape[1]
    weighted = {"sample_weight": rows.weight}
    averaged = weighted | {"average": "binary" if n_classes == 2 else "macro"}
    return {
        "auc": lambda: metrics.roc_auc_score(y, rows.outputs.squeeze(), multi_class="ovr", **weighted),
        "accuracy": lambda: metrics.accuracy_score(y, guess, **weighted),
        "precision": lambda: metrics.precision_score(y, guess, **averaged),
        "recall": lambda: metrics.recall_score(y, guess, **averaged),
        "log_loss": lambda: metrics.log_loss(y, rows.score, **weighted),
        "mae": lambda: metrics.mean_absolute_error(y, guess, **weighted),
        "rmse": lambda: metrics.root_mean_squared_error(y, guess, **weighted),
    }[metric]()


@pytest.mark.parametrize("problem", [TWO, THREE, Problem()], ids=["two", "three", "regression"])
def test_weighted_metrics_match_scikit_learn_and_their_gradients_match_differences(problem):
    rng, n, n_classes = np.random.default_rng(0), 60, len(problem.classes)
    tied = softmax(rng.normal(size=(9, n_classes or 1)), axis=1)[rng.integers(9, size=n), :n_classes]
    guess, target = rng.integers(n_classes or 9, size=(2, n)) * 1.0
    rows = Rows(np.empty((n, 0)), tied, guess, target, rng.exponential(size=n), np.arange(n))
    mass = rows.shares[:, None] * problem.outcomes(rows)
    step = 1e-8 * rng.normal(size=mass.shape)
    for metric in problem.metrics:
        value, gradient = problem.measure(metric, mass, rows)
        assert value == pytest.approx(by_scikit_learn(metric, rows))
        moved = problem.measure(metric, mass + step, rows).value - value
        assert moved == pytest.approx((gradient * step).sum(), rel=1e-3)


def true_chance(x):
    return expit(2 * x[:, 0] * np.where(x[:, 1] > 0.5, -0.2, 1))


def draw(rng, n, shift=0.0):
    """A model that is right unless the second input is high, and cannot know it."""
    x = rng.normal([0, shift], 1, (n, 2))
    score, target = expit(2 * x[:, 0]), rng.random(n) < true_chance(x)
    return Rows(x, np.c_[1 - score, score], (score > 0.5) * 1.0, target * 1.0, np.ones(n), np.arange(n))


def forecast_without_trees(reference, batch, ratio):
    """A wrong outcome model, the scores themselves, beside the true ratio of the densities."""
    estimator = Estimator(TWO, reference, np.zeros(3, bool), None, reference.score)
    weights = Reweighting(ratio / ratio.sum(), np.zeros(len(batch), bool), np.zeros(len(batch)))
    return Forecast(estimator, batch, weights, batch.score, reference.score)


def test_the_reweighting_mends_a_wrong_outcome_model_and_the_intervals_cover():
    rng, missed = np.random.default_rng(1), []
    for _ in range(200):
        reference, batch = draw(rng, 600), draw(rng, 300, 0.6)
        forecast = forecast_without_trees(reference, batch, np.exp(0.6 * reference.inputs[:, 1]))
        estimate = forecast.estimate("auc")
        missed.append(not estimate.low <= Observed.of(TWO, "auc", batch).value <= estimate.high)
    assert_rate(sum(missed), len(missed), at_most=True)
    assert any(missed)


@pytest.mark.parametrize("sooner", [1, 3])
def test_outcomes_that_come_sooner_for_one_class_raise_no_false_alarm(sooner):
    rng, pvalues = np.random.default_rng(2), []
    for _ in range(120):
        reference, batch = draw(rng, 800), draw(rng, 600)
        batch = batch.take(rng.random(600) < np.where(batch.target, 1, 1 / sooner))
        forecast = forecast_without_trees(reference, batch, 1 + (sooner - 1) * true_chance(reference.inputs))
        pvalues.append(Arrivals.of(forecast, complete=sooner == 1).pvalue("accuracy"))
    assert_uniform(pvalues, at_most=True)
    assert min(pvalues) < 0.1


@pytest.mark.parametrize("n_odd", [1, 20])
def test_one_odd_outcome_is_no_change_where_the_reference_had_no_luck(n_odd):
    rng = np.random.default_rng(4)
    reference, batch = (
        replace(r, target=(r.inputs[:, 1] > 0) * 1.0) for r in (draw(rng, 500), draw(rng, 500))
    )
    known = (np.eye(2)[rows.target.astype(int)] for rows in (batch, reference))
    forecast = replace(
        forecast_without_trees(reference, batch, np.ones(500)), on_batch=next(known), on_reference=next(known)
    )
    batch.target[np.flatnonzero(batch.target)[:n_odd]] = 0
    assert (Arrivals.of(forecast, complete=True).rates_pvalue < 0.05) == (n_odd > 1)


def test_both_fits_take_weights():
    """Weights turn two samples of one source into a reference and a batch on either side of it."""
    rng = np.random.default_rng(3)
    reference, batch = draw(rng, 3000), draw(rng, 3000)
    reference = replace(reference, weight=np.exp(-0.3 * reference.inputs[:, 1]))
    batch = replace(batch, weight=np.exp(0.7 * batch.inputs[:, 1]))
    estimator = Estimator.fit(TWO, reference, np.zeros(2, bool), rng, Threads(1))
    forecast = estimator.forecast(batch, rng, Threads(1))
    assert forecast.weights.carried @ reference.inputs[:, 1] == pytest.approx(0.7, abs=0.2)
    estimate = forecast.estimate("auc")
    assert estimate.low < by_scikit_learn("auc", draw(rng, 20_000, 0.7)) < estimate.high
    assert estimate.high < by_scikit_learn("auc", replace(batch, weight=np.ones(3000))) - 0.03
