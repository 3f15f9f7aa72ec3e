"""What the readers of all formats share in opening a local file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import InputError
from .._report.text import quoted
from .frame import File

_WITHOUT = ", with no Decimal256, run-end encoding, list views, unions, intervals or repeated names"


@contextmanager
def explaining(file: File | str, kind: str = "") -> Iterator[None]:
    """Turn a failure to read into an `InputError`. Given a `kind` of file, say that it is damaged."""
    try:
        yield
    except (InputError, ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except FileNotFoundError as error:
        error.filename = None  # It may be a mistyped address, with its password.
        raise InputError(f"There is no file {file}. Check the path.") from None
    except BaseException as error:  # Damage can make a parser raise anything, and make Polars panic.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        if not kind:
            raise
        in_polars = type(error).__module__.startswith(("polars", "pyo3"))
        is_cut = re.search("PAR1|header and footer", str(error))
        remedy = f"Save it again{_WITHOUT if in_polars and not is_cut else ''}."
        raise InputError(
            f"{file} looks like {kind}, but is damaged or cannot be read ({first_line(error)}). {remedy}"
        ) from None


def first_line(error: BaseException) -> str:
    return quoted((str(error).splitlines() or [""])[0], 200)


def first_bytes(file: File, size: int = 16) -> bytes:
    """Return the start of a regular file. A pipe is not touched, since it can be read only once."""
    if file.path == "-" or not os.path.isfile(file.absolute):
        return b""
    with explaining(file), open(file.absolute, "rb") as stream:
        return stream.read(size)


def is_parquet(head: bytes) -> bool:
    """Whether Parquet's mark opens a file, and is not the start of some text."""
    return bool(re.match(rb"PAR1(?![^\0-\x08\x0e-\x1f]{2})", head))
