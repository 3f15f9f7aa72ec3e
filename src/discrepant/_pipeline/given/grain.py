"""Decides which numeric covariates are matched value by value, like categories, rather than in ranges.

Ranges and a smooth regression follow a trend, but not an *abrupt* number, such as the hour with its rush
hours. A change in the mix of such a number would look like a change in every column that depends on it.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ..._inference.ranks import centred_ranks
from ..._table.table import Column
from .regression import Basis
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
_MOST_ROWS, _MOST_COLUMNS = 2**15, 64


def _band_edges(values: np.ndarray, size: int) -> np.ndarray:
    """Return the least value of each band of about `size` rows."""
    return np.unique(np.sort(values[~np.isnan(values)])[::size])


def _in_bands(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, edges.searchsorted(values, "right"))


def _mostly_tied(values: np.ndarray) -> bool:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return bool(2 * np.count_nonzero(counts == 1) < counts.sum())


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
    """The sample labels and the other columns, less their regression on the covariates in `columns`."""

    def __init__(
        self, basis: Basis, table: np.ndarray, rows: np.ndarray, columns: np.ndarray, sample: np.ndarray
    ) -> None:
        step = len(table) // _MOST_ROWS + 1
        table, self.rows = table[::step], rows[::step]
        self.values = table[:, columns]
        self.functions, others = basis(self.values), np.delete(np.arange(table.shape[1]), columns)
        # With two samples, the indicator of the second is enough.
        members = sample[self.rows, None] == np.arange(sample.max() == 1, sample.max() + 1)
        ranks = np.nan_to_num(centred_ranks(table[:, others[:: len(others) // _MOST_COLUMNS + 1]]))
        self.targets = np.c_[members, ranks / np.maximum(ranks.std(axis=0), 1e-9)]
        self.least = np.repeat([0, _LEAST_SHARE], [members.shape[1], ranks.shape[1]])

    def abrupt(self, stratum: np.ndarray, numbers: np.ndarray, tied: Collection[int]) -> list[int]:
        """Return the `numbers` along which neighbouring rows have like residuals, the worst first."""
        stratum = _codes(stratum[self.rows])

        def centred(table: np.ndarray) -> np.ndarray:
            totals = np.zeros((stratum.max() + 1, table.shape[1]))
            np.add.at(totals, stratum, table)
            return table - (totals / np.bincount(stratum)[:, None])[stratum]

        functions, targets = centred(self.functions), centred(self.targets)
        residuals = targets - functions @ np.linalg.lstsq(functions, targets, rcond=1e-3)[0]
        worst = dict.fromkeys(numbers.tolist(), 0.0)  # as a multiple of the threshold
        for j in worst:
            for size in _SCALES:
                band = _codes(_in_bands(self.values[:, j], _band_edges(self.values[:, j], size)))
                cell = crossed(np.c_[band, stratum])
                sds, covariance = np.transpose(
                    [_clumping(column, stratum, cell, band) for column in residuals.T]
                )
                # Matching tied values costs only a little power, so less evidence is required.
                limit = 1 + np.sqrt(2 * np.log(len(sds))) if size == 1 and j in tied else _ABRUPT
                worst[j] = (sds / limit)[covariance > self.least].max(initial=worst[j])
        return sorted((j for j in worst if worst[j] > 1), key=lambda j: -worst[j])


class Grain:
    """How finely each covariate is matched. `values` holds them for all rows, and `pooled` for the pool.

    Attributes:
        discrete: Whether each covariate is matched by value, rather than in ranges.
        n_numbers: How many covariates are numbers with more than a few values.
        edges: Where the bands start, for each number that is matched in narrow bands.
        abrupt: The numbers along which the rows may change faster than the strata can follow.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        pooled: np.ndarray,
        values: np.ndarray,
        sample: np.ndarray,
        n_items: int,
    ) -> None:
        self.values, self.sample = values, sample
        self.edges: dict[int, np.ndarray] = {}
        self.abrupt: list[int] = []
        distinct = np.array([len(np.unique(column)) for column in pooled.T])
        self.discrete = (distinct <= _FEW_VALUES) | [column.kind == "category" for column in columns]
        self.n_numbers = int(np.count_nonzero(~self.discrete))
        most_cells = min(n_items, len(pooled)) // _ROWS_A_CELL
        for j in np.argsort(distinct, kind="stable"):
            wider = self.discrete | (np.arange(len(distinct)) == j)
            if self.discrete[j]:
                continue
            # One day can be quite unlike the next, so tied dates are always matched by value.
            is_day = columns[j].kind == "date" and _mostly_tied(pooled[:, j])
            if (is_day or crossed(pooled[:, wider]).max() < most_cells) and self._is_shared(j):
                self.discrete = wider

    def _is_shared(self, j: int) -> bool:
        """Return whether the samples have exact values of number `j` in common, and not only its range."""
        rows = slice(None, None, len(self.sample) // _MOST_ROWS + 1)
        values, sample = self.values[rows, j, None], self.sample[rows]
        coarse = stratify(values, np.zeros(1, bool)).codes
        return _overlap(crossed(values), sample) >= _LEAST_KEPT * _overlap(coarse, sample)

    def keys(self, values: np.ndarray) -> np.ndarray:
        """Return these covariates with each banded number replaced by its band."""
        keys = values.copy()
        for j, edges in self.edges.items():
            keys[:, j] = _in_bands(values[:, j], edges)
        return keys

    def strata(self) -> Strata:
        codes, exact = stratify(self.keys(self.values), self.discrete)
        return Strata(codes, exact and not self.edges)

    def refined(
        self, strata: Strata, basis: Basis, table: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> Strata:
        """Match each abrupt number by its values or, if few are tied, by narrow bands of them.

        `table` holds all the columns of the pooled `rows`, and the covariates are its `columns`.
        """
        left, numbers = _Unexplained(basis, table, rows, columns, self.sample), np.flatnonzero(~self.discrete)
        untried = set(numbers.tolist())
        tied = {j for j in untried if _mostly_tied(self.values[:, j])}
        shared = {j for j in tied if self._is_shared(j)}
        untried -= tied - shared
        while untried.intersection(abrupt := left.abrupt(strata.codes, numbers, shared & untried)):
            j = next(j for j in abrupt if j in untried)
            untried.remove(j)
            if j not in tied:
                self.edges[j] = _band_edges(self.values[:, j], _BAND_ROWS[len(numbers) > 1])
            self.discrete[j] = True
            strata = self.strata()
        self.abrupt = sorted({*abrupt, *self.edges})
        return strata
