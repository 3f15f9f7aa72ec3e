"""Do two samples differ? Which model explains this one? Does that model fit?

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import kernels as kernels
    from ._errors import DiscrepantWarning as DiscrepantWarning
    from ._errors import InputError as InputError
    from ._twosample.mmd import mmd2 as mmd2
    from ._twosample.mmd import mmd_test as mmd_test
    from ._twosample.mmd import witness as witness

__version__ = "0.1.0"

_MODULES = ("kernels",)
_HOMES = {
    "DiscrepantWarning": "_errors",
    "InputError": "_errors",
    "mmd2": "_twosample.mmd",
    "mmd_test": "_twosample.mmd",
    "witness": "_twosample.mmd",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
