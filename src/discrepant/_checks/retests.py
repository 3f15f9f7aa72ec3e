"""A second test of a finding, where the design says that rows cannot change places freely."""

from typing import NamedTuple

import numpy as np

from .base import Finding
from .exact import chernoff_tail, upper_tail
from .locate import CellCounts

# A finding is more than the mix of covariates if its odds are so many times those that the mix predicts, and
# if like rows bear that out at this level.
_BEYOND_MIX_ODDS, _BEYOND_MIX_LEVEL = 2, 0.01


def cluster_pvalue(finding: Finding, counts: CellCounts, paired: bool) -> float:
    """Test whether the finding shows in many groups, blocks or pairs, and not only in many rows."""
    sample, marked, rows = finding.sample, counts.blind, counts.eligible
    if paired:
        from scipy.special import bdtrc

        # A sign test. A pair with an empty side is a tie.
        lead = marked[sample] * rows[1 - sample] - marked[1 - sample] * rows[sample]
        return float(bdtrc((lead > 0).sum() - 1, np.count_nonzero(lead), 0.5)) if (lead > 0).any() else 1.0
    # Fisher's test on the clusters whose share is above half the pooled one, or above the pooled one itself.
    clusters, pooled = np.count_nonzero(rows, axis=1), marked.sum() / rows.sum()
    pvalues = []
    for limit in (pooled / 2, pooled):
        hit = np.count_nonzero(marked > limit * rows, axis=1)
        pvalues.append(upper_tail(hit[sample], hit.sum(), clusters[sample], clusters[1 - sample]))
    return min(len(pvalues) * min(pvalues), 1.0)


class AmongLikeRows(NamedTuple):
    pvalue: float  # that the marked rows fall into the samples at random within each stratum
    beyond_mix: bool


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
