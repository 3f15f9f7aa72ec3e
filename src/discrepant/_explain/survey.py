"""One look at each column: sort it once, and from its tallies check it, measure it and describe it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._checks.checks import check_column, check_fields
from .._checks.findings import Checked, TalliedColumn
from .._engine.jit import compiled
from .._engine.workers import Threads
from .._report.blocks import Histogram
from .._table.items.known import ItemColumn
from .._table.table import Table
from .._table.tally import Pooled, Tally
from .distance import Dependence, Distance, distance
from .histogram import histogram
from .items import item_distance, item_summary
from .sentences import summary

_CACHE_LINE = 8  # columns of float64, which cost no more to read together than one alone
_JOB_VALUES = 2**17  # A smaller job is not worth handing to a thread.


class Description(NamedTuple):
    summary: str
    distance: Distance | None
    histogram: Histogram | None


class Survey(NamedTuple):
    descriptions: list[Description]  # of the compared columns
    checks: dict[str, Checked]


class Questions(NamedTuple):
    """What to find out about the columns of `table`.

    Attributes:
        evidence: For each compared column, the surprise of each family of the column view.
        drawn: The columns that need a histogram even if their checks find nothing.
        check: Whether the table has all the rows, and is to be checked for breaks.
    """

    table: Table
    evidence: Sequence[dict[str, float]]
    drawn: frozenset[str]
    dependence: Dependence | None
    check: bool


@compiled
def _transpose(values: np.ndarray, start: int, columns: np.ndarray) -> None:
    for row in range(len(values)):
        for c in range(len(columns)):
            columns[c, row] = values[row, start + c]


def _column(questions: Questions, c: int, pooled_rows: np.ndarray) -> tuple[Description, Checked | None]:
    table, checked = questions.table, None
    column, values = table.columns[c], (pooled_rows[: table.sizes[0]], pooled_rows[table.sizes[0] :])
    if questions.check:
        field = table.fields[c]
        parts = [replace(part, values=own) for part, own in zip(field.parts, values, strict=True) if part]
        subject = TalliedColumn.held(field, parts)
        pooled, checked = subject.pooled, check_column(subject)
    else:
        pooled = Pooled.of(*map(Tally.of, values))
    if isinstance(column, ItemColumn):
        words, bars = item_summary(column, values, questions.evidence[c])
        return Description(words, item_distance(column, values, questions.dependence), bars), checked
    moved = distance(column, pooled, values, questions.dependence)
    words = summary(column, pooled, questions.evidence[c], moved.low if moved else 0.0)
    drawn = column.name in questions.drawn or (checked is not None and bool(checked.findings))
    return Description(words, moved, histogram(column, pooled) if drawn else None), checked


def _compared(questions: Questions, span: tuple[int, int]) -> Survey:
    table, found = questions.table, Survey([], {})
    block = np.empty((span[1] - span[0], len(table.values)))
    _transpose(table.values, span[0], block)
    for c, pooled_rows in enumerate(block, span[0]):
        description, checked = _column(questions, c, pooled_rows)
        found.descriptions.append(description)
        if checked is not None:
            found.checks[table.columns[c].name] = checked
    return found


def survey(questions: Questions, threads: Threads) -> Survey:
    table = questions.table
    n_rows, width = table.values.shape
    step = max(min(_CACHE_LINE, ceil_div(width, threads.count)), _JOB_VALUES // n_rows)
    spans = [(start, min(start + step, width)) for start in range(0, width, step)]
    found = Survey([], {})
    for some in threads.map(_compared, questions, spans):
        found.descriptions.extend(some.descriptions)
        found.checks.update(some.checks)
    if questions.check:
        found.checks.update(check_fields(table.fields[width:], threads))
    return found
