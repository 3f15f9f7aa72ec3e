"""Figures of a network, of two networks that were compared, and of their edges' intervals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Formatter, MaxNLocator

from .._arguments import whole_number
from .._errors import InputError
from .._report.network import FONT, Boxes, by_paths, control_point, node_boxes, spaced
from .._report.text import count, listed
from ..models._base import Model
from ..models._differences.results import NetworksResult
from ..models._summary import FitSummary
from ..models._summary_report import shown_edges, weight_name
from ._figure import NEUTRAL, X_COLOUR, Y_COLOUR, literal, new_axes

Pair = tuple[str, str]
# Okabe and Ito's colours for colour-blind readers, lightened under black text, and then four of Tol's dark
# ones under white. Further groups repeat them with another outline.
_LIGHT = ("#f0c566", "#9ad2f2", "#66c5ab", "#e0afca", "#f6ef8e", "#5f9fd0", "#e69e66", "#c8c8c8")
_DARK = ("#332288", "#117733", "#882255", "#666633")
_FILLS, _OUTLINES = _LIGHT + _DARK, ("solid", "dashed")
_INK, _WIDEST_LINE, _MARGIN = "#222222", 6.0, 4.0
_MOST_WITH_LONE_NODES, _LONGEST_NAME = 120, 30


def not_a_graph(model: object) -> InputError:
    return InputError(f"This figure needs a graph model, such as GaussianGraph, not {type(model).__name__}.")


def graph_summary(model: Model | FitSummary) -> FitSummary:
    summary = model.summary() if isinstance(model, Model) else model
    if not isinstance(summary, FitSummary) or summary.edges is None:
        raise not_a_graph(model)
    return summary


class _Panel(NamedTuple):
    """One network's weights, strongest first, and those that are `marked` as differing."""

    title: str
    weights: dict[Pair, float]
    marked: frozenset[Pair] = frozenset()


def _fitted_panel(summary: FitSummary, most: int) -> _Panel:
    edges = shown_edges(summary)
    total = count(len(edges), "edge")
    shown = total if len(edges) <= most else f"the {most} strongest of {total}"
    return _Panel(f"{summary.family}: {shown}", {edge.names: edge.weight for edge in edges[:most]})


def _compared_panels(result: NetworksResult, most: int, names: Sequence[str]) -> list[_Panel]:
    """Both panels have the same pairs: those that differ, and then the strongest in either sample."""
    if isinstance(names, str) or len(names) != 2:
        raise InputError('names must be those of the two samples, such as ("before", "after").')
    edges = sorted(result.edges, key=lambda edge: (not edge.reject, -max(abs(edge.x), abs(edge.y))))[:most]
    marked = frozenset(edge.names for edge in edges if edge.reject)
    cut = "" if len(edges) == len(result.edges) else f", {len(edges)} of {len(result.edges):,} pairs"
    return [
        _Panel(f"{literal(name)}: {count(n, 'row')}{cut}", {e.names: getattr(e, side) for e in edges}, marked)
        for name, n, side in zip(names, (result.n_x, result.n_y), "xy", strict=True)
    ]


def _group_of(groups: Any, columns: Sequence[str]) -> dict[str, str]:
    if groups is None:
        return {}
    if hasattr(groups, "items"):
        pairs = []
        for key, value in groups.items():
            is_list = isinstance(value, Iterable) and not isinstance(value, str)
            pairs += [(name, key) for name in value] if is_list else [(key, value)]
    elif hasattr(groups, "__len__") and not isinstance(groups, str) and len(groups) == len(columns):
        pairs = list(zip(columns, groups, strict=True))
    else:
        raise InputError(
            f"groups must map each column to its group, or each group to a list of its columns, or be a list "
            f"with one label for each of the {len(columns)} columns."
        )
    found = {str(name): str(group) for name, group in pairs}
    if unknown := [name for name in found if name not in columns]:
        raise InputError(f"Cannot colour {listed(unknown)}, as the columns are {listed(columns)}.")
    if len(set(found.values())) > (most := len(_FILLS) * len(_OUTLINES)):
        raise InputError(f"A figure can tell at most {most} groups apart. Merge some.")
    return found


def _given(columns: Sequence[str], layout: Any) -> np.ndarray:
    advice = "layout must be a fitted graph, or map each column to two finite numbers"
    if not isinstance(layout, Mapping):
        raise InputError(f"{advice}, not {type(layout).__name__}.")
    places = {str(name): place for name, place in layout.items()}
    if missing := [name for name in columns if name not in places]:
        raise InputError(f"{advice}, and it lacks {listed(missing)}.")
    try:
        return np.asarray_chkfinite([places[name] for name in columns], float).reshape(len(columns), 2)
    except (TypeError, ValueError):
        raise InputError(f"{advice}.") from None


def _text_width(line: str) -> float:
    return text_to_path.get_text_width_height_descent(line, FontProperties(size=FONT), False)[0]


def network(
    model: Model | NetworksResult,
    *,
    groups: Mapping[str, Any] | Sequence[Any] | None = None,
    layout: Mapping[str, Sequence[float]] | Model | None = None,
    names: Sequence[str] = ("x", "y"),
    max_edges: int = 60,
    ax: Axes | None = None,
) -> Figure:
    """A network in which related columns lie together, or two that were compared, in one layout.

    An unpenalised fit joins every pair, so only edges with an adjusted p-value of at most 0.05 are drawn.
    A comparison shows the same pairs in both panels, and those that differ stand out.

    Args:
        model: A fitted graph, or the result of `compare_networks`.
        groups: What to colour the columns by: `{column: group}`, `{group: [columns]}`, or a label for each.
        layout: `{column: (x, y)}`, such as NetworkX's layouts give, or another fitted graph whose layout this
            one is to share.
        names: What to call the two samples of a comparison.
        max_edges: The most edges to draw. The title says if there are more.
        ax: Matplotlib axes to draw on. Text keeps its size in small axes, and may then overlap.

    Returns:
        The figure, whose size follows the number of columns and the length of their names.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
        >>> figure = dt.plots.network(dt.models.GaussianGraph().fit(x), groups=["a", "a", "b", "b"])
        >>> figure.axes[0].get_title()
        'GaussianGraph: 3 edges'
    """
    most = whole_number(max_edges, "max_edges", 1)
    if isinstance(model, NetworksResult):
        family, columns, panels = model.model, model.columns, _compared_panels(model, most, names)
        pulls = {edge.names: (abs(edge.x) + abs(edge.y)) / 2 for edge in model.edges}
    else:
        summary = graph_summary(model)
        family, columns, panels = summary.family, summary.columns, [_fitted_panel(summary, most)]
        pulls = _pulls(summary)
    group_of = _group_of(groups, columns)
    if isinstance(layout, Model):
        other = graph_summary(layout)
        layout, pulls = None, _pulls(other)
        if set(other.columns) != set(columns):
            raise InputError("A layout can be shared only by graphs that have the same columns.")
        columns = other.columns
    elif len(columns) > _MOST_WITH_LONE_NODES:
        joined = {name for pair in panels[0].weights for name in pair}
        drawn = tuple(name for name in columns if name in joined) or columns[:_MOST_WITH_LONE_NODES]
        title = f"{panels[0].title}, showing {len(drawn):,} of {len(columns):,} columns"
        panels[0], columns = panels[0]._replace(title=title), drawn
    boxes = node_boxes(columns, _text_width)
    points = spaced(by_paths(columns, pulls) if layout is None else _given(columns, layout), boxes)

    largest = max((abs(weight) for panel in panels for weight in panel.weights.values()), default=0.0)
    styles: dict[Any, dict[str, str]] = {
        group: {"fc": _FILLS[i % len(_FILLS)], "ls": _OUTLINES[i // len(_FILLS)]}
        for i, group in enumerate(dict.fromkeys(group_of.values()))
    }
    low, high = (points - boxes.halves).min(axis=0) - _MARGIN, (points + boxes.halves).max(axis=0) + _MARGIN
    width, height = np.maximum((high - low) / 72, (2.6, 1.0))
    figure, axes = _panel_axes(ax, len(panels), width, height)
    for each, panel in zip(axes, panels, strict=True):
        _draw_edges(each, panel, dict(zip(columns, points, strict=True)), largest, boxes)
        _draw_nodes(each, points, boxes, [styles.get(group_of.get(name), {}) for name in columns])
        reach = np.maximum(high - low, (72 * width, 72 * height)) / 2
        xlim, ylim = np.array([(low + high) / 2 - reach, (low + high) / 2 + reach]).T
        each.set(xlim=xlim, ylim=ylim, aspect="equal")
        each.set_title(panel.title, size=FONT + 1)
        each.set_axis_off()
    _legend(axes[-1], panels, weight_name(family), largest, styles)
    if ax is None:
        _fit_to_contents(figure)
    return figure


def _pulls(summary: FitSummary) -> dict[Pair, float]:
    return {edge.names: abs(edge.weight) for edge in shown_edges(summary)}


def _panel_axes(ax: Axes | None, n: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return axes side by side. On a new figure their unit is a point, so labels take the room planned."""
    gap = 0.08 * (n - 1)
    places = [(i * (1 + gap) / n, 0.0, (1 - gap) / n, 1.0) for i in range(n)]
    if ax is None:
        figure = Figure(figsize=(n * width / (1 - gap), height), dpi=300)
        return figure, [figure.add_axes(place) for place in places]
    ax.set_axis_off()
    return ax.figure.figure, [ax] if n == 1 else [ax.inset_axes(place) for place in places]


def _fit_to_contents(figure: Figure) -> None:
    """Grow the figure to hold its titles and legend, and leave the axes their size."""
    bounds, size = figure.get_tightbbox().padded(0.08), figure.get_size_inches()
    for ax in figure.axes:
        place = ax.get_position()
        corner, extent = (size * place.p0 - bounds.p0) / bounds.size, size * place.size / bounds.size
        ax.set_position((corner[0], corner[1], extent[0], extent[1]))
    figure.set_size_inches(*bounds.size)


def _line(weight: float, largest: float, faint: bool = False) -> dict[str, Any]:
    """A negative edge is dashed too, so that its sign survives a print in grey."""
    share = abs(weight) / largest
    width = max(_WIDEST_LINE * share, 0.3)
    return {
        "color": Y_COLOUR if weight < 0 else X_COLOUR,
        "linewidth": width,
        "linestyle": (0, (5 / width, 1.5 / width)) if weight < 0 else "solid",
        "alpha": 0.25 if faint else min(0.35 + share, 1),
    }


def _draw_edges(ax: Axes, panel: _Panel, place: dict[str, np.ndarray], largest: float, boxes: Boxes) -> None:
    points = np.array(list(place.values()))
    for pair, weight in reversed(panel.weights.items()):
        start, end = place[pair[0]], place[pair[1]]
        style = _line(weight, largest, faint=bool(panel.marked) and pair not in panel.marked)
        corners = np.array([start, control_point(start, end, points, boxes), end])
        curve = Path(corners, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        ax.add_patch(PathPatch(curve, fill=False, capstyle="butt", clip_on=False, **style))


def _draw_nodes(ax: Axes, points: np.ndarray, boxes: Boxes, styles: list[dict[str, str]]) -> None:
    for (x, y), text, (half, _), style in zip(points, boxes.texts, boxes.halves, styles, strict=True):
        pad = (half - max(FONT, *map(_text_width, text.split("\n"))) / 2) / FONT if boxes.circles else 0.4
        box = {
            "boxstyle": f"{'circle' if boxes.circles else 'round'},pad={pad}",
            "fc": "white",
            "ec": _INK,
            "lw": 0.7,
        }
        ink = "white" if style.get("fc") in _DARK else "black"
        ax.text(
            x, y, text, color=ink, size=FONT, ha="center", va="center", bbox=box | style, parse_math=False
        )


def _legend(ax: Axes, panels: list[_Panel], weight: str, largest: float, styles: dict[str, Any]) -> None:
    entries: list[tuple[Any, str]] = [
        (Patch(ec=_INK, lw=0.7, **style), literal(group, _LONGEST_NAME)) for group, style in styles.items()
    ]
    blank = Line2D([], [], ls="")
    if largest:
        ticks = [
            tick for tick in MaxNLocator(4, steps=[1, 2, 5]).tick_values(0, largest) if 0 < tick <= largest
        ]
        if any(value < 0 for panel in panels for value in panel.weights.values()):
            ticks = [-ticks[0], *ticks]
        entries += [(blank, "")] * bool(entries) + [(None, weight.capitalize())]
        for tick in reversed(ticks):
            entries.append(
                (
                    Line2D([], [], solid_capstyle="butt", **_line(tick, largest)),
                    Formatter.fix_minus(f"{tick:g}"),
                )
            )
    if panels[0].marked:
        entries.append((blank, ""))
        for text, faint in (("differs", False), ("no clear difference", True)):
            entries.append(
                (Line2D([], [], solid_capstyle="butt", **_line(largest / 2, largest, faint)), text)
            )
    elif len(panels) > 1:
        entries += [(blank, ""), (blank, "no one edge differs clearly")]
    if not entries:
        return
    # A leading space, since a legend hides labels that start with an underscore.
    handles, labels = [handle or blank for handle, _ in entries], [f" {text}" for _, text in entries]
    legend = ax.legend(
        handles,
        labels,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=FONT,
        handletextpad=0.4,
    )
    for heading, (handle, _) in zip(legend.get_texts(), entries, strict=True):
        if handle is None:
            heading.set(fontweight="bold")


def intervals(model: Model | FitSummary, *, max_edges: int = 60, ax: Axes | None = None) -> Figure:
    """A fitted graph's strongest edges, each with its unpenalised estimate and 95% interval.

    Args:
        model: A fitted graph. If it has a penalty, its own weights are marked too.
        max_edges: The most edges to draw.
        ax: Matplotlib axes to draw on.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
        >>> dt.plots.intervals(dt.models.GaussianGraph().fit(x)).axes[0].get_xlabel()
        'Partial correlation, with 95% interval'
    """
    summary, most = graph_summary(model), whole_number(max_edges, "max_edges", 1)
    known = [edge for edge in summary.edges or () if edge.low is not None]
    if not known:
        why = [*summary.not_estimated[:1], *summary.notes] if summary.edges else ["The fit has no edges."]
        raise InputError(" ".join(["No edge has an interval to draw.", *why]))
    edges = sorted(known[:most], key=lambda edge: edge.estimate or 0)
    weight, estimate, low, high = np.array([(e.weight, e.estimate, e.low, e.high) for e in edges]).T
    labels = [" \N{EN DASH} ".join(literal(name, _LONGEST_NAME) for name in edge.names) for edge in edges]
    size = (3.6 + max(map(len, labels)) * FONT / 125, 1.1 + len(edges) * (FONT + 2) / 72)
    (figure, axes), rows = new_axes(ax, size), np.arange(len(edges))
    colours = np.where(low > 0, X_COLOUR, np.where(high < 0, Y_COLOUR, NEUTRAL)).tolist()
    axes.axvline(0, color=_INK, lw=0.6)
    axes.hlines(rows, low, high, colours, lw=1.2)
    axes.scatter(estimate, rows, 14, colours, zorder=3)
    if summary.penalty:
        keys = [Line2D([], [], color=NEUTRAL, marker="o", ms=4, lw=1.2)]
        keys += axes.plot(weight, rows, "|", color=_INK, ms=6, zorder=4)
        axes.legend(keys, ["unpenalised", "penalised"], loc="lower right", frameon=False, fontsize=FONT)
    axes.set_yticks(rows, labels)
    axes.set_ylim(-0.8, len(edges) - 0.2)
    axes.set_xlabel(f"{weight_name(summary.family).capitalize()}, with 95% interval", size=FONT + 1)
    if len(edges) < len(known):
        axes.set_title(f"The {len(edges)} strongest of {len(known):,} edges", size=FONT + 1)
    axes.tick_params(labelsize=FONT, left=False)
    axes.grid(axis="y", color="#eeeeee", lw=0.5)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    if ax is None:
        figure.set_dpi(300)
    return figure
