"""The profile of every column in every sample, added up piece by piece in bounded memory."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._engine.workers import Workers
from .._table.stream import HeldSample, Partition
from .._table.table import ITEM_KINDS, Column, Field, Table
from .._table.tally import Tally
from .gaps import Gap, gap_fields, tied_dates
from .kinds import CHECKS
from .kinds.duplicates import MOST_TWINS, is_discrete
from .kinds.stuck import sentinels
from .profile import Profile, Thinning
from .whole_rows import WHOLE_ROWS, whole_rows

# For all columns together. A tally takes 16 bytes a cell.
_ALL_KNOTS, _ALL_KEYS = 2**19, 2**20
_KNOTS = 32, 2048  # at least and at most, for each purpose in one column
_ROW_KEYS = 2**16  # the whole rows whose repeats are counted
_PLANNED_ROWS = 2**19
_DOUBLINGS = 2.0 ** np.arange(32)


@dataclass
class Tallies:
    thinnings: dict[str, Thinning | None]  # None for categories, whose levels bound their tally
    gaps: tuple[Gap, ...] = ()
    profiles: dict[tuple[int, str], Profile] = dataclasses.field(default_factory=dict)  # by sample and column

    @classmethod
    def planned(cls, subsample: Table, n_rows: int) -> Self:
        """Choose what to count exactly, from a random `subsample` of all `n_rows`. Nothing is counted yet."""
        shared = [field for field in subsample.fields if all(field.parts)]
        gaps, n_counted = tied_dates(shared), sum(len(part.values) for part in shared[0].parts if part)
        shared += gap_fields(shared, gaps)
        count = int(np.clip(_ALL_KNOTS // len(shared), *_KNOTS))
        knots, keys, step = {}, set(), n_counted // _PLANNED_ROWS + 1
        for column, parts in ((field.column, field.parts) for field in shared):
            if column.kind not in ("category", "boolean"):
                samples = [part.values[::step] for part in parts if part]
                knots[column.name] = _knots(column, Tally.of(np.concatenate(samples)), count)
                # A fraction in the first rows rules out a key without a sort.
                whole = (v for v in samples if is_discrete(column.kind, np.nan_to_num(v[:64])))
                if any(may_be_key(column, Tally.of(values)) for values in whole):
                    keys.add(column.name)
        share = min(_ALL_KEYS / (max(len(keys), 1) * n_rows), 1.0)
        thinnings = {name: Thinning(values, share if name in keys else 0.0) for name, values in knots.items()}
        thinnings[WHOLE_ROWS] = Thinning(np.empty(0), min(_ROW_KEYS / n_rows, 1.0))
        shared += whole_rows(subsample, hashed=False)
        return cls({field.column.name: thinnings.get(field.column.name) for field in shared}, gaps)

    def n_rows(self, sample: int) -> int:
        tally = next(profile.values for key, profile in self.profiles.items() if key[0] == sample)
        return int(tally.counts.sum()) + tally.missing

    def empty(self) -> "Tallies":
        return Tallies(self.thinnings, self.gaps)

    def coarse(self, fields: Sequence[Field]) -> "Tallies":
        """Keep only what checks need that count no repeats. Of identifiers, keep only how many there are."""
        coarse = Tallies({}, self.gaps)
        hidden = {
            f.column.name
            for f in fields
            if f.column.kind in ITEM_KINDS or f.role not in ("compared", "period")
        }
        for (sample, name), profile in self.profiles.items():
            if name == WHOLE_ROWS:
                continue
            thinning, values = self.thinnings[name], profile.values
            if name in hidden or thinning is not None:
                thinning = Thinning(np.empty(0) if name in hidden or not thinning else thinning.knots, 0.0)
                values = values.thinned(thinning.knots)
            coarse.thinnings[name], coarse.profiles[sample, name] = (
                thinning,
                Profile(values, profile.unreadable),
            )
        return coarse

    def refining(self, other: "Tallies | None") -> Self:
        """Count exactly every value that `other` does, so that the cells of both line up."""
        for name, theirs in other.thinnings.items() if other else ():
            if theirs and (mine := self.thinnings.get(name)):
                self.thinnings[name] = replace(mine, knots=np.union1d(mine.knots, theirs.knots))
        return self

    def count(self, pieces: Sequence[Partition | HeldSample], workers: Workers) -> Self:
        """Add all the rows of these pieces, in a pass of its own."""
        for counted in workers.map(_count, self.empty(), pieces):
            self.merge(counted)
        return self

    def add(self, sample: int, table: Table) -> None:
        """Count some rows of one sample."""
        fields = (*table.fields, *gap_fields(table.fields, self.gaps), *whole_rows(table))
        for column, (part,) in ((field.column, field.parts) for field in fields):
            if column.name in self.thinnings and part is not None:
                thinning = self.thinnings[column.name]
                profile = Profile.of(column, part) if thinning is None else thinning.profile(column, part)
                self._join(sample, column.name, profile)

    def merge(self, other: "Tallies") -> None:
        for (sample, name), profile in other.profiles.items():
            self._join(sample, name, profile)

    def _join(self, sample: int, name: str, profile: Profile) -> None:
        known, thinning = self.profiles.get((sample, name)), self.thinnings[name]
        if known is not None:
            profile = known + profile if thinning is None else thinning.add(known, profile)
        self.profiles[sample, name] = profile


def _count(plan: Tallies, piece: Partition | HeldSample) -> Tallies:
    tallies = plan.empty()
    for portion, table in piece.tables():
        tallies.add(portion.sample, table)
    return tallies


def may_be_key(column: Column, tally: Tally) -> bool:
    return tally.twins() <= MOST_TWINS * tally.counts.sum() and is_discrete(column.kind, tally.values)


def _knots(column: Column, tally: Tally, count: int) -> np.ndarray:
    """Return the commonest values, quantiles, the extremes, and ever wider steps out to the sentinels."""
    values, repeated = tally.values, np.flatnonzero(tally.counts > 1)
    commonest = values[repeated[np.argsort(-tally.counts[repeated], kind="stable")[:count]]]
    bounds = [(check.watched.low, check.watched.high) for check in CHECKS if check.watched]
    knots = [sentinels(column), np.ravel(bounds), commonest]
    finite = values[np.isfinite(values)]
    if len(finite):
        ranks = (np.linspace(0, 1, count // 4) * (tally.counts.sum() - 1)).astype(np.int64)
        knots += [values[np.cumsum(tally.counts).searchsorted(ranks, "right")]]
        knots += [finite[: count // 8], finite[-count // 8 :]]
        with np.errstate(over="ignore", invalid="ignore"):
            low, middle, high = finite[np.arange(1, 4) * (len(finite) - 1) // 4]
            steps = (high - low or 1.0) * _DOUBLINGS
            knots += [middle - steps, middle + steps, finite[finite > 0].min(initial=1.0) / _DOUBLINGS]
    return np.unique(np.concatenate(knots))
