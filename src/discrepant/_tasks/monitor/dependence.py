"""How columns depend on each other within each period, which a wrong join or a partial sort would undo."""

from typing import NamedTuple

import numpy as np

from ..._table.table import Field
from .segments import Segments, Sorted, ratio

Variable = tuple[str, str | None]  # a column, or the indicator of one of its levels
_FEWEST_ROWS = 5


def level_code(field: Field, level: str) -> float:
    return field.column.levels.index(level) if field.column.kind == "category" else float(level)


class Groups(NamedTuple):
    """The rows that share a period and a value with another row."""

    rows: np.ndarray
    group: np.ndarray  # of each of these rows, counted from 0
    segments: Segments  # of the rows
    sizes: np.ndarray  # of the groups
    group_segments: Segments


class Dependence:
    """Measures dependence among columns whose rows are in time order. Each is sorted at most once."""

    def __init__(self, fields: dict[str, Field], values: dict[str, np.ndarray], segments: Segments) -> None:
        self.fields, self.values, self.segments = fields, values, segments
        self._ranks: dict[Variable, tuple[np.ndarray, np.ndarray]] = {}
        self._groups: dict[str, Groups] = {}

    def sorted_and_ranked(self, name: str) -> Sorted:
        ordered = Sorted(self.values[name], self.segments, ranked=True)
        self._keep((name, None), ordered.ranks())
        return ordered

    def _keep(self, variable: Variable, ranks: np.ndarray) -> None:
        self._ranks[variable] = (
            ranks,
            self.segments.total(ranks * ranks) * (self.segments.sizes >= _FEWEST_ROWS),
        )

    def ranks(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return the centred ranks, and each period's sum of their squares, or 0 if it has too few rows."""
        name, level = variable
        if variable in self._ranks:
            return self._ranks[variable]
        if level is None:
            self.sorted_and_ranked(name)
        else:
            values, segments = self.values[name], self.segments
            marked, present = values == level_code(self.fields[name], level), ~np.isnan(values)
            share = np.nan_to_num(ratio(segments.total(marked), segments.total(present)))
            self._keep(variable, (marked - segments.by_row(share)) * present / 2)
        return self._ranks[variable]

    def correlation(self, first: Variable, second: Variable) -> np.ndarray:
        (a, a_squares), (b, b_squares) = self.ranks(first), self.ranks(second)
        return ratio(self.segments.total(a * b), np.sqrt(a_squares) * np.sqrt(b_squares))

    def smoothness(self, name: str) -> np.ndarray:
        """Return the rank correlation between a value and the one before it."""
        ranks, squares = self.ranks((name, None))
        products = ranks * np.roll(ranks, 1)
        products[self.segments.firsts] = 0
        return ratio(self.segments.total(products), squares)

    def groups(self, name: str) -> Groups:
        if name not in self._groups:
            ordered = Sorted(self.values[name], self.segments, ranked=True)
            is_shared = ordered.lengths > 1
            places, sizes = np.flatnonzero(np.repeat(is_shared, ordered.lengths)), ordered.lengths[is_shared]
            self._groups[name] = Groups(
                ordered.rows[places],
                np.repeat(np.arange(len(sizes)), sizes),
                ordered.segments.among(places),
                sizes,
                ordered.run_segments.among(np.flatnonzero(is_shared)),
            )
        return self._groups[name]

    def association(self, name: str, other: str) -> np.ndarray:
        """Return how much more alike in `other` two rows are if they have the same value of `name`.

        It is 1 less the variance within groups over that among all rows: of a number's ranks, or of the
        indicators of a category's levels. Both are unbiased, so it is near 0 for unrelated columns however
        many groups there are. No level enters it by name, so a state needs to keep none.
        """
        groups = self.groups(name)
        if self.fields[other].column.kind == "category":
            codes = np.nan_to_num(self.values[other], nan=-1) + 1  # A blank is one more level.
            cells = Sorted(groups.group * (codes.max(initial=0) + 1) + codes[groups.rows], groups.segments)
            between = np.bincount(groups.group[cells.runs], cells.lengths**2.0, len(groups.sizes))
            squares, levels = groups.segments.sizes.astype(np.float64), Sorted(codes, self.segments)
            total = levels.counts - ratio(levels.run_segments.total(levels.lengths**2.0), levels.counts)
        else:
            ranks, total = self.ranks((other, None))
            ranks = ranks[groups.rows]
            between = np.bincount(groups.group, ranks, len(groups.sizes)) ** 2
            squares = groups.segments.total(ranks * ranks)
        within = squares - groups.group_segments.total(between / groups.sizes)
        freedom = groups.segments.sizes - groups.group_segments.sizes
        return 1 - ratio(within * (self.segments.sizes - 1), total * freedom * (freedom >= _FEWEST_ROWS))
