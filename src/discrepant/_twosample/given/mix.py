"""How much of a difference the mix of covariates accounts for."""

import numpy as np

from ..._arguments import ceil_div
from ..results import Adjustment
from ..samples import Samples
from ..verdict import Verdict
from .covariates import Covariates

_MOST_ROWS = 2**14
# In standard deviations of its noise. A share of a smaller difference would be mostly noise.
_CLEAR = 3.0


def _gaps(samples: Samples, verdict: Verdict, columns: np.ndarray) -> tuple[np.ndarray, float]:
    """[column, feature]: the differences of the column view's means, and their variance by chance."""
    means, noise = [], 0.0
    for values in samples.subsample.split(samples.subsample.values):
        rows = values[:: ceil_div(len(values), _MOST_ROWS)]
        means.append(verdict.views.columns.sums(verdict.encoding(rows))[0, columns] / len(rows))
        noise += 1 / len(rows)
    return means[0] - means[1], noise


def _explained(samples: Samples, matched: Samples, verdict: Verdict, columns: np.ndarray) -> float | None:
    """One less the part of the plain difference that the matched rows still show, in its own direction."""
    (plain, noise), (left, _) = (_gaps(some, verdict, columns) for some in (samples, matched))
    mixing = verdict.views.columns.broad_mixing
    squares = plain**2 @ mixing - noise * mixing.sum()
    clear = squares > (_CLEAR + np.log(len(columns))) * noise * np.sqrt(2 * mixing @ mixing)
    if not clear.any():
        return None
    # The matched rows are among the others, so both differences carry the same noise.
    remaining = (plain * left) @ mixing - noise * mixing.sum()
    return float(1 - remaining[clear].sum() / squares[clear].sum())


def account(samples: Samples, matched: Samples, covariates: Covariates, verdict: Verdict) -> Adjustment:
    others = np.delete(np.arange(len(samples.columns)), covariates.columns)
    return Adjustment(
        given=covariates.names,
        explained=_explained(samples, matched, verdict, others),
        unmatched_x=covariates.unmatched[0],
        unmatched_y=covariates.unmatched[1],
    )
