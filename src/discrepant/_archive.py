"""Saved models and monitors. Each is a zip archive of a JSON header and the arrays that the header names.

Nothing in an archive is ever executed. Every release must open the files of every earlier one, so a change to
what is saved needs a new format number, and code that reads the old ones.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import __version__
from ._errors import InputError, MissingExtraError

T = TypeVar("T")


class FileFormat(NamedTuple):
    """One kind of archive. Its header is the member `<holds>.json`, which tells it from the other kind."""

    holds: str
    number: int
    damaged: str  # what to say of a file that cannot be read


MODEL = FileFormat("model", 3, "is not a model file, or it is damaged. Restore it from a copy, or fit again.")
MONITOR = FileFormat(
    "monitor", 2, "is not a monitor's state, or it is damaged. Restore it from a copy, or use another path."
)


class ArchiveWriter(zipfile.ZipFile):
    """A zip file to write. The `add` methods return the name of the new member."""

    def add(self, name: str, content: bytes) -> str:
        # A ZipInfo has a fixed date, so that one state always gives the same bytes.
        self.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
        return name

    def add_array(self, values: np.ndarray) -> str:
        content = io.BytesIO()
        np.save(content, values, allow_pickle=False)
        return self.add(f"{len(self.filelist)}.npy", content.getvalue())

    def add_json(self, name: str, data: Any) -> str:
        return self.add(name, json.dumps(data, allow_nan=False).encode())

    def add_header(self, kind: FileFormat, fields: dict[str, Any]) -> str:
        stamp = {"format": kind.number, "written_by": f"discrepant {__version__}"}
        return self.add_json(f"{kind.holds}.json", stamp | fields)


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Reading a member whole verifies its checksum.
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)


def from_json(data: Any, cls: type[T]) -> T:
    """Rebuild a dataclass, with its nested dataclasses and tuples, from what `asdict` made of it."""
    import msgspec

    return msgspec.convert(data, cls)


def read_bytes(path: str | os.PathLike[str], kind: FileFormat) -> bytes:
    """The file's bytes. Only the first few are read if it is no zip file, since it may be a huge table."""
    try:
        with open(path, "rb") as file:
            start = file.read(4)
            return start + file.read() if start == b"PK\x03\x04" else start
    except OSError as error:
        remedy = f"Give the path of a saved {kind.holds}."
        raise InputError(f"Cannot read {os.fspath(path)}: {error.strerror}. {remedy}") from None


@contextmanager
def opened(content: bytes, name: str, kind: FileFormat) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """Yield the archive and its header. An unexpected error in the block is reported as a damaged file."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = json.loads(archive.read(f"{kind.holds}.json"))
            if header["format"] > kind.number:
                raise InputError(
                    f"{name} comes from a newer release: it holds a {kind.holds} of format "
                    f"{header['format']}, and this release reads up to format {kind.number}. "
                    "Upgrade discrepant to open it."
                )
            yield archive, header
    except (InputError, MemoryError, MissingExtraError):
        raise
    except Exception as error:  # Damage can surface in the zip, JSON, NumPy or Parquet reader, in many ways.
        raise InputError(f"{name} {kind.damaged}") from error
