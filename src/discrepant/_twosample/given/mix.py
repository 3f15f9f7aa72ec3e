"""How much of a difference the mix of covariates accounts for."""

import numpy as np

from ..._arguments import ceil_div
from ..breaks.decide import Breaks
from ..results import Adjustment, ColumnResult
from ..samples import Samples
from ..verdict import Verdict
from .covariates import Covariates

_MOST_ROWS = 2**14
# In standard deviations of its noise. A share of a smaller difference would be mostly noise.
_CLEAR = 3.0
# No mix puts so nearly all rows on one value.
_ALL_STUCK = 0.95


def _gaps(samples: Samples, verdict: Verdict, columns: np.ndarray) -> tuple[np.ndarray, float]:
    """[column, feature]: the differences of the column view's means, and their variance by chance."""
    means, noise = [], 0.0
    for values in samples.subsample.split(samples.subsample.values):
        rows = values[:: ceil_div(len(values), _MOST_ROWS)]
        means.append(verdict.views.columns.sums(verdict.encoding(rows))[0, columns] / len(rows))
        noise += 1 / len(rows)
    return means[0] - means[1], noise


def account(samples: Samples, matched: Samples, covariates: Covariates, verdict: Verdict) -> Adjustment:
    """The mix explains one less the part of the plain difference that the matched rows still show."""
    columns = np.delete(np.arange(len(samples.columns)), covariates.columns)
    (plain, noise), (left, left_noise) = (_gaps(some, verdict, columns) for some in (samples, matched))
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
        reversed=tuple(samples.columns[c].name for c in columns[turned]),
        unmatched_x=covariates.unmatched[0],
        unmatched_y=covariates.unmatched[1],
    )


def beyond_the_mix(breaks: Breaks, columns: tuple[ColumnResult, ...]) -> Breaks:
    """Without the stuck values that a new mix accounts for. `columns` are those tested beyond the mix."""
    changed = {column.name for column in columns if column.reject}
    kept = [b for b in breaks.found if b.kind != "stuck" or b.column in changed or b.share >= _ALL_STUCK]
    return breaks._replace(found=tuple(kept))
