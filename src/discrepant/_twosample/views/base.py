"""What a view is, and what it may look at."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ..._engine.features import Landmarks
from ..cells import normal_score
from ..encoding import Batch, Encoding, Space

_GEOMETRY_ROWS = 128
_MOST_RUNGS = 10
# The standard deviation of max(z - 1, 0) for a normal z.
_TAIL_SPREAD = 0.26


class Family(NamedTuple):
    """Statistics of one kind, one for each block of a view's features, and their weight in the test.

    `mixing` weights a block's features into a kernel. `weight` goes to a change in any one block, and
    `spread_weight` to a small change in all of them.
    """

    name: str
    mixing: np.ndarray
    weight: float
    spread_weight: float = 0.0


class View:
    """A feature map of the rows, built without the labels. Features should have about unit variance."""

    families: tuple[Family, ...] = ()
    names_blocks = False  # whether each block's own evidence is wanted, to say where the samples differ

    def sums(self, batch: Batch, edges: np.ndarray) -> np.ndarray:
        """[unit, block, feature]: the features added up over rows edges[u] to edges[u + 1]."""
        raise NotImplementedError


class Geometry(NamedTuple):
    """Typical distances in one space, and a ladder of bandwidths that spans them."""

    median: float
    nearest: float

    @classmethod
    def of(cls, points: np.ndarray) -> "Geometry":
        some = points[:_GEOMETRY_ROWS]
        r2 = Landmarks(some, 1.0, 1).squared_distances(points[: 8 * _GEOMETRY_ROWS])
        # Below this, float32 cannot tell a distance from zero.
        apart = r2 > 1e-5 * (np.square(some).sum(axis=1) + 1e-3)
        if not apart.any():
            return cls(1.0, 1.0)
        nearest = np.where(apart, r2, r2.max()).min(axis=0)
        return cls(float(np.median(r2[apart]) ** 0.5), float(np.median(nearest) ** 0.5))

    def ladder(self, top: float, bottom: float) -> tuple[float, int]:
        """The widest bandwidth, `top` medians, and the halvings that reach `bottom` nearest distances."""
        widest = top * self.median
        return widest, min(max(round(math.log2(widest / (bottom * self.nearest))) + 1, 1), _MOST_RUNGS)


@dataclass(frozen=True)
class Pool:
    """A random sample of the pooled rows, in random order."""

    ROWS: ClassVar[int] = 4096

    encoding: Encoding
    rows: Batch
    rng: np.random.Generator

    @cached_property
    def geometry(self) -> dict[Space, Geometry]:
        return {"scaled": Geometry.of(self.rows.scaled), "whitened": Geometry.of(self.rows.whitened)}


def only(index: int, size: int) -> np.ndarray:
    """The mixing that picks one feature."""
    return np.eye(size)[index]


def inverse_spread(features: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """The factors that give the columns unit variance, and silence those that are constant."""
    spread = features.std(axis=0, dtype=np.float64)
    return np.where(spread > floor, 1 / np.maximum(spread, floor), 0).astype(np.float32)


class RankFeatures:
    """Turns each of a few measurements into its pooled normal score, and the two tails of that score."""

    _SHARES = (1 - np.cos(np.pi * (np.arange(48) + 0.5) / 48)) / 2

    def __init__(self, pooled: np.ndarray) -> None:
        quantiles = np.sort(pooled, axis=0)[(self._SHARES * len(pooled)).astype(int)]
        self.grids = []
        for column in quantiles.T:
            values, which = np.unique(column, return_inverse=True)
            self.grids.append((values, np.bincount(which, normal_score(self._SHARES)) / np.bincount(which)))

    def __call__(self, measured: np.ndarray) -> np.ndarray:
        """[row, measurement * 3], ordered as score, low tail, high tail."""
        z = np.stack(
            [np.interp(column, *grid) for column, grid in zip(measured.T, self.grids, strict=True)], 1
        )
        tails = np.maximum(-z - 1, 0) / _TAIL_SPREAD, np.maximum(z - 1, 0) / _TAIL_SPREAD
        return np.stack([z, *tails], axis=2).reshape(len(z), -1).astype(np.float32)
