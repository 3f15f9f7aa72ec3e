"""Where a network's nodes go, and how its edges pass them. Lengths are in points."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from scipy.spatial.distance import pdist, squareform

from .._errors import InputError
from .._report.text import listed, safe

FONT = 8.0
_LINE_LENGTH, _LONGEST_NAME, _WIDEST_IN_A_CIRCLE = 14, 48, 3.2 * FONT
# The room between two labels, and the least area of the figure for each, as a multiple of its own.
_GAP, _ROOM, _SMALLEST_SIDE = 12.0, 3.6, 160.0
_STARTED_NODES, _MOST_STARTS = 250, 10
_ROUNDS, _BENDS = 500, (0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3)


class Boxes(NamedTuple):
    """Labels, with the half of each one's width and height [node, axis], and Matplotlib's style for them."""

    texts: list[str]
    halves: np.ndarray
    styles: list[str]


def node_boxes(names: Sequence[str]) -> Boxes:
    """Short names go in circles of one size, and longer ones are wrapped in boxes."""
    lines = [textwrap.wrap(safe(name, _LONGEST_NAME), _LINE_LENGTH) or [" "] for name in names]
    font = FontProperties(size=FONT)
    widths = np.array(
        [
            max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in each)
            for each in lines
        ]
    )
    texts, heights = ["\n".join(each) for each in lines], np.array([1.2 * FONT * len(each) for each in lines])
    if widths.max() > _WIDEST_IN_A_CIRCLE:
        return Boxes(texts, np.c_[widths, heights] / 2 + 0.4 * FONT, ["round,pad=0.4"] * len(names))
    widths = np.maximum(widths, FONT)
    radius = widths.max() / 2 + 0.5 * FONT
    return Boxes(
        texts, np.full((len(names), 2), radius), [f"circle,pad={p}" for p in (radius - widths / 2) / FONT]
    )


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


def _by_paths(columns: Sequence[str], pulls: Mapping[tuple[str, str], float]) -> np.ndarray:
    """Kamada and Kawai's layout, in which a strong edge is short. The best of several seeded starts."""
    import networkx as nx  # No other figure needs it.

    graph, largest = nx.empty_graph(columns), max(pulls.values(), default=0.0)
    for pair, pull in pulls.items():
        if pull and all(name in graph for name in pair):
            graph.add_edge(*pair, weight=pull / largest, length=largest / pull)
    # The power bends long chains, which would otherwise lie straight and leave the page empty.
    lengths = nx.floyd_warshall_numpy(graph, weight="length") ** 0.75
    # Parts that no path joins are kept a little further apart than most others, so that they stay in view.
    joined = np.isfinite(lengths)
    lengths[~joined] = max(np.quantile(lengths[joined], 0.8), np.sqrt(len(columns)) / 2, 1.5)
    distances = {
        name: dict(zip(columns, row, strict=True)) for name, row in zip(columns, lengths, strict=True)
    }

    def from_seed(seed: int) -> np.ndarray:
        places = nx.kamada_kawai_layout(graph, distances, nx.spring_layout(graph, seed=seed))
        return np.array([places[name] for name in columns])

    def stress(points: np.ndarray) -> float:
        ratios = pdist(points) / squareform(lengths, checks=False)
        return ratios.std() / ratios.mean() if len(ratios) else 0.0

    points = min(map(from_seed, range(np.clip(_STARTED_NODES // len(columns), 1, _MOST_STARTS))), key=stress)
    # The long axis lies across the page.
    return points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]


def placed(
    columns: Sequence[str], pulls: Mapping[tuple[str, str], float], layout: Any, boxes: Boxes
) -> np.ndarray:
    """Return [node, axis]: the `layout` or else one by the `pulls`, with nodes moved until no labels meet."""
    points = _by_paths(columns, pulls) if layout is None else _given(columns, layout)
    side = max(np.sqrt(_ROOM * (2 * boxes.halves + _GAP).prod(axis=1).sum()), _SMALLEST_SIDE)
    extent = np.ptp(points, axis=0)
    # A thin layout is not stretched beyond one and a half times the side of a square one.
    points = points * side / (max(np.sqrt(extent.prod()), extent.max() / 1.5) or 1)
    points += np.random.default_rng(0).normal(scale=1e-6, size=points.shape)  # Equal places part too.
    needed = boxes.halves[:, None] + boxes.halves + _GAP
    for _ in range(_ROUNDS):
        apart = points[:, None] - points
        closeness = np.linalg.norm(apart / needed, 4, axis=2) + np.eye(len(points))
        if closeness.min() > 0.98:
            break
        points += (apart * np.maximum(1 / closeness - 1, 0)[:, :, None]).sum(axis=1) / 2
    return points


def clearing_bend(start: np.ndarray, end: np.ndarray, points: np.ndarray, boxes: Boxes) -> float:
    """The least bend at which an edge misses the other nodes, or it would seem to end at one of them."""
    others = (points != start).any(axis=1) & (points != end).any(axis=1)
    t, across = np.linspace(0, 1, 40)[:, None], (end - start)[::-1] * (1, -1)

    def hidden(bend: float) -> float:
        curve = start + t * (end - start) + 2 * t * (1 - t) * bend * across
        distances = np.linalg.norm((curve[:, None] - points[others]) / (boxes.halves[others] + 3), 4, axis=2)
        return np.maximum(1 - distances.min(axis=0), 0).sum()

    return min(_BENDS, key=hidden)
