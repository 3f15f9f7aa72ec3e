"""Runs the engine's jobs on a Dask cluster."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from distributed import Client

from .._errors import InputError
from .workers import one_blas_thread

T = TypeVar("T")
_CONNECT_SECONDS = 10


class _Sealed:
    """Keeps Dask from searching a value for tasks, and taking its tuples apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hold(sealed: _Sealed) -> _Sealed:
    return sealed


def _call(function: Callable[[Any, Any], T], shared: _Sealed, job: _Sealed) -> T:
    with one_blas_thread():
        return function(shared.value, job.value)


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                "The Dask cluster has no workers. Start some with: dask worker ADDRESS"
            ) from None
        self.slots = max(sum(client.nthreads().values()), 1)

    def map(self, function: Callable[[Any, Any], T], shared: Any, jobs: Iterable[Any]) -> Iterator[T]:
        name = f"discrepant-{uuid.uuid4().hex}"
        # A task, not scattered data: the scheduler can make it again if the workers that hold it die.
        held = self.client.submit(_hold, _Sealed(shared), key=f"{name}-shared")
        queued: deque[Any] = deque()
        try:
            for number, job in enumerate(jobs):
                queued.append(self.client.submit(_call, function, held, _Sealed(job), key=f"{name}-{number}"))
                if len(queued) > 4 * self.slots:
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        finally:
            self.client.cancel([*queued, held])


@contextmanager
def connect(client: Any) -> Iterator[Cluster]:
    """Use the caller's client, or open one for a scheduler's address and close it afterwards."""
    if isinstance(client, Client):
        yield Cluster(client)
        return
    if not isinstance(client, str):
        raise InputError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")
    try:
        own = Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {client!r} ({error}). Check the address, such as "
            "tcp://127.0.0.1:8786, and that `dask scheduler` is running."
        ) from None
    with own:
        yield Cluster(own)
