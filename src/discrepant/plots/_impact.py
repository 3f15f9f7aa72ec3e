"""The figure of a shift's effect on a model."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._errors import InputError
from .._tasks.impact.metrics import METRICS
from .._tasks.impact.results import ImpactResult
from ._figure import NEUTRAL, X_COLOUR, Y_COLOUR, literal, new_axes


def impact(result: ImpactResult, *, ax: Axes | None = None) -> Figure:
    """Draw the way from a model's metric on the reference to its estimate, one shifted column at a time.

    Args:
        result: What `discrepant.impact` returned. Its main metric is drawn.
        ax: The axes to draw on.

    Returns:
        The figure. Red bars make the model worse, and blue ones better.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, noise = np.random.default_rng(0).uniform(0, 1, (2, 1000))
        >>> reference = {"x": x, "guess": x, "y": x + x * noise}
        >>> current = {"x": x**0.5, "guess": x**0.5}
        >>> result = dt.impact(reference, current, target="y", prediction="guess", rng=0)
        >>> dt.plots.impact(result).savefig("impact.png")
    """
    if not isinstance(result, ImpactResult):
        raise InputError(f"This figure needs the result of impact, not {type(result).__name__}.")
    kind, main = METRICS[result.metric], result.metrics[result.metric]
    if main.reference is None or main.estimate is None or main.low is None or main.high is None:
        raise InputError(f"There is nothing to draw. {main.reason}")
    steps = [(literal(column.name), column.effect or 0.0) for column in result.columns]
    steps.append(("all else", main.estimate - main.reference - sum(effect for _, effect in steps)))
    labels = ["Reference", *(name for name, _ in steps), "Estimate, with 95% interval"]
    figure, ax = new_axes(ax, (7, 1.6 + 0.35 * len(labels)))
    ax.use_sticky_edges = False  # so that a bar's end gets a margin too

    ax.axvline(main.reference, color=NEUTRAL, linewidth=0.8, linestyle=":")
    ax.plot(main.reference, 0, "o", color="black")
    value = main.reference
    for row, (_, effect) in enumerate(steps, 1):
        ax.barh(row, effect, 0.6, left=value, color=Y_COLOUR if kind.drop(effect) > 0 else X_COLOUR)
        value += effect
    ax.plot([main.low, main.high], [len(labels) - 1] * 2, color="black")
    ax.plot(main.estimate, len(labels) - 1, "o", color="black")
    if main.observed is not None:
        ax.plot(main.observed, len(labels), "D", color="black")
        labels.append(f"Observed in {result.n_outcomes:,} rows")
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel=kind.label, ylim=(len(labels) - 0.4, -0.6))
    ax.spines[["top", "right"]].set_visible(False)
    return figure
