"""Do two samples differ? Which model explains this one? Does that model fit?

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import kernels as kernels
    from . import models as models
    from . import plots as plots
    from . import testing as testing
    from ._errors import DiscrepantWarning as DiscrepantWarning
    from ._errors import InputError as InputError
    from ._stein.check import check as check
    from ._stein.ksd import ksd_test as ksd_test
    from ._twosample.compare import compare as compare
    from ._twosample.deep.mmd import deep_mmd_test as deep_mmd_test
    from ._twosample.mmd import mmd2 as mmd2
    from ._twosample.mmd import mmd_test as mmd_test
    from ._twosample.mmd import witness as witness
    from .models._storage import load as load

__version__ = "0.1.0"

_MODULES = ("kernels", "models", "plots", "testing")
_HOMES = {
    "DiscrepantWarning": "_errors",
    "InputError": "_errors",
    "check": "_stein.check",
    "compare": "_twosample.compare",
    "deep_mmd_test": "_twosample.deep.mmd",
    "ksd_test": "_stein.ksd",
    "load": "models._storage",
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
