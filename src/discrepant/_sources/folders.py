"""The files within a folder, and those of them that hold a table's current rows."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from .._errors import InputError
from .frame import File
from .local import explaining, first_bytes, is_parquet

DELTA_MARK = "_delta_log/*"
# Tables that keep the files of earlier versions beside the current ones, and what marks their folders.
VERSIONED = {"a Delta": DELTA_MARK, "a Hudi": ".hoodie/*", "an Iceberg": "metadata/snap-*.avro"}
VERSIONED |= {"a Paimon": "snapshot/snapshot-*"}


def is_folder(file: File) -> bool:
    return file.path not in ("", "-") and os.path.isdir(file.absolute)


def local_files(file: File, hidden: str = ".") -> list[str]:
    """Return the absolute path of each file within a folder.

    Names that start with a `hidden` character are skipped. Links are followed, but no folder is read twice.
    Polars' own search stops at a link that loops, and at a README.
    """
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
    return sorted(without_aliases(paths, file.absolute), key=natural_order)


def without_aliases(paths: list[str], root: str) -> list[str]:
    """Drop each path below `root` that leads through a link to another of them, as latest.csv may."""
    top = os.path.realpath(root)
    places = {path: os.path.normpath(os.path.join(top, os.path.relpath(path, root))) for path in paths}
    listed = set(places.values())

    def is_alias(place: str) -> bool:
        target = os.path.realpath(place)
        if target == place or target not in listed:
            return False
        # Equal files of two partitions may be stored once, and their rows still differ in the key.
        keys = {step for step in Path(place).parent.parts if "=" in step}
        return not (os.path.islink(place) and os.path.isfile(place)) or keys <= set(Path(target).parts)

    return [path for path, place in places.items() if not is_alias(place)]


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
    return named or not os.path.exists(path) or is_parquet(first_bytes(File(path)))


def current_parts(file: File) -> tuple[list[str], list[str]]:
    """Return the Parquet files that hold a folder's rows, and the files of other formats beside them."""
    paths = local_files(file, hidden="._")
    parts = list(filter(is_part, paths))
    others = sorted(set(paths) - set(parts))
    refuse_versioned(parts)
    if not parts:
        raise InputError(
            f"{file} is a folder with no Parquet files or images in it. Give a file, or for several of "
            f"another format a glob in quotes, such as '{os.path.join(file.path, '*.csv')}'."
        )
    return parts, others


def refuse_versioned(paths: Iterable[str]) -> None:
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
