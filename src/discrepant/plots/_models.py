"""Figures of fitted models."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._errors import InputError
from .._table.roles import Roles
from ..models._base import Model, density_of
from ..models._chunks import by_chunks
from ..models._density import Density
from ..models._graphs.base import Graph, walk
from ._figure import NEUTRAL, X_COLOUR, Y_COLOUR, literal, new_axes
from ._networks import graph_summary, not_a_graph

_MOST_PATH_EDGES, _LABELLED_EDGES = 200, 6
_MOST_DOTS = 1000
_LONGEST_NAME = 20


def path(model: Model, x: Any, *, ax: Axes | None = None) -> Figure:
    """Each edge's weight on the rows `x` as the penalty falls, until 200 edges have entered.

    Args:
        model: A graph, fitted or not. If it is fitted, its penalty is marked.
        x: The rows.
        ax: Matplotlib axes to draw on.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
        >>> dt.plots.path(dt.models.GaussianGraph(), x).axes[0].get_xlabel()
        'penalty'
    """
    if not isinstance(model, Graph):
        raise not_a_graph(model)
    roles = Roles()
    if model.__sklearn_is_fitted__():
        fitted_with = density_of(model).preparation
        roles = Roles(
            groups=fitted_with.groups if isinstance(fitted_with.groups, str) else None,
            given=fitted_with.given,
        )
    penalties: list[float] = []
    steps: list[dict[tuple[str, str], float]] = []
    for _, fitted in walk(model, x, roles):
        if steps and (len(steps[-1]) > _MOST_PATH_EDGES or fitted.penalty < penalties[0] / 200):
            break
        penalties.append(fitted.penalty)
        steps.append({edge.names: edge.weight for edge in fitted.edges})

    figure, ax = new_axes(ax, (7, 5.5))
    for rank, names in enumerate(dict.fromkeys(names for step in reversed(steps) for names in step)):
        label = " - ".join(literal(name, _LONGEST_NAME) for name in names)
        # A leading space, since a legend hides labels that start with an underscore.
        style: dict[str, Any] = (
            {"label": f" {label}", "zorder": 3} if rank < _LABELLED_EDGES else {"color": NEUTRAL, "lw": 0.5}
        )
        ax.plot(penalties, [step.get(names, 0.0) for step in steps], **style)
    if model.__sklearn_is_fitted__() and model.penalty_:
        ax.axvline(model.penalty_, color="black", ls=":", label=" fitted penalty")
    ax.set(xscale="log", xlabel="penalty", ylabel="weight")
    ax.invert_xaxis()
    if any(steps):
        ax.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)
    return figure


def selection(model: Model, *, ax: Axes | None = None) -> Figure:
    """The criterion by which "cv" or "ebic" chose a graph's penalty.

    Args:
        model: A graph that was fitted with one of those two penalties.
        ax: Matplotlib axes to draw on.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
        >>> dt.plots.selection(dt.models.GaussianGraph("cv").fit(x)).axes[0].get_ylabel()
        'held-out loss'
    """
    tried = graph_summary(model).path
    if tried is None:
        raise InputError(
            'This model\'s penalty was not chosen from the data. Fit it with penalty="cv" or "ebic".'
        )
    figure, ax = new_axes(ax)
    best = int(np.argmin(tried.criterion))
    ax.plot(tried.penalties, tried.criterion, ".-", color=X_COLOUR)
    chosen = f"chosen: {tried.penalties[best]:.3g}"
    ax.plot(tried.penalties[best], tried.criterion[best], "o", color=Y_COLOUR, label=chosen)
    if min(tried.penalties) > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=tried.penalties[-2])
    ax.set(
        xlabel="penalty", ylabel="held-out loss" if tried.method == "cv" else "eBIC, less the empty graph's"
    )
    ax.invert_xaxis()
    ax.legend(frameon=False)
    return figure


def density(model: Model, x: Any = None, *, ax: Axes | None = None) -> Figure:
    """A model of one or two columns, scaled to integrate to 1 over the view, with the rows `x` if given.

    Arrows point along the gradient of the log density on standardised columns. The longest are shortened.

    Args:
        model: A fitted model.
        x: Rows to draw with it, which also set the view.
        ax: Matplotlib axes to draw on.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).normal(size=(300, 2))
        >>> dt.plots.density(dt.models.GaussianGraph().fit(x), x).axes[0].get_title()
        'GaussianGraph'
    """
    if not isinstance(model, Model):
        raise InputError(f"This figure needs a fitted model, not {type(model).__name__}.")
    fit = density_of(model)
    d = len(fit.names)
    if d > 2:
        raise InputError(f"A density can be drawn for one or two columns, not {d}. Fit the model to fewer.")
    x = None if x is None else fit.preparation.unweighted(x, "a figure of the rows")
    z = None if x is None else fit.domain.fold(fit.standardise(fit.rows(x)))
    low, high = _view(fit, z)

    def grid(size: int) -> np.ndarray:
        """Cell centres, since a density may be infinite at a bound."""
        axes = (low + (high - low) * ((np.arange(size) + 0.5) / size)[:, None]).T
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, d)

    def in_units(z: np.ndarray) -> np.ndarray:
        return (z * fit.scale + fit.location).T

    size = 400 if d == 1 else 120
    fine, coarse = grid(size), grid(25 if d == 1 else 17)
    log_q = by_chunks(fit.log_q, fine)
    heights = np.exp(log_q - np.nanmax(log_q))
    heights /= np.nanmean(heights) * np.prod((high - low) * fit.scale)
    grad = fit.grad(coarse)
    lengths = np.linalg.norm(grad, axis=1, keepdims=True)
    arrows = grad / (lengths + np.nanmedian(lengths) + 1e-300) * (high - low).mean() / 20 * fit.scale
    style: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1,
        "pivot": "middle",
        "width": 0.003,
        "color": "#444444",
    }

    figure, ax = new_axes(ax)
    steps = {
        "normal score": fit.preparation.margins,
        "log-ratio": fit.preparation.log_ratios,
        "adjusted": fit.preparation.given,
    }
    suffix = "".join(f", {step}" for step, taken in steps.items() if taken)
    edges = in_units(np.array([low, high]))
    if d == 1:
        if z is not None:
            ax.hist(
                in_units(z)[0],
                40,
                range=tuple(edges[0]),
                density=True,
                color=NEUTRAL,
                alpha=0.4,
                label="data",
            )
        ax.plot(in_units(fine)[0], heights, color=X_COLOUR, label="model")
        level = np.full(len(coarse), -0.05 * np.nanmax(heights))
        ax.quiver(in_units(coarse)[0], level, 0.8 * arrows[:, 0], 0 * level, **style)
        ax.set(ylabel="density", ylim=(2 * level[0], None))
        ax.legend(frameon=False)
    else:
        filled = ax.contourf(
            *in_units(fine).reshape(2, size, size), heights.reshape(size, size), 12, cmap="Blues"
        )
        figure.colorbar(filled, ax=ax, label="density")
        if z is not None:
            dots = in_units(z[:: math.ceil(len(z) / _MOST_DOTS)])
            ax.scatter(dots[0], dots[1], s=4, color=Y_COLOUR, alpha=0.5, linewidths=0)
        ax.quiver(*in_units(coarse), *arrows.T, **style)
        ax.set(ylabel=literal(fit.names[1]) + suffix, ylim=edges[1])
    ax.set(xlabel=literal(fit.names[0]) + suffix, xlim=edges[0], title=type(model).__name__)
    return figure


def _view(fit: Density, z: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The standardised ranges to draw."""
    domain = fit.domain
    if domain.kind == "torus":
        return domain.low, domain.high
    low, high = (-3.5, 3.5) if z is None else np.quantile(z, [0.001, 0.999], axis=0)
    margin = np.maximum(0.1 * (high - low), 0.1)
    whole = np.isfinite(domain.high - domain.low)
    low, high = np.maximum(low - margin, domain.low), np.minimum(high + margin, domain.high)
    return np.where(whole, domain.low, low), np.where(whole, domain.high, high)
