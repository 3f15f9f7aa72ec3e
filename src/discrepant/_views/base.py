"""The base class of the views, and the pooled rows that they are fitted to."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from .._engine.landmarks import Landmarks, Points
from .._engine.median import median, row_hashes
from .._engine.workers import Threads
from .encoding import Batch, Encoding, Space

_GEOMETRY_ROWS = 128
# Bandwidths form a ladder whose every rung is half the one above. The widest is in median distances.
_WIDEST, _MOST_RUNGS = 2, 10
_LANDMARKS = 512  # the rows over which a density is summed
_SUMMED = 256  # the landmarks whose kernels also serve as features
_SPACING_ROWS = 2048  # the rows among which each landmark's nearest neighbour is found


class Family(NamedTuple):
    """Statistics of one kind, one for each block of a view's features, and their weight in the test.

    A block is a group of features, such as those of one column or of one bandwidth. `mixing` weights them
    into a kernel. `weight` is for a change in any one block, and `spread_weight` for a small change in all.
    """

    name: str
    mixing: np.ndarray
    weight: float
    spread_weight: float = 0.0


class View:
    """A feature map of the rows, built without the labels. Features should have about unit variance."""

    families: tuple[Family, ...] = ()
    names_blocks = False  # whether to keep each block's evidence, which says where the samples differ

    @property
    def mixing(self) -> np.ndarray:
        """[family, feature]"""
        return np.array([family.mixing for family in self.families])

    def sums(self, batch: Batch) -> np.ndarray:
        """Return the features summed over each unit's rows, as [unit, block, feature]."""
        raise NotImplementedError

    def project(self, sums: np.ndarray) -> np.ndarray:
        """Apply a last linear map to the features. It costs less on the totals than on each batch."""
        return sums

    def row_features(self, batch: Batch, blocks: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return [row, i]: each row's projected feature `features[i]` of block `blocks[i]`.

        The witness wants only a few features, so a view that has many can save time here.
        """
        return self.project(self.sums(batch.by_row()))[:, blocks, features]


class ColumnView(View):
    """One block of further features of one column. Its evidence is added to that from `Marginals`."""

    names_blocks = True
    column: int


class Geometry(NamedTuple):
    """The median distance between any two rows, and between nearest neighbours."""

    median: float
    nearest: float

    @classmethod
    def of(cls, points: np.ndarray) -> "Geometry":
        head = points[:_GEOMETRY_ROWS]
        r2 = Points(head).squared_distances(points[: 8 * _GEOMETRY_ROWS])
        # Below this, float32 cannot tell a distance from zero.
        apart = r2 > 1e-5 * (np.square(head).sum(axis=1) + 1e-3)
        if not apart.any():
            return cls(1.0, 1.0)
        nearest = np.where(apart, r2, r2.max()).min(axis=0)
        return cls(float(median(r2[apart]) ** 0.5), float(median(nearest) ** 0.5))

    @property
    def widest(self) -> float:
        return _WIDEST * self.median

    def rungs(self, top: float, bottom: float) -> slice:
        """Return the rungs from `top` times the median distance down to `bottom` times the nearest."""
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
    threads: Threads = field(default_factory=lambda: Threads(1))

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
        """The landmarks in each space. All views share them, so that each distance is computed once."""
        spaced, spaces = self.distinct[:_SPACING_ROWS], self.geometry

        def fit(_: None, space: Space) -> Landmarks:
            widest, count = spaces[space].widest, spaces[space].rungs(0.5, 0.5).stop
            return Landmarks(self.rows.points(space)[spaced], _LANDMARKS, _SUMMED, widest, count)

        return dict(zip(spaces, self.threads.map(fit, None, spaces), strict=True))


def only(index: int, size: int) -> np.ndarray:
    """Return the mixing that picks one feature."""
    return np.eye(size)[index]


def inverse_spread(features: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """Return the factor that gives each column unit variance, or 0 if the column is constant."""
    spread = features.std(axis=0, dtype=np.float64)
    return np.where(spread > floor, 1 / np.maximum(spread, floor), 0).astype(np.float32)
