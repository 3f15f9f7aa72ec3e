"""What the readers of all formats share in opening a local file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import InputError
from .._report.text import quoted
from .frame import File

_PARSERS = (
    "fastexcel",
    "tokenize",
    "tarfile",
    "zipfile",
    "zlib",
    "lzma",
    "xml",
    "backports",
    "compression",
    "pyreadstat",
)
_BAD_DATA = OSError, EOFError, ValueError, RuntimeError
_WITHOUT = ", with no Decimal256, run-end encoding, list views, unions, intervals or repeated names"


@contextmanager
def explaining(file: File | str, kind: str = "") -> Iterator[None]:
    """Turn a failure to read into an `InputError`. Given a `kind` of file, say that it is damaged."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        error.filename = None  # It may be a mistyped address, with its password.
        raise InputError(f"There is no file {file}. Check the path.") from None
    except BaseException as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        # Polars may also panic, which is not an `Exception`.
        library = type(error).__module__.lstrip("_").split(".")[0]
        in_polars = library.startswith(("polars", "pyo3"))
        if not kind or not (in_polars or library in _PARSERS or isinstance(error, _BAD_DATA)):
            raise
        remedy = f"Save it again{_WITHOUT if in_polars else ''}."
        raise InputError(
            f"{file} looks like {kind}, but is damaged or cannot be read ({first_line(error)}). {remedy}"
        ) from None


def first_line(error: BaseException) -> str:
    return quoted((str(error).splitlines() or [""])[0], 200)


def starts_with(file: File, magic: bytes | tuple[bytes, ...]) -> bool:
    """Whether a regular file begins with `magic`. A pipe is not touched, since it can be read only once."""
    if file.path == "-" or not os.path.isfile(file.absolute):
        return False
    with open(file.absolute, "rb") as stream:
        return stream.read(16).startswith(magic)
