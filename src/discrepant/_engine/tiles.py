"""Sources of block sums. Each sums its kernels over one tile of pairs; none knows what the sums are for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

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


class KernelTiles(Tiles, Protocol):
    """Tiles that say what they sum, so that another back end can take over."""

    kernel: Kernel  # Each further one of the `count` has half the bandwidth of the last.
    rows: np.ndarray
    slack: float


class DeviceTiles(ABC):
    """Tiles on a device whose sums are too quick to be worth bringing to the host one by one."""

    count: int
    width: int
    side: int

    @abstractmethod
    def sums(self, a: Span, b: Span) -> np.ndarray:
        """As in `Tiles`."""

    @abstractmethod
    def forms(self, spans: list[Span], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`quadratic_forms` over all pairs of `spans`."""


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
