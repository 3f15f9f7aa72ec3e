"""The one way that this package compiles a loop, and the one rule for when it does not.

Importing Numba and loading compiled code take longer than a small job does. So the loops that a comparison
needs can also run without it: a short one in the interpreter, and a long one as a second statement in NumPy.
The two ways may differ in their last bits, so only the size of the job chooses between them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import update_wrapper
from operator import attrgetter
from typing import Any

import numpy as np

# Beyond these, a caller that runs many jobs would lose more to NumPy than it saves on the first.
_SMALL_ROWS, _SMALL_VALUES = 2**11, 2**16

Function = Callable[..., Any]


@dataclass
class _Job:
    small: bool | None  # None until its size is declared


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


@contextmanager
def new_job(small: bool | None = None) -> Iterator[None]:
    """Enclose one job. A worker that does a part of it is told whether it is `small`."""
    token = _job.set(_Job(small))
    try:
        yield
    finally:
        _job.reset(token)


def declare_size(n_rows: int, n_columns: int) -> None:
    """Give the size of rows that the current job works on. It is small while all that it declares are."""
    if (job := _job.get()) and job.small is not False:
        job.small = n_rows <= _SMALL_ROWS and n_rows * n_columns <= _SMALL_VALUES


def job_is_small() -> bool:
    return bool((job := _job.get()) and job.small)


class Loop:
    """A function that is compiled when it is first needed. In a small job `plain` takes its place."""

    def __init__(self, function: Function, plain: Function | None = None, is_intrinsic: bool = False) -> None:
        update_wrapper(self, function)
        self.function, self.is_intrinsic = function, is_intrinsic
        # Compiled code divides by zero and overflows in silence.
        self.plain = plain and np.errstate(all="ignore")(plain)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self.plain if self.plain and job_is_small() else self.dispatcher)(*arguments, **keywords)

    @property
    def dispatcher(self) -> Any:
        if "_dispatcher" not in vars(self):
            from .compiler import dispatcher_of

            vars(self).setdefault("_dispatcher", dispatcher_of(self.function, self.is_intrinsic))
        return vars(self)["_dispatcher"]

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when one loop calls another."""
        dispatcher = self.dispatcher
        from .compiler import type_of

        return type_of(dispatcher)


class _Callee(Loop):
    __call__: Any = property(attrgetter("function"))  # A method would add a frame to each step.


def compiled(function: Function) -> Loop:
    """Compile `function` to run serially without the GIL, cached where a cache can be written.

    Sums may be reordered and products fused, but NaN and infinity keep their meaning.
    """
    return Loop(function)


def compiled_or(plain: Function) -> Callable[[Function], Loop]:
    """Compile a function, except in a small job, which calls `plain` with the same arguments."""
    return lambda function: Loop(function, plain)


def compiled_or_interpreted(function: Function) -> Loop:
    """Compile `function`, except in a small job. It should take few steps, or work on whole arrays."""
    return Loop(function, function)


def callee(function: Function) -> Loop:
    """Mark a step of other loops, which is compiled when they are and is otherwise plain Python."""
    return _Callee(function)


def intrinsic(function: Function) -> Any:
    """Like `numba.extending.intrinsic`, but without importing Numba."""
    return Loop(function, is_intrinsic=True)
