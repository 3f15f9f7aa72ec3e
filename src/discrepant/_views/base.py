"""What a view is, and what it may look at."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from .._engine.landmarks import Landmarks, Points
from .._engine.median import row_hashes
from .encoding import Batch, Encoding, Space

_GEOMETRY_ROWS = 128
# The widest bandwidth, in median distances, and the most halvings that one view takes.
_WIDEST, _MOST_RUNGS = 2, 10
# Landmarks in a density, the first of them that are features too, and the rows that show their spacing.
_LANDMARKS, _SUMMED, _SPACING_ROWS = 512, 256, 2048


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

    def sums(self, batch: Batch) -> np.ndarray:
        """[unit, block, feature]: the features added up over each unit's rows."""
        raise NotImplementedError

    def project(self, sums: np.ndarray) -> np.ndarray:
        """A linear step that completes the features, and is cheaper on the totals than on each batch."""
        return sums


class ColumnView(View):
    """One block of features of one column, whose evidence joins that of the column view."""

    names_blocks = True
    column: int


class Geometry(NamedTuple):
    """Typical distances in one space, and a ladder of bandwidths that spans them."""

    median: float
    nearest: float

    @classmethod
    def of(cls, points: np.ndarray) -> "Geometry":
        some = points[:_GEOMETRY_ROWS]
        r2 = Points(some).squared_distances(points[: 8 * _GEOMETRY_ROWS])
        # Below this, float32 cannot tell a distance from zero.
        apart = r2 > 1e-5 * (np.square(some).sum(axis=1) + 1e-3)
        if not apart.any():
            return cls(1.0, 1.0)
        nearest = np.where(apart, r2, r2.max()).min(axis=0)
        return cls(float(np.median(r2[apart]) ** 0.5), float(np.median(nearest) ** 0.5))

    @property
    def widest(self) -> float:
        return _WIDEST * self.median

    def rungs(self, top: float, bottom: float) -> slice:
        """The halvings of `widest` that run from `top` medians down to `bottom` nearest distances."""
        first = round(math.log2(_WIDEST / top))
        count = round(math.log2(top * self.median / (bottom * self.nearest))) + 1
        return slice(first, first + min(max(count, 1), _MOST_RUNGS))


@dataclass(frozen=True)
class Pool:
    """A random sample of the pooled rows, in random order."""

    ROWS: ClassVar[int] = 4096

    encoding: Encoding
    values: np.ndarray
    rng: np.random.Generator

    @cached_property
    def rows(self) -> Batch:
        """The first `ROWS` of them, encoded."""
        return self.encoding(self.values[: self.ROWS])

    @cached_property
    def distinct(self) -> np.ndarray:
        """The positions in `rows` of the points that are not a copy of an earlier one."""
        return np.sort(np.unique(row_hashes(self.rows.scaled), return_index=True)[1])

    @cached_property
    def geometry(self) -> dict[Space, Geometry]:
        return {"scaled": Geometry.of(self.rows.scaled), "whitened": Geometry.of(self.rows.whitened)}

    @cached_property
    def landmarks(self) -> dict[Space, Landmarks]:
        """One set in each space serves every view, so that each distance is computed once."""
        found = {}
        for space, geometry in self.geometry.items():
            points = self.rows.points(space)[self.distinct[:_SPACING_ROWS]]
            count = geometry.rungs(0.5, 0.5).stop
            found[space] = Landmarks(points, _LANDMARKS, _SUMMED, geometry.widest, count, space == "scaled")
        return found


def only(index: int, size: int) -> np.ndarray:
    """The mixing that picks one feature."""
    return np.eye(size)[index]


def inverse_spread(features: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """The factors that give the columns unit variance, and silence those that are constant."""
    spread = features.std(axis=0, dtype=np.float64)
    return np.where(spread > floor, 1 / np.maximum(spread, floor), 0).astype(np.float32)
