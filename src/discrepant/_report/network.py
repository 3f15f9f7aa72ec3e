"""Where a network's nodes go and how its edges pass them, in figures and on pages. Lengths are in points."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .blocks import Link, NetworkChart
from .text import safe

FONT = 8.0
_LINE_LENGTH, _LONGEST_NAME, _WIDEST_IN_A_CIRCLE = 14, 48, 3.2 * FONT
# The room between two labels, and the least area of the figure for each, as a multiple of its own.
_GAP, _ROOM, _SMALLEST_SIDE = 12.0, 3.6, 160.0
_STARTED_NODES, _MOST_STARTS = 250, 10
_ROUNDS, _BENDS = 500, (0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3)


class Boxes(NamedTuple):
    """Labels, the half of each one's width and height [node, axis], and whether they are in circles."""

    texts: list[str]
    halves: np.ndarray
    circles: bool


def node_boxes(names: Sequence[str], width_of: Callable[[str], float]) -> Boxes:
    """Short names go in circles of one size, and longer ones are wrapped in boxes."""
    labels = [textwrap.wrap(safe(name, _LONGEST_NAME), _LINE_LENGTH) or [" "] for name in names]
    sizes = np.array([(max(FONT, *map(width_of, lines)), 1.2 * FONT * len(lines)) for lines in labels])
    circles = bool((widest := sizes[:, 0].max()) <= _WIDEST_IN_A_CIRCLE)
    halves = np.full(sizes.shape, (widest + FONT) / 2) if circles else sizes / 2 + 0.4 * FONT
    return Boxes(list(map("\n".join, labels)), halves, circles)


def by_paths(columns: Sequence[str], pulls: Mapping[tuple[str, str], float]) -> np.ndarray:
    """Kamada and Kawai's layout, in which a strong edge is short. The best of several seeded starts."""
    import networkx as nx  # No other figure or page needs it.
    from scipy.spatial.distance import pdist, squareform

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


def spaced(points: np.ndarray, boxes: Boxes) -> np.ndarray:
    """Return the `points` [node, axis] at the size that their labels need, and moved until no two meet."""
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


def control_point(start: np.ndarray, end: np.ndarray, points: np.ndarray, boxes: Boxes) -> np.ndarray:
    """That of the straightest quadratic curve which misses the other nodes, lest it seem to end at one."""
    others = (points != start).any(axis=1) & (points != end).any(axis=1)
    t, across = np.linspace(0, 1, 40)[:, None], (end - start)[::-1] * (1, -1)

    def hidden(control: np.ndarray) -> float:
        curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
        distances = np.linalg.norm((curve[:, None] - points[others]) / (boxes.halves[others] + 3), 4, axis=2)
        return np.maximum(1 - distances.min(axis=0), 0).sum()

    return min(((start + end) / 2 + bend * across for bend in _BENDS), key=hidden)


class Drawing(NamedTuple):
    """A network for a page. Each link has its curve's three points, and the strongest is last."""

    names: list[str]
    points: np.ndarray
    boxes: Boxes
    arcs: list[tuple[Link, np.ndarray]]
    size: np.ndarray


def lay_out(network: NetworkChart, most_links: int, most_nodes: int) -> Drawing:
    """Place the strongest links that fit, and every node if there is room."""
    links: list[Link] = []
    linked: set[str] = set()
    for link in network.links[:most_links]:
        if len(linked.union(link.names)) > most_nodes:
            break
        linked.update(link.names)
        links.append(link)
    names = [name for name in network.nodes if len(network.nodes) <= most_nodes or name in linked]
    # The browser chooses the font, so widths are a guess. East Asian characters are square.
    boxes = node_boxes(names, lambda line: FONT * sum(0.6 if letter < "\u2e80" else 1 for letter in line))
    points = spaced(by_paths(names, {link.names: abs(link.weight) for link in links}), boxes)
    points += _GAP - (points - boxes.halves).min(axis=0)
    ends = {link: points[list(map(names.index, link.names))] for link in reversed(links)}
    arcs = [(link, np.array([a, control_point(a, b, points, boxes), b])) for link, (a, b) in ends.items()]
    return Drawing(names, points, boxes, arcs, (points + boxes.halves).max(axis=0) + _GAP)
