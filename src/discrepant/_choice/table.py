"""The rows on which candidates are compared, in folds that keep subjects and blocks whole."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import count, listed
from .._sources.frame import Frame
from .._table.roles import Roles
from .._table.schema import Schema
from .._table.table import Column
from ..models._base import Model, checked_settings
from ..models._density import Density
from ..models._domains.simplex import as_composition
from ..models._reading import RowReader
from ..models._rows import derived_columns, refuse_constant
from ..models._units import merged

# Each fold costs every candidate a fit and a log Z. Every row is held out once, however few the folds.
N_FOLDS = 3
_FEWEST_ROWS, _MOST_ROWS = 30, 20_000
_UNIT_LENGTH = 1e-3  # how near to 1 the length of a rounded unit vector lies
_ROUND_OFF = 1e-12  # as a share of a column's largest value


def _least_gap(column: np.ndarray) -> float:
    gaps = np.diff(np.sort(column))
    distinct = gaps > _ROUND_OFF * np.abs(column).max()
    return float(gaps[distinct].min()) if distinct.any() and not distinct.all() else 0.0


class _AnyColumns(Density):
    """Makes a reader keep every column that some family can fit, as it is."""

    FAMILY = "choose_model"
    CATEGORIES = True
    MODELS_BLANKS = True
    GIVEN = "columns"
    COMPOSITIONS = "fit"


@dataclass(frozen=True, eq=False)
class FoldedTable:
    """Complete rows of a table.

    Attributes:
        roles: Make a reader take the same columns from any part of the rows.
        columns, values: The columns to fit, without the covariates.
        units: Each row's group or block, or None if the rows are independent.
    """

    frame: Frame
    roles: Roles
    columns: tuple[Column, ...]
    values: np.ndarray
    units: np.ndarray | None
    folds: np.ndarray
    notes: tuple[Note, ...]

    @classmethod
    def read(cls, frame: Frame, roles: Roles, incomplete: str) -> Self:
        settings = {"incomplete": "error" if incomplete == "error" else "drop"}
        rows = RowReader(_AnyColumns, settings, roles).samples([frame])[0]
        schema, given = rows.preparation.schema, rows.preparation.given
        assert isinstance(schema, Schema)
        if rows.n < _FEWEST_ROWS:
            raise InputError(
                f"A choice needs at least {_FEWEST_ROWS} complete rows, and there are {rows.n}. Add rows."
            )
        notes = [Note(rows.dependence.reason + ".")] if rows.dependence else []
        rows = rows.as_inferred() if rows.dependence else rows
        units = rows.units
        if units is not None and units.max() + 1 < N_FOLDS:
            raise InputError(
                f"A choice holds out whole groups or blocks, and needs at least {N_FOLDS}. Add more, or if "
                "the rows are independent, give independent=True (--independent)."
            )
        # A fixed stream, so that the choice needs no seed.
        order = np.random.default_rng(0).permutation(rows.n)
        kept = np.flatnonzero(order < _MOST_ROWS)
        folds = order[kept] % N_FOLDS
        if units is not None:
            units = np.unique(units[kept], return_inverse=True)[1]
            folds = merged(units, N_FOLDS)
            kind = "block" if rows.is_series else "group"
            notes.append(Note(f"The rows were held out in {count(int(units.max()) + 1, f'whole {kind}')}."))
        if len(kept) < frame.n_rows:
            which = "complete rows" if len(kept) == rows.n else "rows chosen at random"
            notes.append(Note(f"The candidates were compared on {len(kept):,} {which}, of {frame.n_rows:,}."))
        complete = np.flatnonzero(~np.isnan(rows.preparation.encode(frame)).any(axis=1))
        used = {frame.names[source.indices[0]] for source in schema.sources}
        ignore = tuple(name for name in frame.names if name not in used)
        d = len(schema.columns) - len(given)
        numbers = tuple(c.name for c in schema.columns[:d] if c.kind != "category")
        fixed = Roles(ignore=ignore, include=numbers, given=roles.given)
        values = rows.whole()[kept, :d]
        table = cls(frame.take(complete[kept]), fixed, schema.columns[:d], values, units, folds, tuple(notes))
        table._require_density()
        return table

    def _require_density(self) -> None:
        """Where the rows have none, whichever family did not notice would win."""
        for name, column in zip(self.names, self.values.T, strict=True):
            refuse_constant(name, column.min(), column.max())
        numbers = [j for j, column in enumerate(self.columns) if column.kind != "category"]
        if numbers and not self.surface and (derived := derived_columns(self.values[:, numbers])):
            raise InputError(
                f"{listed([self.names[numbers[j]] for j in derived])} determine each other exactly, as "
                "copies do, or parts and their sum. So they have no joint density. Leave one out (--ignore)."
            )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def whole(self) -> np.ndarray:
        """Marks the columns of whole numbers, which include categories and booleans."""
        return ((self.values == self.values.round()) & (np.abs(self.values) < 1 / _ROUND_OFF)).all(axis=0)

    @cached_property
    def steps(self) -> np.ndarray:
        """The precision to which each column was recorded, or 0 if it shows none."""
        steps = np.where(self.whole, 1.0, list(map(_least_gap, self.values.T)))
        numbers = self.whole & [column.kind == "number" for column in self.columns]
        steps[numbers] = np.gcd.reduce(np.diff(self.values[:, numbers], axis=0).astype(np.int64))
        return steps

    @cached_property
    def surface(self) -> str | None:
        """The kind of domain on which the rows lie, if it has fewer dimensions than they have columns."""
        if len(self.columns) < 2 or any(column.kind != "number" for column in self.columns):
            return None
        parts = as_composition(self.values, np.arange(len(self.columns)))
        if parts and parts.certain and not parts.indicators:
            return "simplex"
        return "sphere" if np.allclose(np.linalg.norm(self.values, axis=1), 1, atol=_UNIT_LENGTH) else None

    def fit(self, model: Model[Any], fold: int) -> Density:
        """Fit a model's settings to the rows outside a fold."""
        training, settings = np.flatnonzero(self.folds != fold), checked_settings(model)
        rows = RowReader(model._DENSITY, settings, self.roles).open(self.frame.take(training))
        if self.units is not None:
            # As with an inferred design, a fold's fewer units must cause no refusal that the whole would not.
            rows = rows.in_groups(self.units[training])
            rows = replace(rows, preparation=replace(rows.preparation, inferred=True))
        return model._DENSITY.fit(settings, replace(rows, tests_edges=False))
