"""Reasons not to trust the change in a metric. Each function returns one sentence, or none."""

from collections.abc import Sequence

import numpy as np

from ..._report.text import count, quoted
from .assessment import Assessment
from .causes import Step
from .estimator import Forecast
from .metrics import METRICS
from .variance import Variance, design_effect

_OUTPUTS_MOVED = 0.08  # in total variation, beyond what the inputs account for
_TOO_MODEST = 0.02  # by which the share of right classes exceeds the scores' own claim


def trained_on_reference(forecast: Forecast, steps: Sequence[Step]) -> list[str]:
    """On its training rows a model is right more often than it claims, and surer than on like rows later."""
    estimator, batch = forecast.estimator, forecast.batch
    reference, n_inputs = estimator.reference, batch.inputs.shape[1]
    moved = max((step.distance for step in steps if step.feature >= n_inputs), default=0)
    if not (estimator.problem.scored and n_inputs and moved > _OUTPUTS_MOVED):
        return []
    claimed, now_claimed = (rows.shares @ rows.score.max(axis=1) for rows in (reference, batch))
    right = reference.shares @ (reference.score.argmax(axis=1) == reference.target)
    if now_claimed >= claimed or right - claimed < _TOO_MODEST:
        return []
    return [
        "The model seems to have been trained on the reference: it does better there than its scores claim, "
        "and is less sure of like current rows. Give a reference that it has not seen."
    ]


def early_outcomes(assessment: Assessment, alpha: float) -> list[str]:
    """The outcomes that have come speak against the estimate."""
    return _contrary_outcomes(assessment, alpha) or _early_classes(assessment, alpha)


def _early_classes(assessment: Assessment, alpha: float) -> list[str]:
    """Of the metrics, only the AUC hardly depends on the classes' rates, which early outcomes leave open."""
    if assessment.main == "auc" or not any(note.kind == "unsettled" for note in assessment.notes(alpha)):
        return []
    return [
        "The early outcomes hold other shares of the classes than expected, and the estimate rests on those."
    ]


def _contrary_outcomes(assessment: Assessment, alpha: float) -> list[str]:
    """Early outcomes are worse than the estimate, and neither their rows nor their classes account for it.

    The test of the relation takes the inputs and the classes' shares as given. So it is blind where nearly
    all outcomes are of one class, and it is not made where they are few.
    """
    forecast, known, name = assessment.forecast, assessment.known, assessment.main
    is_settled = assessment.arrivals and not assessment.notes(alpha)
    if forecast is None or not len(known) or assessment.basis == "observed" or is_settled:
        return []
    main, kind = assessment.metric(name), METRICS[name]
    if main.estimate is None or main.reference is None or main.change is None:
        return []
    problem, reference, batch = forecast.estimator.problem, forecast.estimator.reference, forecast.batch
    _, on_batch, on_reference = forecast.measure(name)
    misses = (on_reference * forecast.residuals).sum(axis=1)
    error = Variance.of(forecast.weights.carried * misses, reference.cluster)

    def is_worse(terms: np.ndarray, cluster: np.ndarray, level: float) -> bool:
        # The terms are not centred, so that a few outcomes that agree cannot seem certain.
        luck = Variance.of(terms, np.arange(len(terms)))
        variance = error + luck * design_effect(misses, reference.cluster, cluster)
        return kind.drop(terms.sum()) > 0 and variance.pvalue(terms.sum()) / 2 <= level

    # Outcomes may come sooner for hard rows, so they are first set against what their own rows foretold.
    gradient, outcomes = on_batch[batch.has_outcome], problem.outcomes(known)
    surprises = known.shares * (gradient * (outcomes - forecast.on_batch[batch.has_outcome])).sum(axis=1)
    if not is_worse(surprises, known.cluster, alpha):
        return []

    # They may also come sooner for one class, so each class's outcomes then stand in for all of that class.
    mass = forecast.mass
    totals, foretold = mass.sum(axis=0), (mass * np.r_[on_batch, on_reference]).sum(axis=0)
    effects = (gradient * outcomes).sum(axis=1)
    correction = main.reference + main.change - main.estimate  # what the outcomes have added already
    classes = known.target.astype(np.int64) if problem.classes else np.zeros(len(known), np.int64)
    present = np.unique(classes)
    for k in present:
        rows = classes == k
        shares = batch.shares[batch.has_outcome][rows]
        expected = foretold[k] if problem.classes else foretold.sum()
        terms = shares / shares.sum() * (max(totals[k], shares.sum()) * effects[rows] - expected - correction)
        if is_worse(terms, known.cluster[rows], alpha / 5 / len(present)):
            of_class = f" of class {quoted(problem.classes[k])}" if problem.classes else ""
            return [
                f"The {count(int(rows.sum()), 'outcome')}{of_class} so far contradict the estimate. "
                f"Unless the model's errors are reported sooner, the {kind.label} is worse than estimated."
            ]
    return []
