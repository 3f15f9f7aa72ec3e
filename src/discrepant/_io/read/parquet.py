"""A Parquet file, or a folder of them."""

import math
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from ..._errors import InputError
from ..frame import File, Frame, check_width
from .local import explaining, starts_with
from .memory import from_polars
from .pieces import Piece, joined, spans

MAGIC = b"PAR1"


def parts(file: File) -> list[str]:
    """The absolute path of a Parquet file, or of each one in a folder. Empty for any other file."""
    if file.path in ("", "-") or not os.path.isdir(file.absolute):
        return [file.absolute] if starts_with(file, MAGIC) else []
    paths: list[str] = []
    for folder, folders, names in os.walk(file.absolute):
        # Below the top, a data set has only folders like year=2020.
        folders[:] = sorted(name for name in folders if "=" in name)
        names = [name for name in names if name.lower().endswith((".parquet", ".pq")) and name[0] not in "._"]
        paths += [os.path.join(folder, name) for name in sorted(names, key=_natural_order)]
    if not paths:
        raise InputError(f"{file} is a folder with no Parquet files in it. Give a file.")
    return paths


def _natural_order(name: str) -> list[Any]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def _scan(path: str, root: str) -> Any:
    """One part, with the columns that its folders below `root` name."""
    import polars as pl

    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    stored = scan.collect_schema()
    check_width(path, len(stored))
    added = [key for key in _folder_keys(os.path.relpath(path, root)) if key not in stored]
    if not added:
        return scan
    # Polars also reads the folders above the root, and would type each part's keys by their one value.
    types = {key: stored.get(key, pl.String) for key in _folder_keys(path)}
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=True, hive_schema=types)
    return scan.select(pl.selectors.by_name([*stored, *added]))


def _folder_keys(path: str) -> list[str]:
    return [unquote(name.split("=")[0]) for name in Path(path).parent.parts if "=" in name]


def _read_part(file: File, root: str, path: str, start: int = 0, n_rows: int | None = None) -> Frame:
    with explaining(file, "Parquet"):
        return replace(from_polars(_scan(path, root).slice(start, n_rows).collect(), str(file)), file=file)


def read(paths: list[str], file: File) -> Frame:
    return joined([_read_part(file, file.absolute, path) for path in paths])


def _shape(path: str, file: File) -> tuple[int, int]:
    import polars as pl

    with explaining(file, "Parquet"):
        scan = _scan(path, file.absolute)
        width = len(scan.collect_schema())
        if any(dtype.is_nested() for dtype in scan.collect_schema().values()):
            width = len(_read_part(file, file.absolute, path, 0, 10).names)
        return scan.select(pl.len()).collect().item(), width


def count_values(paths: list[str], file: File) -> int:
    return sum(math.prod(_shape(path, file)) for path in paths)


def _read_piece(file: File, root: str, path: str, rows: range, before: int) -> Frame:
    frame = _read_part(file, root, path, rows.start, len(rows))
    return replace(frame, lines=before + np.arange(rows.start, rows.stop))


def cut(paths: list[str], file: File) -> list[Piece]:
    pieces, before = [], 0
    for path in paths:
        n_rows, width = _shape(path, file)
        for rows in spans(n_rows, width):
            pieces.append(Piece(len(rows), partial(_read_piece, file, file.absolute, path, rows, before)))
        before += n_rows
    return pieces
