"""Where the nodes and links of a network go on a page."""

import math
from dataclasses import dataclass

import numpy as np

from .blocks import Link, NetworkChart

# With more nodes than this, those that have no link are left out.
_MOST_WITH_LONE_NODES = 60


@dataclass(frozen=True)
class Node:
    """A place on the unit circle. `angle` is in degrees."""

    name: str
    x: float
    y: float
    angle: float


@dataclass(frozen=True)
class Arc:
    """A link between two places. `strength` is its share of the largest weight."""

    start: Node
    end: Node
    weight: float
    strength: float


@dataclass(frozen=True)
class NodePlaces:
    """Nodes on a circle and their arcs. The strongest arc is last, so that it is drawn on top."""

    nodes: list[Node]
    arcs: list[Arc]


def lay_out(network: NetworkChart, most_links: int, most_nodes: float = math.inf) -> NodePlaces:
    """Place the strongest links that fit, with strongly linked nodes side by side so that few cross."""
    links: list[Link] = []
    linked: set[str] = set()
    for link in network.links[:most_links]:
        if len(linked.union(link.names)) > most_nodes:
            break
        linked.update(link.names)
        links.append(link)
    keep_lone = len(network.nodes) <= _MOST_WITH_LONE_NODES
    names = [name for name in network.nodes if keep_lone or name in linked]
    largest = max((abs(link.weight) for link in links), default=0.0) or 1.0

    nodes = {}
    for place, name in enumerate(_clustered(names, links, largest)):
        angle = 2 * math.pi * (place + 0.5) / len(names) - math.pi / 2
        nodes[name] = Node(name, math.cos(angle), math.sin(angle), math.degrees(angle))
    arcs = [
        Arc(nodes[link.names[0]], nodes[link.names[1]], link.weight, abs(link.weight) / largest)
        for link in reversed(links)
    ]
    return NodePlaces(list(nodes.values()), arcs)


def _clustered(names: list[str], links: list[Link], largest: float) -> list[str]:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    if len(names) <= 2:
        return names
    distances = 1 - np.eye(len(names))
    for link in links:
        j, k = map(names.index, link.names)
        distances[j, k] = distances[k, j] = 1 - abs(link.weight) / largest
    return [names[j] for j in leaves_list(linkage(squareform(distances), "average", optimal_ordering=True))]
