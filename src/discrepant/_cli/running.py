"""Showing a command's errors, warnings and progress."""

import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from click.exceptions import Exit

from .._errors import DiscrepantWarning, InputError, MissingExtraError
from .._ledger import keeping_ledger
from .._progress import compilation_listeners, listening
from .._report.text import safe

if TYPE_CHECKING:
    from rich.progress import Progress

BAD_INPUT, GATE_FAILED, INTERRUPTED = 2, 3, 130
_QUIET_SECONDS = 1.0


def show(text: str) -> None:
    """Print a result, clear of the progress bar."""
    for status in _active:
        status.clear()
    print(text, flush=True)


class _Status:
    """Standard error: single lines, and on a terminal a progress bar once the work has lasted a while."""

    def __init__(self) -> None:
        self.visible = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.due = time.monotonic() + _QUIET_SECONDS
        self.bar: Progress | None = None
        self.description = ""

    def __call__(self, description: str, done: int, total: int) -> None:
        if done >= total:
            self.clear()  # so that a result is never printed over the bar
        elif self.visible and time.monotonic() >= self.due:
            if self.bar is None or description != self.description:
                self.clear()
                self.bar, self.description = _started_bar(description, total), description
            self.bar.update(self.bar.task_ids[0], completed=done, total=total)

    def clear(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        self.bar = None

    def say(self, message: object) -> None:
        self.clear()
        print("\n".join(map(safe, str(message).split("\n"))), file=sys.stderr, flush=True)


def _started_bar(description: str, total: int) -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(safe(description), total=total)
    bar.start()
    return bar


_active: list[_Status] = []


@contextmanager
def _announcing_compilation(status: _Status) -> Iterator[None]:
    @cache  # so that it is said once
    def announce() -> None:
        status.say("Compiling for this machine. Later runs reuse the result.")

    compilation_listeners.append(announce)
    try:
        yield
    finally:
        compilation_listeners.remove(announce)


@contextmanager
def running(*, notes_repeat_warnings: bool = False) -> Iterator[None]:
    """Wrap a command's work: bad input exits 2 with one message, and warnings are single lines."""
    status = _Status()
    _active.append(status)
    try:
        with warnings.catch_warnings(), keeping_ledger(), _announcing_compilation(status), listening(status):
            warnings.showwarning = lambda message, *_, **__: status.say(f"Warning: {message}")
            if notes_repeat_warnings:
                warnings.simplefilter("ignore", DiscrepantWarning)
            yield
            sys.stdout.flush()
    except (InputError, MissingExtraError) as error:
        status.say(f"Error: {error}")
        raise Exit(BAD_INPUT) from None
    except MemoryError:
        status.say("Error: There is not enough memory for this run. Use fewer rows, columns or resamples.")
        raise Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        status.say("Interrupted.")
        raise Exit(INTERRUPTED) from None
    finally:
        _active.pop().clear()
