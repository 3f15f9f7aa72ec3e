"""Tables that can be fitted as they are, but probably should not be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._inference.autocorrelation import correlation_times
from .._notes import Note
from .._report.text import listed
from .._table.identifiers import is_called_group
from ._domains.simplex import find_composition

CAUTION_ROWS = 4096
_MOST_CODES = 10
# An exponential column has a skewness of 2 and an excess kurtosis of 6, which also shows two heavy tails.
_SKEWNESS, _KURTOSIS, _FEWEST_ROWS_FOR_SHAPE = 1.5, 6.0, 30


class TableHead(NamedTuple):
    """The first rows of a table's columns of numbers, before any preparation, with NaN for blanks."""

    names: Sequence[str]
    x: np.ndarray
    settings: dict[str, Any]
    compositions: str  # the family's COMPOSITIONS


def cautions(table: TableHead, refusals_only: bool = False) -> list[Note]:
    """Return what a user should know of the table, or refuse one whose fit would be wrong."""
    checks = (_composition,) if refusals_only else (_composition, _symmetric, _subjects, _codes, _skew)
    return [note for check in checks if table.names and (note := check(table))]


def too_slow(x: np.ndarray, names: Sequence[str]) -> Note:
    """Return a doubt that names the column because of which a series makes too few blocks."""
    times = correlation_times(x)
    return Note(
        f"The series is too short for its slowest column: in {names[int(times.argmax())]!r}, about "
        f"{times.max():,.0f} consecutive rows are worth one independent row. Leave out or difference columns "
        "with a trend or a season, or adjust for the time with given= (--given).",
        "doubt",
    )


def _composition(table: TableHead) -> Note | None:
    blanks = np.isnan(table.x)
    complete = table.x[~blanks.any(axis=1)] if blanks.any() else table.x
    parts = None if table.compositions == "fit" else find_composition(complete)
    if parts is None:
        return None
    if table.compositions == "refuse" and parts.certain and not parts.indicators:
        raise InputError(parts.remark(table.names))
    return Note(parts.remark(table.names), "doubt")


def _symmetric(table: TableHead) -> Note | None:
    n, d = table.x.shape
    if n != d or n < 3 or not np.allclose(table.x, table.x.T, equal_nan=True):
        return None
    return Note(
        "The table is square and symmetric, like a correlation or covariance matrix, but its lines were "
        "fitted as observations. Give the rows that it was computed from.",
        "doubt",
    )


def _whole_columns(table: TableHead) -> list[tuple[str, np.ndarray]]:
    likely = np.flatnonzero(
        ~(table.x[:1] > np.floor(table.x[:1])).any(axis=0)
    )  # One row rules out most columns.
    x = table.x[:, likely]
    whole = likely[~(x > np.floor(x)).any(axis=0)].tolist()
    return [(table.names[j], table.x[~np.isnan(table.x[:, j]), j]) for j in whole]


def _subjects(table: TableHead) -> Note | None:
    """Notice repeated whole numbers whose name suggests subjects, or whose values each form one run."""
    names = []
    for name, column in _whole_columns(table):
        distinct = len(np.unique(column))
        in_runs = distinct > _MOST_CODES and np.count_nonzero(np.diff(column)) == distinct - 1
        if 2 < distinct <= len(column) / 2 and (in_runs or is_called_group(name)):
            names.append(name)
    if not names:
        return None
    return Note(
        f"{listed(names)} seems to label subjects or groups, but was fitted as a measurement. "
        f"If so, pass groups={names[0]!r} (--groups), or leave it out.",
        "doubt",
    )


def _codes(table: TableHead) -> Note | None:
    names = [name for name, column in _whole_columns(table) if 2 < len(np.unique(column)) <= _MOST_CODES]
    told = table.settings.get("transform") or np.size(table.settings.get("categories", ()))
    told = told or "exposure" in table.settings  # The family is one of counts.
    if not names or told or table.compositions == "fit" or len(table.x) < 3 * _MOST_CODES:
        return None
    return Note(
        f"A few whole numbers make up {listed(names)}, and were fitted as measurements. For ratings or "
        'counts, use GaussianGraph(transform="rank") (--transform rank). If they code categories, declare '
        "that (--category), and use MixedGraph or adjust for them with given= (--given).",
        "reading",
    )


def _skew(table: TableHead) -> Note | None:
    """Notice skewed or heavy-tailed columns, if the family could have been fitted to ranks."""
    if table.settings.get("transform", "none to offer") or len(table.x) < _FEWEST_ROWS_FOR_SHAPE:
        return None
    with np.errstate(all="ignore"):
        blanks = np.isnan(table.x)
        counts, z = len(blanks) - blanks.sum(axis=0), np.where(blanks, 0, table.x)
        z -= z.sum(axis=0) / counts
        z[blanks] = 0
        z /= np.sqrt(np.einsum("ij,ij->j", z, z) / counts)
        squares = z * z
        skewness = np.einsum("ij,ij->j", squares, z) / counts
        kurtosis = np.einsum("ij,ij->j", squares, squares) / counts - 3
    # Only a column of two values reaches Pearson's bound, and ranks would not help such a column.
    many_values = kurtosis + 2 > skewness**2 + 1e-6
    skewed = np.flatnonzero(((np.abs(skewness) > _SKEWNESS) | (kurtosis > _KURTOSIS)) & many_values)
    if not len(skewed):
        return None
    names = listed([table.names[j] for j in skewed.tolist()])
    return Note(
        f"Skew or heavy tails in {names} let a few rows decide the edges, "
        'which can both hide and invent them. Use transform="rank" (--transform rank).',
        "doubt" if table.settings["penalty"] else "method",
    )
