"""Reading once whatever is more than one local file or folder: a database, a store, a glob or some rows."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import IO

import numpy as np
import polars as pl

from .._errors import InputError, NoRowsError, require_extra
from .._notes import Note
from .._report.text import safe, without_secrets
from . import databases, parquet, stores
from .addresses import Member, engine_of, is_delta, matches, scheme
from .compressed import chunks, gathered
from .condition import Condition, parse
from .file import piece_reader, read_file
from .filters import expression, kept_rows, may_have_rows
from .folders import current_parts, is_folder, is_part
from .frame import Fetched, File, Frame
from .local import explaining, is_parquet
from .parquet import Part, far_types, partitions, skipped
from .pieces import PIECE_VALUES, Piece
from .servers import QUERY_SECONDS, STORE_SECONDS, explained, watched
from .spool import Spool


def fetch(
    options: File,
    addresses: Sequence[str],
    table: str | None = None,
    query: str | None = None,
    where: str | None = None,
    timeout: float | None = None,
) -> Fetched:
    """Read the rows of all `addresses` as one table. What is returned holds no address with its secrets."""
    chosen = [table, query, where and f"where {where}"]
    paths = tuple(without_secrets(address) if scheme(address) else address for address in addresses)
    file = replace(
        options,
        path=", ".join(paths),
        members=paths if len(paths) > 1 else (),
        selection=" ".join(safe(" ".join(without_secrets(text).split()), 100) for text in chosen if text)
        or None,
    )
    selection = databases.Selection(table, query, parse(where) if where else None)
    job = _Job(file, selection, timeout)
    for address in addresses:
        explained(partial(job.read, address), file, address)
    pieces = tuple(job.pieces())
    return Fetched(**vars(file), pieces=pieces, width=len(pieces[0].read().names) if pieces else 0)


class _Job:
    """Typed rows are kept as Parquet, whose reader gives all parts the same types. Others are frames."""

    def __init__(self, file: File, selection: databases.Selection, timeout: float | None) -> None:
        self.file, self.selection, self.timeout = file, selection, timeout
        self.condition: Condition | None = selection.condition
        self.spool, self.layouts = Spool(), set[tuple[str, str | None]]()
        self.parts: list[Part] = []
        self.frames: list[Piece] = []
        self.notes: list[Note] = []

    def read(self, address: str) -> None:
        local, engine, seconds = File(address), engine_of(address), self.timeout or QUERY_SECONDS
        if engine == "postgresql":
            watched(partial(databases.postgresql, address, self.selection, self.file), self._keep, seconds)
        elif engine:
            getattr(databases, engine)(local.absolute, self.selection, self.file, self._keep)
        elif self.selection.table is not None or self.selection.query is not None:
            shown = without_secrets(address)
            raise InputError(f"{shown} is no database, so --table and --query do not apply to it.")
        elif scheme(address) in stores.SCHEMES:
            store = stores.Store(address, self.file, self.timeout or STORE_SECONDS)
            if store.is_delta():
                watched(partial(self._read_delta, address, {"allow_http": "true"}), self._keep, seconds)
            else:
                self._read_members(store.members())
        elif scheme(address):
            known = ", ".join(f"{name}://" for name in ("postgresql", *stores.SCHEMES))
            raise InputError(f"{self.file} is not read. An address must begin with one of {known}.")
        elif is_delta(local):
            self._read_delta(local.absolute, None, self._keep)
        else:
            self._read_members(list(self._local_members(local)))

    def _local_members(self, file: File) -> Iterator[Member]:
        root, found = matches(file)
        for match in found:
            paths, others = current_parts(File(match)) if is_folder(File(match)) else ([match], [])
            self.notes += skipped([os.path.relpath(path, root) for path in others], self.file)
            for path in paths:
                source = path if path == "-" else File(path).absolute
                yield Member(
                    path, os.path.relpath(os.path.dirname(source) or root, root), partial(nullcontext, source)
                )

    def _read_delta(self, place: str, settings: dict[str, str] | None, keep: databases.Keep) -> None:
        require_extra("delta", "Reading a Delta table")
        self._drain(pl.scan_delta(place, storage_options=settings), keep)

    def _drain(self, scan: pl.LazyFrame, keep: databases.Keep) -> None:
        schema = scan.collect_schema()
        if self.condition:
            scan = scan.filter(expression(self.condition, schema, self.file))
        # `collect_batches` takes a panic for the end, and so would pass a part of the table for the whole.
        scan.sink_batches(keep, chunk_size=max(PIECE_VALUES // len(schema), 1))

    def _read_members(self, members: list[Member]) -> None:
        if self.condition:
            wanted = may_have_rows(self.condition, [partitions(m.folder) for m in members], self.file)
            members = [member for member, is_wanted in zip(members, wanted, strict=True) if is_wanted]
        for member in members:
            with member.opened() as source:
                part = Part(source, member.label, member.folder)
                if not _is_parquet(source):
                    for frame in _frames(
                        replace(self.file, path=member.label, selection=None, members=()), source
                    ):
                        self._keep_frame(parquet.with_columns(frame, partitions(member.folder)))
                elif isinstance(source, str) and not self.condition:
                    self.parts.append(part.opened())
                else:
                    with explaining(member.label, "Parquet"):
                        scan = part.scan(far_types(part.scan()))
                        self._drain(scan, partial(self._keep, label=member.label))

    def _keep(self, table: pl.DataFrame, label: str = "") -> None:
        if n_rows := len(table):
            data = io.BytesIO()
            table.write_parquet(data, compression="lz4", row_group_size=n_rows, statistics=False)
            block = self.spool.write(data.getvalue())
            self.parts.append(Part(block, label or str(self.file), "", n_rows, table.schema))

    def _keep_frame(self, frame: Frame) -> None:
        self.layouts.add((frame.origin, frame.separator))
        if self.condition and frame.n_rows:
            frame = frame.take(kept_rows(self.condition, frame, self.file))
        if frame.file and frame.file.path != self.file.path:  # The lines of several files would mislead.
            before = sum(piece.n_rows for piece in self.frames)
            frame = replace(frame, lines=before + np.arange(frame.n_rows), line_word="row")
        if frame.n_rows:
            frame = replace(frame, label=str(self.file), file=self.file, notes=(*frame.notes, *self.notes))
            self.frames.append(self.spool.piece(frame))

    def pieces(self) -> list[Piece]:
        if len(self.layouts) + bool(self.parts) > 1:
            raise InputError(
                f"The files of {self.file} differ in format or separator. Pick one kind with a glob."
            )
        return parquet.pieces(self.file, self.parts, tuple(self.notes)) if self.parts else self.frames


def _frames(file: File, source: str | IO[bytes]) -> Iterable[Frame]:
    """Read a file that is not Parquet. It may lack rows, but without a byte its writer may have failed."""
    data = None if isinstance(source, str) else gathered(chunks(source), file)
    if data == b"" or (os.path.isfile(file.absolute) and not os.path.getsize(file.absolute)):
        raise InputError(f"{file} is empty, so it may be unfinished. Complete or remove it.")
    with suppress(NoRowsError):
        reader = piece_reader(file) if data is None else None
        pieces = reader.cut(file) if reader and prod(reader.table_shape(file)) > PIECE_VALUES else []
        return map(Piece.read, pieces) if pieces else [read_file(file, data)]
    return []


def _is_parquet(source: str | IO[bytes]) -> bool:
    if isinstance(source, str):
        return source != "-" and is_part(source)
    head = source.read(16)
    source.seek(0)
    return is_parquet(head)
