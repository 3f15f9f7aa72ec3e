"""The files of Stata, SPSS and SAS, whose codes may have labels or stand for missing values."""

import io
import re
from dataclasses import replace
from typing import Any

import polars as pl

from .._errors import require_extra
from .._report.text import listed
from .arrow import from_polars
from .frame import File, Frame, reading_note
from .local import explaining


def read_labelled(data: bytes, file: File, suffix: str, kind: str) -> Frame:
    require_extra("stats", f"Reading {kind}")
    import pyreadstat

    with explaining(file, kind):
        # A transport file does not say how many rows it has, but is made of records of 80 bytes.
        if suffix == "xport" and len(data) % 80:
            raise EOFError("it ends too soon")
        read = getattr(pyreadstat, f"read_{suffix}")
        table, about = read(io.BytesIO(data), output_format="polars", encoding=file.encoding)
    labels = {name: about.variable_value_labels.get(name, {}) for name in table.columns}
    columns = [_labelled(column, labels[column.name]) for column in table]
    plain = [c.name for c in columns if c.dtype.is_numeric() and labels[c.name].keys() & set(c.unique())]
    frame = from_polars(columns, str(file))
    note = f"In {file}, most values of {listed(plain)} have no label, so all are read as numbers."
    return replace(frame, notes=(*frame.notes, *([reading_note(note)] if plain else [])))


def _labelled(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """A column is of categories if at least half of its values have labels. Age may label only "90+"."""
    if column.dtype == pl.String:  # These programs have no other way to say that a text is missing.
        column = column.replace("", None)
    values = column.drop_nulls().unique().to_list() if labels else []
    if not values or 2 * len(labels.keys() & values) < len(values):
        return column
    names = [labels.get(value) or re.sub(r"\.0$", "", str(value)) for value in values]
    return column.replace_strict(values, names, return_dtype=pl.String).cast(pl.Categorical)
