"""What a monitor of periods keeps of some rows: each column's values, with nothing to say whose they are.

The checks for breaks look at one column at a time, so they need no rows. Columns are parted by sorting them,
since a shuffle could be undone from the seed that a state holds.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._table.schema import Schema, fill_columns
from ..._table.table import ITEM_KINDS, Column, Field, Part, Role, Table
from .coarse import blurred
from .contents import FEWEST_ROWS, Forms
from .summaries import Summariser

_CELL_ROWS = 20  # at least, of rows with like covariates, within which the columns are parted
_FIRST_ALIAS = -(2.0**52)  # Whole numbers from here on stand for identifiers.


def _is_hidden(column: Column, role: Role) -> bool:
    """Whether a column's values are replaced by aliases: those of items and identifiers."""
    return column.kind in ITEM_KINDS or (role not in ("compared", "period") and column.kind != "date")


def _aliases(column: Column, values: np.ndarray) -> np.ndarray:
    """Replace values by others that keep only which are equal, and an item's size."""
    present, aliases = ~np.isnan(values), values.copy()
    distinct, place, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    if column.kind in ITEM_KINDS:
        sizes = np.floor(distinct)
        distinct = sizes + np.lexsort((counts, sizes)).argsort() / (2 * len(distinct) + 1)
    else:
        distinct = _FIRST_ALIAS + counts.argsort().argsort()
    aliases[present] = distinct[place]
    return aliases


def _cells(table: Table, given: Collection[str]) -> np.ndarray:
    """Number cells of rows with like covariates. Small ones are merged with the next small ones."""
    n_rows = table.sizes[0]
    places = [j for j, column in enumerate(table.columns) if column.name in given]
    if not places:
        return np.zeros(n_rows, np.int64)
    codes = table.values[:, places].copy()
    n_bins = max(int((n_rows / (2 * _CELL_ROWS)) ** (1 / len(places))), 2)
    for values, j in zip(codes.T, places, strict=True):
        if table.columns[j].kind != "category" and len(np.unique(values)) > n_bins:
            values[:] = np.sort(values)[:: n_rows // n_bins + 1].searchsorted(values, "right")
    _, cells, counts = np.unique(
        np.nan_to_num(codes, nan=-np.pi), return_inverse=True, return_counts=True, axis=0
    )
    cells = cells.ravel()
    small = np.flatnonzero(counts[cells] < _CELL_ROWS)
    small = small[np.argsort(cells[small], kind="stable")]
    merged = len(counts) + np.minimum(np.arange(len(small)) // _CELL_ROWS, len(small) // _CELL_ROWS - 1)
    cells[small] = merged if len(small) >= _CELL_ROWS else counts.argmax()
    return cells


def _common_spellings(field: Field, seen: Collection[str]) -> tuple[np.ndarray, list[str], Forms]:
    """Return a category's codes, the levels that they count, and the cells as they were written.

    A rare spelling becomes its level's name. A rare level has the code -1, and no spelling.
    """
    part, forms = field.parts[0], Forms.of(field)
    assert part is not None
    levels = [level for level in field.column.levels if level in seen]
    names = sorted({*levels, *(name for name in forms.names if name in seen)})
    code, spelling = ({name: place for place, name in enumerate(each)} for each in (levels, names))
    level = part.values[forms.rows].astype(np.int64)
    codes = np.array([code.get(name, -1) for name in field.column.levels], np.int64)[level]
    usual = np.array([spelling.get(name, -1) for name in field.column.levels], np.int64)[level]
    written = np.array([spelling.get(name, -1) for name in forms.names], np.int64)[forms.places]
    values = part.values.copy()
    values[forms.rows] = codes
    return values, levels, Forms(forms.rows, names, np.where((codes < 0) | (written < 0), usual, written))


@dataclass(frozen=True)
class UnlinkedColumns:
    """Columns of equal length whose entries at one place come from unrelated rows.

    Attributes:
        stored: How each column was held, by its name. The lists and arrays have this order.
        levels: The categories that the values count. A rare one has the code -1.
        spellings: How cells were written: the text of a category, or a number's unit.
        values: [column, entry], coded as in a `Table`.
        written: [column, entry], places in `spellings`, or -1.
        unreadable: [column, entry].
    """

    stored: dict[str, str]
    levels: list[list[str]]
    spellings: list[list[str]]
    values: np.ndarray
    written: np.ndarray
    unreadable: np.ndarray

    @classmethod
    def of(cls, table: Table, summariser: Summariser) -> Self:
        """Keep the values that several rows share, and the categories that the summariser has seen."""
        parts = {f.column.name: (f, f.parts[0]) for f in table.fields if f.parts[0] and f.role != "lone"}
        shape = len(parts), table.sizes[0]
        values, written, unreadable = np.empty(shape), np.full(shape, -1, np.int32), np.zeros(shape, bool)
        tied = [name for name in parts if any(name in (gap.start, gap.end) for gap in summariser.gaps)]
        levels, spellings, shift = [], [], np.full(shape[1], np.nan)
        for j, (name, (field, part)) in enumerate(parts.items()):
            forms, common = Forms.none(), list[str]()
            if _is_hidden(field.column, field.role):
                values[j] = _aliases(field.column, part.values)
            elif field.column.kind == "category":
                values[j], common, forms = _common_spellings(field, set(summariser.seen.get(name, ())))
            else:
                forms, (values[j], rare) = Forms.of(field), blurred(part.values, FEWEST_ROWS)
                if name in tied:  # A row's dates move together, which keeps the gaps between them.
                    shift = np.where(np.isnan(shift) & rare, values[j] - part.values, shift)
                    values[j] = np.where(rare, part.values + shift, part.values)
            written[j, forms.rows] = forms.places
            unreadable[j] = False if part.unreadable is None else part.unreadable
            levels.append(common)
            spellings.append(forms.names)

        cells = _cells(table, summariser.given)
        together = [j for j, name in enumerate(parts) if name in tied]
        # Sorted columns would all rise together. Any shuffle hides that, and reveals nothing after the sort.
        rng, ordered_cells = np.random.default_rng(0), np.sort(cells)
        for js in filter(None, [together, *([j] for j in range(len(parts)) if j not in together)]):
            order = np.lexsort((*written[js], *unreadable[js], *values[js], cells))
            order = order[np.argsort(ordered_cells + rng.random(len(order)) / 2)]
            for array in (values, written, unreadable):
                array[js] = array[js][:, order]
        stored = {name: part.stored for name, (_, part) in parts.items()}
        return cls(stored, levels, spellings, values, written, unreadable)

    def table(self, schema: Schema) -> Table:
        """Return the columns that the schema reads, as one sample to check others against."""
        places, n_rows = {name: j for j, name in enumerate(self.stored)}, self.values.shape[1]
        fields = [
            self._field(source.field([None]), places.get(source.coding.column.name))
            for source in (*schema.sources, *schema.others)
        ]
        compared, gone = fields[: len(schema.sources)], np.full(n_rows, np.nan)
        columns = [field.parts[0].values if field.parts[0] else gone for field in compared]
        values = fill_columns(np.empty((n_rows, len(columns))), columns)
        return Table(
            tuple(f.column for f in compared), values, (n_rows,), None, schema.types, (), tuple(fields)
        )

    def _field(self, field: Field, j: int | None) -> Field:
        if j is None:
            return field
        column, values, cells = field.column, self.values[j], None
        if self.spellings[j]:
            import polars as pl

            cells = pl.Series([*self.spellings[j], None], dtype=pl.String).gather(self.written[j])
        text, units = (cells, None) if column.kind == "category" else (None, cells)
        if column.kind == "category":
            # Each rare row gets a category of its own, so their share predicts that of unseen categories.
            rare, levels = values < 0, self.levels[j]
            values = np.where(rare, len(levels) - 1 + np.cumsum(rare), values)
            column = replace(column, levels=(*levels, *(f"(rare {k})" for k in range(rare.sum()))))
        unreadable = self.unreadable[j] if self.unreadable[j].any() else None
        part = Part(values, self.stored[column.name], text, units, unreadable)
        return replace(field, column=column, parts=(part,))


def _commonest(values: np.ndarray) -> float:
    """Return the value that repeats most often, or NaN if none repeats."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return float(distinct[counts.argmax()]) if counts.max(initial=0) > 1 else np.nan


def matched_to(kept: Table, period: Table) -> Table:
    """Let each column's commonest alias stand for the period's commonest value.

    Otherwise a default text that has always been common would be reported as one that the reference lacks.
    """
    fields, theirs = list(kept.fields), {field.column.name: field.parts[0] for field in period.fields}
    for j, field in enumerate(fields):
        part, other = field.parts[0], theirs.get(field.column.name)
        if not (part and other and _is_hidden(field.column, field.role)):
            continue
        if not np.isnan(value := _commonest(other.values)):
            values = np.where(part.values == _commonest(part.values), value, part.values)
            fields[j] = replace(field, parts=(replace(part, values=values),))
    return replace(kept, fields=tuple(fields))
