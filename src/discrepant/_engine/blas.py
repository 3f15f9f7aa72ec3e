"""Holds BLAS to one thread, so that our own threads do not compete with it and sums keep their order.

Some builds have one limit for the process, and others one for each thread. threadpoolctl lets only the
thread that set a process-wide limit lift it, so a keeper thread holds that one for all overlapping callers.
"""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Find the BLAS libraries. That is slow, so it is repeated only when more modules have been imported."""
    return ThreadpoolController().select(user_api="blas")


def _threaded(libraries: ThreadpoolController) -> list[str]:
    return [library.filepath for library in libraries.lib_controllers if (library.num_threads or 1) > 1]


@contextmanager
def _limit_here(libraries: ThreadpoolController) -> Iterator[Any]:
    """Limit the libraries that still use several threads. Yield the limiter, or None if none took effect."""
    threaded = _threaded(libraries)
    if threaded:
        with libraries.select(filepath=threaded).limit(limits=1) as limiter:
            if _threaded(libraries) != threaded:
                yield limiter
                return
    # If another thread controls the limit, restoring it later would undo that thread's own restoring.
    yield None


class _Keeper:
    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.limiter: Any = None

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.libraries = _libraries(len(sys.modules))
                self.thread, self.stack = ThreadPoolExecutor(1, "discrepant-blas"), ExitStack()
                self.limiter = self.thread.submit(
                    self.stack.enter_context, _limit_here(self.libraries)
                ).result()
            self.holders += 1
        process = os.getpid()
        try:
            with _limit_here(self.libraries):
                yield
        finally:
            if process == os.getpid():
                self._release()

    def _release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.thread.submit(self.stack.close).result()
                self.thread.shutdown()

    def forget_other_threads(self) -> None:
        """Lift the limit in a forked child, which inherits it but not the keeper thread."""
        if self.holders and self.limiter is not None:
            with self.limiter:
                pass
        self.lock, self.holders = threading.Lock(), 0


_keeper = _Keeper()
one_blas_thread = _keeper.hold
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keeper.forget_other_threads)
