"""What the user asks of a monitor, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ..._arguments import Seed, resolve_seed
from ..._errors import InputError
from ..._sources.names import lookup
from ..._table.items.embedder import Embedder
from ..._table.roles import Roles
from .calendar import Every

# A step that may alarm takes several resamples for each of these, and a reference holds no more periods.
RAREST_ALARM = 10_000


def places_of(entry: str, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns that one name means, or that "a,b" does."""
    return lookup(entry, names) or [j for name in entry.split(",") for j in lookup(name, names)]


@dataclass(frozen=True)
class Settings:
    time: str | None
    every: Every | None
    given: tuple[str, ...]
    ignore: tuple[str, ...]
    include: tuple[str, ...]
    false_alarm_every: float
    seed: int
    text: tuple[str, ...] = ()
    embedder: Embedder | None = None
    zone: str | None = None  # as the user gave it; `every` has the one in use
    follow: bool = False  # as for a monitor that was saved without it

    @classmethod
    def checked(
        cls,
        time: Any,
        every: Any,
        given: Any,
        ignore: Any,
        include: Any,
        false_alarm_every: Any,
        rng: Seed,
        text: Any = (),
        embed: Any = None,
        zone: Any = None,
        follow: Any = True,
    ) -> Self:
        if not isinstance(false_alarm_every, Real) or not 2 <= float(false_alarm_every) <= RAREST_ALARM:
            raise InputError(
                f"false_alarm_every must be a number of steps from 2 to {RAREST_ALARM:,}, such as 100, "
                f"not {false_alarm_every!r}."
            )
        if not isinstance(follow, bool | np.bool_):
            raise InputError(f"follow must be True or False, not {follow!r}.")
        length = None if every is None else Every.parse(every, zone)
        if zone is not None and (length is None or length.unit == "number"):
            raise InputError("zone (--zone) needs a time column of dates, and a period such as day.")
        if time is not None and length is None:
            raise InputError('A time column needs the length of a period. Give every="day" (--every day).')
        if time is None and length and (length.unit != "number" or length.length % 1):
            raise InputError(
                f"To cut the rows by {length}, name the column that holds their time with time= (--time). "
                "Without one, every must be a whole number of rows."
            )
        name = None if time is None else str(time)
        rate = float(false_alarm_every)
        roles = Roles.checked(given=given, ignore=ignore, include=include, text=text, embed=embed)
        embedder, seed = roles.embedder and roles.embedder.remembering(), resolve_seed(rng)
        zone = length.zone.name or None if length else None
        columns, follows = (roles.given, roles.ignore, roles.include), bool(follow) and time is not None
        return cls(name, length, *columns, rate, seed, roles.text, embedder, zone, follows)

    @property
    def embed(self) -> Any:
        """The model's name, or the function."""
        return self.embedder and (self.embedder.name or self.embedder.function)

    @property
    def roles(self) -> Roles:
        return Roles(self.ignore, self.include, self.given, self.text, items=True, embedder=self.embedder)

    def for_columns(self, names: Sequence[str]) -> Self:
        """Drop the names of columns that a later reference lacks."""

        def known(entries: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names[j] for entry in entries for j in places_of(entry, names))

        return replace(self, ignore=known(self.ignore), include=known(self.include), text=known(self.text))

    def rng(self, *step: int) -> np.random.Generator:
        """Return a generator that depends on the step alone, so that a reload changes nothing."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(len(step), *step)))
