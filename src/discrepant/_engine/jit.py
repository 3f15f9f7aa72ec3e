"""The one way that this package compiles a loop."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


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
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # A full disk, on which a damaged index may also have had to stay.
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` to run serially without the GIL, cached where a cache can be written.

    Sums may be reordered and products fused, but NaN and infinity keep their meaning.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(
        function
    )
    with suppress(RuntimeError):  # Numba found no writable cache folder.
        dispatcher._cache = _Cache(function)
    return dispatcher
