"""Each row's nearest points: among all of them if they are few, and else by random projection trees.

A tree cuts the points along random directions until few are left, and a row meets only those in its leaf.
A cut seldom parts a row from a point that is much nearer than the others, and hardly ever in all the trees
(Dasgupta and Sinha 2013, Randomized partition trees for exact nearest neighbor search).
"""

from collections.abc import Iterator

import numpy as np

from .._progress import track
from .jit import compiled_or
from .landmarks import Points
from .workers import Threads

_TREES, _LEAF = 12, 1024
_DIRECTIONS = 16  # of one tree, whose deeper levels use them again
# Without trees: the points in one product, which then stays in the cache, and the rows in one job.
_BLOCK, _JOB = 2048, 1024

Meeting = tuple[np.ndarray, np.ndarray]  # the numbers of some points, and of the rows that are to meet them


def _plain_keep_nearest(
    r2: np.ndarray, rows: np.ndarray, points: np.ndarray, distances: np.ndarray, nearest: np.ndarray
) -> None:
    rows = rows[: len(r2)]
    is_known = (nearest[rows, :, None] == points).any(axis=1)
    both = np.hstack([distances[rows], np.where(is_known, np.inf, r2)])
    numbers = np.hstack([nearest[rows], np.broadcast_to(points, r2.shape)])
    first = both.argsort(kind="stable")[:, : nearest.shape[1]]
    distances[rows], nearest[rows] = np.take_along_axis(both, first, 1), np.take_along_axis(numbers, first, 1)


@compiled_or(_plain_keep_nearest)
def _keep_nearest(
    r2: np.ndarray, rows: np.ndarray, points: np.ndarray, distances: np.ndarray, nearest: np.ndarray
) -> None:
    """Merge a tile [row, point] into each row's sorted lists, which may hold some of its points already."""
    last = distances.shape[1] - 1
    for i in range(len(r2)):
        row, sorted_r2, kept = r2[i], distances[rows[i]], nearest[rows[i]]
        worst = sorted_r2[last]
        for j in range(len(row)):
            if row[j] < worst:
                is_known = False
                for k in range(len(kept)):
                    is_known |= kept[k] == points[j]
                if is_known:
                    continue
                k = last
                while k > 0 and sorted_r2[k - 1] > row[j]:
                    sorted_r2[k], kept[k] = sorted_r2[k - 1], kept[k - 1]
                    k -= 1
                sorted_r2[k], kept[k] = row[j], points[j]
                worst = sorted_r2[last]


def _leaves(
    points: np.ndarray, rows: np.ndarray, used: np.ndarray, rng: np.random.Generator
) -> Iterator[Meeting]:
    """Grow one tree on the axes marked as `used`, and yield its leaves that hold rows."""
    directions = used * rng.standard_normal((_DIRECTIONS, len(used)), np.float32)
    point_heights, row_heights = directions @ points.T, directions @ rows.T
    nodes = [(0, np.arange(len(points)), np.arange(len(rows)))]
    while nodes:
        depth, members, visitors = nodes.pop()
        if not len(visitors):
            continue
        if len(members) <= _LEAF:
            yield members, visitors
            continue
        # Cuts at the median would fall in the same places in every tree, if the points lay on a line.
        count = int(rng.uniform(1 / 4, 3 / 4) * len(members))
        heights = point_heights[depth % _DIRECTIONS].take(members)
        order = heights.argpartition(count)
        is_low = row_heights[depth % _DIRECTIONS].take(visitors) < heights[order[count]]
        nodes.append((depth + 1, members[order[:count]], visitors[is_low]))
        nodes.append((depth + 1, members[order[count:]], visitors[~is_low]))


def nearest_points(
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    count: int,
    rng: np.random.Generator,
    threads: Threads,
) -> np.ndarray:
    """Return [row, count]: the numbers of the nearest `points` that each of the float32 `rows` met.

    `columns` says which column each axis belongs to. One tree ignores each column, so a row nearly always
    meets a point from which it differs in one column only.
    """
    distances, nearest = np.full((len(rows), count), np.inf, np.float32), np.full((len(rows), count), -1)

    def meet(_: None, meeting: Meeting) -> None:
        members, visitors = meeting
        visiting = rows.take(visitors, axis=0)
        for block in np.split(members, range(_BLOCK, len(members), _BLOCK)):
            for start, r2 in Points(points.take(block, axis=0)).tiles(visiting):
                _keep_nearest(r2, visitors[start:], block, distances, nearest)

    # A row is in one meeting of each round, so threads never share a list.
    rounds = [_leaves(points, rows, columns % _TREES != tree, rng) for tree in range(_TREES)]
    if len(points) <= _TREES * _LEAF:
        everyone = np.arange(len(points))
        rounds = [((everyone, some) for some in np.split(np.arange(len(rows)), range(_JOB, len(rows), _JOB)))]
    for meetings in track(rounds, "Searching for the nearest rows", len(rounds)):
        list(threads.map(meet, None, meetings))
    return nearest
