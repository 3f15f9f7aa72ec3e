"""The test of a finding where rows are dependent: it must show in many units, not only in many rows."""

import numpy as np

from .exact import upper_tail


def unit_pvalue(marked: np.ndarray, rows: np.ndarray, sample: int, paired: bool) -> float:
    """Whether the units of `sample` hold more of the marked rows than the other sample's do.

    `marked` and `rows` are [sample, unit]. Paired units have the same number in both samples.
    """
    if paired:
        # A sign test. A pair with an empty side is a tie.
        lead = marked[sample] * rows[1 - sample] - marked[1 - sample] * rows[sample]
        return _sign_tail(int((lead > 0).sum()), int((lead != 0).sum()))
    # Fisher's test on the units whose share is above half the pooled one, or above the pooled one itself.
    units, pooled = np.count_nonzero(rows, axis=1), marked.sum() / rows.sum()
    pvalues = []
    for limit in (pooled / 2, pooled):
        hit = np.count_nonzero(marked > limit * rows, axis=1)
        pvalues.append(upper_tail(hit[sample], hit.sum(), units[sample], units[1 - sample]))
    return min(len(pvalues) * min(pvalues), 1.0)


def _sign_tail(wins: int, trials: int) -> float:
    from scipy.special import bdtrc

    return float(bdtrc(wins - 1, trials, 0.5)) if wins else 1.0
