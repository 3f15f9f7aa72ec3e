"""What holds for every server: its silence has a limit, and its errors show no secret."""

import os
import queue
import re
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from .._errors import InputError, MissingExtraError
from .._report.text import safe, without_secrets
from .addresses import scheme
from .frame import File

CONNECT_SECONDS, STORE_SECONDS, QUERY_SECONDS = 10, 30, 300
_SECRET_NAME = re.compile("PASSWORD|SECRET|TOKEN|KEY", re.IGNORECASE)
_REASONS = {
    "ConnectionRefused": "the connection was refused",
    "TimedOut": "it timed out",
    "IncompleteMessage": "the connection was closed",
    "ConnectionReset": "the connection was closed",
    "dns error": "the host is unknown",
}


def explained(work: Callable[[], None], file: File, address: str) -> None:
    """Turn a failure of a driver into an `InputError` that holds nothing of the original but its words."""
    try:
        return work()
    except InputError as error:
        # To an error from a function of ours, Polars adds the expression that called it.
        error.args = (str(error).partition("\n\nThis error occurred")[0],)
        raise
    except (MissingExtraError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Polars may panic, which is not an `Exception`.
        text = _scrubbed(str(error), address)
    # After an empty line come the query again or the driver's trace, which alone says why a request failed.
    head, _, trace = text.partition("\n\n")
    reasons = [words for mark, words in _REASONS.items() if mark in trace]
    cause = " ".join(": ".join([head, *reasons[:1]]).split())
    raise InputError(f"Cannot read {file}: {safe(cause, 500)}")


def _scrubbed(text: str, address: str) -> str:
    """A server may repeat what it was sent, and any part of a web address's query may be its signature."""
    secrets = re.findall(r"^[^/]*/+[^/:]*:([^/]*)@", address)
    settings = re.findall(r"[?&](?:([^=&]*)=)?([^&]*)", address)
    secrets += [
        value
        for name, value in settings
        if _is_secret(name) or (scheme(address).startswith("http") and len(value) > 3)
    ]
    secrets += [value for name, value in os.environ.items() if _is_secret(name) and len(value) > 7]
    forms = {form for secret in secrets for form in (secret, unquote(secret), quote(unquote(secret), ""))}
    text = re.sub(r"\w+://\S+", lambda url: without_secrets(url[0]), text)
    for form in sorted(filter(None, forms), key=len, reverse=True):
        text = text.replace(form, "***")
    return text


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(unquote(name)))


def watched(
    work: Callable[[Callable[[Any], None]], None], keep: Callable[[Any], None], seconds: float
) -> None:
    """Let `work` hand batches to `keep`, and give up when none has come for so long.

    It runs in another thread, since nothing interrupts a driver that waits.
    """
    news: queue.SimpleQueue[bool | BaseException] = queue.SimpleQueue()
    abandoned = threading.Event()

    def hand_over(batch: Any) -> None:
        if abandoned.is_set():
            raise InterruptedError
        keep(batch)
        news.put(True)

    def run() -> None:
        try:
            work(hand_over)
            news.put(False)
        except BaseException as error:
            news.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while goes_on := news.get(timeout=seconds):
            if isinstance(goes_on, BaseException):
                raise goes_on
    except queue.Empty:
        raise TimeoutError(f"no rows came for {seconds:g} seconds. Allow more with --timeout.") from None
    finally:
        abandoned.set()
