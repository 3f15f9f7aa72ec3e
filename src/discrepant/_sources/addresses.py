"""What an address names: a server, a database's file, a Delta table, a glob, or a plain file or folder."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import InputError
from .folders import DELTA_MARK, is_folder, natural_order, refuse_versioned, without_aliases
from .frame import File
from .local import explaining, first_bytes

WILDCARD = re.compile(r"[*?[]")
_ENGINES = {rb"SQLite format 3\0": "sqlite", rb"(?s).{8}DUCK..\0\0": "duckdb"}


class Member(NamedTuple):
    """One of a table's files. `opened` gives its local path, or its contents."""

    label: str
    folder: str
    opened: Callable[[], AbstractContextManager[Any]]


def scheme(address: str) -> str:
    """Return "s3" for s3://bucket, and nothing for a local path."""
    found = re.match(r"([a-z][a-z0-9]+)(\+\w+)?://", address, re.IGNORECASE)
    return found[1].lower() if found else ""


def local_path(address: str) -> str:
    """Return the path in file:///path, or in sqlite:///path as SQLAlchemy writes it. Others are kept."""
    return re.sub(r"^(file://|(sqlite|duckdb):///)", "", address)


def engine_of(address: str) -> str | None:
    """Return the kind of database at an address, if it is one."""
    if scheme(address):
        return "postgresql" if scheme(address) in ("postgresql", "postgres") else None
    head = first_bytes(File(address))
    return next((engine for signature, engine in _ENGINES.items() if re.match(signature, head)), None)


def _is_glob(file: File) -> bool:
    return bool(WILDCARD.search(file.path)) and not os.path.exists(file.absolute)


def is_delta(file: File) -> bool:
    return is_folder(file) and any(Path(file.absolute).glob(DELTA_MARK))


def is_plain(file: File) -> bool:
    """Whether it is one local file or folder, which can be read in place as often as needed."""
    return not (scheme(file.path) or _is_glob(file) or is_delta(file) or engine_of(file.path))


def matches(file: File) -> tuple[str, list[str]]:
    """Return the folder below which partitions count, and the files and folders that a path stands for."""
    if not _is_glob(file):
        return (file.absolute if is_folder(file) else os.path.dirname(file.absolute)), [file.path]
    pattern = os.path.expanduser(file.path)
    root = os.path.dirname(WILDCARD.split(pattern)[0]) or "."

    def visible(pattern: str) -> set[str]:
        found = map(os.path.normpath, glob.glob(pattern, recursive=True))
        return {path for path in found if not is_hidden(Path(os.path.relpath(path, root)).parts)}

    # `glob` passes over a broken link or a folder that it cannot list, and so over a part of the table.
    for above in filter(WILDCARD.search, map(str, Path(pattern).parents)):
        for folder in filterfalse(os.path.isfile, visible(above)):
            with explaining(folder):
                os.scandir(folder).close()
    found = visible(pattern)
    # ** matches a folder and what is in it, and no row may count twice.
    paths = [path for path in found if found.isdisjoint(map(str, Path(path).parents))]
    if not paths:
        raise InputError(f"There is no file {file}, and none matches it. Check the path.")
    refuse_versioned(map(os.path.abspath, paths))
    return root, sorted(without_aliases(paths, root), key=natural_order)


def is_hidden(steps: Iterable[str]) -> bool:
    """Writers keep their logs and unfinished work under names that start with a point or an underscore."""
    return any(step[0] in "._" and "=" not in step for step in steps)
