"""Reasons not to trust the change in a metric. Each function returns one sentence, or none."""

from collections.abc import Sequence

from .assessment import Assessment
from .causes import Step
from .estimator import Forecast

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


def early_classes(assessment: Assessment, alpha: float) -> list[str]:
    """Of the metrics, only the AUC hardly depends on the classes' rates, which early outcomes leave open."""
    if assessment.main == "auc" or not any(note.kind == "unsettled" for note in assessment.notes(alpha)):
        return []
    return [
        "The early outcomes hold other shares of the classes than expected, and the estimate rests on those."
    ]
