"""How a table's rows depend on each other, where the user has not said."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._engine.median import row_hashes
from .._errors import InputError
from .._inference.probes import probed_views
from .._inference.serial import SerialDependence, serial_dependence
from .._notes import Note, refused_design_note, series_reason, subjects_reason
from .._report.text import quoted
from .._sources.frame import Frame
from .._sources.names import match_names
from .._table.identifiers import tells_time
from .._table.load import build_table
from .._table.roles import Roles
from .._table.subjects import subjects_of
from .._table.table import Column, Table

_COPY_ROWS, _MANY_COPIES, _BEYOND_CHANCE = 65_536, 0.1, 50
# Rows are equal by nature unless some column has more distinct values than this.
_FEW_VALUES = 30


class Dependence(NamedTuple):
    """Either each row's group, or the consecutive rows of a series that are worth one independent row."""

    reason: str
    groups: np.ndarray | None = None
    time: float | None = None

    @classmethod
    def of_subjects(cls, key: str, groups: np.ndarray) -> "Dependence":
        return cls(subjects_reason(quoted(key)), groups)

    def not_allowed_for(self, error: InputError) -> Note:
        return refused_design_note(self.reason, error)


def number_columns(names: Sequence[str]) -> list[Column]:
    return [Column(name, "number") for name in names]


def typed_table(frame: Frame, measured: Sequence[str], given: Sequence[str] = ()) -> Table | None:
    """Type a frame, for any subject key or sort key that it holds beside the `measured` columns."""
    if frame.named and len(frame.names) > len(measured):
        include = tuple(frame.names[j] for j in match_names([*measured, *given], frame.names).values())
        with suppress(InputError):  # Nothing else needs those columns, so they may be unreadable.
            return build_table([frame], Roles(include=include, infers_design=True))[0]
    return None


def among_subjects(
    table: Table | None, sample: int = 0, kept: np.ndarray | slice = slice(None)
) -> Dependence | None:
    if table is None or table.subject is None:
        return None
    return Dependence.of_subjects(table.subject, subjects_of(table)[sample][kept])


def along_series(
    x: np.ndarray,
    columns: Sequence[Column],
    table: Table | None = None,
    sample: int = 0,
    *,
    against_model: bool = False,
) -> Dependence | None:
    """Return the dependence between neighbouring rows of `x`, unless sorting explains it.

    Args:
        table: What `x` was made from, since it may be sorted by a column that `x` lacks.
        against_model: The rows are tested against a model, so that a run of odd ones must not be excused.
    """
    measured = {column.name for column in columns}

    def search(values: np.ndarray, columns: Sequence[Column]) -> SerialDependence | None:
        return serial_dependence(
            probed_views([values], len(columns)),
            is_time=np.array(list(map(tells_time, columns))),
            is_category=np.array([column.kind == "category" for column in columns]),
            is_measured=np.array([column.name in measured for column in columns]),
            against_model=against_model,
        )

    if (series := search(x, columns)) is None:
        return None
    name, time = columns[series.column].name, series.time
    if table is not None and measured <= {column.name for column in table.columns}:
        if (series := search(table.split(table.values)[sample], table.columns)) is None:
            return None
        name, time = table.columns[series.column].name, min(time, series.time)
    return Dependence(series_reason(quoted(name)), time=time)


def among_copies(head: np.ndarray, hashes: Callable[[], np.ndarray]) -> Dependence | None:
    """Group equal rows if they are too many for chance. `hashes` gives those of all rows, if needed."""

    def repeated(rows: np.ndarray) -> float:
        return float(np.mean(np.unique(row_hashes(rows), return_counts=True)[1] > 1))

    head = head[:_COPY_ROWS]
    share = repeated(head)
    if share < _MANY_COPIES or max(len(np.unique(column)) for column in head.T) <= _FEW_VALUES:
        return None
    # Rounded columns repeat rows by chance, and still do when each is shuffled.
    if share < _BEYOND_CHANCE * repeated(np.random.default_rng(0).permuted(head, axis=0)):
        return None
    reason = f"{share:.0%} of the distinct rows occur more than once, so equal rows were taken as copies"
    return Dependence(reason, groups=hashes())


def infer_dependence(
    x: np.ndarray,
    columns: Sequence[Column],
    table: Table | None = None,
    sample: int = 0,
    kept: np.ndarray | slice = slice(None),
    *,
    against_model: bool = False,
) -> Dependence | None:
    """Return None if the rows `x`, which are those `kept` of one sample of the table, look independent."""
    return (
        among_subjects(table, sample, kept)
        or along_series(x, columns, table, sample, against_model=against_model)
        or among_copies(x, lambda: row_hashes(x))
    )
