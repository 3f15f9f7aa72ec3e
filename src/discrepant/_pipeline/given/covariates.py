"""The columns that a comparison is given, and the design and the matched rows that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._checks.mix import Mix
from ..._engine.hardware import Hardware
from ..._errors import InputError, TooFewRowsError
from ..._inference.autocorrelation import correlation_times
from ..._inference.clusters import Clusters
from ..._inference.designs.base import Design
from ..._inference.designs.stratified import in_mixed_strata, stratified
from ..._inference.units import Lookup, narrowest
from ..._notes import Note
from ..._report.text import listed, quoted
from ..._sources.names import lookup, unknown_column
from ..._table.dataset import Dataset
from ..._table.items.known import item_columns, refuse_items
from ..._table.table import Table
from ..._views import Views
from ..._views.base import View
from ..._views.encoding import Encoding
from .basis import Basis
from .grain import Grain
from .matching import matched_rows, propensity_bands
from .regression import Regression
from .strata import STRATUM_ROWS, Strata, crossed, stratify

# With fewer matched rows a side, or a smaller share of the smaller sample, the samples only touch.
_FEWEST_MATCHED, _LEAST_MATCHED_SHARE = 10, 0.03
# Groups are fewer than rows, so their strata are smaller: this many, but of at least so many groups.
_GROUP_STRATA, _FEWEST_GROUPS = 8, 8
# Views of whole rows spend most of their features on the covariates, and few units leave them little to see.
# So with dependent rows the views of single columns get this many times their weight.
_COLUMNS_FIRST = 4

# Takes some views' sums by unit, and returns them adjusted.
Adjust = Callable[[dict[View, np.ndarray]], dict[View, np.ndarray]]


def _positions(table: Table, wanted: Sequence[str]) -> np.ndarray:
    names, found = [column.name for column in table.columns], set()
    for entry in wanted:
        for name in [entry] if lookup(entry, names) else entry.split(","):
            unused = [column for column in table.types if column.left_out and lookup(name, [column.name])]
            if unused:
                raise InputError(
                    f"{quoted(name)} cannot be given: {unused[0].left_out}. Choose another column."
                )
            if not lookup(name, names):
                raise unknown_column(name, names, "to adjust for")
            found.update(lookup(name, names))
    refuse_items([table.columns[c] for c in sorted(found)])
    if len(found) == len(names):
        raise InputError("Every column is given, so none is left to compare. Give only those to adjust for.")
    return np.array(sorted(found))


class Covariates:
    """The given columns of a dataset, whose values are held for every row even if the others are streamed.

    Attributes:
        columns: Their positions among the compared columns.
        unmatched: How many rows of each sample lie in a stratum that holds no other sample.
    """

    def __init__(self, dataset: Dataset, machine: Hardware, rng: np.random.Generator) -> None:
        self.sizes, self.pool, self.threads = dataset.sizes, dataset.pool, machine.threads
        roles, self.items = dataset.roles, list(item_columns(dataset.columns))
        self.dependent = bool(dataset.groups or dataset.correlation_time or roles.paired or roles.ordered)
        self.columns = _positions(dataset.subsample, roles.given)
        columns, pooled = tuple(dataset.columns[c] for c in self.columns), self.pool[:, self.columns]
        self.names = tuple(column.name for column in columns)
        self.values = dataset.values(self.columns.tolist(), machine.workers)

        # An item is what a permutation moves: a row, or a group.
        sample, self.grouped = narrowest(np.arange(len(self.sizes))).repeat(self.sizes), bool(dataset.groups)
        self.item = narrowest(np.concatenate(dataset.groups) if self.grouped else np.arange(len(sample)))
        self.sample = np.empty(self.item.max() + 1, sample.dtype)
        self.sample[self.item] = sample
        self.basis = Basis(columns, pooled, len(self.sample), rng)
        self.grain = Grain(dataset, self.columns, self.values, sample, self.basis, self.threads)
        self.strata = self._group_strata() if self.grouped else self.grain.strata()
        if not (self.dependent or self.strata.exact):
            table, rows = dataset.rows_in_memory()[0], dataset.rows if dataset.whole is None else self.item
            self.strata = self.grain.refined(self.strata, table.values, rows)
        self.strata = self.strata._replace(codes=narrowest(self.strata.codes))
        # The rows of one subject are alike along any of its numbers, and they get a second test as a group.
        self.too_abrupt = [] if dataset.subjects else [self.names[j] for j in self.grain.too_abrupt]
        lone = ~in_mixed_strata(self.strata.codes[self.item], sample)
        self.unmatched = [int(rows.sum()) for rows in self.split(lone)]

    @cached_property
    def regression(self) -> Regression:
        # Dependent rows are not held in strata of their own values, so each value needs its own term.
        factors = np.flatnonzero(self.grain.discrete & self.dependent)
        keys, by_value = self.grain.keys(self.pool[:, self.columns])
        cell = crossed(keys[:, by_value & (not self.dependent)])
        return Regression(self.basis, self.grain.jumps, self.columns, self.pool, factors, cell)

    def times_left(self, series: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Shorten the correlation `times` of a series' columns to those of what the regression leaves."""
        left = correlation_times(self.regression.residual_ranks(series))
        left[self.columns], left[self.items] = 1, np.inf
        # The residuals of a column of ties mirror its fitted values, and so look slower than it is.
        return np.minimum(times, left)

    def split(self, by_row: np.ndarray) -> list[np.ndarray]:
        return np.split(by_row, np.cumsum(self.sizes)[:-1])

    def row_strata(self) -> Clusters:
        """Return the strata that `Mix` describes. They are of rows, even where the design moves groups."""
        codes = 1 + (self.grain.strata() if self.grouped else self.strata).codes.astype(np.int64)
        for kind in self.grain.kinds().T:
            codes *= in_mixed_strata(crossed(kind[:, None]), self.grain.sample)
        return Clusters(Lookup(self.split(codes)), int(codes.max()) + 1, paired=False)

    def mix(self) -> Mix:
        return Mix(self.names, self.row_strata)

    def no_overlap(self) -> InputError:
        return TooFewRowsError(
            f"The samples hardly overlap in {listed(self.names)}, so no rows can be compared like with like. "
            "Give fewer or coarser columns, or compare without them."
        )

    def design(self, plain: Design, n_resamples: int, rng: np.random.Generator) -> Design:
        """Restrict the `plain` design to strata. It is exact only if the covariates are constant in each."""
        if sum(self.unmatched) == len(self.item):
            raise self.no_overlap()
        if self.too_abrupt:
            raise TooFewRowsError(
                f"Like rows cannot be found: the rows change so abruptly along {listed(self.too_abrupt)} "
                "that even neighbours are unlike. Give what lies behind that in its place, such as the hour "
                "or the weekday. If rows with one value are one subject's, name the subjects with groups= "
                "(--groups)."
            )
        if plain.unit in ("pair", "block"):  # These cannot be cut into strata, so the regression does it all.
            return replace(plain, exact=False)
        design = stratified(self.strata.codes, self.sample, self.split(self.item), n_resamples, rng)
        if plain.clusters:
            design = replace(plain, units=design.units)
        return replace(design, exact=self.strata.exact)

    def _group_strata(self) -> Strata:
        """Return strata of groups. A covariate that varies within groups counts by each group's mean."""
        (keys, discrete), group, lead = self.grain.keys(self.values), self.item, self.grain.lead
        typical, sizes = keys[np.unique(group, return_index=True)[1]], np.bincount(group)
        steady = ((keys == typical[group]) | (np.isnan(keys) & np.isnan(typical[group]))).all(axis=0)
        scores = self.basis.encoding.scores
        varying = scores(self.basis.encoding.cells(self.values))[:, ~steady[scores.sources]]
        means = [np.bincount(group, column) / sizes for column in varying.T]
        stratum, exact = stratify(
            np.column_stack([typical[:, steady], *means]),
            np.r_[discrete[steady], np.zeros(len(means), bool)],
            int(np.clip(len(typical) // _GROUP_STRATA, _FEWEST_GROUPS, STRATUM_ROWS[-1])),
            None if lead is None else (np.bincount(group, lead) / sizes).round(6),
        )
        return Strata(stratum, exact and bool(steady.all()))

    def adjuster(self, design: Design, encoding: Encoding, views: Views) -> Adjust:
        """Return what subtracts all that the covariates predict, and zeroes the features of them alone."""
        for view in (views.columns, *views.levels) if self.dependent else ():
            view.families = tuple(
                f._replace(weight=_COLUMNS_FIRST * f.weight, spread_weight=_COLUMNS_FIRST * f.spread_weight)
                for f in view.families
            )
        by_unit = (
            None
            if design.exact
            else self.regression.by_unit(self.split(self.values), design.units, self.threads)
        )
        pairs = views.pairs.candidates[: len(views.pairs.pairs)]
        own_blocks: dict[View, np.ndarray] = {
            levels: np.array([levels.column in self.columns]) for levels in views.levels
        }
        own_blocks |= {views.columns: self.columns, views.pairs: self._only_covariates(pairs, encoding)}

        def adjust(sums: dict[View, np.ndarray]) -> dict[View, np.ndarray]:
            if by_unit is not None:
                slopes = self.regression.slopes(list(sums), encoding)
                sums = {view: plain - np.tensordot(by_unit, slopes[view], 1) for view, plain in sums.items()}
            for view in sums.keys() & own_blocks.keys():
                sums[view][:, own_blocks[view]] = 0
            return sums

        return adjust

    def _only_covariates(self, pairs: np.ndarray, encoding: Encoding) -> np.ndarray:
        """Return for each of the `pairs` of scores, whether both are of covariates."""
        first, second = np.isin(encoding.scores.sources[pairs], self.columns).T
        return first & second

    def free_pairs(self, pairs: np.ndarray, encoding: Encoding) -> np.ndarray:
        """Return those of the `pairs` of scores that may be named, since not both are of covariates."""
        return pairs[~self._only_covariates(pairs, encoding)]

    def notes(self, design: Design) -> list[Note]:
        notes, names = [], listed(self.names)
        if sum(self.unmatched):
            lone = f"{sum(self.unmatched):,} of {len(self.item):,} rows"
            notes.append(f"{lone} have no counterpart with like {names}, so the result says nothing of them.")
        if not design.exact:
            notes.append(f"The adjustment for {names} rests on a regression, so the level is approximate.")
        return list(map(Note, notes))

    def matched(self, dataset: Dataset, rng: np.random.Generator) -> Dataset | None:
        """Narrow two samples to rows with the same mix of covariates. None if too few have a match."""
        table = dataset.subsample
        values, second = table.values[:, self.columns], table.sample == 1
        keys, discrete = self.grain.keys(values)
        keys = keys[:, discrete]
        if not discrete.all():
            keys = np.c_[keys, propensity_bands(self.basis, values, second, self.threads)]
        kept = matched_rows(crossed(keys), second, rng)
        fewest = (
            2
            if self.grain.is_category.all()
            else max(_FEWEST_MATCHED, _LEAST_MATCHED_SHARE * min(table.sizes))
        )
        return dataset.narrowed(kept) if len(kept) >= 2 * fewest else None
