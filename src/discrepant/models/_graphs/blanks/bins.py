"""A column's present values, cut into bins, and what is lost by knowing only the bin."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..._rows import MOST_LEVELS, shared_rows

# A bin holds at least this many rows, so that its spread also shows the gaps between sparse values.
_FEWEST_ROWS = 3
_MOST_BINS = 40  # at a fineness of 1
_MOST_OVERREACH = 0.5  # in standard errors of an edge


def _cuts(values: np.ndarray, fineness: int) -> np.ndarray:
    """The top of each bin. They are evenly spaced in normal scores, and narrow as rows are added."""
    n, distinct = len(values), np.unique(values)
    if len(distinct) <= MOST_LEVELS:
        return distinct
    count = fineness * min(round(2.5 * n ** (1 / 3)), _MOST_BINS)
    below = n * ndtr(ndtri(_FEWEST_ROWS / n) * np.linspace(1, -1, count))
    return np.unique(values[np.rint(below / _FEWEST_ROWS).astype(int) * _FEWEST_ROWS - 1])


class Binned(NamedTuple):
    """`terms` [bin, term] are the means of a column's edge terms, made uncorrelated and of unit variance.

    `lost` is the share of each such term's variance that lies within the bins.
    """

    values: np.ndarray  # in order
    cuts: np.ndarray
    counts: np.ndarray
    terms: np.ndarray
    lost: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, terms: np.ndarray, fineness: int) -> Self:
        cuts = _cuts(np.sort(values), fineness)
        codes, terms = np.searchsorted(cuts, values), terms - terms.mean(axis=0)
        counts = np.bincount(codes)
        means = np.column_stack([np.bincount(codes, term) for term in terms.T]) / counts[:, None]
        _, sizes, axes = np.linalg.svd(means * np.sqrt(counts / len(values))[:, None], full_matrices=False)
        kept = sizes > 1e-8 * sizes[0]
        basis = axes[kept].T / sizes[kept]
        return cls(np.sort(values), cuts, counts, means @ basis, 1 - 1 / (terms @ basis).var(axis=0))

    @property
    def shares(self) -> np.ndarray:
        return self.counts / len(self.values)

    def codes(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, values)

    def draw(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one of the values in each of these bins."""
        return self.values[(np.cumsum(self.counts) - self.counts)[codes] + rng.integers(self.counts[codes])]


class BinningHarm(NamedTuple):
    """What filling blanks from bins of present values does to a graph.

    Attributes:
        bias: [column, column]: by about how many standard errors the bins move each edge.
        too_sparse: The columns that the others determine more closely than their present values lie at the
            ends of their range. A few blanks beyond those values can then make an edge.
    """

    bias: np.ndarray
    too_sparse: list[int]

    @classmethod
    def of(cls, columns: Sequence[Binned], codes: np.ndarray, blanks: np.ndarray) -> Self:
        """`codes` is a filled table."""
        widths, n = [column.terms.shape[1] for column in columns], len(codes)
        owner, starts = np.repeat(np.arange(len(columns)), widths), np.cumsum(widths) - widths
        design = np.hstack([column.terms[cells] for column, cells in zip(columns, codes.T, strict=True)])
        correlation = np.atleast_2d(np.corrcoef(design.T)) + 1e-6 * np.eye(len(owner))
        # In a row that lacks one of a pair, their covariance loses what lies within the bins. Like any error
        # of measurement, that joins the neighbours of a column which the others nearly determine.
        lost, shared = np.concatenate([column.lost for column in columns]), shared_rows(blanks)
        shrinkage = np.add.outer(lost, lost) * (1 - shared / n)[owner][:, owner] * (owner[:, None] != owner)
        before, after = np.linalg.inv([correlation, correlation * (1 - shrinkage)])
        squares = np.add.reduceat(
            np.add.reduceat((_scaled(after) - _scaled(before)) ** 2, starts), starts, axis=1
        )
        # The blanks beyond a normal column's range have a total squared error of about its share of blanks.
        overreach = blanks.mean(axis=0) * np.maximum.reduceat(before.diagonal(), starts) / np.sqrt(n)
        too_sparse = [
            j
            for j, column in enumerate(columns)
            if overreach[j] > _MOST_OVERREACH and column.lost.max() > 1e-9
        ]
        return cls(np.sqrt(squares * shared) * ~np.eye(len(columns), dtype=bool), too_sparse)


def _scaled(precision: np.ndarray) -> np.ndarray:
    return precision / np.sqrt(np.abs(np.outer(precision.diagonal(), precision.diagonal())))
