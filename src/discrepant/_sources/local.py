"""What the readers of all formats share in opening a local file."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import InputError
from .._report.text import quoted
from .frame import File


@contextmanager
def explaining(file: File | str, kind: str = "") -> Iterator[None]:
    """Turn a failure to read into an `InputError`. Given a `kind` of file, say that it is damaged."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        remote = re.match(r"[a-z][a-z0-9+]+:/", str(file), re.IGNORECASE)
        remedy = "Only local files are read, so download it first" if remote else "Check the path"
        raise InputError(f"There is no file {file}. {remedy}.") from None
    except BaseException as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        foreign = is_polars_error(error) or _library(error) in ("fastexcel", "tokenize", "tarfile", "xml")
        known = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
        if not kind or not (foreign or isinstance(error, known)):
            raise
        raise InputError(
            f"{file} looks like {kind}, but is damaged or locked ({first_line(error)}). Save it again."
        ) from None


def _library(error: BaseException) -> str:
    return type(error).__module__.lstrip("_").split(".")[0]


def is_polars_error(error: BaseException) -> bool:
    """Whether Polars raised this, or panicked, which is not an `Exception`."""
    return _library(error).startswith(("polars", "pyo3"))


def first_line(error: BaseException) -> str:
    return quoted((str(error).splitlines() or [""])[0], 200)


def starts_with(file: File, magic: bytes | tuple[bytes, ...]) -> bool:
    """Whether a regular file begins with `magic`. A pipe is not touched, since it can be read only once."""
    if file.path == "-" or not os.path.isfile(file.absolute):
        return False
    with open(file.absolute, "rb") as stream:
        return stream.read(16).startswith(magic)
