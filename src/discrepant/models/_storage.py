"""How a fitted model is written to an archive, and rebuilt from one."""

import math
import os
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import models
from .._archive import MODEL, ArchiveWriter, opened, read_array, read_bytes
from .._errors import InputError
from .._files import atomic
from .._ledger import note_input
from ._density import Density
from ._domains import Domain
from ._domains.product import MixedDomain
from ._domains.simplex import Simplex
from ._domains.sphere import Sphere
from ._domains.torus import Torus
from ._summary import PenaltyPath

_CONTAINERS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "domain": lambda low, high, periodic: Torus(low) if periodic else Domain(low, high),
    "product": MixedDomain,
    "simplex": Simplex,
    "sphere": Sphere,
}


def _encode(value: Any, archive: ArchiveWriter) -> Any:
    """JSON data, in which each container is an object whose one key names its type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PenaltyPath):
        return {"path": _encode(asdict(value), archive)}
    if isinstance(value, Domain):
        return {kind: [_encode(item, archive) for item in items] for kind, items in value.to_state().items()}
    if isinstance(value, dict):
        return {"dict": [[_encode(key, archive), _encode(item, archive)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(item, archive) for item in value]}
    archive.add_array(np.asarray(value))
    return {"array": len(archive.filelist) - 1}


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "float":
        return float(content)
    if kind == "array":
        return read_array(archive, f"{content}.npy")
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
    settings = density.saved_settings()
    values = {name: value for name, value in settings.items() if not callable(value)}
    private = density.HOLDS_ROWS or any(density.preparation.margins)  # Margins list a column's values.
    with atomic(path, private=private) as draft, ArchiveWriter(draft, "w") as archive:
        header = {
            "family": density.FAMILY,
            "functions": [name for name in settings if name not in values],
            "settings": _encode(values, archive),
            "state": _encode(density.to_state(), archive),
            "probe": _encode(_probe(density), archive),
        }
        archive.add_header(MODEL, header)


def load(path: str | os.PathLike[str], params: Any = None, **given: Callable[..., Any] | None) -> Any:
    """Open a model. `given` holds the user's functions by name. See `discrepant.load`."""
    name = os.fspath(path)
    note_input(name)
    functions = {key: function for key, function in given.items() if function is not None}
    with opened(read_bytes(name, MODEL), name, MODEL) as (archive, header):
        _check_header(name, header, functions)
        settings, state, probe = (_decode(header[key], archive) for key in ("settings", "state", "probe"))
        if params is not None and "params" in settings:
            settings["params"] = params
        model = getattr(models, header["family"])(**settings, **functions)
        model._fitted = density = model._DENSITY.from_state(model.get_params(deep=False), state)
    try:
        np.testing.assert_allclose(_probe(density), probe, 1e-5, 1e-8 * np.nanmax(np.abs(probe)))
    except Exception as error:  # The user's function may raise anything.
        if not functions:
            raise InputError(f"{name} {MODEL.damaged}") from error
        raise InputError(
            f"With the {' and '.join(functions)} given, the model in {name} is not the density that was "
            "saved. Pass the same code that it was fitted with."
        ) from error
    return model


def _check_header(name: str, header: dict[str, Any], functions: dict[str, Any]) -> None:
    if header["family"] not in dir(models):
        raise InputError(
            f"{name} comes from a newer release: this one has no {header['family']}. "
            "Upgrade discrepant to open it."
        )
    if sorted(header["functions"]) != sorted(functions):
        call = "".join(f", {key}=..." for key in header["functions"])
        reason = "is built on your own code, which a file does not hold" if call else "takes no function"
        raise InputError(f"The model in {name} {reason}. In Python, call discrepant.load(path{call}).")
