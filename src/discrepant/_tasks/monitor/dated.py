"""Columns that follow from the time, such as the year or a count of days, and so move with the calendar."""

import numpy as np

from ..._table.show import DAY
from .calendar import Every
from .scores import Scorer
from .summaries import Key

_MOST_MISFITS = 0.05  # the share of past periods in which a column may have departed from the calendar
# The days of March, June, September and December on which the seasons are commonly taken to start.
_SEASONS = (
    (1, 1, 1, 1),
    (21, 21, 21, 21),
    (20, 21, 22, 21),
    (21, 21, 23, 21),
    (20, 20, 22, 21),
    (20, 21, 23, 22),
)
_STILL_WATCHED = "missing", "unreadable"


def _fields(every: Every, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the calendar's fields [field, time], and the length of each one's cycle, or infinity."""
    if every.unit == "number":
        return np.array([0 * seconds, seconds]), np.full(2, np.inf)
    days = (seconds // DAY).astype(np.int64)

    def whole(unit: str, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of months or years since 1970, and of days since the latest began."""
        cut = days.astype("M8[D]").astype(f"M8[{unit}]")
        return cut.astype(np.int64), days - cut.astype("M8[D]").astype(np.int64)

    (months, of_month), (years, of_year), weeks = whole("M", days), whole("Y", days), (days + 3) // 7
    iso_years, to_thursday = whole("Y", 7 * weeks)
    digits = 100 * years + months % 12
    counts = [0 * days, years, iso_years, months, digits, 100 * digits + of_month, months // 3, weeks]
    counts += [to_thursday // 7, days, of_year, of_month]
    cycles = [(months, 12), (months // 3, 4), (days, 7), (seconds // 3600, 24)]
    for starts in _SEASONS:
        cycles.append(((months + (of_month + 1 >= np.array(starts)[months // 3 % 4])) // 3, 4))
    lengths = [np.inf] * len(counts) + [length for _, length in cycles]
    return np.array([*counts, *(field for field, _ in cycles)], np.float64), np.array(lengths)


class DatedColumns:
    """Tells, from summaries alone, when a column has only moved with the calendar.

    Such a column has one value in each period, and has always changed exactly when some field of the
    calendar did: a number by as much, and a category to another. A constant column has done so for any field
    that has not yet turned. A flag for whole periods, such as one for holidays, may move on any day.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.places: dict[str, list[int]] = {}
        self.shares: dict[str, list[int]] = {}
        for s, key in enumerate(scorer.keys):
            for name in (key.column, key.other) if key.aspect not in _STILL_WATCHED else ():
                self.places.setdefault(name, []).append(s)
            if key.aspect == "share":
                self.shares.setdefault(key.column, []).append(s)
        self.least = scorer.of["least"]
        self.greatest = scorer.beside(self.least, "greatest")
        self.names = [*(scorer.keys[s].column for s in self.least.tolist()), *self.shares]

    def _is_category(self, name: str) -> bool:
        return name in self.shares and Key("stuck", name) in self.scorer.place

    def _values(self, summaries: np.ndarray) -> np.ndarray:
        """Return [period, column]: the one value, infinity for several, NaN for none.

        A category is numbered, with 0 for any that has no summary.
        """
        low, high = summaries[:, self.least], summaries[:, self.greatest]
        columns = [np.where(low < high, np.inf, low)]
        for name, places in self.shares.items():
            shares = summaries[:, places]
            if self._is_category(name):
                mixed = summaries[:, self.scorer.place[Key("stuck", name)]] < 1
            else:
                mixed = shares[:, 0] % 1 > 0
            columns.append(
                np.where(mixed, np.inf, (shares * np.arange(1, len(places) + 1)).sum(axis=1))[:, None]
            )
        return np.hstack(columns)

    def moves(
        self, every: Every, periods: np.ndarray, summaries: np.ndarray, faulty: np.ndarray, n_new: int = 0
    ) -> np.ndarray:
        """Mark the summaries [period, key] that the calendar moved.

        With `n_new`, only so many last periods are marked, and only the others count as evidence.
        """
        marks, values = np.zeros(summaries.shape, bool), self._values(summaries)
        usually_single = np.isfinite(values).sum(axis=0) > np.isinf(values).sum(axis=0)
        fields = None
        for c in np.flatnonzero(usually_single).tolist():
            name, n_old = self.names[c], len(periods) - n_new
            rows = np.flatnonzero(~np.isnan(values[:, c]) & ~faulty[:, self.places[name][0]])
            column, is_old = values[rows, c], rows < n_old
            moved = np.r_[False, column[1:] != column[:-1]] | np.isinf(column)
            if not self._is_category(name) and set(column[is_old].tolist()) == {0, 1}:
                moved = np.isin(column, (0, 1))
            elif not (moved[~is_old] if n_new else moved).any() or np.modf(column[-1])[0]:
                continue
            else:
                fields = fields or _spans(every, periods)
                agree = _agreement(column, self._is_category(name), *(each[:, rows] for each in fields))
                misfits = np.count_nonzero(~agree[:, is_old], axis=1)
                moved &= agree[misfits <= min(misfits.min(), _MOST_MISFITS * len(rows))].any(axis=0)
            marks[np.ix_(rows[moved], self.places[name])] = True
        return marks[-n_new:]


def _spans(every: Every, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return [field, period]: the value at each period's start, whether it turns within, and its cycle."""
    starts = every.start(periods)
    fields, cycles = _fields(every, starts)
    turns = np.zeros(fields.shape, bool)
    if every.unit != "number":
        turns = fields != _fields(every, every.start(periods + 1) - 1)[0]
    lasts = turns.mean(axis=1) < 1 / 2
    return fields[lasts], turns[lasts], np.broadcast_to(cycles[lasts, None], turns[lasts].shape)


def _agreement(
    column: np.ndarray, is_category: bool, fields: np.ndarray, turns: np.ndarray, cycles: np.ndarray
) -> np.ndarray:
    """Return [field, period]: whether the column has moved as each field has, since its last single value."""
    agree, single = turns.copy(), np.flatnonzero(np.isfinite(column))
    changes, steps = np.diff(column[single]), np.diff(fields[:, single], axis=1)
    if is_category:
        unnamed = (column[single[1:]] == 0) & (changes == 0)
        follows = ((changes != 0) == (steps != 0)) | unnamed
    else:
        follows = np.fmod(changes - steps, cycles[:, single[1:]]) == 0
        follows &= (changes == 0) | (steps != 0)
    agree[:, single[:1]], agree[:, single[1:]] = True, follows
    return agree
