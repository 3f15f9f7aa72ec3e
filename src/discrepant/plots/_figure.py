"""What all figures share. They are drawn without pyplot, so they need no screen and keep no global state."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._report.text import safe

X_COLOUR, Y_COLOUR, NEUTRAL = "#2166ac", "#d6604d", "#8c8c8c"


def new_axes(ax: Axes | None = None, size: tuple[float, float] = (6, 4.5)) -> tuple[Figure, Axes]:
    """Return the figure of `ax` with `ax`, or a new pair."""
    if ax is None:
        ax = Figure(figsize=size, layout="constrained").subplots()
    return ax.figure.figure, ax  # The axes may lie in a subfigure.


def literal(text: object, limit: int = 40) -> str:
    """Make users' text a label: on one line, cut to `limit` characters, and never read as mathematics."""
    return safe(text, limit).replace("$", r"\$")
