"""Long loops report here. Nothing is shown unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int], None]  # description, steps done, steps in all

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
# Any thread may be the one that compiles, so these belong to the process.
compilation_listeners: list[Callable[[], None]] = []


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce_compiling() -> None:
    for listener in compilation_listeners:
        listener()


def track(steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Pass `steps` through, reporting each one."""
    listener = _listener.get()
    for done, step in enumerate(steps, 1):
        yield step
        if listener:
            listener(description, done, total)
