"""The time between two dates that belong together, such as a ride's start and end.

Either date may move to a later period, but not without the other. So their gap is checked like a column.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._table.table import Column, Field, Part

_MOST_DATES = 8  # whose pairs are tried
_MOST_ROWS, _FEWEST_ROWS = 4096, 20  # that judge a pair
_TIED = 0.2  # The gap's spread is at most this share of each date's.
_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class Gap(Column):
    """The time from the date `start` to the date `end`, in units of so many `seconds`."""

    start: str = ""
    end: str = ""
    seconds: int = 1


def _spread(values: np.ndarray) -> float:
    return float(np.diff(np.quantile(values, [0.25, 0.75], method="lower"))[0])


def tied_dates(fields: Sequence[Field]) -> tuple[Gap, ...]:
    """Return the gaps between pairs of dates that are narrow in any sample."""
    dates = [field for field in fields if field.column.kind == "date" and all(field.parts)][:_MOST_DATES]
    gaps = []
    for first, second in itertools.combinations(dates, 2):
        for a, b in zip(first.parts, second.parts, strict=True):
            assert a is not None and b is not None
            step = max(len(a.values) // _MOST_ROWS, 1)
            rows = np.c_[a.values[::step], b.values[::step]]
            rows = rows[np.isfinite(rows).all(axis=1)]
            if len(rows) < _FEWEST_ROWS:
                continue
            gap = rows[:, 1] - rows[:, 0] + float(second.column.origin - first.column.origin)
            if _spread(gap) < _TIED * min(map(_spread, rows.T)):
                typical = float(np.median(gap))
                start, end = (
                    field.column.name for field in ((first, second) if typical >= 0 else (second, first))
                )
                unit = next((name for name, size in _UNITS.items() if abs(typical) >= size), "seconds")
                gaps.append(
                    Gap(f"{unit} from {start} to {end}", "number", start=start, end=end, seconds=_UNITS[unit])
                )
                break
    return tuple(gaps)


def gap_fields(fields: Sequence[Field], gaps: Sequence[Gap]) -> tuple[Field, ...]:
    """One field for each gap, with a part for each sample that `fields` have."""
    named = {field.column.name: field for field in fields} if gaps else {}
    found = []
    for gap in gaps:
        start, end = named[gap.start], named[gap.end]
        offset = float(end.column.origin - start.column.origin)
        with np.errstate(invalid="ignore"):
            parts = [
                Part((b.values - a.values + offset) / gap.seconds) if a and b else None
                for a, b in zip(start.parts, end.parts, strict=True)
            ]
        found.append(Field(gap, "compared", None, tuple(parts)))
    return tuple(found)
