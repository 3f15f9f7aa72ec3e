"""How much of a difference the mix of covariates accounts for."""

import numpy as np

from .._arguments import ceil_div
from .._pipeline.contrast import Verdict
from .._pipeline.given.covariates import Covariates
from .._table.dataset import Dataset
from .results import Adjustment

_MOST_ROWS = 2**14
# In standard deviations of its noise. A share of a smaller difference would be mostly noise.
_CLEAR = 3.0


def _gaps(dataset: Dataset, verdict: Verdict, columns: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the differences in means [column, feature] of the column view, and their variance by chance."""
    means, noise = [], 0.0
    for values in dataset.subsample.split(dataset.subsample.values):
        rows = values[:: ceil_div(len(values), _MOST_ROWS)]
        means.append(verdict.views.columns.sums(verdict.encoding(rows))[0, columns] / len(rows))
        noise += 1 / len(rows)
    return means[0] - means[1], noise


def account(dataset: Dataset, matched: Dataset, covariates: Covariates, verdict: Verdict) -> Adjustment:
    """Measure what the mix explains: the part of the plain difference that the matched rows do not show."""
    columns = np.delete(np.arange(len(dataset.columns)), covariates.columns)
    (plain, noise), (left, left_noise) = (_gaps(some, verdict, columns) for some in (dataset, matched))
    mixing, sure = verdict.views.columns.broad_mixing, _CLEAR + np.log(len(columns))
    squares = plain**2 @ mixing - noise * mixing.sum()
    clear = squares > sure * noise * np.sqrt(2 * mixing @ mixing)
    # The matched rows are among the others, so both differences carry the same noise.
    remaining = (plain * left) @ mixing - noise * mixing.sum()
    # The first feature is the location.
    turned = (plain[:, 0] * left[:, 0] < 0) & (left[:, 0] ** 2 > _CLEAR**2 * left_noise) & clear
    return Adjustment(
        given=covariates.names,
        explained=float(1 - remaining[clear].sum() / squares[clear].sum()) if clear.any() else None,
        reversed=tuple(dataset.columns[c].name for c in columns[turned]),
        unmatched_x=covariates.unmatched[0],
        unmatched_y=covariates.unmatched[1],
    )
