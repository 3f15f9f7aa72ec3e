"""Tests of whether some levels, such as categories or spellings, are far too common in one sample."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._table.tally import Pooled
from ..base import Finding, Marks, Record, TalliedColumn
from ..exact import LARGEST_PVALUE, chernoff_tail, fewest_rows
from ..profile import Facet

_ODDS = 10  # Shares of categories drift, so only a tenfold rise is a break.
_GOOD_TURING = 3  # Unseen levels must hold this many times the share that singletons predict.


class OddLevels(NamedTuple):
    """Levels that are too common in one sample, by their places in a pooled tally."""

    sample: int
    places: np.ndarray
    pvalue: float
    blind: np.ndarray  # levels that stand for these, chosen without the labels

    def commonest_first(self, pooled: Pooled) -> np.ndarray:
        return self.places[np.argsort(-pooled.counts[self.sample, self.places], kind="stable")]

    def finding(self, tallied: TalliedColumn, kind: str, facet: Facet, pooled: Pooled, what: str) -> Finding:
        marks, blind = (Marks(facet, pooled.values[places]) for places in (self.places, self.blind))
        counts = pooled.counts[:, self.places].sum(axis=1)
        return replace(
            tallied.finding(kind, self.sample, counts, self.pvalue, what, marks), blind=(blind, blind)
        )


def common_levels(counts: np.ndarray, sizes: np.ndarray, record: Record) -> list[OddLevels]:
    """Test each level of `counts` [sample, level] that has enough rows to show by itself."""
    tried = np.flatnonzero(counts.sum(axis=0) >= fewest_rows(sizes))
    return [
        OddLevels(sample, tried[pvalues < 1], pvalues.min(), tried[[pvalues.argmin()]])
        for sample, pvalues in enumerate(record.test(counts[:, tried], sizes, _ODDS))
        if (pvalues < 1).any()
    ]


def rare_levels(counts: np.ndarray, sizes: np.ndarray, record: Record) -> list[OddLevels]:
    """Test whether too many of the levels that are too small to show alone occur in one sample only."""
    found, totals = [], counts.sum(axis=0)
    for sample in (0, 1):
        log_share = math.log(sizes[sample] / sizes.sum())
        rare = totals * log_share > math.log(LARGEST_PVALUE)
        if totals[rare].sum() * log_share > math.log(LARGEST_PVALUE):
            continue
        record.count_test()
        unseen = counts[1 - sample] == 0
        predicted = np.count_nonzero(counts[1 - sample] == 1) / sizes[1 - sample]
        if totals[unseen].sum() <= _GOOD_TURING * predicted * sizes[sample]:
            continue
        rows, numbers = np.unique(totals[rare], return_counts=True)
        pvalue = chernoff_tail(int((rare & unseen).sum()), np.exp(rows * log_share), numbers)
        if pvalue <= LARGEST_PVALUE:
            as_rare = np.flatnonzero(totals <= np.median(totals[rare & unseen]))
            found.append(OddLevels(sample, np.flatnonzero(unseen), pvalue, as_rare))
    return found
