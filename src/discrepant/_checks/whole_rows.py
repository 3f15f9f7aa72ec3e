"""A hash of each whole row, which stands in for a key where the table has none."""

from dataclasses import dataclass

import numpy as np

from .._engine.median import row_hashes
from .._table.table import Column, Field, Part, Table

WHOLE_ROWS = "(whole rows)"


@dataclass(frozen=True)
class WholeRows(Column):
    """The rows as vectors of their values. Of the first sample's rows, a share `kept` is at hand."""

    kept: float = 1.0


def hashed_rows(table: Table) -> np.ndarray:
    """Hash all but row numbers and identifiers, which a second load may renew.

    A text's value differs between versions of Polars, so these hashes must never be saved.
    """
    hashes = row_hashes(table.values)
    for field in table.fields[len(table.columns) :]:
        if field.role in ("period", "text") and all(field.parts):
            values = np.concatenate([part.values for part in field.parts if part])
            hashes = np.uint64(3) * hashes + row_hashes(values[:, None])
    return (hashes >> np.uint64(11)).astype(np.float64)  # as many bits as a float64 holds


def whole_rows(table: Table, hashed: bool = True, kept: float = 1.0) -> tuple[Field, ...]:
    """Return the field of whole rows, whose parts are empty unless they are `hashed`.

    A table of one column has none, since its repeats come from rounding.
    """
    if sum(field.role in ("compared", "period", "text") for field in table.fields) < 2:
        return ()
    samples = table.split(hashed_rows(table) if hashed else np.empty(0))
    return (Field(WholeRows(WHOLE_ROWS, "vector", kept=kept), "identifier", None, tuple(map(Part, samples))),)
