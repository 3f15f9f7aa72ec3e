"""Where the Stein kernel's pairs are summed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._engine.workers import Threads
from .kernel import SteinTiles

if TYPE_CHECKING:
    from .._engine.backends.triton.stein import TritonSteinTiles


def stein_tiles(
    rows: np.ndarray, gradients: np.ndarray, bandwidths: np.ndarray, gpu: Any, threads: Threads
) -> tuple["SteinTiles | TritonSteinTiles", Threads]:
    """The tiles, on the PyTorch device `gpu` if there is one, and the threads to call them from."""
    if gpu is None:
        return SteinTiles(rows, gradients, bandwidths), threads
    from .._engine.backends.triton.stein import TritonSteinTiles

    # Only the calling thread has this GPU as its current device.
    return TritonSteinTiles(rows, gradients, bandwidths, gpu), Threads(1)
