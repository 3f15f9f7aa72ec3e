"""A second test of a finding, where the design says that rows cannot change places freely."""

import numpy as np

from .base import Finding
from .exact import upper_tail
from .locate import CellCounts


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
