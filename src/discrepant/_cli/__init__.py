"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import ctypes
import gc
import signal
import sys
from contextlib import suppress

import click

from .. import __version__
from .._errors import InputError
from .command import Commands
from .running import BAD_INPUT
from .streams import guard_standard_streams

_M_ARENA_MAX = -8  # from glibc's malloc.h


@click.group("discrepant", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="discrepant %(version)s")
def app() -> None:
    """Do two samples differ? Which model explains a sample? Does that model fit?

    \b
    Examples:
      discrepant demo
      discrepant compare last_month.csv this_month.csv

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a gate that was asked
    for, such as --rules or --fail-if-broken, has failed; 1 a bug.
    """


def _exit_on_signals() -> None:
    """Turn SIGTERM and SIGHUP into an exit, so that `finally` blocks run and the exit status is set."""
    for number in signal.Signals:
        # `nohup` has SIGHUP ignored, and it stays so.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _exit)


def _exit(number: int, _frame: object) -> None:
    # The same signal often comes twice, from a parent and through the group, and must not stop the clean-up.
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)  # as a shell reports a signal


def _share_one_heap() -> None:
    """Let all threads reuse what any has freed. Otherwise glibc keeps tens of idle megabytes for each."""
    with suppress(AttributeError, OSError, TypeError):  # Other C libraries have no such setting.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def main() -> None:
    # Imports make many objects, and scanning them for garbage, then and at exit, slows a short run.
    gc.set_threshold(300_000)  # more than a small comparison makes
    atexit.register(gc.freeze)
    _share_one_heap()
    guard_standard_streams()
    _exit_on_signals()
    try:
        app()
    except InputError as error:  # from printing the help or the version, which no command's work covers
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
