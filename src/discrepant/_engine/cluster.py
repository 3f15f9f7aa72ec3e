"""Runs the engine's jobs on a Dask cluster."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from dask.core import literal
from distributed import Client

from .._errors import InputError
from .jit import job_is_small
from .workers import run_job

T = TypeVar("T")
_CONNECT_SECONDS = 10
# While a job is unfinished, the cluster's health is checked this often.
_POLL_SECONDS = 2


def _fingerprinter() -> Callable[[], str | None]:
    """Return a function that hashes the installed sources.

    It is nested so that it is pickled by value, and runs even on a machine that lacks this package.
    """

    def fingerprint() -> str | None:
        import hashlib
        import importlib.util
        import pathlib

        spec = importlib.util.find_spec("discrepant")
        if spec is None or spec.origin is None:
            return None
        sources = sorted(path.read_text("utf-8") for path in pathlib.Path(spec.origin).parent.rglob("*.py"))
        return hashlib.sha256("".join(sources).encode()).hexdigest()

    return fingerprint


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client, self.fingerprint = client, _fingerprinter()()
        self.checked: set[str] = set()
        with self._watched():
            self._require_same_code("scheduler", client.run_on_scheduler(_fingerprinter()))
            self.slots = max(sum(self._check_workers().values()), 1)

    def _threads(self) -> dict[str, int]:
        """Return each worker's threads. Unlike `Client.nthreads`, this gives up on a silent scheduler."""
        if self.client.status == "running":
            with suppress(OSError, CancelledError):
                return self.client.sync(self.client.scheduler.ncores, callback_timeout=_CONNECT_SECONDS)
        raise InputError(
            "The connection to the Dask scheduler was lost. Check that `dask scheduler` is running, and "
            "run again with a new client, or without one."
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Blame a failure on a lost scheduler or a wrong worker, which Dask reports in many ways."""
        self._threads()
        try:
            yield
        except InputError:
            raise
        except Exception:
            self._check_workers()
            raise

    def _require_same_code(self, machine: str, fingerprint: str | None) -> None:
        if fingerprint != self.fingerprint:
            fault = "does not have discrepant" if fingerprint is None else "has another version of discrepant"
            raise InputError(f"The Dask {machine} {fault}. Install this same version there, and restart it.")

    def _check_workers(self) -> dict[str, int]:
        """Wait for a worker, check that all run this version, and return their numbers of threads."""
        deadline = time.monotonic() + 6 * _CONNECT_SECONDS
        threads = self._threads()
        while not threads:
            if time.monotonic() > deadline:
                raise InputError("The Dask cluster has no workers. Start some with: dask worker ADDRESS")
            time.sleep(0.1)
            threads = self._threads()
        new = sorted(set(threads) - self.checked)
        # A worker that has just died gives no answer, and Dask runs its jobs elsewhere.
        answers = self.client.run(_fingerprinter(), workers=new, on_error="ignore") if new else {}
        for address, fingerprint in answers.items():
            self._require_same_code(f"worker at {address}", fingerprint)
        self.checked.update(new)
        return threads

    def _result(self, future: Any) -> Any:
        while not future.done():
            try:
                future.exception(timeout=_POLL_SECONDS)
            except TimeoutError:
                self._check_workers()
        return future.result()

    def map(self, function: Callable[[Any, Any], T], shared: Any, jobs: Iterable[Any]) -> Iterator[T]:
        name = f"discrepant-{uuid.uuid4().hex}"
        queued: deque[Any] = deque()
        with self._watched():
            # Unlike scattered data, a task can be run again if the workers that hold its result die.
            # Dask would search an argument for tasks, so values travel inside the functions.
            held = self.client.submit(literal(shared), key=f"{name}-shared")
            try:
                for number, job in enumerate(jobs):
                    task = partial(run_job, function, job=job, small=job_is_small())
                    queued.append(self.client.submit(task, held, key=f"{name}-{number}"))
                    if len(queued) > 4 * self.slots:
                        yield self._result(queued.popleft())
                while queued:
                    yield self._result(queued.popleft())
                self._check_workers()  # Others may have joined meanwhile.
            finally:
                for future in (*queued, held):
                    future.release()


@contextmanager
def connect(client: Any) -> Iterator[Cluster]:
    """Use the caller's client, or open one for a scheduler's address and close it afterwards."""
    if isinstance(client, Client):
        yield Cluster(client)
        return
    if not isinstance(client, str):
        raise InputError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")
    try:
        opened = Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {client!r} ({error}). Check the address, such as "
            "tcp://127.0.0.1:8786, and that `dask scheduler` is running."
        ) from None
    with opened:
        yield Cluster(opened)
