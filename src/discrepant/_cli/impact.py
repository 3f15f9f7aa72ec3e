"""`discrepant impact`."""

from dataclasses import dataclass
from typing import Annotated

from .options import Counts, Ignore, Include, Independent, Jobs, SeedOption, Weights, argument, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running


@dataclass(frozen=True)
class ModelFlags:
    target: Annotated[
        str, option("--target", "COLUMN", "The outcome. CURRENT may lack it, wholly or in part.")
    ]
    score: Annotated[
        list[str] | None,
        option("--score", "COLUMN", "The probability of the positive class. Repeat it for many classes."),
    ] = None
    prediction: Annotated[str | None, option("--prediction", "COLUMN", "The predicted class or number.")] = (
        None
    )
    positive: Annotated[
        str | None, option("--positive", "CLASS", "The positive class. [default: the one that is scored]")
    ] = None
    threshold: Annotated[
        float | None,
        option("--threshold", "NUMBER", "The score from which a row is positive. [default: 0.5]"),
    ] = None
    task: Annotated[
        str | None, option("--task", "classification|regression", "The kind of model, if it is not detected.")
    ] = None
    metric: Annotated[
        str | None,
        option(
            "--metric", "NAME", "The main metric: auc, accuracy, precision, recall, log_loss, mae or rmse."
        ),
    ] = None


def impact(
    *,
    reference: Annotated[
        str,
        argument("REFERENCE", "Rows with outcomes, which the model was not trained on."),
    ],
    current: Annotated[str, argument("CURRENT", "The rows that it scores now.")],
    model: ModelFlags,
    ignore: Ignore = None,
    include: Include = None,
    weights: Weights = None,
    counts: Counts = None,
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Rows that share this column's value are not independent.")
    ] = None,
    independent: Independent = False,
    output: OutputFlags,
    max_drop: Annotated[
        str | None,
        option(
            "--max-drop", "NUMBER[%]", "Exit with status 3 if the main metric is worse by more, or unknown."
        ),
    ] = None,
    alpha: Annotated[float, option("--alpha", None, "The false-alarm rate to allow.")] = 0.05,
    seed: SeedOption = None,
    jobs: Jobs = None,
    reading: ReadingFlags,
) -> None:
    """Estimate whether a model is worse on new rows, before their outcomes come.

    Both tables hold the model's inputs and its output. The model itself is not needed.

    \b
    Examples:
      discrepant impact test.csv live.csv --target churned --score p_churn --report impact.html
      discrepant impact test.csv live.csv --target price --prediction predicted --max-drop 10%

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 not passed, under --max-drop.
    """
    with running(notes_repeat_warnings=True):
        from .._tasks.impact.gate import MaxDrop
        from .._tasks.impact.impact import impact as run_impact

        gate = None if max_drop is None else MaxDrop.parsed(max_drop)
        output.reserve()
        files = reading.files(reference, current)
        result = run_impact(
            *files,
            **vars(model),
            ignore=ignore,
            include=include,
            groups=groups,
            weights=weights,
            counts=counts,
            independent=independent,
            alpha=alpha,
            rng=seed,
            n_jobs=jobs,
        )
        output.deliver(result, result.report(short_names(files)), gates=gate.judge(result) if gate else ())
