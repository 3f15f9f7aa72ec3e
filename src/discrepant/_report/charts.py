"""The geometry of the page's charts. Templates draw them, so that every label is escaped there."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._twosample.results import Histogram

_NULL_BINS = 40
_MOST_NODES, _MOST_EDGES = 60, 150


def on_scale(auc: float) -> float:
    """The place of an AUC, in percent, on a scale from 0.4 to 1."""
    return round(100 * max(auc - 0.4, 0) / 0.6, 1)


@dataclass(frozen=True)
class Bar:
    """Each sample's share in one bin, and the bars' lengths in percent."""

    label: str
    x: float
    y: float
    x_length: float
    y_length: float


@dataclass(frozen=True)
class Distribution:
    """`upright` bars lie on an axis. The others, categories and the missing values, each get a line."""

    upright: list[Bar]
    lines: list[Bar]


def distribution(histogram: Histogram) -> Distribution:
    top = max(*histogram.x, *histogram.y) or 1.0
    bins = zip(histogram.labels, histogram.x, histogram.y, strict=True)
    bars = [Bar(label, x, y, 100 * x / top, 100 * y / top) for label, x, y in bins]
    cut = len(bars) - (bars[-1].label == "missing") if histogram.ordered and len(bars) > 4 else 0
    return Distribution(bars[:cut], bars[cut:])


@dataclass(frozen=True)
class Null:
    """The resampled statistics as heights in percent, and the observed one's place, None if far beyond."""

    heights: list[float]
    low: float
    high: float
    place: float | None


def null_distribution(values: np.ndarray, observed: float) -> Null | None:
    values = values[np.isfinite(values)]
    if not len(values) or np.ptp(values) <= 1e-12 * np.abs(values).max():
        return None
    low, high = float(np.fmin(values.min(), observed)), float(values.max())
    near = observed <= high + 2 * (high - low)
    high = max(high, observed) if near else high + (high - low) / 2
    counts = np.histogram(values, _NULL_BINS, (low, high))[0]
    place = 100 * (observed - low) / (high - low) if near else None
    return Null((100 * counts / counts.max()).tolist(), low, high, place)


@dataclass(frozen=True)
class Node:
    name: str
    x: float
    y: float
    angle: float  # in degrees


@dataclass(frozen=True)
class Network:
    """Nodes on a unit circle, and links as (node, node, edge, strength from 0 to 1)."""

    nodes: list[Node]
    links: list[tuple[Node, Node, Any, float]]


def network(columns: Sequence[str], edges: Sequence[Any]) -> Network:
    """The strongest edges that fit, with neighbours side by side so that few links cross."""
    neighbours: dict[str, list[str]] = defaultdict(list)
    drawn = []
    for edge in edges[:_MOST_EDGES]:
        if len(neighbours.keys() | set(edge.names)) > _MOST_NODES:
            break
        a, b = edge.names
        neighbours[a].append(b)
        neighbours[b].append(a)
        drawn.append(edge)
    order: dict[str, None] = {}
    waiting = sorted(neighbours, key=lambda name: -len(neighbours[name]))
    while waiting:
        name = waiting.pop()
        if name not in order:
            order[name] = None
            waiting += reversed(neighbours[name])
    if len(columns) <= _MOST_NODES:
        order |= dict.fromkeys(columns)
    turns = {name: 2 * math.pi * (k + 0.5) / len(order) - math.pi / 2 for k, name in enumerate(order)}
    nodes = {name: Node(name, math.cos(t), math.sin(t), math.degrees(t)) for name, t in turns.items()}
    top = max((abs(edge.weight) for edge in drawn), default=0) or 1.0
    links = [(nodes[e.names[0]], nodes[e.names[1]], e, abs(e.weight) / top) for e in reversed(drawn)]
    return Network(list(nodes.values()), links)
