"""Binary segmentation: test a stretch, split it, and repeat. Then test each point between its neighbours."""

import functools
import heapq
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

FEWEST_STEPS = 12  # in a sequence that can be judged
MOST_POINTS = 100
# Twice the log likelihood ratio within which a place belongs to the interval. For a step of known size,
# 7.35 gives 95% (Siegmund, 1988). The rest allows for a size that is estimated.
_INTERVAL_DROP = 9.0
_SWEEPS = 2


class StretchTest(NamedTuple):
    """The test of one stretch. `place` is the first step after its likeliest change."""

    pvalue: float
    place: int
    statistics: np.ndarray  # the observed one, and then those with no change


NO_CHANGE = StretchTest(1.0, 0, np.zeros(1))


class LikelySpan(NamedTuple):
    """The first step of a new regime, and the first and last that it may be."""

    place: int
    low: int
    high: int

    @classmethod
    def of(cls, places: np.ndarray, gains: np.ndarray) -> "LikelySpan":
        """Read it from twice the log likelihood of a change at each of the places."""
        likely = places[gains >= gains.max() - _INTERVAL_DROP]
        return cls(int(places[gains.argmax()]), int(likely[0]), int(likely[-1]))


class Point(NamedTuple):
    """A change, as it was tested in the stretch from `start` to `stop`."""

    span: LikelySpan
    pvalue: float
    start: int
    stop: int


class Searchable(Protocol):
    """Steps in order, such as rows or periods, with a model of what no change looks like."""

    size: int

    def share(self, start: int, stop: int) -> float:
        """Return the share of alpha that a stretch may use. The whole sequence uses all of it."""

    def test(self, start: int, stop: int) -> StretchTest:
        """Test for any change in a stretch."""

    def locate(self, start: int, stop: int, place: int) -> LikelySpan:
        """Place the only change of a stretch, which was last put at `place`."""


def find_points(sequence: Searchable, alpha: float) -> tuple[StretchTest, list[Point]]:
    """Return the test of the whole sequence, and its points in order."""

    @functools.cache
    def test(start: int, stop: int) -> StretchTest:
        tested = sequence.test(start, stop)
        return tested._replace(pvalue=min(tested.pvalue / sequence.share(start, stop), 1.0))

    whole = test(0, sequence.size)
    places, waiting = list[int](), [(whole.pvalue, -sequence.size, 0, sequence.size)]
    while waiting and waiting[0][0] <= alpha and len(places) < MOST_POINTS:
        *_, start, stop = heapq.heappop(waiting)
        places.append(test(start, stop).place)
        for first, last in ((start, places[-1]), (places[-1], stop)):
            heapq.heappush(waiting, (test(first, last).pvalue, first - last, first, last))

    edges, locate = [0, *sorted(places), sequence.size], functools.cache(sequence.locate)
    spans: dict[int, LikelySpan] = {}
    _prune(edges, test, alpha)
    sweeps = 0
    while sweeps < _SWEEPS:
        for i in range(1, len(edges) - 1):
            span = locate(edges[i - 1], edges[i + 1], edges[i])
            edges[i], spans[span.place] = span.place, span
        placed = len(edges)
        _prune(edges, test, alpha)
        # A point that has lost a neighbour is described by a longer stretch, so it must be placed in that.
        sweeps += len(edges) == placed
    return whole, [
        Point(spans[place], max(test(start, stop).pvalue, whole.pvalue), start, stop)
        for start, place, stop in zip(edges, edges[1:], edges[2:], strict=False)
    ]


def _prune(edges: list[int], test: Callable[[int, int], StretchTest], alpha: float) -> None:
    """Drop the weakest point until each shows a change between its neighbours."""
    while pvalues := [test(start, stop).pvalue for start, stop in zip(edges, edges[2:], strict=False)]:
        if max(pvalues) <= alpha:
            return
        del edges[1 + int(np.argmax(pvalues))]


def seeded_intervals(size: int, shortest: int) -> list[np.ndarray]:
    """Return the whole, its halves, its quarters and so on, each half overlapping the next [interval, end].

    One of them holds a change alone, however many others there are (Kovacs and others, 2023).
    """
    levels, parts = [np.array([[0, size]])], 2
    while size >= shortest * parts:
        ends = np.linspace(0, size, 2 * parts + 1).round().astype(np.int64)
        levels.append(np.c_[ends[:-2], ends[2:]])
        parts *= 2
    return levels
