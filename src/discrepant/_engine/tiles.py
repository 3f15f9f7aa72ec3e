"""The interface of the back ends, which sum kernels over the pairs of rows, one tile at a time.

A tile pairs one range of rows with another. A block is the part of a tile that pairs one unit with another.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from .._errors import InputError

Kernel = Callable[[np.ndarray, np.ndarray], Any]


class Span(NamedTuple):
    """One side of a tile: its rows, the units that they belong to, and where in it each unit starts."""

    rows: slice
    units: slice
    edges: np.ndarray


class Tiles(Protocol):
    count: int  # kernels summed at once
    width: int  # columns of the data, as a measure of a pair's cost
    side: int  # most rows on a side of a tile

    def sums(self, a: Span, b: Span) -> np.ndarray:
        """Return [kernel, unit of a, unit of b]: the sums over pairs of rows i < j."""


@runtime_checkable
class DeviceTiles(Protocol):
    """Tiles that finish the work on their device, since copying each tile's sums back would be slower."""

    def forms(self, spans: list[Span], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what `quadratic_forms` does, over all pairs of `spans`."""


class TiledKernel(ABC):
    """A kernel that makes its own tiles, as a learned one does to map each row only once."""

    @abstractmethod
    def _tiles(self, rows: np.ndarray, slack: float) -> Tiles: ...


def evaluate(kernel: Kernel, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Call a kernel that may be the user's own, and refuse what is not a finite matrix."""
    a, b = a.view(), b.view()
    a.flags.writeable = b.flags.writeable = False
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.asarray(kernel(a, b), dtype=np.float64)
    if values.shape != (len(a), len(b)):
        raise InputError(
            f"The kernel returned shape {values.shape} for {len(a)} and {len(b)} rows. It must take two "
            f"2-d arrays and return the matrix of all their pairs, here of shape {(len(a), len(b))}."
        )
    if not np.isfinite(values).all():
        raise InputError("The kernel returned NaN or infinity. Rescale the data, or change the kernel.")
    return values
