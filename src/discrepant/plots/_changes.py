"""The figure of change points."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .._errors import InputError
from .._tasks.changes.results import ChangesResult
from ._figure import NEUTRAL, X_COLOUR, Y_COLOUR, literal


def changes(result: ChangesResult, *, ax: Axes | None = None) -> Figure:
    """Draw each changed column through time, with the points and their intervals marked.

    Args:
        result: What `discrepant.changes` returned.
        ax: Axes to draw on. They get only the first column.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> level = np.random.default_rng(0).normal(size=100) + 3 * (np.arange(100) >= 40)
        >>> figure = dt.plots.changes(dt.changes({"level": level}, rng=0))
        >>> figure.axes[0].get_title(loc="left")
        'level'
    """
    if not isinstance(result, ChangesResult):
        raise InputError(f"Give the result of discrepant.changes, not a {type(result).__name__}.")
    chart, count = result._chart, max(len(result._chart.courses), 1)
    if ax is None:
        figure = Figure(figsize=(9, 0.8 + 1.7 * count), layout="constrained")
        panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    else:
        figure, panels = ax.figure.figure, [ax]
    for index, (panel, course) in enumerate(zip(panels, chart.courses, strict=False)):
        panel.plot(course.places, course.values, color=X_COLOUR, linewidth=1, marker=".", markersize=1.5)
        if course.band is not None:
            panel.fill_between(course.places, *course.band, color=X_COLOUR, alpha=0.16, linewidth=0)
        for mark in chart.marks:
            if index in mark.courses:
                panel.axvspan(mark.low, mark.high, color=Y_COLOUR, alpha=0.22, linewidth=0)
                panel.axvline(mark.place, color=Y_COLOUR)
            else:
                panel.axvline(mark.place, color=NEUTRAL, linewidth=0.8, linestyle=":")
        if course.is_share:
            panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.set_title(literal(": ".join(filter(None, [course.name, course.label])), 90), loc="left")
        panel.set_xticks(np.linspace(0, 1, len(chart.ticks)), [literal(tick) for tick in chart.ticks])
        panel.set_xlim(0, 1)
    return figure
