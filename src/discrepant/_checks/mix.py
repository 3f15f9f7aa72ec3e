"""Whether a finding is a break, or only follows from a new mix of the covariates."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._inference.clusters import Clusters
from .base import Finding
from .exact import chernoff_tail
from .locate import CellCounts, Suspect

# A finding is more than the mix of covariates if its odds are so many times those that the mix predicts, and
# if like rows bear that out at this level.
_BEYOND_MIX_ODDS, _BEYOND_MIX_LEVEL = 2, 0.01
_ALL_STUCK = 0.95  # No new mix puts so nearly all the rows on one value of a covariate.


class AmongLikeRows(NamedTuple):
    pvalue: float  # that the marked rows fall into the samples at random within each stratum
    beyond_mix: bool


class Mix(NamedTuple):
    """The covariates whose mix may change. Their strata are worked out only if a finding needs them."""

    names: Collection[str]
    strata: Callable[[], Clusters]

    def retest(self, suspect: Suspect, counts: CellCounts, sizes: Sequence[int]) -> AmongLikeRows:
        """Test a finding again from its counts by stratum. `sizes` are those of the dataset's samples."""
        finding = suspect.finding
        if suspect.column.name in self.names:
            # A covariate may change, so its break never moves the verdict. And a rise in a value that both
            # samples have is a new mix, not a break.
            rise = finding.kind == "stuck" and finding.counts.all() and finding.share < _ALL_STUCK
            return AmongLikeRows(1.0, not rise)
        n_y = sizes[suspect.y]
        alike = among_like_rows(finding, counts, sum(sizes) - n_y if finding.sample else n_y)
        return AmongLikeRows(alike.pvalue, alike.beyond_mix or finding.untested)


def among_like_rows(finding: Finding, counts: CellCounts, n_other: int) -> AmongLikeRows:
    """Test the finding within the strata of the covariates. `n_other` rows of the other sample were seen."""
    here, there = finding.sample, 1 - finding.sample
    marked, blind, rows = (np.array(cells, float) for cells in counts)
    if finding.sizes[there] > n_other and not blind[there].any():
        # A monitor holds only some rows of its reference. Those it has merely counted lie in the strata as
        # these do, but any that are marked lie where they best explain the finding.
        rows[there] *= finding.sizes[there] / n_other
        marked[there] = blind[there] = finding.counts[there] * marked[here] / max(marked[here].sum(), 1)
    totals = blind.sum(axis=0)
    shares = rows[here, totals > 0] / rows[:, totals > 0].sum(axis=0)
    pvalue = chernoff_tail(int(blind[here].sum()), shares, totals[totals > 0])

    # Indirect standardisation. A stratum that the other sample lacks gets that sample's overall rate.
    matched, overall = rows[there] > 0, marked[there].sum() / rows[there].sum()
    rates = np.divide(marked[there], rows[there], out=np.full(len(matched), overall), where=matched)
    observed, expected, n_rows = marked[here].sum(), rows[here] @ rates.clip(max=1), rows[here].sum()
    gross = observed * (n_rows - expected) > _BEYOND_MIX_ODDS * expected * (n_rows - observed)
    # Nothing can speak for rows that have no counterpart, so their break stands.
    mostly_unmatched = 2 * marked[here, ~matched].sum() > observed
    return AmongLikeRows(pvalue, bool(gross and (pvalue <= _BEYOND_MIX_LEVEL or mostly_unmatched)))
