"""Running jobs on threads.

Jobs are serial functions in a thread pool of our own, because Numba's threading layers abort after
a fork or under concurrent callers. Results arrive in order, so sums never depend on the thread count.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from threading import Semaphore
from typing import Any, Protocol, TypeVar

from .._errors import InputError
from .blas import one_blas_thread
from .jit import job_is_small, new_job

T = TypeVar("T")
U = TypeVar("U")
# A step of this many values is long enough to be worth handing to a thread.
_VALUES_PER_STEP = 2**19


class Workers(Protocol):
    def map(self, function: Callable[[Any, Any], T], shared: Any, jobs: Iterable[Any]) -> Iterator[T]:
        """Yield `function(shared, job)` for each job, in order."""


def run_job(function: Callable[[Any, Any], T], shared: Any, job: Any, small: bool) -> T:
    """Run one job on a worker's thread, which may have a BLAS limit of its own. See `jit` for `small`."""
    with one_blas_thread(), new_job(small):
        return function(shared, job)


class Threads:
    """Run jobs on `n_jobs` threads: None or -1 for every core, -2 for all but one."""

    _turn: AbstractContextManager[Any] = nullcontext()  # A job waits for this, within `beside`.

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
                    queued.append(pool.submit(self._run, function, shared, job, job_is_small()))
                    if len(queued) > 2 * self.count:
                        yield queued.popleft().result()
                while queued:
                    yield queued.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    def _run(self, function: Callable[[Any, Any], T], shared: Any, job: Any, small: bool) -> T:
        with self._turn:
            return run_job(function, shared, job, small)

    def beside(self, main: Callable[[], T], other: Callable[[], U]) -> tuple[T, U]:
        """Run `main`, whose jobs leave one thread to the short and serial `other` for as long as it lasts.

        Many short calls gain nothing from threads of their own, but can fill the gaps of long calls that have
        released the GIL.
        """
        if self.count == 1:
            return main(), other()
        self._turn = Semaphore(self.count)
        try:
            with ThreadPoolExecutor(1, thread_name_prefix="discrepant") as pool:
                second = pool.submit(self._run, lambda *_: other(), None, None, job_is_small())
                return main(), second.result()
        finally:
            del self._turn

    def each(self, *steps: Callable[[], Any]) -> list[Any]:
        """Return the results of steps that do not depend on each other."""
        return list(self.map(lambda _, step: step(), None, steps))

    def over_rows(self, step: Callable[[slice], T], shape: tuple[int, ...]) -> list[T]:
        """Return `step(rows)` for consecutive ranges of an array's rows. A small array uses no threads."""
        size = max(_VALUES_PER_STEP // shape[1], 1)
        ranges = [slice(start, start + size) for start in range(0, shape[0], size)]
        if len(ranges) == 1:
            return [step(ranges[0])]
        return list(self.map(lambda _, rows: step(rows), None, ranges))
