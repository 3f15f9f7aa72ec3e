"""What every command shares: its options, and how it meets errors, warnings and progress."""

import atexit
import gc
import json
import os
import shlex
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

from .._errors import InputError, MissingExtraError
from .._files import check_writable
from .._progress import listening
from .._report.text import safe

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SeedOption = Annotated[int | None, typer.Option("--seed", help="Replay the run that reported this seed.")]
Alpha = Annotated[float, typer.Option("--alpha", help="The false-alarm rate to allow.")]
Resamples = Annotated[int, typer.Option("--resamples", help="The number of resamples behind the p-value.")]
Jobs = Annotated[int | None, typer.Option("--jobs", help="The most threads to use. [default: every core]")]
Report = Annotated[
    str | None, typer.Option("--report", metavar="FILE.html", help="Also write a self-contained web page.")
]
Ignore = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="COLUMN", help="Leave a column out. Repeatable.")
]
Include = Annotated[
    list[str] | None,
    typer.Option(
        "--include", metavar="COLUMN", help="Keep a column that looks like an identifier. Repeatable."
    ),
]

BAD_INPUT, DIFFERENT, INTERRUPTED = 2, 3, 130
_QUIET_SECONDS = 1.0


def option(name: str, metavar: str | None, text: str) -> Any:
    """An option whose default, if it matters, is described in `text`."""
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def print_json(data: dict[str, Any]) -> None:
    show(json.dumps(data, allow_nan=False))


def show(text: str) -> None:
    """Print a result. A reader that has left, such as `head`, does not change the exit status."""
    for status in _active:
        status.clear()
    try:
        print(text, flush=True)
    except BrokenPipeError:
        _discard_output()
    except OSError as error:
        _discard_output()
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


def _discard_output() -> None:
    # Python would otherwise fail again when it flushes at exit.
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def check_output(path: Any, *inputs: Any) -> None:
    """Fail before the work if `path` cannot be written, or would replace one of the inputs."""
    if path is None:
        return
    for source in inputs:
        with suppress(OSError):
            if source is not None and os.path.samefile(path, getattr(source, "path", source)):
                raise InputError(f"{path} is also an input, and would be overwritten. Choose another path.")
    check_writable(path)


def command_line(seed: int | None = None) -> str:
    """The command as typed, with the seed that replays it."""
    words = sys.argv[1:]
    if seed is not None and not any(word.partition("=")[0] == "--seed" for word in words):
        end = words.index("--") if "--" in words else len(words)
        words[end:end] = ["--seed", str(seed)]
    return shlex.join(["discrepant", *words])


class _Status:
    """Standard error: single lines, and on a terminal a progress bar once the work has lasted a while."""

    def __init__(self) -> None:
        self.visible = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.due = time.monotonic() + _QUIET_SECONDS
        self.bar: Any = None
        self.description = ""

    def __call__(self, description: str, done: int, total: int) -> None:
        if done >= total:
            self.clear()  # so that a result is never printed over the bar
        elif self.visible and time.monotonic() >= self.due:
            if description != self.description:
                self._start(description, total)
            self.bar.update(self.bar.task_ids[0], completed=done, total=total)

    def _start(self, description: str, total: int) -> None:
        from rich import progress
        from rich.console import Console

        self.clear()
        self.description = description
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.bar.add_task(safe(description), total=total)
        self.bar.start()

    def clear(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        self.bar, self.description = None, ""

    def say(self, message: object) -> None:
        self.clear()
        with suppress(BrokenPipeError):
            print("\n".join(map(safe, str(message).split("\n"))), file=sys.stderr, flush=True)


_active: list[_Status] = []


@contextmanager
def _announcing_compilation(status: _Status) -> Iterator[None]:
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                status.say("Compiling for this machine. Later runs reuse the result.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Imports make many objects and no garbage, and searching them takes a fifth of a short run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def running() -> Iterator[None]:
    """Wrap a command's work: bad input exits 2 with one message, and warnings are single lines."""
    status = _Status()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    _active.append(status)
    try:
        with (
            _collecting_rarely(),
            warnings.catch_warnings(),
            _announcing_compilation(status),
            listening(status),
        ):
            warnings.showwarning = lambda message, *_, **__: status.say(f"Warning: {message}")
            yield
            sys.stdout.flush()
    except (InputError, MissingExtraError) as error:
        status.say(f"Error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    except MemoryError:
        status.say("Error: There is not enough memory for this run. Use fewer rows, columns or resamples.")
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        status.say("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        _discard_output()
    finally:
        _active.pop().clear()
