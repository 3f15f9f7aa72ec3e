"""Long loops report here. Nothing is shown unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int], None]  # description, steps done, steps in all

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Pass `steps` through, reporting each one."""
    listener = _listener.get()
    for done, step in enumerate(steps, 1):
        yield step
        if listener:
            listener(description, done, total)
