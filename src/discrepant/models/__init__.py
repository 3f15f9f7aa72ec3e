"""Densities known only up to their normalising constant, fitted by score matching.

Names load on first use, so that the closed-form families never import JAX.
"""

from typing import Any

import lazy_loader

from .._errors import require_extra

_NEEDING_JAX = ("EnergyModel", "ExponentialFamily", "NeuralEnergy")
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in _NEEDING_JAX:
        require_extra("jax", name)
    return _load(name)
