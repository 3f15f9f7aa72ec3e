"""Time zones: the one that a user names, and the one that a table's offsets show."""

import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._errors import InputError
from ..._sources.forks import usable_polars
from ..._table.show import DAY

_FIXED = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?")
_QUARTER_HOUR = 900  # Clocks change at multiples of this.
_MOST_SIGHTINGS = 64
_FARTHEST = 1e12  # seconds from 1970, well within what Polars can convert


def offset_name(seconds: float) -> str:
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


@dataclass(frozen=True)
class Zone:
    """Converts between instants and the wall times of a local clock. Both are seconds since 1970.

    Attributes:
        name: One of the IANA database, or an offset such as +05:30. It is empty until a table decides it.
        sightings: Some instants and their offsets, if the zone was chosen to fit them.
    """

    name: str = ""
    sightings: tuple[tuple[int, int], ...] = ()

    @classmethod
    def checked(cls, zone: Any) -> Self:
        name = str(zone).strip()
        name = name.removeprefix("UTC") if _FIXED.fullmatch(name.removeprefix("UTC")) else name
        name = "UTC" if name.upper() in ("UTC", "Z") else name
        if not cls(name).exists():
            raise InputError(
                f"There is no time zone {name!r}. Give a name of the IANA database, such as Europe/London or "
                "America/New_York, or an offset such as +05:30."
            )
        return cls(name)

    def exists(self) -> bool:
        try:
            self.offsets(np.zeros(1))
        except usable_polars().exceptions.PolarsError:
            return False
        return bool(self.name)

    def offsets(self, instants: np.ndarray) -> np.ndarray:
        """Return how many seconds the local clock is ahead of UTC at each instant."""
        if self.name in ("", "UTC"):
            return np.zeros(np.shape(instants))
        if fixed := _FIXED.fullmatch(self.name):
            seconds = 3600.0 * int(fixed[2]) + 60 * int(fixed[3] or 0)
            return np.full(np.shape(instants), -seconds if fixed[1] == "-" else seconds)
        pl = usable_polars()
        millis = 1000 * np.floor(np.nan_to_num(np.ravel(instants)).clip(-_FARTHEST, _FARTHEST)).astype(
            np.int64
        )
        local = pl.Series(millis).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(self.name)
        walls = local.dt.replace_time_zone(None).to_physical().to_numpy()
        return ((walls - millis) / 1000).reshape(np.shape(instants))

    def instants(self, walls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the last instant at which the clock shows each time.

        They differ in an hour that is repeated. A time that is skipped counts as if the clock had run on.
        """
        before, after = self.offsets(walls - DAY), self.offsets(walls + DAY)
        fits_before, fits_after = (self.offsets(walls - offset) == offset for offset in (before, after))
        first = walls - np.where(fits_after & ~fits_before, after, before)
        return first, np.where(fits_after, walls - after, first)

    def fitted(self, instants: np.ndarray, offsets: np.ndarray) -> Self:
        """Return a zone that has these offsets as well as those sighted before, or this one if none has.

        Offsets do not say when the clock will next change, so the choice is made again when they depart.
        """
        if not len(instants):
            return self
        sightings = sorted({*self.sightings, *_sightings(instants, offsets)})
        times, seen = np.array(sightings, np.float64).T

        def candidates() -> Iterator[str]:
            yield from (self.name, offset_name(seen[0]))
            yield from sorted(zoneinfo.available_timezones())  # This reads every zone's file.

        for name in candidates():
            zone = type(self)(name, tuple(sightings[-_MOST_SIGHTINGS:]))
            if zone.exists() and (zone.offsets(times) == seen).all():
                return zone
        return self


UTC = Zone("UTC")


def _sightings(instants: np.ndarray, offsets: np.ndarray) -> list[tuple[int, int]]:
    """Keep the latest offsets on either side of each change, and of the turn of each 30 days."""
    slots = instants // _QUARTER_HOUR * _QUARTER_HOUR
    order = np.lexsort((offsets, slots))
    slots, offsets = slots[order].astype(np.int64), offsets[order].astype(np.int64)
    turns = (np.diff(offsets) != 0) | (np.diff(slots // (30 * DAY)) != 0)
    kept = np.flatnonzero(np.r_[True, turns] | np.r_[turns, True])[-_MOST_SIGHTINGS:]
    return list(zip(slots[kept].tolist(), offsets[kept].tolist(), strict=True))
