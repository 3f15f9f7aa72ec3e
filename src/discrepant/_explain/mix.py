"""How much of a difference the mix of covariates accounts for."""

from collections.abc import Collection

import numpy as np

from .._arguments import ceil_div
from .._checks.decide import Breaks, find_breaks
from .._checks.results import Break
from .._engine.workers import Threads
from .._notes import Note
from .._pipeline.given.covariates import Covariates
from .._pipeline.verdict import Verdict
from .._report.text import quoted
from .._table.dataset import Dataset
from .results import Adjustment

_MOST_ROWS = 2**14
# In standard deviations of its noise. A share of a smaller difference would be mostly noise.
_CLEAR = 3.0
# No mix puts so nearly all rows on one value.
_ALL_STUCK = 0.95
# The kinds of break that can come from more rows of a sort that was always so.
_OF_A_MIX = "category", "missing", "range", "stuck"
# Fewer of a break's rows could fail to show it among the matched ones.
_ENOUGH_MATCHED = 30
_MOST_NOTES = 5


def _gaps(samples: Dataset, verdict: Verdict, columns: np.ndarray) -> tuple[np.ndarray, float]:
    """[column, feature]: the differences of the column view's means, and their variance by chance."""
    means, noise = [], 0.0
    for values in samples.subsample.split(samples.subsample.values):
        rows = values[:: ceil_div(len(values), _MOST_ROWS)]
        means.append(verdict.views.columns.sums(verdict.encoding(rows))[0, columns] / len(rows))
        noise += 1 / len(rows)
    return means[0] - means[1], noise


def account(samples: Dataset, matched: Dataset, covariates: Covariates, verdict: Verdict) -> Adjustment:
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


def _is_of_the_mix(found: Break, changed: Collection[str], covariates: Covariates, matched: Dataset) -> bool:
    """Whether a new mix could account for a break, unless it remains among the `matched` rows."""
    table, sample, rows = covariates.table, "xy".index(found.sample), list(found.rows)
    if found.kind not in _OF_A_MIX:
        return False
    if found.column in covariates.names:
        values = table.split(table.values[:, covariates.columns[covariates.names.index(found.column)]])
        is_known = np.isin(values[sample][rows], values[1 - sample]).all()
        return bool(found.kind == "stuck" and found.share < _ALL_STUCK and is_known)
    n_matched = found.n_rows * np.isin(rows, matched.part(sample).rows).mean()
    # Nothing speaks for rows without a counterpart, so their breaks stand.
    is_alone = table.split(covariates.lone)[sample][rows].mean() > 0.5
    return bool(n_matched >= _ENOUGH_MATCHED or not (is_alone or found.column in changed))


def _remains(found: Break, alike: Breaks, matched: Dataset) -> bool:
    """Whether a break of the same kind and in the same rows is among those of the `matched` rows."""
    rows = matched.part("xy".index(found.sample)).rows
    own = np.flatnonzero(np.isin(rows, found.rows))
    return any(
        (other.kind, other.column, other.sample) == (found.kind, found.column, found.sample)
        and (not len(own) or np.isin(own, other.rows).any())
        for other in alike.found
    )


def beyond_the_mix(
    breaks: Breaks,
    changed: Collection[str],
    covariates: Covariates,
    matched: Dataset,
    alpha: float,
    threads: Threads,
) -> Breaks:
    """Without the breaks that a new mix accounts for. The `changed` columns differ beyond the mix."""
    doubted = [found for found in breaks.found if _is_of_the_mix(found, changed, covariates, matched)]
    if not doubted:
        return breaks
    alike = find_breaks(covariates.table.take(matched.part(0).rows, matched.part(1).rows), alpha, threads)
    dropped = [found for found in doubted if not _remains(found, alike, matched)]
    notes = [
        Note(f"The mix accounts for this in {quoted(found.column)}, so it is no break: {found.summary}.")
        for found in dropped
        if found.column not in covariates.names
    ]
    kept = tuple(found for found in breaks.found if found not in dropped)
    tested = breaks.tested & {found.column for found in kept}
    return Breaks(kept, tested, breaks.chance, (*breaks.notes, *notes[:_MOST_NOTES]))
