"""What a check is, what it takes, and what it records."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from .._table.identifiers import is_called_index
from .._table.show import share_change
from .._table.table import Column, Part, Role
from .._table.tally import Pooled
from .exact import LARGEST_PVALUE, fisher_tests
from .gaps import Gap
from .profile import Facet, Profile, Thinning, spellings


@dataclass(frozen=True)
class Marks:
    """A rule that picks rows: those whose facet is `among` some values, or else lies from `low` to `high`.

    The facet is "missing", "unreadable", "spelling" or "value". Values are as a `Table` holds them: a
    category is a code, and a date or a very long integer counts from its column's `origin`.
    """

    facet: Facet
    among: np.ndarray | None = None
    low: float = -np.inf
    high: float = np.inf

    @property
    def needs_value(self) -> bool:
        """Whether only rows that have a value can be picked."""
        return self.facet in ("value", "spelling")

    @property
    def picks_every_value(self) -> bool:
        return self.facet == "value" and self.among is None and self.low == -np.inf and self.high == np.inf

    def covers(self, other: "Marks") -> bool:
        """Say whether this rule's interval holds all of another's."""
        return self.among is None and self.low <= other.low and other.high <= self.high

    def holds(self, values: np.ndarray) -> np.ndarray:
        if self.among is not None:
            return np.isin(values, self.among)
        return (self.low <= values) & (values <= self.high)

    def select(self, column: Column, part: Part) -> np.ndarray:
        """Return whether each row is picked."""
        unreadable = np.zeros(len(part.values), bool) if part.unreadable is None else part.unreadable
        if self.facet == "unreadable":
            return unreadable
        if self.facet == "missing":
            return np.isnan(part.values) & ~unreadable
        codes = part.values if self.facet == "value" else spellings(column, part)
        return np.zeros(len(part.values), bool) if codes is None else self.holds(codes)

    def count(self, profile: Profile) -> int:
        """Return how many rows are picked, from their tally alone."""
        if not self.needs_value:
            return (
                profile.values.missing - profile.unreadable if self.facet == "missing" else profile.unreadable
            )
        tally = profile.values if self.facet == "value" else profile.spellings
        return int(tally.counts[self.holds(tally.values)].sum())


@dataclass(frozen=True)
class TalliedColumn:
    """One column of two samples, x and y, as tallies. `thinning` is None if they are exact.

    If they are `of_groups`, x did not come before y, so no sentence may call anything new, lost or usual.
    """

    column: Column
    role: Role
    profiles: tuple[Profile, Profile]
    pooled: Pooled
    thinning: Thinning | None = None
    of_groups: bool = False

    @classmethod
    def of(cls, column: Column, role: Role, x: Profile, y: Profile, thinning: Thinning | None = None) -> Self:
        if thinning is not None:
            x, y = thinning.align(x, y)
        return cls(column, role, (x, y), Pooled.of(x.values, y.values), thinning)

    def finding(
        self, kind: str, sample: int, counts: np.ndarray, pvalue: float, what: str, marks: Marks
    ) -> "Finding":
        """Describe the rows that `marks` picks, of which `counts` holds the number in x and in y."""
        sizes = self.pooled.sizes
        summary = f"{what}: {share_change(*(counts / sizes))}"
        return Finding(kind, sample, counts.astype(int), sizes, float(pvalue), summary, marks)


@dataclass(frozen=True, eq=False)
class Finding:
    """Rows that are a break if they pass the level that all checks share, and any test that the design adds.

    Attributes:
        sample: The one that holds the rows: 0 for x and 1 for y.
        counts: The marked rows in x and in y.
        sizes: All the rows in x and in y.
        pvalue: For independent rows, and not adjusted for the number of tests.
        marks: The rule that picks the rows.
        blind: For x and for y, a rule that was chosen without the labels, if `marks` was not.
        untested: It is a break whatever its counts, as when a column has lost all its values.
        fewest_units: If rows depend on each other, an `untested` finding must lie in so many clusters.
        plain: It is plainly a fault, as a blank is, even if few subjects show it. Any other finding
            must show in many subjects to move the verdict, or to be a break in a column that is constant
            within them.
        aside: The numbers of the groups that were not pooled into x, because they are not typical.
        natural: It only shows that groups are unlike by nature, and so it is no break.
    """

    kind: str
    sample: int
    counts: np.ndarray
    sizes: np.ndarray
    pvalue: float
    summary: str
    marks: Marks
    blind: tuple[Marks, Marks] | None = None
    untested: bool = False
    fewest_units: int = 0
    plain: bool = False
    aside: frozenset[int] = frozenset()
    natural: bool = False

    @property
    def n_rows(self) -> int:
        return int(self.counts[self.sample])

    @property
    def share(self) -> float:
        return self.n_rows / int(self.sizes[self.sample])


@dataclass
class Record:
    """What one check has found in one column, and every test that it made on the way."""

    check: "Check"
    findings: list[Finding] = field(default_factory=list)
    chances: list[np.ndarray] = field(default_factory=list)  # as `fisher_tests` returns them

    def test(self, counts: np.ndarray, sizes: np.ndarray, odds: float) -> np.ndarray:
        """Test sets of rows, from `counts` [sample, set]. A p-value is 1 unless the `odds` are reached."""
        pvalues, chances = fisher_tests(np.ascontiguousarray(counts), sizes, float(odds))
        self.chances.append(chances)
        return pvalues

    def count_test(self) -> None:
        """Count one test that the check makes by itself, and that fires at `LARGEST_PVALUE`."""
        self.chances.append(np.array([[LARGEST_PVALUE], [1.0]]))


def is_saved_index(column: Column, role: Role) -> bool:
    """Whether the column is a data frame's index, which comes and goes with the program that saved it."""
    return role == "row_number" and (is_called_index(column.name) or column.name.isdigit())


class Check(ABC):
    """One kind of break: where it can occur, how it is found, and how it is put in words.

    Attributes:
        kind: What results call it.
        weight: Its part of the level that all checks share. With 0 it gets what the others leave unspent,
            and so makes none of them stricter.
        moves_verdict: Whether such a break shows that the values of the samples differ.
        needs_values: Whether it skips a column in which one sample has no value at all.
        needs_repeats: Whether it must know each value, and how often it repeats. A monitor keeps only coarse
            counts of its whole reference, so such a check gets the monitor's sample of rows.
        watched: The rows that it is about, if a fixed rule picks them. A monitor of periods follows their
            share in each period, as a summary that is named after the kind unless `shown_by` names it.
        shown_by: The summaries of a period that can bear it out. Real days differ enough for checks to
            fire, so in a monitor of periods a break counts only where one of its summaries stands out.
    """

    kind: ClassVar[str]
    weight: ClassVar[float] = 2
    moves_verdict: ClassVar[bool] = True
    needs_values: ClassVar[bool] = True
    needs_repeats: ClassVar[bool] = False
    shown_by: ClassVar[tuple[str, ...]] = ()
    watched: ClassVar[Marks | None] = None

    @property
    def summaries(self) -> tuple[str, ...]:
        """The names of all the summaries of a period that can bear it out."""
        return self.shown_by or ((self.kind,) if self.watched else ())

    def applies(self, column: Column, role: Role) -> bool:
        """Say whether to check a column. Its role is "compared" unless it was left out of the test."""
        # Round-off makes equal vectors look distinct, and the two dates of a gap have their own checks.
        return not (
            column.kind in ("vector", "image") or isinstance(column, Gap) or is_saved_index(column, role)
        )

    @abstractmethod
    def find(self, tallied: TalliedColumn, record: Record) -> None:
        """Make every test through the `record`, and add to it what they find."""

    def is_hidden_from_ranks(self, share: float) -> bool:
        """Say whether a column's sentence, which comes from ranks, would miss such a break."""
        return False


class MarkedRows(Check):
    """A check of rows that one fixed rule picks.

    They are a break in a sample where their odds are `odds` times those in the other, beyond chance.
    """

    watched: ClassVar[Marks]
    odds: ClassVar[float] = 3

    @abstractmethod
    def describe(self, tallied: TalliedColumn, sample: int) -> str:
        """Name the rows in a few words. Their shares are added after them."""

    def needs_no_test(self, tallied: TalliedColumn, counts: np.ndarray, sample: int) -> bool:
        """Say whether these counts are a break even if they are too small to test."""
        return False

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        if not any(marked := [self.watched.count(profile) for profile in tallied.profiles]):
            return
        counts = np.array(marked)
        sizes = tallied.pooled.present if self.watched.needs_value else tallied.pooled.sizes
        for sample, (pvalue,) in enumerate(record.test(counts[:, None], sizes, self.odds)):
            untested = self.needs_no_test(tallied, counts, sample)
            if pvalue < 1 or untested:
                what = self.describe(tallied, sample)
                finding = tallied.finding(self.kind, sample, counts, pvalue, what, self.watched)
                record.findings.append(replace(finding, untested=untested, plain=True))
