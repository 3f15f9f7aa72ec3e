"""The rows near each of many centres. Finds a kind of row that appears or vanishes.

Each row counts towards its nearest node, a distinct pooled row. A neighbourhood is the nodes that a short
random walk from its centre reaches most easily, so it follows a class of any shape and stops at its border.
"""

import math
from typing import NamedTuple

import numpy as np

from .._engine.jit import compiled_or
from .._engine.landmarks import Points
from .._engine.workers import Threads
from .._inference.scan import scan_counts
from .._inference.statistic import Labelling
from .base import Pool, View
from .encoding import Batch

# Leading principal axes. In wide rows the others hold mostly noise, which blurs who is a neighbour.
_AXES = 32
# Every row is compared with every node, so a large table has fewer nodes.
_NODES, _NODES_OF_MANY = 1024, 512
_CENTRES = 256
_LINKS, _STEPS = 6, 6
# Fewer rows could not stand out among so many neighbourhoods, and other views see a larger share.
_FEWEST_ROWS, _LARGEST_SHARE = 8, 1 / 6
_GROWTH = 1.6
_COUNTS_AT_ONCE = 2**18


def _walk(links: np.ndarray, n_centres: int) -> np.ndarray:
    """Return [node, centre]: the chance that a walk over the `links` [node, neighbour] ends at the centre."""
    count, width = links.shape
    starts, ends = np.arange(count).repeat(width), links.ravel()
    starts, ends = np.r_[starts, ends], np.r_[ends, starts]
    # With the nodes in falling order of their degree, those that have a kth link come first. Each step then
    # adds whole blocks of rows, nearly as fast as a sparse product and without importing one.
    degrees = np.bincount(starts)
    order = np.argsort(-degrees, kind="stable")
    place, firsts = np.argsort(order), (np.cumsum(degrees) - degrees)[order]
    ends = place[ends[np.argsort(starts, kind="stable")]]
    kth_links = [ends[firsts[: np.count_nonzero(degrees > k)] + k] for k in range(degrees.max())]
    chance = np.eye(count, n_centres, dtype=np.float32)[order]
    for _ in range(_STEPS):
        reached = chance.take(kth_links[0], axis=0)
        for linked in kth_links[1:]:
            reached[: len(linked)] += chance.take(linked, axis=0)
        chance = np.divide(reached, degrees[order, None].astype(np.float32), out=reached)
    return chance[place]


def least_first(keys: np.ndarray, count: int) -> np.ndarray:
    """Return the places of each row's `count` least keys. Ties go by place, whatever the processor.

    A stable sort takes eight times as long, so the place rides in the 29 bits that a float32 leaves spare.
    """
    bits = keys.astype(np.float32).astype(np.float64).view(np.int64) | np.arange(keys.shape[1])
    return np.sort(bits.view(np.float64), axis=1)[:, :count].view(np.int64) & (2**29 - 1)


def _plain_gather(by_node: np.ndarray, members: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    within = (np.arange(members.shape[1]) < sizes[:, None]).astype(by_node.dtype)
    return np.array([within @ by_node.take(nodes, axis=0) for nodes in members])


@compiled_or(_plain_gather)
def _gather(by_node: np.ndarray, members: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sum the counts of each neighbourhood's nodes. A sparse product takes five times as long."""
    out = np.empty((len(members), len(sizes), by_node.shape[1]), by_node.dtype)
    for c in range(len(members)):
        total, start = np.zeros(by_node.shape[1], by_node.dtype), 0
        for s in range(len(sizes)):
            for node in members[c, start : sizes[s]]:
                for u in range(len(total)):
                    total[u] += by_node[np.uint64(node), u]
            for u in range(len(total)):
                out[c, s, u] = total[u]
            start = sizes[s]
    return out


class Scan(NamedTuple):
    """Log likelihood ratios that a neighbourhood holds more of one sample than its share."""

    observed: np.ndarray  # [centre, size]
    largest: np.ndarray  # [1 + resample]
    pooled: np.ndarray  # [1 + resample]: the log of the sum of the ratios


class Neighbourhoods(View):
    """Its sums count each unit's rows by node. `scan` weighs them, in place of the MMD."""

    weight = 4.0
    column: int | None = None  # the column whose items are searched, or None for whole rows

    def __init__(self, pool: Pool, n_rows: int, n_axes: int = _AXES) -> None:
        self.axes = np.ascontiguousarray(pool.encoding.whitening.axes[:, :n_axes])
        nodes = pool.distinct[: _NODES if n_rows <= Pool.ROWS else _NODES_OF_MANY]
        self.nodes = Points(pool.rows.scaled[nodes] @ self.axes)
        # If no axis is dropped and the nodes are the landmarks, other views have the distances already.
        landmarks = pool.landmarks["scaled"] if self.axes.shape[0] == self.axes.shape[1] else None
        self.landmarks = landmarks if landmarks and len(landmarks.points) == len(nodes) else None
        if self.landmarks:
            self.landmarks.finds_nearest = True
        count, n_centres = len(nodes), min(len(nodes), _CENTRES)
        fewest, most = math.ceil(_FEWEST_ROWS * count / n_rows), max(_LARGEST_SHARE * count, 1)
        steps = np.arange(math.floor(math.log(most / fewest, _GROWTH)) + 1)
        self.sizes = np.unique(np.rint(fewest * _GROWTH**steps)).astype(np.int64)
        r2 = self.nodes.squared_distances(self.nodes.points)
        n_links = min(1 + _LINKS, count)
        links = np.ascontiguousarray(np.argpartition(r2, n_links - 1, axis=1)[:, :n_links])
        reach = _walk(links, n_centres).T
        # The centre comes first, and nodes that no walk reaches come last, by their distance.
        keys = np.where(reach > 0, -reach, np.abs(r2[:n_centres]))
        np.fill_diagonal(keys, -2)
        self.members = least_first(keys, self.sizes.max(initial=0))

    def _points(self, batch: Batch) -> Batch:
        return batch if self.column is None else batch.items[self.column]

    def node_of(self, batch: Batch) -> np.ndarray:
        scaled = self._points(batch).scaled
        return self.landmarks.nearest(scaled) if self.landmarks else self.nodes.nearest(scaled @ self.axes)

    def sums(self, batch: Batch) -> np.ndarray:
        kernels = self._points(batch).known_kernels.get("scaled") if self.landmarks else None
        node = kernels.nearest if kernels else self.node_of(batch)
        return batch.count(node, len(self.nodes.points))

    def counts(self, by_node: np.ndarray, centres: slice = slice(None)) -> np.ndarray:
        """Add up counts [node, any] into those of the neighbourhoods, [centre, size, any]."""
        return _gather(by_node, self.members[centres], self.sizes)

    def scan(self, sums: np.ndarray, labelling: Labelling, threads: Threads) -> Scan:
        # Whole numbers are exact in float32 up to 2^24.
        precision: type[np.floating] = np.float32 if sums.sum() <= 2**24 else np.float64
        by_node, labels = sums[:, 0].T.astype(precision, order="C"), labelling.labels.astype(precision)
        step = max(_COUNTS_AT_ONCE // (len(self.sizes) * labels.shape[1]), 1)

        def weigh(_: None, start: int) -> Scan:
            by_unit = self.counts(by_node, slice(start, start + step)).reshape(-1, len(labels))
            return Scan(*scan_counts(by_unit @ labels, np.rint(by_unit.sum(axis=1, dtype=np.float64))))

        observed, largest, pooled = [], np.zeros(labels.shape[1]), np.full(labels.shape[1], -np.inf)
        for part in threads.map(weigh, None, range(0, len(self.members), step)):
            observed.append(part.observed)
            largest, pooled = np.maximum(largest, part.largest), np.logaddexp(pooled, part.pooled)
        return Scan(np.concatenate(observed).reshape(-1, len(self.sizes)), largest, pooled)
