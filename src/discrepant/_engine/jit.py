"""The one way that this package compiles a loop."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` to run serially without the GIL, cached where a cache can be written.

    Sums may be reordered and products fused, but NaN and infinity keep their meaning.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no writable cache folder.
        return numba.njit(**options)(function)
