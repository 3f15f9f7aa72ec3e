"""Decides which numeric covariates are matched value by value, like categories, rather than in ranges.

Ranges and a smooth regression follow a trend, but not an *abrupt* number, such as the hour with its rush
hours. A change in the mix of such a number would look like a change in every column that depends on it.
"""

from collections.abc import Collection

import numpy as np

from ..._engine.workers import Threads
from ..._inference.likeness import centred_within
from ..._table.dataset import Dataset
from ..._table.tally import Tally
from .basis import Basis, principal_axes
from .jumps import find_jumps, outcome_scores
from .strata import Strata, crossed, stratify

# A number is matched by value, which keeps the level exact, if it has at most so many values, or if that
# leaves so many rows in an average stratum.
_FEW_VALUES, _ROWS_A_CELL = 8, 16
# An abrupt number without ties is matched in bands of so many rows: if it is the only number, and if not.
_BAND_ROWS = 4, 16
# Matching by value must keep this share of the comparable rows. It does not if one sample is rounded.
_LEAST_KEPT = 0.1
# The rows in a band, at each scale that is searched. Equal values always share one.
_SCALES = 1, 2, 4, 16, 64
_ABRUPT = 4.5  # standard deviations by which the residuals within bands must agree
_LEAST_SHARE = 0.03  # of a column's variance; with many rows, even a negligible misfit is significant
_MOST_ROWS = 2**15
# Where the columns are abrupt, even so weak a sign that the mix is too would put the level in doubt.
_UNEVEN_MIX = 2.5
# With more numbers than this, strata are too wide to balance them all, so the discriminant leads.
_MOST_BALANCED = 2


def _band_edges(values: np.ndarray, size: int) -> np.ndarray:
    """Return the least value of each band of about `size` rows."""
    return np.unique(np.sort(values[~np.isnan(values)])[::size])


def _in_bands(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, edges.searchsorted(values, "right"))


def _mostly_tied(values: np.ndarray) -> bool:
    tally = Tally.of(values)
    return bool(2 * np.count_nonzero(tally.counts == 1) < tally.counts.sum())


def _overlap(stratum: np.ndarray, sample: np.ndarray) -> int:
    """Count the comparable rows: those outside the largest sample of their stratum."""
    cells, counts = np.unique(np.c_[stratum, sample], axis=0, return_counts=True)
    return len(sample) - int(np.maximum.reduceat(counts, np.unique(cells[:, 0], return_index=True)[1]).sum())


def _clumping(
    residuals: np.ndarray, stratum: np.ndarray, cell: np.ndarray, band: np.ndarray
) -> tuple[float, float]:
    """Return the agreement of residuals within bands, as a z-score and as a covariance."""
    sizes, squares, counts = np.bincount(stratum), residuals**2, np.bincount(band)
    products = np.square(np.bincount(band, residuals)).sum() - squares.sum()
    # Centring makes the residuals of a stratum disagree. A `cell` is the part of a band in one stratum.
    products += ((np.bincount(cell)[cell] - 1) * squares / np.maximum(sizes[stratum] - 1, 1)).sum()
    variance = 2 * (np.square(np.bincount(band, squares)).sum() - squares @ squares)
    return float(products / np.sqrt(variance + 1)), float(products / max(counts @ (counts - 1), 1))


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


class _Unexplained:
    """The sample labels and the other columns of a `table`, less their regression on its `given` columns."""

    def __init__(
        self, basis: Basis, table: np.ndarray, rows: np.ndarray, given: np.ndarray, sample: np.ndarray
    ) -> None:
        self.rows, self.values = rows, table[:, given]
        self.functions, self.scores = basis(self.values), outcome_scores(table, given)
        # With two samples, the indicator of the second is enough.
        self.members = 1.0 * (sample[rows, None] == np.arange(sample.max() == 1, sample.max() + 1))

    def _residuals(self, stratum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def without(functions: np.ndarray, targets: np.ndarray) -> np.ndarray:
            axes = principal_axes(functions)
            return targets - functions @ (axes @ (axes.T @ (functions.T @ targets))) / len(targets)

        functions, members, scores = (
            centred_within(table, stratum) for table in (self.functions, self.members, self.scores)
        )
        # A true difference follows the labels, and must not make the columns look abrupt where those are.
        return without(functions, members), without(np.c_[functions, members], scores)

    def abruptness(self, stratum: np.ndarray, numbers: np.ndarray, tied: Collection[int] = ()) -> np.ndarray:
        """Return [labels or columns, number]: how alike neighbours' residuals are. Above 1 it is clear."""
        stratum = _codes(stratum[self.rows])
        labels, scores = self._residuals(stratum)
        worst, is_label = (
            np.zeros((2, len(numbers))),
            np.arange(labels.shape[1] + scores.shape[1]) < labels.shape[1],
        )
        for place, j in enumerate(numbers.tolist()):
            for size in _SCALES:
                band = _codes(_in_bands(self.values[:, j], _band_edges(self.values[:, j], size)))
                cell = crossed(np.c_[band, stratum])
                sds, covariance = np.transpose(
                    [_clumping(column, stratum, cell, band) for column in (*labels.T, *scores.T)]
                )
                # Matching tied values costs only a little power, so less evidence is required.
                limit = 1 + np.sqrt(2 * np.log(len(sds))) if size == 1 and j in tied else _ABRUPT
                ratios = sds / limit * (covariance > np.where(is_label, 0, _LEAST_SHARE))
                worst[:, place] = np.maximum(
                    worst[:, place], [ratios[is_label].max(), ratios[~is_label].max()]
                )
        return worst


class Grain:
    """How finely each of a dataset's `given` columns is matched. `values` holds them for all rows.

    Attributes:
        is_category: Whether each covariate is a category, or a number with only a few values.
        discrete: Whether each covariate is matched by value, rather than in ranges.
        jumps: The thresholds and the cycles that are matched like further categories.
        lead: Each row's discriminant, if there are so many numbers that the strata must follow it.
        edges: Where the bands start, for each number that is matched in narrow bands.
        too_abrupt: The numbers along which the rows change faster than any strata can follow.
    """

    def __init__(
        self,
        dataset: Dataset,
        given: np.ndarray,
        values: np.ndarray,
        sample: np.ndarray,
        basis: Basis,
        threads: Threads,
    ) -> None:
        self.given, self.values, self.sample, self.basis = given, values, sample, basis
        self.edges: dict[int, np.ndarray] = {}
        self.too_abrupt: list[int] = []
        columns, pooled = basis.encoding.columns, dataset.pool[:, given]
        distinct = np.array([len(np.unique(column)) for column in pooled.T])
        self.is_category = (distinct <= _FEW_VALUES) | [column.kind == "category" for column in columns]
        self.discrete = self.is_category.copy()
        most_cells = min(basis.n_independent, len(pooled)) // _ROWS_A_CELL
        for j in np.argsort(distinct, kind="stable"):
            wider = self.discrete | (np.arange(len(distinct)) == j)
            if self.discrete[j]:
                continue
            # One day can be quite unlike the next, so tied dates are always matched by value.
            is_day = columns[j].kind == "date" and _mostly_tied(pooled[:, j])
            if (is_day or crossed(pooled[:, wider]).max() < most_cells) and self._is_shared(j):
                self.discrete = wider
        numbers = np.flatnonzero(~self.discrete)
        self.jumps = find_jumps(dataset.pool, given, numbers, basis)
        self.lead = basis.discriminant(values, sample, threads) if len(numbers) > _MOST_BALANCED else None

    def _is_shared(self, j: int) -> bool:
        """Return whether the samples have exact values of number `j` in common, and not only its range."""
        rows = slice(None, None, len(self.sample) // _MOST_ROWS + 1)
        values, sample = self.values[rows, j, None], self.sample[rows]
        coarse = stratify(values, np.zeros(1, bool)).codes
        return _overlap(crossed(values), sample) >= _LEAST_KEPT * _overlap(coarse, sample)

    def keys(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what these covariates are matched on, as [row, key], and whether each key is by value."""
        keys = np.c_[values, self.jumps.keys(values)]
        for j, edges in self.edges.items():
            keys[:, j] = _in_bands(values[:, j], edges)
        return keys, np.r_[self.discrete, np.ones(keys.shape[1] - values.shape[1], bool)]

    def kinds(self) -> np.ndarray:
        """Return [row, key]: what sets rows apart in kind, not in degree. Of a number, that is a blank."""
        return np.c_[
            np.where(self.is_category, self.values, np.isnan(self.values)), self.jumps.keys(self.values)
        ]

    def strata(self) -> Strata:
        codes, exact = stratify(*self.keys(self.values), lead=self.lead)
        return Strata(codes, exact and not self.edges)

    def refined(self, strata: Strata, table: np.ndarray, rows: np.ndarray) -> Strata:
        """Match each abrupt number by its values or, if few are tied, by narrow bands of them.

        `table` holds all the columns of the pooled `rows`.
        """
        step, wide, numbers = len(table) // _MOST_ROWS + 1, strata, np.flatnonzero(~self.discrete)
        table, rows = table[::step], rows[::step]
        left = _Unexplained(self.basis, table, rows, self.given, self.sample)
        untried = set(numbers.tolist())
        tied = {j for j in untried if _mostly_tied(self.values[:, j])}
        shared = {j for j in tied if self._is_shared(j)}
        untried -= tied - shared
        while True:
            worst = left.abruptness(strata.codes, numbers, shared & untried).max(axis=0)
            abrupt = numbers[np.argsort(-worst, kind="stable")[: np.count_nonzero(worst > 1)]].tolist()
            if not untried.intersection(abrupt):
                break
            j = next(j for j in abrupt if j in untried)
            untried.remove(j)
            if j not in tied:
                self.edges[j] = _band_edges(self.values[:, j], _BAND_ROWS[len(numbers) > 1])
            self.discrete[j] = True
            strata = self.strata()
        if doubtful := sorted({*abrupt, *self.edges}):
            # Copies of a row are alike too, but that is for the checks to report.
            once = np.unique(crossed(np.c_[table, self.sample[rows]]), return_index=True)[1]
            left = _Unexplained(self.basis, table[once], rows[once], self.given, self.sample)
            self.too_abrupt = self._beyond_bands(left, np.array(doubtful), wide, strata)
        return strata

    def _beyond_bands(
        self, left: _Unexplained, numbers: np.ndarray, wide: Strata, narrow: Strata
    ) -> list[int]:
        """Return where the columns are abrupt in `narrow` strata, or in `wide` ones with an uneven mix."""
        uneven = left.abruptness(crossed(self.kinds()), numbers)[0] > _UNEVEN_MIX / _ABRUPT
        in_wide, in_narrow = (left.abruptness(strata.codes, numbers)[1] > 1 for strata in (wide, narrow))
        return numbers[in_narrow | (in_wide & uneven)].tolist()
