"""Where the samples differ: the columns, and the most typical rows."""

import numpy as np

from ..._inference.pvalues import log_mean_exp, step_down
from ..._io.table import Table
from ..results import ColumnResult, PairResult, TypicalRow
from ..samples import Samples
from ..views.columns import Columns
from .folds import Scored
from .sentences import histogram, show, summary

_HISTOGRAMS = 60
_TYPICAL_ROWS = 5
_SHOWN_COLUMNS = 8


def changed_columns(
    table: Table, surprises: np.ndarray, share: float, least: float, alpha: float
) -> tuple[ColumnResult, ...]:
    """Every column, strongest first, with step-down p-values that use `share` of alpha and are >= `least`.

    `surprises` is the column view's [column, family, 1 + resample].
    """
    evidence = log_mean_exp(
        surprises.transpose(1, 0, 2), np.array([family.weight for family in Columns.families])
    )
    beaten = step_down(evidence)
    results: list[ColumnResult] = []
    for c in np.argsort(-evidence[:, 0], kind="stable"):
        pvalue = min(max(float(1 + beaten[c] / share) / evidence.shape[1], least), 1.0)
        column, values = table.columns[c], np.ascontiguousarray(table.values[:, c])
        x, y = table.split(values)
        aspects = {family.name: float(surprises[c, f, 0]) for f, family in enumerate(Columns.families)}
        bars = histogram(column, x, y) if len(results) < _HISTOGRAMS else None
        results.append(
            ColumnResult(column.name, pvalue, bool(pvalue <= alpha), summary(column, x, y, aspects), bars)
        )
    return tuple(results)


def typical_rows(
    samples: Samples,
    rows: Scored,
    witness: np.ndarray,
    columns: tuple[ColumnResult, ...],
    pairs: tuple[PairResult, ...],
) -> tuple[TypicalRow, ...]:
    """The rows with the most extreme witness on their own side."""
    names = [column.name for column in columns if column.reject]
    names += [name for pair in pairs if pair.reject for name in pair.names]
    names = list(dict.fromkeys(names + [column.name for column in columns]))[:_SHOWN_COLUMNS]
    table = samples.subsample
    place = {column.name: c for c, column in enumerate(table.columns)}
    found = []
    for side, sign in ((0, 1), (1, -1)):
        own = np.flatnonzero((rows.sample == side) & (sign * witness > 0))
        for i in own[np.argsort(-sign * witness[own], kind="stable")[:_TYPICAL_ROWS]]:
            values = {
                name: show(table.columns[place[name]], table.values[rows.row[i], place[name]])
                for name in names
            }
            index = int(samples.rows[rows.row[i]]) - side * samples.sizes[0]
            found.append(TypicalRow("xy"[side], index, float(witness[i]), values))
    return tuple(found)
