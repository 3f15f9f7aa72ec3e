"""Who runs the jobs.

Jobs are serial functions in a thread pool of our own, because Numba's threading layers abort after
a fork or under concurrent callers. Results arrive in order, so sums never depend on the thread count.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from .._errors import InputError

T = TypeVar("T")


class Workers(Protocol):
    def map(self, function: Callable[[Any, Any], T], shared: Any, jobs: Iterable[Any]) -> Iterator[T]:
        """Yield `function(shared, job)` for each job, in order."""


class _BlasLimit:
    """The limit is process-wide, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.modules_seen = 0
        self.controller: Any = None
        self.limiter: Any = None

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                # Finding the libraries takes milliseconds, and only an import can add one.
                if self.modules_seen != len(sys.modules):
                    self.controller, self.modules_seen = ThreadpoolController(), len(sys.modules)
                self.limiter = self.controller.limit(limits=1, user_api="blas")
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders = max(self.holders - 1, 0)
                if not self.holders:
                    self.limiter.restore_original_limits()

    def forget_other_threads(self) -> None:
        if self.holders:
            self.limiter.restore_original_limits()
        self.lock, self.holders = threading.Lock(), 0


_blas = _BlasLimit()
one_blas_thread = _blas.hold
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.forget_other_threads)


class Threads:
    """Run jobs on `n_jobs` threads: None or -1 for every core, -2 for all but one."""

    def __init__(self, n_jobs: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        if n_jobs is None:
            n_jobs = -1
        if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise InputError(f"n_jobs must be a number of threads, or -1 for every core, not {n_jobs!r}.")
        self.count: int = int(n_jobs) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)

    def map(self, function: Callable[[Any, Any], T], shared: Any, jobs: Iterable[Any]) -> Iterator[T]:
        with one_blas_thread():
            if self.count == 1:
                yield from (function(shared, job) for job in jobs)
                return
            pool = ThreadPoolExecutor(self.count, thread_name_prefix="discrepant")
            # Few jobs are queued at once, which bounds memory and the wait after Ctrl-C.
            queued: deque[Future[T]] = deque()
            try:
                for job in jobs:
                    queued.append(pool.submit(function, shared, job))
                    if len(queued) > 2 * self.count:
                        yield queued.popleft().result()
                while queued:
                    yield queued.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)
