"""Rows as the monitor reads them, keeps a sample of them, and sets them side by side."""

import hashlib
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from ..._engine.median import row_hashes
from ..._errors import InputError, NoRowsError
from ..._notes import Note
from ..._report.text import listed
from ..._sources.frame import Frame
from ..._sources.source import as_frame
from ..._table.items.known import refuse_items
from ..._table.load import build_table
from ..._table.round_off import RoundOff
from ..._table.schema import Schema
from ..._table.table import ColumnType, Field, Part, Table
from .settings import Settings, places_of

# What is kept of the reference: so many values, but a number of rows within these bounds.
_HELD_VALUES = 2**20
_HELD_ROWS = 1024, 8192
_BATCH_SHARE = 4  # each recent batch keeps this many times fewer
# Where fewer rows than this are distinct, two batches may hold the same rows by chance.
_MOSTLY_DISTINCT = 0.5
_DATES = "dates move on with time"


def read_batch(source: Any) -> Frame | None:
    """None if it has no rows."""
    try:
        return as_frame(source, "the batch")
    except NoRowsError:
        return None


def reference_schema(
    frames: Sequence[Frame], settings: Settings, needed: Sequence[str]
) -> tuple[Schema, list[Note]]:
    """How to code the reference and every batch. The `needed` columns are read whatever they look like."""
    table, schema = build_table(
        frames, settings.ignore, [*settings.include, *needed], contents=settings.contents
    )
    names = [column.name for column in schema.columns]
    wanted = {names[j] for name in (*settings.include, *needed) for j in places_of(name, names)}
    refuse_items([c for c in schema.columns if any(places_of(name, [c.name]) for name in needed)])
    dates = [c.name for c in schema.columns if c.kind == "date" and c.name not in wanted]
    notes = list(table.notes)
    if dates:
        remedy = "To watch one that should stay alike, such as a date of birth, use include= (--include)."
        notes.append(Note(f"Only breaks are watched in {listed(dates)}: {_DATES}. {remedy}", "left_out"))
    return uncompared(schema, dates, _DATES), notes


def uncompared(schema: Schema, names: Collection[str], reason: str) -> Schema:
    """The schema with these columns as marks of the period, which are only checked for breaks."""
    moved = [s for s in schema.sources if s.coding.column.name in names]
    sources = tuple(s for s in schema.sources if s.coding.column.name not in names)
    if not sources:
        raise InputError(f"No column is left to watch: {listed(list(names))} only tell the time. Add one.")
    others = (*schema.others, *(replace(source, role="period", left_out=reason) for source in moved))
    types = tuple(replace(t, left_out=reason) if t.name in names else t for t in schema.types)
    return replace(schema, sources=sources, others=others, types=types)


def ignoring(schema: Schema, names: Collection[str]) -> Schema:
    """The schema with these columns unread, whether or not it knew them."""
    sources, others = (
        tuple(s for s in some if s.coding.column.name not in names)
        for some in (schema.sources, schema.others)
    )
    if not sources:
        raise InputError("No column would be left to watch. Give a new reference.")
    types = {t.name: t for t in schema.types} | {n: ColumnType(n, "unread", "it was ignored") for n in names}
    return replace(schema, sources=sources, others=others, types=tuple(types.values()))


class Held(NamedTuple):
    """Rows that the state keeps as they came, so that a later release reads them as it reads a new batch."""

    frame: Frame
    table: Table

    @classmethod
    def of(cls, frame: Frame, schema: Schema) -> Self:
        return cls(frame, schema.encode(frame, lenient=True))

    @classmethod
    def sample(
        cls, frame: Frame, schema: Schema, rng: np.random.Generator, *, reference: bool = False
    ) -> Self:
        """A bounded copy, which has nothing of the ignored columns."""
        most = int(np.clip(_HELD_VALUES // len(frame.names), *_HELD_ROWS)) // (
            1 if reference else _BATCH_SHARE
        )
        frame = frame.take(np.sort(rng.choice(frame.n_rows, min(most, frame.n_rows), replace=False)))
        read = {source.coding.column.name for source in (*schema.sources, *schema.others)}
        unread = {j for name, j in schema.places(frame).items() if name not in read}
        blank = np.full(frame.n_rows, np.nan)
        columns = [blank if j in unread else column for j, column in enumerate(frame.columns)]
        return cls.of(replace(frame, columns=columns, matrix=None, lines=None, notes=()), schema)


def _recoded(own: Field, levels: dict[str, int]) -> Part | None:
    """The part with codes into `levels`, which gains the categories that it lacks."""
    part = own.parts[0]
    if part is None or own.column.kind != "category":
        return part
    codes = np.array([*(levels.setdefault(level, len(levels)) for level in own.column.levels), np.nan])
    return replace(part, values=codes[np.nan_to_num(part.values, nan=-1).astype(np.int64)])


def _chained(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]

    def series(each: list[Any]) -> Any:
        if any(one is None for one in each):
            return None
        import polars as pl

        return pl.concat(each)

    unreadable = np.concatenate(
        [np.zeros(len(p.values), bool) if p.unreadable is None else p.unreadable for p in parts]
    )
    text, units = series([p.text for p in parts]), series([p.units for p in parts])
    values = np.concatenate([part.values for part in parts])
    matrices = [part.vectors for part in parts if part.vectors is not None]
    vectors = np.concatenate(matrices) if matrices else None
    return Part(values, parts[0].stored, text, units, unreadable if unreadable.any() else None, vectors)


def side_by_side(samples: Sequence[Sequence[Table]]) -> Table:
    """One table of several samples, each made of tables that one schema has coded."""
    first = samples[0][0]
    by_name = [[{f.column.name: f for f in table.fields} for table in sample] for sample in samples]
    known = {name: f for sample in reversed(by_name) for own in sample for name, f in own.items()}
    sizes = tuple(sum(table.sizes[0] for table in sample) for sample in samples)
    fields: list[Field] = []
    columns: list[np.ndarray] = []
    for name in dict.fromkeys([*by_name[0][0], *known]):
        levels: dict[str, int] = {}
        pieces = [[_recoded(own[name], levels) if name in own else None for own in s] for s in by_name]
        parts = tuple(_chained([p for p in own if p]) if all(own) else None for own in pieces)
        column = replace(known[name].column, levels=tuple(levels))
        fields.append(replace(known[name], column=column, parts=parts))
        if len(columns) < len(first.columns):
            pairs = zip(chain(*pieces), chain(*samples), strict=True)
            columns.append(np.concatenate([p.values if p else np.full(t.sizes[0], np.nan) for p, t in pairs]))
    compared = tuple(field.column for field in fields[: len(columns)])
    pooled = Table(compared, np.column_stack(columns), sizes, None, first.types)
    RoundOff.find(pooled.values, compared).merge(pooled.values)
    for j, own in enumerate(fields[: len(columns)]):
        merged = zip(own.parts, pooled.split(pooled.values[:, j]), strict=True)
        fields[j] = replace(own, parts=tuple(part and replace(part, values=rows) for part, rows in merged))
    return replace(pooled, fields=tuple(field for field in fields if any(field.parts)))


def _codes(strings: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in strings], np.float64)


def fingerprints(table: Table) -> np.ndarray:
    """A hash of each row that a file's format, its order of columns and its row numbers do not change."""
    hashes = np.zeros(table.sizes[0], np.uint64)
    for own in table.fields:
        part = own.parts[0]
        if part is None or own.role == "row_number":
            continue
        values = part.values
        if own.column.kind == "category":
            values = np.r_[_codes(own.column.levels), np.nan][np.nan_to_num(values, nan=-1).astype(np.int64)]
        forms, form = written_forms(own)
        name = np.repeat(_codes([own.column.name]), len(values))
        cells = np.c_[name, np.nan_to_num(values, nan=-np.pi) + 0.0, np.r_[_codes(forms), -1][form]]
        hashes += row_hashes(cells).astype(np.uint64)
    return hashes


def digest(hashes: np.ndarray) -> str:
    """What tells a batch that has been fed before, even with its rows in another order."""
    if len(np.unique(hashes)) > _MOSTLY_DISTINCT * len(hashes):
        hashes = np.sort(hashes)
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:32]


def written_forms(own: Field) -> tuple[list[str], np.ndarray]:
    """The distinct spellings of a column's categories or units, and each row's place among them, or -1."""
    part = own.parts[0]
    assert part is not None
    if own.column.kind == "category":
        import polars as pl

        codes = pl.Series(part.values).fill_nan(None).cast(pl.Int64)
        cells = pl.Series(own.column.levels, dtype=pl.String).gather(codes)
        if part.text is not None:  # Programs write the code 1 as "1" or "1.0" at will.
            has_case = part.text.str.contains(r"\p{L}").fill_null(False) & codes.is_not_null()
            cells = part.text.zip_with(has_case, cells)
    elif own.column.kind == "number" and part.units is not None:
        cells = part.units
    else:
        return [], np.full(len(part.values), -1)
    places = cells.rank("dense").cast(int).fill_null(0).to_numpy() - 1
    return cells.drop_nulls().unique().sort().to_list(), places
