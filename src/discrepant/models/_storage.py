"""Model files: a zip archive of `model.json` and NumPy arrays. Nothing in one is ever executed.

Every release must open the files of every earlier one. A change to what is saved needs a new FORMAT,
and code here that reads the old ones.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import __version__, models
from .._errors import InputError, MissingExtraError
from .._files import atomic
from ._density import Density
from ._domains import Domain
from ._domains.box import Box
from ._domains.product import Product
from ._domains.simplex import Simplex
from ._domains.sphere import Sphere
from ._domains.torus import Torus
from ._summary import PenaltyPath

# Format 2 adds ranks, covariates and the settings below. A model with none of them is written as format 1.
FORMAT = 2
_LATER_DEFAULTS = {"transform": None, "incomplete": "error"}
_HEADER = "model.json"
_CONTAINERS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "domain": lambda low, high, periodic: Torus(low) if periodic else Box(low, high),
    "product": Product,
    "simplex": Simplex,
    "sphere": Sphere,
}


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON data, in which each container is an object whose one key names its type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PenaltyPath):
        return {"path": _encode(asdict(value), arrays)}
    if isinstance(value, Domain):
        return {kind: [_encode(item, arrays) for item in items] for kind, items in value.to_state().items()}
    if isinstance(value, dict):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(item, arrays) for item in value]}
    arrays.append(np.asarray(value))
    return {"array": len(arrays) - 1}


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "float":
        return float(content)
    if kind == "array":
        # Reading a member whole verifies its checksum.
        return np.load(io.BytesIO(archive.read(f"{content}.npy")), allow_pickle=False)
    if kind == "path":
        return PenaltyPath(**_decode(content, archive))
    if kind == "dict":
        return {_decode(key, archive): _decode(item, archive) for key, item in content}
    return _CONTAINERS[kind](*(_decode(item, archive) for item in content))


def _probe(density: Density) -> np.ndarray:
    """The gradient at a few fixed points, by which `load` knows that it has rebuilt the same density."""
    low, high = density.domain.low, density.domain.high
    share = 0.1 + 0.8 * (np.arange(1, 3 * len(low) + 1).reshape(3, -1) * 0.618034 % 1)
    start = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 1, -0.5))
    return density.grad(start + share * np.where(np.isfinite(high - low), high - low, 1.0))


def save(density: Density, path: str | os.PathLike[str]) -> None:
    settings = dict(density.saved_settings())
    for name, default in _LATER_DEFAULTS.items():
        if settings.get(name, default) == default:
            settings.pop(name, None)
    later = bool(density.preparation.given or settings.keys() & _LATER_DEFAULTS.keys())
    later = later or density.domain.kind not in ("real", "box", "torus")
    arrays: list[np.ndarray] = []
    header = {
        "format": FORMAT if later else 1,
        "written_by": f"discrepant {__version__}",
        "family": density.FAMILY,
        "functions": [name for name, value in settings.items() if callable(value)],
        "settings": _encode({name: value for name, value in settings.items() if not callable(value)}, arrays),
        "state": _encode(density.to_state(), arrays),
        "probe": _encode(_probe(density), arrays),
    }
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A ZipInfo has a fixed date, so that one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False))
        for number, array in enumerate(arrays):
            member = zipfile.ZipInfo(f"{number}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def load(path: str | os.PathLike[str], params: Any = None, **given: Callable[..., Any] | None) -> Any:
    """Open a model. `given` holds the user's functions by name. See `discrepant.load`."""
    name = os.fspath(path)
    functions = {key: function for key, function in given.items() if function is not None}
    try:
        with open(name, "rb") as file:
            content = io.BytesIO(file.read(4))
            if content.getvalue() == b"PK\x03\x04":
                content = io.BytesIO(content.getvalue() + file.read())
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Give the path of a saved model.") from None
    try:
        with zipfile.ZipFile(content) as archive:
            header = json.loads(archive.read(_HEADER))
            _check_header(name, header, functions)
            settings, state, probe = (_decode(header[key], archive) for key in ("settings", "state", "probe"))
        if params is not None and "params" in settings:
            settings["params"] = params
        model = getattr(models, header["family"])(**settings, **functions)
        model._fitted = density = model._DENSITY.from_state(model.get_params(deep=False), state)
    except (InputError, MissingExtraError):
        raise
    except Exception as error:  # Damage can surface in the zip, zlib, JSON or NumPy reader, in many ways.
        raise _damaged(name) from error
    try:
        same = np.allclose(_probe(density), probe, 1e-5, 1e-8 * np.nanmax(np.abs(probe)), equal_nan=True)
    except Exception as error:  # The user's function may raise anything.
        raise (_different(name, functions) if functions else _damaged(name)) from error
    if not same:
        raise _different(name, functions) if functions else _damaged(name)
    return model


def _check_header(name: str, header: dict[str, Any], functions: dict[str, Any]) -> None:
    if header["format"] > FORMAT or header["family"] not in dir(models):
        raise InputError(
            f"{name} comes from a newer release: it holds a model of format {header['format']}, and this "
            f"release reads up to format {FORMAT}. Upgrade discrepant to open it."
        )
    if sorted(header["functions"]) != sorted(functions):
        call = "".join(f", {key}=..." for key in header["functions"])
        reason = "is built on your own code, which a file does not hold" if call else "takes no function"
        raise InputError(f"The model in {name} {reason}. In Python, call discrepant.load(path{call}).")


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is not a model file, or it is damaged. Restore it from a copy, or fit again.")


def _different(name: str, functions: dict[str, Any]) -> InputError:
    return InputError(
        f"With the {' and '.join(functions)} given, the model in {name} is not the density that was saved. "
        "Pass the same code that it was fitted with."
    )
