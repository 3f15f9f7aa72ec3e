"""Numba and its cache. Only `jit` imports this file, and only once a loop has to run as machine code."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

from .._progress import announce_compiling

_FAST_MATH = ("reassoc", "contract", "nsz")
_CONSTANTS = (int, float, complex, str, bytes, tuple, np.generic, np.ndarray, np.dtype, type(None))


def _names(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that `code` names, in its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _constant_stamp(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_constant_stamp(part) for part in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value


def _ingredients(function: Any, seen: set[Any]) -> Iterator[Any]:
    """Yield all that ends up in a function's machine code: its file, its constants, and its callees' too.

    Numba watches only the function's own file, and so would keep code that holds an old constant or callee.
    """
    seen.add(function)
    yield _file_stamp(function.__code__.co_filename)
    names = sorted(set(_names(function.__code__)))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = set()
    for value in values:  # The list grows by what the function may take from each module.
        if isinstance(value, ModuleType) and value not in modules:
            modules.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
    for value in (*values, function.__defaults__):
        if isinstance(value, _CONSTANTS):
            yield _constant_stamp(value)
        elif isinstance(callee := getattr(value, "function", None), FunctionType) and callee not in seen:
            yield from _ingredients(callee, seen)


def _file_stamp(name: str) -> bytes:
    try:
        return hashlib.sha256(Path(name).read_bytes()).digest()
    except OSError:  # The package is in an archive, which Numba's own stamp covers.
        return b""


class _CheckedFiles(IndexDataCacheFile):
    """Entries carry a checksum, since damaged machine code would abort the process that loaded it.

    It covers the key and the source too: a write that fails half way can leave the index naming old code.
    """

    def _digest(self, key: Any, payload: bytes) -> bytes:
        return hashlib.sha256(repr((self._source_stamp, key)).encode() + payload).digest()

    def save(self, key: Any, data: Any) -> None:
        payload = dumps(data)
        super().save(key, (self._digest(key, payload), payload))

    def load(self, key: Any) -> Any:
        try:
            entry = super().load(key)
            return pickle.loads(entry[1]) if entry and entry[0] == self._digest(key, entry[1]) else None
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None


class _Cache(FunctionCache):
    """A cache only saves time: a damaged one is rebuilt, and one that cannot be written is done without."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        ingredients = repr([_FAST_MATH, *_ingredients(function, set())]).encode()
        stamp = self._impl.locator.get_source_stamp(), hashlib.sha256(ingredients).hexdigest()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # A full disk, on which a damaged index may also have had to stay.
            super().save_overload(sig, data)


class _Announcer(event.Listener):
    def on_start(self, _: Any) -> None:
        announce_compiling()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def dispatcher_of(function: Callable[..., Any], is_intrinsic: bool) -> Any:
    """Return Numba's object for `function`, which compiles it or loads it when it is first called."""
    if is_intrinsic:
        return numba.extending.intrinsic(function)
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=set(_FAST_MATH))(function)
    with suppress(RuntimeError):  # Numba found no writable cache folder.
        dispatcher._cache = _Cache(function)
    return dispatcher


def type_of(dispatcher: Any) -> Any:
    cpu_target.typing_context.refresh()  # An intrinsic may have been registered since this compilation began.
    return cpu_target.typing_context.resolve_value_type(dispatcher)
