"""Standard output and error, set up once so that help, reports, JSON and rows all behave alike."""

import io
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from .._errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Outlet(io.RawIOBase):
    """Passes bytes to a stream. After one failure it drops the rest, or Python would fail again at exit."""

    def __init__(self, stream: TextIO, *, essential: bool) -> None:
        self.stream, self.essential = stream, essential

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno()

    def write(self, data: "ReadableBuffer") -> int:
        try:
            written = self.stream.buffer.write(data)
            self.stream.buffer.flush()
        except OSError as error:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            # A closed pipe is no error: the reader, such as `head`, has all that it wanted.
            if self.essential and not isinstance(error, BrokenPipeError):
                raise InputError(
                    f"Cannot write to standard output: {error.strerror}. Send it somewhere else."
                ) from None
            return memoryview(data).nbytes
        return written


def _guarded(stream: TextIO | None, *, essential: bool) -> TextIO:
    if stream is None:  # The caller closed it, as with `>&-`.
        return open(os.devnull, "w", encoding="utf-8")
    # Files and pipes get UTF-8, like every file that we write. Only a terminal needs its own encoding.
    encoding = stream.encoding if stream.isatty() else "utf-8"
    buffer = io.BufferedWriter(_Outlet(stream, essential=essential))
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=not essential)


def guard_standard_streams() -> None:
    """Report a failure to write standard output as an `InputError`, and ignore one on standard error."""
    sys.stdout = _guarded(sys.stdout, essential=True)
    sys.stderr = _guarded(sys.stderr, essential=False)
