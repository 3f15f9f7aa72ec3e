"""A Parquet file, or a folder of them, as one Polars scan for each file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from os.path import dirname, join, relpath
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed
from .arrow import from_polars
from .folders import current_parts, is_folder
from .forks import usable_polars
from .frame import File, Frame, check_width, reading_note
from .local import explaining
from .pieces import ColumnReader, Piece, Stamp, aligned_spans, spans
from .widening import common_type, stacked, widened

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_SURVEYED_ROWS = 2**22  # of one column at a time, to find the row groups


def partitions(path: str) -> dict[str, str | None]:
    """Return the key and the value of each folder on a path that is named like year=2020."""
    names = (map(unquote, folder.partition("=")) for folder in Path(path).parts)
    return {key: None if value == _HIVE_NULL else value for key, is_partition, value in names if is_partition}


def path_columns(file: File | None) -> dict[str, str | None]:
    """Return the columns that a file's path holds at one value, as lake/year=2020 or a link to it does."""
    if not file or file.path in ("", "-"):
        return {}
    if file.members:
        first, *others = (path_columns(File(path)) for path in file.members)
        return dict(pair for pair in first.items() if all(pair in other.items() for other in others))
    return partitions(os.path.realpath(file.absolute)) | partitions(file.absolute)


def with_path_columns(frame: Frame, wanted: Iterable[str]) -> Frame:
    """Add those of the `wanted` columns that are only in the path of the frame's file."""
    known = path_columns(frame.file)
    return with_columns(frame, {name: known[name] for name in wanted if name in known}) if known else frame


def with_columns(frame: Frame, values: dict[str, str | None]) -> Frame:
    """Add a column of one value for each name that the frame lacks."""
    names = [name for name in values if name not in frame.names]
    if not (names and frame.named):
        return frame
    pl = usable_polars()
    added = [pl.repeat(values[name], frame.n_rows, dtype=pl.String, eager=True) for name in names]
    return replace(frame, names=[*frame.names, *names], columns=[*frame.columns, *added], matrix=None)


class Part(NamedTuple):
    """One Parquet file. `folder` leads to it from the table's own folder, and may name partitions."""

    source: Any  # a path, bytes, an open file, or a function that returns the bytes
    label: str
    folder: str = ""
    n_rows: int = 0
    schema: Any = None
    stamp: Stamp | None = None

    def scan(self, types: dict[str, Any] | None = None) -> Any:
        """Scan the file, with other `types` for some of its times."""
        pl = usable_polars()
        # Polars' own partitioning would also read the folders above the table's.
        source = self.source() if callable(self.source) else self.source
        start = partial(pl.scan_parquet, source, glob=False, hive_partitioning=False)
        stored = (scan := start()).collect_schema()
        if types:
            scan = start(
                schema={**stored, **types}, cast_options=pl.ScanCastOptions(datetime_cast="downcast")
            )
        keys = {key: value for key, value in partitions(self.folder).items() if key not in stored}
        return scan.with_columns(pl.lit(value, pl.String).alias(key) for key, value in keys.items())

    def opened(self) -> Self:
        with explaining(self.label, "Parquet"):
            stamp, scan = Stamp.of(self.source) if isinstance(self.source, str) else None, self.scan()
            check_width(self.label, len(schema := scan.collect_schema()))
            n_rows = scan.select(usable_polars().len()).collect().item()
        return self._replace(n_rows=n_rows, schema=schema, stamp=stamp)

    def read(self, rows: range, names: Sequence[str] = (), types: dict[str, Any] | None = None) -> Any:
        """Read some rows, with at least the columns of these `names`, or else with all."""
        with explaining(self.label, "Parquet"):
            scan = self.scan(types)
            # A field of a struct, or a name that was tidied, is found only by reading all the columns.
            if names and (wanted := set(names)) <= self.schema.keys():
                scan = scan.select(usable_polars().nth([j for j, n in enumerate(self.schema) if n in wanted]))
            table = scan.slice(rows.start, len(rows)).collect()
        return self.read(rows, names, far) if (far := far_types(table.lazy())) else table

    def row_groups(self) -> list[int]:
        """Return the sizes of the row groups. Polars shows them only as the chunks of a column."""
        keys = partitions(self.folder)
        plain = [name for name, dtype in self.schema.items() if not dtype.is_nested() and name not in keys]
        if not plain:
            return [self.n_rows]
        name = max(plain, key=lambda name: self.schema[name].is_numeric())
        runs = (range(start, start + _SURVEYED_ROWS) for start in range(0, self.n_rows, _SURVEYED_ROWS))
        return [size for rows in runs for size in self.read(rows, [name]).to_series().chunk_lengths()]


def far_types(scan: Any) -> dict[str, Any]:
    """Return types in microseconds for the columns whose times may lie beyond the range of nanoseconds.

    Polars reads Spark's INT96 times as nanoseconds, and gives the largest for any that is out of range.
    """
    stored, nth = scan.collect_schema().items(), usable_polars().nth
    fitting = ((name, dtype, _fitting_type(scan, nth(j), dtype)) for j, (name, dtype) in enumerate(stored))
    return {name: wider for name, dtype, wider in fitting if wider != dtype}


def _fitting_type(scan: Any, column: Any, dtype: Any) -> Any:
    pl = usable_polars()
    if dtype == pl.Struct:
        fields = enumerate(dtype.fields)
        return pl.Struct({f.name: _fitting_type(scan, column.struct[j], f.dtype) for j, f in fields})
    far = dtype == pl.Datetime("ns") and scan.select(column.to_physical().max()).collect().item() == 2**63 - 1
    return pl.Datetime("us") if far else dtype


def _open(file: File, data: bytes | None = None) -> tuple[list[Part], tuple[Note, ...]]:
    """Return the parts that have rows, and a note of any other files."""
    parts, others = [Part(data or file.absolute, str(file))], []
    if is_folder(file):
        paths, others = ([relpath(p, file.absolute) for p in some] for some in current_parts(file))
        parts = [Part(join(file.absolute, path), join(file.path, path), dirname(path)) for path in paths]
    return _with_rows(list(map(Part.opened, parts))), skipped(others, file)


def skipped(others: list[str], file: File) -> tuple[Note, ...]:
    return (reading_note(f"Skipped {listed(others, 3)} in {file}: not Parquet."),) if others else ()


def _with_rows(parts: list[Part]) -> list[Part]:
    parts = [part for part in parts if part.n_rows] or parts[:1]
    for part in parts:
        if differing := sorted(part.schema.keys() ^ parts[0].schema.keys()):
            both = f"{parts[0].label} and {part.label}"
            raise InputError(f"Only one of {both} has {listed(differing)}. Give all parts the same columns.")
    return parts


def read(file: File, data: bytes | None = None) -> Frame:
    """Read the whole table: from its `data`, if that has been read already."""
    parts, notes = _open(file, data)
    tables = [part.read(range(part.n_rows)) for part in parts]
    with explaining(file, "Parquet"):
        frame = from_polars((stacked([t[name] for t in tables]) for name in parts[0].schema), str(file))
    return replace(frame, notes=(*frame.notes, *notes))


def _width(part: Part) -> int:
    nested = any(dtype.is_nested() for dtype in part.schema.values())
    return len(from_polars(part.read(range(10)), part.label).names if nested else part.schema)


def table_shape(file: File) -> tuple[int, int]:
    parts, _ = _open(file)
    return sum(part.n_rows for part in parts), _width(parts[0])


def cut(file: File) -> list[Piece]:
    return pieces(file, *_open(file))


def pieces(file: File, parts: list[Part], notes: tuple[Note, ...]) -> list[Piece]:
    """Return pieces that all have the types of the whole table."""
    parts = _with_rows(parts)
    width, runs, types = _width(parts[0]), [], {}
    for part, before in zip(parts, accumulate((part.n_rows for part in parts), initial=0), strict=False):
        # Some writers store a column of a row group as one page, which is decoded whole for any of its rows.
        groups = part.row_groups() if len(spans(part.n_rows, width)) > 1 else [part.n_rows]
        runs += [(part, rows, before) for rows in aligned_spans(groups, width)]
    with explaining(file, "Parquet"):
        for name, dtype in parts[0].schema.items():
            if dtype == usable_polars().List or any(part.schema[name] != dtype for part in parts):
                types[name] = common_type(part.read(rows, [name]).to_series() for part, rows, _ in runs)
    reader = partial(_read_piece, file, notes, types)
    return [Piece(len(rows), ColumnReader(reader, part, rows, n), part.stamp) for part, rows, n in runs]


def _read_piece(
    file: File, notes: Any, types: Any, part: Part, rows: range, before: int, names: Sequence[str] = ()
) -> Frame:
    with explaining(part.label, "Parquet"):
        columns = [widened(column, types.get(column.name, column.dtype)) for column in part.read(rows, names)]
    frame, lines = from_polars(columns, str(file)), np.arange(before + rows.start, before + rows.stop)
    return replace(frame, file=file, lines=lines, notes=(*frame.notes, *notes))
