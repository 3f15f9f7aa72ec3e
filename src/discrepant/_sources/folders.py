"""The local files that an input stands for, and those of them that hold a table's current rows."""

import os
import re
from pathlib import Path
from typing import Any, NoReturn

from .._errors import InputError
from . import delta
from .frame import File
from .local import explaining, starts_with

PARQUET_MAGIC = b"PAR1"
# Tables that keep the files of earlier versions beside the current ones, and what marks their folders.
_VERSIONED = {"a Hudi": ".hoodie", "an Iceberg": "metadata/snap-*.avro", "a Paimon": "snapshot/snapshot-*"}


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
    return sorted(paths, key=_natural_order)


def _refuse(error: OSError) -> NoReturn:
    with explaining(error.filename):
        raise error


def _natural_order(path: str) -> tuple[list[Any], list[Any]]:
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
    # Writers keep their logs and unfinished work under names that start with a point or an underscore.
    paths = local_files(file, hidden="._")
    parts = list(filter(is_part, paths))
    others = sorted(set(paths) - set(parts))
    # The folder may be one partition of a versioned table, or hold several such tables.
    for folder in sorted({folder for path in parts for folder in Path(path).parents}):
        for kind, mark in _VERSIONED.items():
            if any(folder.glob(mark)):
                raise InputError(
                    f"{folder} is {kind} table, which keeps the files of its earlier versions. "
                    "Export its current version as Parquet."
                )
        if (folder / delta.LOG).is_dir():
            current = delta.current_files(str(folder))
            parts = [path for path in parts if path in current or not Path(path).is_relative_to(folder)]
    if not parts:
        raise InputError(
            f"{file} is a folder with no Parquet files or images in it. Give a file. Files of other formats, "
            "such as CSV, must first be joined into one, or saved as Parquet."
        )
    return parts, others
