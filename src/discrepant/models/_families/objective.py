"""The settings of the score matching objective, whichever library differentiates it."""

import math
from numbers import Real
from typing import Any

import numpy as np

from ..._arguments import whole_number
from ..._engine.backends import is_jax_array
from ..._engine.tensors import is_tensor
from ..._errors import InputError
from .._domains.box import bounds
from .._domains.sphere import is_sphere

METHODS = ("exact", "sliced", "denoising")
# The least power at which the terms log(x) of gamma and beta densities keep a finite variance.
POWER = 2.0


def check_method(method: Any, noise: Any, n_draws: Any, weighted: bool) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f'method must be "exact", "sliced" or "denoising", not {method!r}.')
    if not (is_jax_array(noise) or is_tensor(noise)) and not (
        isinstance(noise, Real) and 0 < float(noise) < math.inf
    ):
        raise InputError(f"noise must be a positive standard deviation, not {noise!r}.")
    whole_number(n_draws, "n_draws", 1)
    if method == "denoising" and weighted:
        raise InputError(
            'Noise would carry rows out of the support, so "denoising" needs the real line and no weight. '
            'Use "exact" or "sliced".'
        )


def check_weight(weight: Any, support: Any) -> None:
    if weight is not None and is_sphere(support):
        raise InputError("The sphere has no boundary, so its loss takes no weight. Leave `weight` out.")
    if weight is not None and not callable(weight):
        raise InputError(f"weight must be a function of one row, or None, not {weight!r}.")


def checked_bounds(
    support: Any, width: int, method: Any, weight: Any, noise: Any, n_draws: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's bounds, once the arguments of `score_matching_loss` are known to suit each other."""
    check_weight(weight, support)
    low, high = bounds("real" if is_sphere(support) else support, width)
    bounded = is_sphere(support) or bool(np.isfinite([low, high]).any())
    check_method(method, noise, n_draws, bounded or weight is not None)
    return low, high
