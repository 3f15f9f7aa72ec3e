"""From one period's appraisal to its step: what broke, which columns changed, and since when."""

import math
from typing import NamedTuple

import numpy as np

from ..._checks.results import Break
from ..._explain.results import ColumnResult
from ..._report.text import listed, quoted
from ..._table.schema import Schema
from ..._table.table import Table
from .appraisal import Appraisal, usual_ranges
from .findings import blame, describe, period_breaks, trace
from .reference import ReferencePeriods
from .steps import MOST_COLUMNS, Step, Trace, size_break, worth_mapping
from .stretches import Stretches
from .unlinked import matched_to

_MOST_TRACES = 6
_FAR_MIX = 0.5  # beyond the reference's range, in widths of that range


class Standard(NamedTuple):
    """What a period is judged by."""

    reference: ReferencePeriods
    schema: Schema
    sample: Table  # the unlinked columns of some rows of the reference


class Batch(NamedTuple):
    """Where a period's rows are found, should they need checking."""

    stretches: Stretches
    has_other_columns: bool


class Changes(NamedTuple):
    breaks: list[Break]
    columns: list[ColumnResult]
    notes: list[str]
    traces: list[Trace]


def _unseen_mixes(reference: ReferencePeriods, ordinary: np.ndarray, summary: np.ndarray) -> dict[str, int]:
    """Return the given columns that lie far outside every ordinary period, with their farthest summary."""
    places = reference.scorer.of["given"]
    low, high = np.fmin.reduce(ordinary[:, places]), np.fmax.reduce(ordinary[:, places])
    outside = np.fmax(low - summary[places], summary[places] - high) - _FAR_MIX * (high - low)
    farthest_last = places[np.argsort(outside)][np.sort(outside) > 0]
    return {reference.summariser.keys[s].column: s for s in farthest_last.tolist()}


def _changed(
    standard: Standard, appraisal: Appraisal, blamed: dict[str, list[int]], summary: np.ndarray, n_rows: int
) -> Changes:
    """Describe the summaries that are beyond the limit."""
    (reference, schema, _), keys, sizes = standard, appraisal.keys, appraisal.sizes
    named = {source.coding.column.name: source.coding.column for source in (*schema.sources, *schema.others)}
    named |= {gap.name: gap for gap in reference.summariser.gaps}
    bands, ordinary = appraisal.bands(), appraisal.ordinary()
    values, ranges = bands.values[-1], np.array([bands.low[-1], bands.high[-1]])
    breaks, columns, notes, traced = [], [], [], []
    if any(not key.column and size > appraisal.limit for key, size in zip(keys, sizes, strict=True)):
        usual = " to ".join(dict.fromkeys(f"{n:,.0f}" for n in ranges[:, 0] if n >= 0)) or "none"
        breaks.append(size_break(n_rows, f"a {reference.every.noun} usually has {usual}"))
        traced.append(trace(None, keys[0], bands, 0))
    for name, s in _unseen_mixes(reference, ordinary, summary).items():
        words = describe(named[name], [keys[s]], summary[[s]], usual_ranges(ordinary[:, [s]]))
        columns.append(ColumnResult(name, appraisal.pvalue(math.inf), True, words))
        notes.append(
            f"No period of the reference has such a mix of {quoted(name)}, so the adjustment for it is a "
            "guess. What stands out in other columns may only follow from it."
        )
    for name, places in blamed.items():
        if places := [s for s in places if sizes[s] > appraisal.limit]:
            words = describe(named[name], [keys[s] for s in places], values[places], ranges[:, places])
            columns.append(ColumnResult(name, appraisal.pvalue(sizes[places[0]]), True, words))
            if len(traced) < _MOST_TRACES:
                traced.append(trace(named[name], keys[places[0]], bands, places[0]))
    if within := {keys[s].column for s in appraisal.since if ranges[0, s] <= values[s] <= ranges[1, s]}:
        what = " and ".join(
            filter(None, ["the number of rows" * ("" in within), listed(sorted(within - {""}))])
        )
        notes.append(f"The shift in {what} is too small to show in this period alone, but it has lasted.")
    return Changes(breaks, columns, notes, traced)


def step_of(
    standard: Standard,
    appraisal: Appraisal,
    number: int,
    period: int,
    summary: np.ndarray,
    batch: Batch | None,
    rows: np.ndarray,
) -> Step:
    """Judge the period that holds these `rows` of the batch."""
    reference, sizes, pvalue = standard.reference, appraisal.sizes, appraisal.pvalue
    beyond = bool((sizes > appraisal.limit).any())
    blamed = blame(appraisal.keys, sizes, appraisal.limit)
    breaks, columns, notes, traces = (
        _changed(standard, appraisal, blamed, summary, len(rows)) if beyond else Changes([], [], [], [])
    )
    if not len(rows) and not breaks:
        notes.append(f"It has no rows, as {appraisal.empty_share():.0%} of such periods before it had none.")
    standing_out, broken = appraisal.telling, False
    if batch and len(rows) and (beyond or standing_out or batch.has_other_columns):
        table = batch.stretches.take(rows)
        found, broken = period_breaks(
            matched_to(standard.sample, table), table, rows, standing_out, reference.summariser.given
        )
        breaks += found

    alarm, name = bool(beyond or breaks), reference.every.name
    return Step(
        number=number,
        when=name(period),
        n_rows=len(rows),
        alarm=alarm,
        pvalue=pvalue(math.inf if broken else sizes.max()),
        since=name(min(appraisal.since.values(), default=period)) if alarm else None,
        columns=tuple(columns[:MOST_COLUMNS]),
        breaks=tuple(breaks),
        notes=tuple(notes),
        _column_pvalues=worth_mapping({name: pvalue(sizes[places[0]]) for name, places in blamed.items()}),
        _traces=tuple(traces),
    )
