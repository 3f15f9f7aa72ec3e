"""The test: are the real rows that a generator reproduces training rows more often than chance allows?

Equal real rows are one point. A point is *telling* if only one side of the split has it. Telling points are
permuted among points that occur equally often, since a common point is both more likely to be reproduced and
more likely to lie on the larger side. With groups, whole groups are permuted.
"""

from typing import NamedTuple

import numpy as np

from ..._arguments import MOST_RESAMPLES
from ..._inference.pvalues import rank_pvalue

NONE = -1  # in place of a point, for a row that has none
# Permutations are cheap here, so enough are drawn that this many lie beyond the critical value.
_DRAWS_IN_TAIL, _FEWEST_DRAWS = 20, 9999


class HitCounts(NamedTuple):
    n_rows: int  # the synthetic rows on points that only the training rows have
    train: int  # how many such points they are on
    holdout: int  # the same for the points that only the holdout has
    share: float  # of the synthetic rows that are copies, beyond chance


class Membership:
    """`point` and `group` hold a code for each real row, and `training` says which are training rows."""

    def __init__(self, point: np.ndarray, training: np.ndarray, group: np.ndarray | None) -> None:
        self.point, self.training, self.training_points = point, training, point[training]
        rows = np.flatnonzero(point != NONE)
        point, training = point[rows], training[rows]
        # The extra last entry belongs to no row, so that indexing by NONE finds nothing.
        size = int(point.max(initial=0)) + 2
        self.counts = np.bincount(point, minlength=size)
        in_train = np.bincount(point[training], minlength=size)
        self.in_train, self.in_holdout = in_train > 0, in_train < self.counts
        if group is None:
            self.telling = (self.counts > 0) & ((in_train == 0) | (in_train == self.counts))
            self.unit, self.label = np.arange(size), self.in_train
            stratum = np.where(self.telling, self.counts, 0)
        else:
            self.unit, self.label = np.zeros(size, np.int64), np.zeros(group.max() + 1, bool)
            self.unit[point], self.label[group[rows]] = group[rows], training
            shared = np.bincount(point[self.unit[point] != group[rows]], minlength=size) > 0
            self.telling = (self.counts > 0) & ~shared
            stratum = (np.bincount(group[rows], minlength=len(self.label)) > 0).astype(np.int64)
        mixed = np.intersect1d(stratum[self.label], stratum[~self.label])
        self.strata = [np.flatnonzero(stratum == s) for s in mixed[mixed > 0]]

    def grouped(self, group: np.ndarray) -> "Membership":
        return Membership(self.point, self.training, group)

    def _by_unit(self, points: np.ndarray) -> np.ndarray:
        return np.bincount(self.unit[points[self.telling[points]]], minlength=len(self.label))

    def pvalue(self, hits: np.ndarray, level: float, rng: np.random.Generator) -> float:
        """`hits` holds each synthetic row's point, or NONE. A point counts once, however often it is hit."""
        scores = self._by_unit(np.unique(hits))
        draws = int(np.clip(_DRAWS_IN_TAIL / level, _FEWEST_DRAWS, MOST_RESAMPLES))
        totals = np.zeros(1 + draws)
        for units in self.strata:
            hit, label = scores[units], self.label[units]
            if hit.any():
                # Only how many units of each score are called training matters, not which.
                values, counts = np.unique(hit, return_counts=True)
                totals[0] += hit[label].sum()
                totals[1:] += rng.multivariate_hypergeometric(counts, int(label.sum()), draws) @ values
        return rank_pvalue(totals)

    def count(self, hits: np.ndarray) -> HitCounts:
        rows, points = self._by_unit(hits), self._by_unit(np.unique(hits))
        n_rows = int(rows[self.label].sum())
        by_chance = 0.0
        for units in self.strata:
            label = self.label[units]
            by_chance += rows[units][~label].mean() * label.sum()
        # Copies of rows that the holdout also has cannot be recognised, so the share is scaled up for them.
        seen = self.telling[self.training_points].sum() / len(self.training_points)
        share = float(np.clip((n_rows - by_chance) / len(hits) / seen, 0, 1)) if seen else 0.0
        return HitCounts(n_rows, int(points[self.label].sum()), int(points[~self.label].sum()), share)
