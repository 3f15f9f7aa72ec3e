"""Tables that one schema has coded at different times, as the samples of one table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ..._table.round_off import RoundOff
from ..._table.table import Field, Part, Table


def _recoded(field: Field, levels: dict[str, int]) -> Part | None:
    """Return the part with codes into `levels`, which gains the categories that it lacks."""
    part = field.parts[0]
    if part is None or field.column.kind != "category":
        return part
    codes = np.array([*(levels.setdefault(level, len(levels)) for level in field.column.levels), np.nan])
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


def side_by_side(samples: Sequence[Sequence[Table]]) -> tuple[Table, RoundOff]:
    """Return one table whose samples are each made of some tables, and the round-off that was merged."""
    first = samples[0][0]
    by_name = [[{f.column.name: f for f in table.fields} for table in sample] for sample in samples]
    known = {name: f for sample in reversed(by_name) for named in sample for name, f in named.items()}
    sizes = tuple(sum(table.sizes[0] for table in sample) for sample in samples)
    fields: list[Field] = []
    columns: list[np.ndarray] = []
    for name in dict.fromkeys([*by_name[0][0], *known]):
        levels: dict[str, int] = {}
        pieces = [[_recoded(named[name], levels) if name in named else None for named in s] for s in by_name]
        parts = tuple(_chained([p for p in chunks if p]) if all(chunks) else None for chunks in pieces)
        column = replace(known[name].column, levels=tuple(levels))
        fields.append(replace(known[name], column=column, parts=parts))
        if len(columns) < len(first.columns):
            pairs = zip(chain(*pieces), chain(*samples), strict=True)
            columns.append(np.concatenate([p.values if p else np.full(t.sizes[0], np.nan) for p, t in pairs]))
    compared = tuple(field.column for field in fields[: len(columns)])
    pooled = Table(compared, np.column_stack(columns), sizes, None, first.types)
    round_off = RoundOff.find(pooled.values, compared)
    round_off.merge(pooled.values)
    for j, field in enumerate(fields[: len(columns)]):
        merged = zip(field.parts, pooled.split(pooled.values[:, j]), strict=True)
        fields[j] = replace(field, parts=tuple(part and replace(part, values=rows) for part, rows in merged))
    return replace(pooled, fields=tuple(field for field in fields if any(field.parts))), round_off
