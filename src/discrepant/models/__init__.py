"""Densities known only up to their normalising constant, fitted by score matching.

Names load on first use, so that the closed-form families never import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._errors import require_extra

if TYPE_CHECKING:
    from ._energy import EnergyModel as EnergyModel
    from ._exponential import ExponentialFamily as ExponentialFamily
    from ._gaussian import GaussianGraph as GaussianGraph
    from ._kernel import KernelExponentialFamily as KernelExponentialFamily
    from ._loss import score_matching_loss as score_matching_loss
    from ._mrf import PairwiseMRF as PairwiseMRF
    from ._neural import NeuralEnergy as NeuralEnergy
    from ._nonnegative import NonNegativeGraph as NonNegativeGraph
    from ._torus import TorusGraph as TorusGraph

_CLOSED_FORM = {
    "GaussianGraph": "_gaussian",
    "KernelExponentialFamily": "_kernel",
    "NonNegativeGraph": "_nonnegative",
    "PairwiseMRF": "_mrf",
    "TorusGraph": "_torus",
}
_NEEDING_JAX = {
    "EnergyModel": "_energy",
    "ExponentialFamily": "_exponential",
    "NeuralEnergy": "_neural",
    "score_matching_loss": "_loss",
}
_HOMES = _CLOSED_FORM | _NEEDING_JAX
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in _NEEDING_JAX:
        require_extra("jax", name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
