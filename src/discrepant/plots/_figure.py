"""What all figures share. They are drawn without pyplot, so they need no screen and keep no global state."""

from typing import Any

from matplotlib.figure import Figure

X_COLOUR, Y_COLOUR, NEUTRAL = "#2166ac", "#d6604d", "#8c8c8c"


def new_axes(ax: Any = None, size: tuple[float, float] = (6, 4.5)) -> tuple[Figure, Any]:
    """Return the figure of `ax` with `ax`, or a new pair."""
    if ax is None:
        ax = Figure(figsize=size, layout="constrained").subplots()
    return ax.figure.figure, ax


def literal(text: object, limit: int = 40) -> str:
    """Users' text as a label: on one line, cut to `limit` characters, and never read as mathematics."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    if len(line) > limit:
        line = line[: limit - 1] + "…"
    return line.replace("$", r"\$")
