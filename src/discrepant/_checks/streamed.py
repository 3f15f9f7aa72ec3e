"""Profiles of samples that are too large to hold, added up piece by piece in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from .._table.table import Column, Field, Table
from .._table.tally import BOTH, Pooled, Tally
from .checks import check_column
from .duplicates import MOST_TWINS, is_discrete
from .findings import Checked, TalliedColumn
from .gaps import Gap, gap_fields, tied_dates
from .profile import Profile, Thinning
from .stuck import sentinels

# For all columns together. A tally takes 16 bytes a cell.
_ALL_KNOTS, _ALL_KEYS = 2**19, 2**20
_KNOTS = 32, 2048  # at least and at most, for each purpose in one column
_DOUBLINGS = 2.0 ** np.arange(32)


@dataclass
class Profiles:
    """The profile of each column in each sample, from the pieces that have been added."""

    thinnings: dict[str, Thinning | None]  # None for categories, whose levels bound their tally
    gaps: tuple[Gap, ...] = ()
    found: dict[tuple[int, str], Profile] = field(default_factory=dict)

    @classmethod
    def planned(cls, subsample: Table, n_rows: int) -> "Profiles":
        """Choose what to count exactly from a random `subsample` of all `n_rows`."""
        shared = [each for each in subsample.fields if all(each.parts)]
        gaps = tied_dates(shared)
        shared += gap_fields(shared, gaps)
        count = int(np.clip(_ALL_KNOTS // len(shared), *_KNOTS))
        knots, keys = {}, set()
        for each in shared:
            if each.column.kind not in ("category", "boolean"):
                tallies = [Tally.of(part.values) for part in each.parts if part is not None]
                knots[each.column.name] = _knots(each.column, Pooled.of(*tallies), count)
                if any(_may_be_key(each.column, tally) for tally in tallies):
                    keys.add(each.column.name)
        share = min(_ALL_KEYS / (max(len(keys), 1) * n_rows), 1.0)
        thinnings = {name: Thinning(own, share if name in keys else 0.0) for name, own in knots.items()}
        return cls({each.column.name: thinnings.get(each.column.name) for each in shared}, gaps)

    def empty(self) -> "Profiles":
        return Profiles(self.thinnings, self.gaps)

    def add(self, sample: int, fields: tuple[Field, ...]) -> None:
        """Count one piece of one sample."""
        for each in fields + gap_fields(fields, self.gaps):
            name, part = each.column.name, each.parts[0]
            if name in self.thinnings and part is not None:
                profile, thinning = Profile.of(each.column, part), self.thinnings[name]
                self._join(sample, name, profile if thinning is None else thinning.start(profile))

    def check(self, each: Field) -> Checked:
        name = each.column.name
        x, y = self.found[0, name], self.found[1, name]
        return check_column(TalliedColumn.of(each.column, each.role, x, y, self.thinnings[name]))

    def merge(self, other: "Profiles") -> None:
        for (sample, name), profile in other.found.items():
            self._join(sample, name, profile)

    def _join(self, sample: int, name: str, profile: Profile) -> None:
        known, thinning = self.found.get((sample, name)), self.thinnings[name]
        if known is not None:
            profile = known + profile if thinning is None else thinning.add(known, profile)
        self.found[sample, name] = profile


def _may_be_key(column: Column, tally: Tally) -> bool:
    twins = tally.counts[tally.counts > 1].sum()
    return twins <= MOST_TWINS * tally.counts.sum() and is_discrete(column.kind, tally.values)


def _knots(column: Column, pooled: Pooled, count: int) -> np.ndarray:
    """The commonest values, quantiles, the extremes, and ever wider steps out to where sentinels lie."""
    values = pooled.values
    totals = pooled.counts_at(pooled.repeated).sum(axis=0)
    commonest = values[pooled.repeated[np.argsort(-totals, kind="stable")[:count]]]
    knots = [sentinels(column), np.array([-np.inf, np.inf]), commonest]
    finite = values[np.isfinite(values)]
    if len(finite):
        knots += [pooled.quantiles(BOTH, np.linspace(0, 1, count // 4))]
        knots += [finite[: count // 8], finite[-count // 8 :]]
        with np.errstate(over="ignore", invalid="ignore"):
            low, middle, high = np.quantile(finite, [0.25, 0.5, 0.75], method="lower")
            steps = (high - low or 1.0) * _DOUBLINGS
            knots += [middle - steps, middle + steps, finite[finite > 0].min(initial=1.0) / _DOUBLINGS]
    return np.unique(np.concatenate(knots))
