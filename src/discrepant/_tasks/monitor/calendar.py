"""Cuts time into periods, which are numbered from 1970 and follow the local clock.

Polars can truncate times to a period's start, but the monitor needs consecutive numbers for its periods.
"""

import math
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from ..._errors import InputError
from ..._table.show import DAY
from .zones import UTC, Zone, offset_name

_HOUR, _WEEK = 3600, 7 * DAY
_FIRST_MONDAY = 4 * DAY
_SECONDS = {
    "s|sec|second": 1,
    "min|minute": 60,
    "h|hour|hourly": _HOUR,
    "d|day|daily": DAY,
    "w|week|weekly": _WEEK,
}
_MONTHS = {"mo|month|monthly": 1, "q|quarter|quarterly": 3, "y|year|yearly": 12}
_LAST_SECOND = 253402300799  # of the year 9999
# A gap in the times marks the rows beyond it as misdated if it is longer than the middle half of the rows
# spans. That length is kept between these bounds, in periods, or the span of the middle half of periods.
_LONGEST_GAP, _PLACEHOLDER_GAP = 31, 400

CYCLES = ("weekday", "weekend", "hour", "month")


@dataclass(frozen=True)
class Every:
    """The length of a period: in seconds, in calendar months, or in the time column's own numbers.

    Times are instants, in seconds since 1970 in UTC, unless they are called wall times.
    """

    length: int | float  # a saved whole number must come back as one
    unit: Literal["second", "month", "number"]
    zone: Zone = UTC  # A monitor that was saved without a zone is in UTC.

    @classmethod
    def parse(cls, every: Any, zone: Any = None) -> Self:
        """Check the user's arguments. Without a `zone`, the reference will decide it."""
        return replace(cls._of_length(every), zone=Zone() if zone is None else Zone.checked(zone))

    @classmethod
    def _of_length(cls, every: Any) -> Self:
        if isinstance(every, timedelta) and every.total_seconds() >= 1:
            return cls(round(every.total_seconds()), "second")
        text = str(every).strip().lower()
        is_number = isinstance(every, Real) and not isinstance(every, bool)
        if (is_number or re.fullmatch(r"\d+\.?\d*", text)) and 0 < float(every) < math.inf:
            return cls(float(every), "number")
        for lengths in (_SECONDS, _MONTHS):
            for words, length in lengths.items():
                match = re.fullmatch(rf"([1-9]\d{{0,5}})? ?(?:{words})s?", text.replace("ms", "?"))
                if match:
                    return cls(int(match[1] or 1) * length, "second" if lengths is _SECONDS else "month")
        raise InputError(
            "every must be hour, day, week, month, quarter or year, a multiple such as 15min, 6h or 2w, or a "
            f"positive number, not {every!r}."
        )

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.length:.15g}"
        units = {"year": 12, "quarter": 3, "month": 1}
        if self.unit == "second":
            units = {"week": _WEEK, "day": DAY, "hour": _HOUR, "minute": 60, "second": 1}
        word, size = next((word, size) for word, size in units.items() if self.length % size == 0)
        return word if self.length == size else f"{self.length / size:.0f} {word}s"

    @property
    def noun(self) -> str:
        """What to call one period."""
        return str(self) if str(self).isalpha() else "period"

    @property
    def _shift(self) -> float:
        return _FIRST_MONDAY if self.unit == "second" and self.length % _WEEK == 0 else 0

    @property
    def _is_elapsed(self) -> bool:
        """Whether periods keep their length when the clock changes, so that a day has more or fewer."""
        return self.unit == "second" and (self.length == _HOUR or self.length % _HOUR != 0)

    def usable(self, times: np.ndarray) -> np.ndarray:
        return np.abs(times) <= (2**53 * self.length if self.unit == "number" else _LAST_SECOND)

    def period(self, times: np.ndarray) -> np.ndarray:
        offsets = self.zone.offsets(times)
        times = times + (offsets % _HOUR if self._is_elapsed else offsets)
        if self.unit == "month":
            times = np.floor(times).astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.int64)
        # Rounding first keeps 0.3 / 0.1 from falling short of 3.
        return np.floor(np.round((times - self._shift) / self.length, 9)).astype(np.int64)

    def _unzoned_start(self, periods: np.ndarray) -> np.ndarray:
        starts = periods * float(self.length) + self._shift
        if self.unit == "month":
            return starts.astype(np.int64).astype("M8[M]").astype("M8[s]").astype(np.float64)
        return starts

    def first_instant(self, periods: np.ndarray) -> np.ndarray:
        starts = self._unzoned_start(periods)
        if self._is_elapsed:
            return starts - self.zone.offsets(starts) % _HOUR
        return self.zone.instants(starts)[0]

    def start(self, periods: np.ndarray) -> np.ndarray:
        """Return the wall time at which each period starts."""
        if not self._is_elapsed:
            return self._unzoned_start(periods)
        instants = self.first_instant(periods)
        return instants + self.zone.offsets(instants)

    def gained(self, periods: np.ndarray) -> np.ndarray:
        """Return the seconds that each period gains by a change of the clock, or loses if negative."""
        if self._is_elapsed:
            return np.zeros(len(periods))
        lags = [self.first_instant(each) - self._unzoned_start(each) for each in (periods, periods + 1)]
        return lags[1] - lags[0]

    def progress(self, times: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Return how far into its period each time lies, from 0 to 1."""
        distinct = held_periods(periods)[0]
        place, starts = distinct.searchsorted(periods), self.first_instant(distinct)
        with np.errstate(all="ignore"):  # A placeholder may lie so far out that its period has no length.
            return (times - starts[place]) / (self.first_instant(distinct + 1) - starts)[place]

    def name(self, period: int) -> str:
        start = float(self.start(np.array(period)))
        if self.unit == "number":
            return f"{start:.15g}"
        finest = "D" if self.length % DAY == 0 else "m" if self.length % 60 == 0 else "s"
        moment = np.datetime64(int(start), "s").astype(f"M8[{'M' if self.unit == 'month' else finest}]")
        name = str(moment).replace("T", " ")
        if self._is_elapsed and np.ptp(self.zone.instants(np.array(start))):  # The clock shows it twice.
            return name + offset_name(start - float(self.first_instant(np.array(period))))
        return name

    def cycles(self) -> tuple[str, ...]:
        """Return the cycles of the calendar that are longer than a period."""
        if self.unit == "number":
            return ()
        if self.unit == "month" or self.length >= _WEEK:
            return ("month",)
        return CYCLES if self.length < DAY else ("weekday", "weekend", "month")

    def phase(self, cycle: str, periods: np.ndarray) -> np.ndarray:
        """Return indicators [period, phase] of where in one of the `CYCLES` each period starts."""
        starts = self.start(periods).astype(np.int64)
        weekday = (starts - _FIRST_MONDAY) // DAY % 7
        month = starts.astype("M8[s]").astype("M8[M]").astype(np.int64) % 12
        phases = {
            "weekday": (weekday, 7),
            "weekend": (weekday // 5, 2),
            "hour": (starts // _HOUR % 24, 24),
            "month": (month, 12),
        }
        phase, count = phases[cycle]
        return np.eye(count)[phase]


def held_periods(periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct periods, and the rows of each. Counting is several times quicker than sorting."""
    if not len(periods) or np.ptp(periods) > len(periods):
        return np.unique(periods, return_counts=True)
    counts = np.bincount(periods - (first := periods.min()))
    return first + np.flatnonzero(counts), counts[counts > 0]


def place_rows(periods: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's period, and whether its own was sound. At least one must be `usable`.

    A row whose time is missing, or is a placeholder far from the rest, joins the row above it.
    """
    distinct, counts = held_periods(periods if usable.all() else periods[usable])
    low, middle, high = distinct[
        counts.cumsum().searchsorted((counts.sum() - 1) * np.arange(1, 4) // 4, "right")
    ]
    # A placeholder can fill a quarter of the rows, but not of the periods.
    spread = np.ptp(np.quantile(distinct, [0.25, 0.75], method="lower"))
    longest = np.clip(high - low, _LONGEST_GAP, max(spread, _PLACEHOLDER_GAP))
    stretch = np.r_[0, np.cumsum(np.diff(distinct) > longest + 1)]
    main = distinct[stretch == stretch[distinct.searchsorted(middle)]]
    placed = usable & (main[0] <= periods) & (periods <= main[-1])
    if placed.all():
        return periods, placed
    above = np.maximum.accumulate(np.where(placed, np.arange(len(periods)), placed.argmax()))
    return periods[above], placed
