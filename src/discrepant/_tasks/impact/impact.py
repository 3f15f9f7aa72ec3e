"""`impact`: whether a model is worse on the current rows, before their outcomes have come."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._arguments import MOST_RESAMPLES, Resampling, Seed, one_of
from ..._engine.hardware import hardware
from ..._notes import Note, warn_of_doubts
from ..._pipeline.run import Run
from ..._table.roles import Roles
from .assessment import Assessment
from .causes import Step, column_impacts, matching_steps, weak_segments
from .doubts import early_outcomes, trained_on_reference
from .estimator import Estimator
from .loosening import loosened_output
from .metrics import METRICS, UndefinedError
from .outputs import ModelRoles
from .results import ColumnImpact, ImpactResult, WeakSegment
from .tables import Tables, open_tables


def impact(
    reference: Any,
    current: Any,
    *,
    target: str | int,
    score: Any = None,
    prediction: str | int | None = None,
    positive: Any = None,
    threshold: float | None = None,
    task: str | None = None,
    metric: str | None = None,
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    independent: bool = False,
    weights: Any = None,
    counts: Any = None,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> ImpactResult:
    """Estimate how well a model does on rows whose outcomes have not come, and say what changed that.

    The model itself is not needed. Every column that is not named here is taken as one of its inputs.

    Args:
        reference: A table, as for `compare`, with the inputs, the model's output and the outcome. The model
            must not have been trained on its rows.
        current: A table with the inputs and the output. Its outcomes may be absent, blank or partly there.
        target: The name of the column of outcomes.
        score: The name of the column with the probability of the positive class. For many classes, a list
            of one name for each, or a dictionary from class to name.
        prediction: The name of the column with the predicted class or number.
        positive: The positive one of two classes. By default it is the one that `score` rises with, or
            else 1, true or yes, or else the rarer.
        threshold: Without `prediction`, the score from which a row counts as positive. The default is 0.5.
        task: "classification" or "regression", if the columns would be taken for the other.
        metric: The main metric: "auc", "accuracy", "precision", "recall", "log_loss", "mae" or "rmse". The
            default is AUC for two classes with a score, accuracy for other classes, and MAE for numbers.
        ignore, include, groups, independent: As for `compare`. A group may have rows in both tables.
        weights: Survey weights, as for `compare`. Every metric is then that of the weighted rows.
        counts: The number of equal rows that each row stands for, as for `compare`.
        alpha: The false-alarm rate to allow in the test of a changed relation.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        n_jobs: The most threads to use. The default is every core.

    Returns:
        Whether the model is worse, each metric with its estimate, and the columns and segments behind that.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> rng = np.random.default_rng(0)
        >>> def table(x):
        ...     chance = 1 / (1 + np.exp(-2 * x))
        ...     return {"x": x, "p": chance, "y": rng.random(len(x)) < chance}
        >>> reference, current = table(rng.normal(0, 1, 2000)), table(rng.normal(0, 0.4, 2000))
        >>> del current["y"]
        >>> result = dt.impact(reference, current, target="y", score="p", rng=0)
        >>> result.worse, round(result.metrics["auc"].estimate, 1), result.columns[0].name
        (True, 0.7, 'x')
    """
    # Nothing is resampled, so the number of resamples must not limit alpha.
    resampling = Resampling.checked(alpha, MOST_RESAMPLES, rng)
    model_roles = ModelRoles.checked(
        target=target, score=score, prediction=prediction, positive=positive, threshold=threshold, task=task
    )
    roles = Roles.checked(
        ignore=ignore,
        include=include,
        groups=groups,
        independent=independent,
        weights=weights,
        counts=counts,
        items=True,
    )
    with hardware(n_jobs) as machine:
        run = Run.of(resampling, machine)
        result = _impact(open_tables([reference, current], roles, model_roles, run), metric, run)
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result


def _impact(tables: Tables, metric: str | None, run: Run) -> ImpactResult:
    problem, alpha = tables.model.problem, run.resampling.alpha
    metric = problem.metrics[0] if metric is None else metric
    one_of(metric, "For these columns, metric", tuple(problem.metrics))
    estimator = Estimator.fit(problem, tables.reference, tables.is_category, run.fitting, run.machine.threads)
    assessment = Assessment.of(estimator, tables.current, metric, run)
    metrics = {name: assessment.metric(name) for name in problem.metrics}
    main, forecast = metrics[metric], assessment.forecast

    steps: list[Step] = []
    columns: tuple[ColumnImpact, ...] = ()
    segments: tuple[WeakSegment, ...] = ()
    if forecast:
        with suppress(UndefinedError):
            steps = matching_steps(forecast, metric)
        columns = column_impacts(forecast, steps, tables.feature_columns)
        if main.estimate is None:
            columns = tuple(replace(column, effect=None) for column in columns)
        else:
            columns = tuple(sorted(columns, key=lambda column: -abs(column.effect or 0)))
            segments = weak_segments(forecast, tables.columns)

    # A broken column would loosen the output too, and its break says more.
    loosened = [] if tables.breaks else loosened_output(estimator, tables.current, run)
    doubts = early_outcomes(assessment, alpha) + (trained_on_reference(forecast, steps) if forecast else [])
    worse = None
    if main.change_low is not None and main.change_high is not None and not doubts:
        least_drop = min(METRICS[metric].drop(end) for end in (main.change_low, main.change_high))
        # A broken pipeline can only add to the estimated harm, and observed outcomes already include it.
        if least_drop > 0 or not (tables.breaks or loosened) or assessment.basis == "observed":
            worse = least_drop > 0
    return ImpactResult(
        worse=worse,
        metric=metric,
        metrics=metrics,
        basis=assessment.basis,
        doubts=(*loosened, *doubts),
        _loosened=bool(loosened),
        uncovered=forecast.uncovered if forecast else None,
        breaks=tables.breaks,
        relation=assessment.relation,
        columns=columns,
        segments=segments,
        classes=problem.classes,
        scores=tables.model.score,
        threshold=tables.model.threshold,
        n_reference=tables.sizes[0],
        n_current=tables.sizes[1],
        n_outcomes=tables.n_outcomes,
        types=tables.types,
        alpha=alpha,
        seed=run.resampling.seed,
        notes=(*assessment.notes(alpha), *tables.notes),
    )
