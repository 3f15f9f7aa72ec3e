"""Evaluating a function of many rows in bounded memory."""

from collections.abc import Callable

import numpy as np

from ._rows import slices


def by_chunks(function: Callable[[np.ndarray], np.ndarray], z: np.ndarray) -> np.ndarray:
    """Return `function(z)`, computed a chunk of rows at a time to bound the memory."""
    return np.concatenate([function(z[part]) for part in slices(len(z), 8 * z.shape[1] + 256)])
