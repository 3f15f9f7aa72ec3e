"""Figures of fitted models."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from .._arguments import whole_number
from .._errors import InputError
from ..models._base import Model
from ..models._graph import Graph
from ..models._summary import FitSummary
from ._figure import NEUTRAL, X_COLOUR, Y_COLOUR, literal, new_axes

_MOST_LONE_NODES = 30
_MOST_PATH_EDGES, _LABELLED_EDGES = 200, 6


def _graph_summary(model: Any) -> FitSummary:
    summary = model._summary() if isinstance(model, Model) else model
    if not isinstance(summary, FitSummary) or summary.edges is None:
        raise InputError(
            f"This figure needs a graph model, such as GaussianGraph, not {type(model).__name__}."
        )
    return summary


def network(model: Any, *, max_edges: int = 60, ax: Any = None) -> Figure:
    """A fitted graph's strongest edges, wider for larger weights.

    An unpenalised fit joins every pair, so only edges with an adjusted p-value of at most 0.05 are drawn.
    """
    summary = _graph_summary(model)
    found = [e for e in summary.edges or () if summary.penalty or e.pvalue is None or e.pvalue <= 0.05]
    edges = found[: whole_number(max_edges, "max_edges", 1)]
    joined = {name for edge in edges for name in edge.names}
    names = [name for name in summary.columns if name in joined or len(summary.columns) <= _MOST_LONE_NODES]
    strongest = max((abs(edge.weight) for edge in edges), default=1.0)
    if len(names) > 2:  # Neighbours on the circle are those that are joined most strongly.
        apart = 1 - np.eye(len(names))
        for edge in edges:
            j, k = map(names.index, edge.names)
            apart[j, k] = apart[k, j] = 1 - abs(edge.weight) / strongest
        names = [names[j] for j in leaves_list(linkage(squareform(apart), "average", optimal_ordering=True))]

    figure, ax = new_axes(ax, (6.5, 6.5))
    angles = np.linspace(0, 2 * np.pi, len(names), endpoint=False)
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    for edge in reversed(edges):
        a, b = (places[names.index(name)] for name in edge.names)
        share = abs(edge.weight) / strongest
        curve = Path([a, (a + b) / 4, b], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        colour = X_COLOUR if edge.weight > 0 else Y_COLOUR
        ax.add_patch(PathPatch(curve, fill=False, color=colour, lw=0.5 + 4 * share, alpha=0.35 + 0.6 * share))
    ax.scatter(*places.T, s=40 if len(names) <= 40 else 10, color="#333333", zorder=3)
    for name, place, angle in zip(names, places, np.degrees(angles), strict=True):
        left = place[0] < -1e-9
        style = {"ha": "right" if left else "left", "va": "center", "fontsize": 9 if len(names) <= 60 else 6}
        ax.text(
            *1.06 * place, literal(name, 20), rotation=angle + 180 * left, rotation_mode="anchor", **style
        )

    reach = 1.15 + 0.04 * min(max(map(len, names), default=0), 20)
    shown = f"the {len(edges)} strongest of {len(found):,}" if len(edges) < len(found) else len(edges)
    title = f"{summary.family}: {shown} edge{'' if len(found) == 1 else 's'}"
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", title=title)
    ax.set_axis_off()
    if any(edge.weight < 0 for edge in edges):
        keys = [Line2D([], [], color=colour, lw=3) for colour in (X_COLOUR, Y_COLOUR)]
        ax.legend(keys, ["positive", "negative"], loc="lower right", frameon=False)
    return figure


def path(model: Any, x: Any, *, ax: Any = None) -> Figure:
    """Each edge's weight on the rows `x` as the penalty falls, until 200 edges have entered."""
    if not isinstance(model, Graph):
        raise InputError(
            f"This figure needs a graph model, such as GaussianGraph, not {type(model).__name__}."
        )
    penalties: list[float] = []
    steps: list[dict[tuple[str, str], float]] = []
    for _, penalty, fitted in model._walk(x, None):
        if steps and (len(steps[-1]) > _MOST_PATH_EDGES or penalty < penalties[0] / 200):
            break
        penalties.append(penalty)
        steps.append({edge.names: edge.weight for edge in fitted.edges_})

    figure, ax = new_axes(ax, (7, 5.5))
    for rank, names in enumerate(dict.fromkeys(names for step in reversed(steps) for names in step)):
        label = " - ".join(literal(name, 20) for name in names)
        # A leading space, since a legend hides labels that start with an underscore.
        style = (
            {"label": f" {label}", "zorder": 3} if rank < _LABELLED_EDGES else {"color": NEUTRAL, "lw": 0.5}
        )
        ax.plot(penalties, [step.get(names, 0.0) for step in steps], **style)
    if getattr(model, "penalty_", 0):
        ax.axvline(model.penalty_, color="black", ls=":", label=" fitted penalty")
    ax.set(xscale="log", xlabel="penalty", ylabel="weight")
    ax.invert_xaxis()
    if any(steps):
        ax.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)
    return figure


def selection(model: Any, *, ax: Any = None) -> Figure:
    """The criterion by which "cv" or "ebic" chose a graph's penalty."""
    tried = _graph_summary(model).path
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


def density(model: Any, x: Any = None, *, ax: Any = None) -> Figure:
    """A model of one or two columns, scaled to integrate to 1 over the view, with the rows `x` if given.

    Arrows point along the gradient of the log density on standardised columns. The longest are shortened.
    """
    if not isinstance(model, Model):
        raise InputError(f"This figure needs a fitted model, not {type(model).__name__}.")
    model._require_fit()
    d = model.n_features_in_
    if d > 2:
        raise InputError(f"A density can be drawn for one or two columns, not {d}. Fit the model to fewer.")
    z = None if x is None else model._standardise(model._rows(x))
    low, high = _view(model, z)
    if z is not None and model._domain.periodic:
        z = (z - low) % (2 * np.pi) + low

    def grid(size: int) -> np.ndarray:
        """Cell centres, since a density may be infinite at a bound."""
        axes = (low + (high - low) * ((np.arange(size) + 0.5) / size)[:, None]).T
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, d)

    def in_units(z: np.ndarray) -> np.ndarray:
        return (z * model._scale + model._location).T

    size = 400 if d == 1 else 120
    fine, coarse = grid(size), grid(25 if d == 1 else 17)
    log_q = model._by_chunks(model._log_q, fine)
    heights = np.exp(log_q - np.nanmax(log_q))
    heights /= np.nanmean(heights) * np.prod((high - low) * model._scale)
    grad = model._grad(coarse)
    lengths = np.linalg.norm(grad, axis=1, keepdims=True)
    arrows = grad / (lengths + np.nanmedian(lengths) + 1e-300) * (high - low).mean() / 20 * model._scale
    style = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1,
        "pivot": "middle",
        "width": 0.003,
        "color": "#444444",
    }

    figure, ax = new_axes(ax)
    edges = in_units(np.array([low, high]))
    if d == 1:
        if z is not None:
            ax.hist(in_units(z)[0], 40, tuple(edges[0]), density=True, color=NEUTRAL, alpha=0.4, label="data")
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
            ax.scatter(*in_units(z[:: -(-len(z) // 1000)]), s=4, color=Y_COLOUR, alpha=0.5, linewidths=0)
        ax.quiver(*in_units(coarse), *arrows.T, **style)
        ax.set(ylabel=literal(model._names[1]), ylim=edges[1])
    ax.set(xlabel=literal(model._names[0]), xlim=edges[0], title=type(model).__name__)
    return figure


def _view(model: Model, z: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The standardised ranges to draw."""
    domain = model._domain
    if domain.periodic:
        return domain.low, domain.high
    low, high = (-3.5, 3.5) if z is None else np.quantile(z, [0.001, 0.999], axis=0)
    margin = np.maximum(0.1 * (high - low), 0.1)
    whole = np.isfinite(domain.high - domain.low)
    low, high = np.maximum(low - margin, domain.low), np.minimum(high + margin, domain.high)
    return np.where(whole, domain.low, low), np.where(whole, domain.high, high)
