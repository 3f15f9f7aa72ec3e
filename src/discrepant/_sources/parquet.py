"""A Parquet file, or a folder of them, as one Polars scan for each file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed
from .arrow import from_polars, reading
from .folders import current_parts, is_folder
from .frame import File, Frame, check_width, reading_note
from .pieces import ColumnReader, Piece, Stamp, aligned_spans, piece_rows

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_SURVEYED_ROWS = 2**22  # of one column at a time, to find the row groups


def _partitions(path: str) -> dict[str, str | None]:
    """Return the key and the value of each folder on a path that is named like year=2020."""
    names = (map(unquote, folder.partition("=")) for folder in Path(path).parts)
    return {key: None if value == _HIVE_NULL else value for key, is_partition, value in names if is_partition}


def path_columns(file: File | None) -> dict[str, str | None]:
    """Return the columns that a file's path holds at one value, as lake/year=2020 does."""
    return _partitions(file.absolute) if file and file.path not in ("", "-") else {}


def with_path_columns(frame: Frame, wanted: Iterable[str]) -> Frame:
    """Add those of the `wanted` columns that are only in the path of the frame's file."""
    known = path_columns(frame.file)
    names = [name for name in wanted if name in known and name not in frame.names] if known else []
    if not (names and frame.named):
        return frame
    import polars as pl

    added = [pl.repeat(known[name], frame.n_rows, dtype=pl.String, eager=True) for name in names]
    return replace(frame, names=[*frame.names, *names], columns=[*frame.columns, *added], matrix=None)


@dataclass(frozen=True)
class Part:
    """One Parquet file. `folder` leads to it from the table's own folder, and may name partitions."""

    source: str | bytes
    label: str
    folder: str = ""

    @contextmanager
    def scanning(self, schema: Any = None) -> Iterator[tuple[Any, Any]]:
        """Yield Polars and the scan. A failure within the block names the file."""
        with reading(self.label, "Parquet") as pl:
            scan = pl.scan_parquet(self.source, glob=False, hive_partitioning=False, schema=schema)
            stored = scan.collect_schema()
            check_width(self.label, len(stored))
            # Polars' own partitioning would also read the folders above the table's.
            keys = {key: value for key, value in _partitions(self.folder).items() if key not in stored}
            yield pl, scan.with_columns(pl.lit(value, pl.String).alias(key) for key, value in keys.items())

    def shape(self) -> tuple[int, Any]:
        """Return the number of rows, and the schema."""
        with self.scanning() as (pl, scan):
            return scan.select(pl.len()).collect().item(), scan.collect_schema()

    def read(self, rows: range, names: Sequence[str] = (), schema: Any = None) -> Any:
        """Read some rows, with at least the columns of these `names`, or else with all."""
        with self.scanning(schema) as (pl, scan):
            stored = scan.collect_schema()
            # A field of a struct, or a name that was tidied, is found only by reading all the columns.
            if names and (wanted := set(names)) <= stored.keys():
                scan = scan.select(pl.nth([j for j, name in enumerate(stored) if name in wanted]))
            table = scan.slice(rows.start, len(rows)).collect()
            # Polars reads Spark's INT96 times as nanoseconds, and gives the largest for any out of range.
            times = (column for column in table if column.dtype == pl.Datetime("ns"))
            if far := [column.name for column in times if column.to_physical().max() == 2**63 - 1]:
                in_file = pl.read_parquet_schema(self.source)
                return self.read(rows, names, {**in_file, **dict.fromkeys(far, pl.Datetime("us"))})
            return table

    def row_groups(self, n_rows: int, schema: Any) -> list[int]:
        """Return the sizes of the row groups. Polars shows them only as the chunks of a column."""
        plain = [name for name, dtype in schema.items() if not dtype.is_nested()]
        if not (stored := [name for name in plain if name not in _partitions(self.folder)]):
            return [n_rows]
        name = max(stored, key=lambda name: schema[name].is_numeric())
        runs = (range(start, start + _SURVEYED_ROWS) for start in range(0, n_rows, _SURVEYED_ROWS))
        return [size for rows in runs for size in self.read(rows, [name]).to_series().chunk_lengths()]


def _open(file: File, data: bytes | None = None) -> tuple[list[tuple[Part, int, Any]], tuple[Note, ...]]:
    """Return each part that has rows, with their number and its schema, and a note of any other files."""
    parts, others = [Part(data or file.absolute, str(file))], []
    if is_folder(file):
        paths, others = ([os.path.relpath(p, file.absolute) for p in some] for some in current_parts(file))
        parts = [
            Part(os.path.join(file.absolute, path), os.path.join(file.path, path), os.path.dirname(path))
            for path in paths
        ]
    shapes = [(part, *part.shape()) for part in parts]
    shapes = [(part, n_rows, schema) for part, n_rows, schema in shapes if n_rows] or shapes[:1]
    first, _, expected = shapes[0]
    for part, _, schema in shapes:
        if differing := sorted(schema.keys() ^ expected.keys()):
            raise InputError(
                f"Only one of {first.label} and {part.label} has {listed(differing)}. "
                "Give all the parts of a table the same columns."
            )
    return shapes, (reading_note(f"Skipped {listed(others, 3)} in {file}: not Parquet."),) if others else ()


def read(file: File, data: bytes | None = None) -> Frame:
    """Read the whole table: from its `data`, if that has been read already."""
    shapes, notes = _open(file, data)
    tables = [part.read(range(n_rows)) for part, n_rows, _ in shapes]
    with reading(file, "Parquet"):
        from .widening import stacked

        frame = from_polars(
            [stacked([table[name] for table in tables]) for name in tables[0].columns], str(file)
        )
    return replace(frame, notes=(*frame.notes, *notes))


def table_shape(file: File) -> tuple[int, int]:
    shapes, _ = _open(file)
    part, _, schema = shapes[0]
    nested = any(dtype.is_nested() for dtype in schema.values())
    with reading(part.label, "Parquet"):
        width = len(from_polars(part.read(range(10)), part.label).names if nested else schema)
    return sum(n_rows for _, n_rows, _ in shapes), width


def _read_piece(
    table: Frame, types: dict[str, Any], part: Part, rows: range, before: int, names: Sequence[str] = ()
) -> Frame:
    with reading(part.label, "Parquet"):
        from .widening import widened

        frame = from_polars(
            [widened(c, types.get(c.name, c.dtype)) for c in part.read(rows, names)], table.label
        )
    lines = before + np.arange(rows.start, rows.stop)
    return replace(frame, file=table.file, lines=lines, notes=(*frame.notes, *table.notes))


def cut(file: File) -> list[Piece]:
    """Return pieces that all have the types of the whole table."""
    (shapes, notes), (_, width) = _open(file), table_shape(file)
    from .widening import common_type

    spans, before = [], 0
    for part, n_rows, schema in shapes:
        stamp = Stamp.of(str(part.source))
        # Some writers store a column of a row group as one page, which is decoded whole for any of its rows.
        groups = part.row_groups(n_rows, schema) if n_rows > piece_rows(width) else [n_rows]
        spans += [(part, rows, before, stamp) for rows in aligned_spans(groups, width)]
        before += n_rows
    types = {}
    with reading(file, "Parquet") as pl:
        for name, dtype in shapes[0][2].items():
            if dtype == pl.List or any(schema[name] != dtype for _, _, schema in shapes):
                types[name] = common_type(part.read(rows, [name]).to_series() for part, rows, _, _ in spans)
    reader = partial(_read_piece, Frame(str(file), [], [], 0, file=file, notes=notes), types)
    return [Piece(len(rows), ColumnReader(reader, part, rows, n), stamp) for part, rows, n, stamp in spans]
