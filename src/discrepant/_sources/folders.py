"""The local files that an input stands for, and those of them that hold a table's current rows."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .._errors import InputError
from .frame import File
from .local import explaining, starts_with

PARQUET_MAGIC = b"PAR1"
WILDCARD = re.compile(r"[*?[]")
DELTA_MARK = "_delta_log/*"
# Tables that keep the files of earlier versions beside the current ones, and what marks their folders.
VERSIONED = {"a Delta": DELTA_MARK, "a Hudi": ".hoodie/*", "an Iceberg": "metadata/snap-*.avro"}
VERSIONED |= {"a Paimon": "snapshot/snapshot-*"}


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
    if scheme(address) or address == "-" or not os.path.isfile(path := File(address).absolute):
        return "postgresql" if scheme(address) in ("postgresql", "postgres") else None
    with explaining(address), open(path, "rb") as stream:
        head = stream.read(16)
    return (
        "sqlite"
        if head == b"SQLite format 3\0"
        else "duckdb"
        if re.match(rb"(?s).{8}DUCK..\0\0", head)
        else None
    )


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
    found = {os.path.normpath(path) for path in glob.glob(pattern, recursive=True)}
    found = {path for path in found if not is_hidden(Path(os.path.relpath(path, root)).parts)}
    # ** matches a folder and what is in it, and no row may count twice.
    paths = [path for path in found if found.isdisjoint(map(str, Path(path).parents))]
    if not paths:
        raise InputError(f"There is no file {file}, and none matches it. Check the path.")
    _refuse_versioned(map(os.path.abspath, paths))
    return root, sorted(paths, key=natural_order)


def is_hidden(steps: Iterable[str]) -> bool:
    """Writers keep their logs and unfinished work under names that start with a point or an underscore."""
    return any(step[0] in "._" and "=" not in step for step in steps)


def is_folder(file: File) -> bool:
    return file.path not in ("", "-") and os.path.isdir(file.absolute)


def local_files(file: File, hidden: str = ".") -> list[str]:
    """Return the absolute path of a file, or of all those within a folder. Standard input has none.

    Names that start with a `hidden` character are skipped. Links are followed, but no folder is read twice.
    Polars' own search stops at a link that loops, and at a README.
    """
    if not is_folder(file):
        return [] if file.path in ("", "-") else [file.absolute]
    paths, tops = [], [file.absolute]
    seen = set(map(str, Path(file.absolute).resolve().parents))
    # Links wait until the end, so that a folder is known by its real name, which may be a partition's.
    for top in tops:
        for folder, folders, names in os.walk(top, onerror=_refuse):
            if os.path.realpath(folder) in seen:
                folders.clear()
                continue
            seen.add(os.path.realpath(folder))
            folders[:] = sorted(name for name in folders if name[0] not in hidden or "=" in name)
            tops += filter(os.path.islink, (os.path.join(folder, name) for name in folders))
            paths += [os.path.join(folder, name) for name in names if name[0] not in hidden]
    return sorted(paths, key=natural_order)


def _refuse(error: OSError) -> NoReturn:
    with explaining(error.filename):
        raise error


def natural_order(path: str) -> tuple[list[Any], list[Any]]:
    *folders, name = (
        [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", step)]
        for step in path.split(os.sep)
    )
    return folders, name


def is_part(path: str) -> bool:
    """Whether a file is Parquet. A broken link counts too, since it may stand for rows that are missing."""
    named = path.lower().endswith((".parquet", ".pq"))
    return named or not os.path.exists(path) or starts_with(File(path), PARQUET_MAGIC)


def current_parts(file: File) -> tuple[list[str], list[str]]:
    """Return the Parquet files that hold a folder's rows, and the files of other formats beside them."""
    paths = local_files(file, hidden="._")
    parts = list(filter(is_part, paths))
    others = sorted(set(paths) - set(parts))
    _refuse_versioned(parts)
    if not parts:
        raise InputError(
            f"{file} is a folder with no Parquet files or images in it. Give a file, or for several of "
            f"another format a glob in quotes, such as '{os.path.join(file.path, '*.csv')}'."
        )
    return parts, others


def _refuse_versioned(paths: Iterable[str]) -> None:
    """The files may be one partition of a versioned table, or lie in several such tables."""
    for folder in sorted({folder for path in paths for folder in Path(path).parents}):
        for kind, mark in VERSIONED.items():
            if any(folder.glob(mark)):
                raise versioned(folder, kind)


def versioned(folder: object, kind: str) -> InputError:
    remedy = "Export its current version as Parquet"
    if VERSIONED[kind] == DELTA_MARK:
        remedy = "Give that folder itself, and choose rows with --where"
    return InputError(f"{folder} is {kind} table, which keeps the files of its earlier versions. {remedy}.")
