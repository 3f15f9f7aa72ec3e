"""What a check takes, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .._table.show import share_change
from .._table.table import Column, Field, Part, Role
from .._table.tally import Pooled
from .exact import LARGEST_PVALUE, fisher_tests
from .profile import Facet, Profile, Thinning, spellings

Kind = Literal["gone", "new", "type", "missing", "range", "category", "stuck", "duplicates", "spelling"]
# Tests that share one part of the level. Customary fill values have their own, apart from all other values.
Family = Literal["missing", "range", "sentinel", "stuck", "category", "duplicates", "spelling"]


@dataclass(frozen=True)
class TalliedColumn:
    """One column of two samples, as tallies. `thinning` is None if they are exact."""

    column: Column
    role: Role
    profiles: tuple[Profile, Profile]
    pooled: Pooled
    thinning: Thinning | None = None

    @classmethod
    def of(
        cls, column: Column, role: Role, x: Profile, y: Profile, thinning: Thinning | None = None
    ) -> "TalliedColumn":
        if thinning is not None:
            x, y = thinning.align(x, y)
        return cls(column, role, (x, y), Pooled.of(x.values, y.values), thinning)

    @classmethod
    def held(cls, each: Field, parts: Sequence[Part]) -> "TalliedColumn":
        """From all the cells of both samples."""
        x, y = (Profile.of(each.column, part) for part in parts)
        return cls.of(each.column, each.role, x, y)

    def shares(self, counts: np.ndarray) -> str:
        """Counts of rows [sample] as "1% -> 20%"."""
        return share_change(*(counts / self.pooled.sizes))


@dataclass(frozen=True)
class Marks:
    """A rule that picks rows: those whose facet is `among` some values, or else lies from `low` to `high`."""

    facet: Facet
    among: np.ndarray | None = None
    low: float = -np.inf
    high: float = np.inf

    def holds(self, values: np.ndarray) -> np.ndarray:
        if self.among is not None:
            return np.isin(values, self.among)
        return (self.low <= values) & (values <= self.high)

    def select(self, column: Column, part: Part) -> np.ndarray:
        """Whether each row is picked."""
        unreadable = np.zeros(len(part.values), bool) if part.unreadable is None else part.unreadable
        if self.facet == "unreadable":
            return unreadable
        if self.facet == "missing":
            return np.isnan(part.values) & ~unreadable
        codes = part.values if self.facet == "value" else spellings(column, part)
        return np.zeros(len(part.values), bool) if codes is None else self.holds(codes)


@dataclass(frozen=True, eq=False)
class Finding:
    """What is a break if it passes the common level and, for dependent rows, holds by unit too.

    Attributes:
        sample: The one that holds the rows: 0 for x and 1 for y.
        pvalue: For independent rows, unadjusted.
        marks: The rows.
        fair: For each sample, rows picked by a rule that does not favour either, if `marks` does.
        fact: The column has lost all its values. Like a column that is gone, that is a break without a test.
    """

    kind: Kind
    family: Family
    sample: int
    n_rows: int
    pvalue: float
    summary: str
    marks: Marks
    fair: tuple[Marks, Marks] | None = None
    fact: bool = False


@dataclass
class Checked:
    """The findings in one column, and the chances of all the tests that were made to get them."""

    findings: list[Finding] = field(default_factory=list)
    chances: list[tuple[Family, np.ndarray]] = field(default_factory=list)  # see `fisher_tests`
    strays: list[Finding] = field(default_factory=list)  # untested, and never more than a note

    def test(self, family: Family, counts: np.ndarray, sizes: np.ndarray, ratio: float) -> np.ndarray:
        """Test candidates [sample, candidate] and put them on record. A p-value below 1 has fired."""
        pvalues, chances = fisher_tests(np.ascontiguousarray(counts), sizes, float(ratio))
        self.chances.append((family, chances))
        return pvalues

    def record(self, family: Family) -> None:
        """Put on record one test that fires at `LARGEST_PVALUE`."""
        self.chances.append((family, np.array([[LARGEST_PVALUE], [1.0]])))
