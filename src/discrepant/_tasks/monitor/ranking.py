"""One period's summaries, ranked among those of the reference's periods."""

import math
from typing import NamedTuple

import numpy as np

from ..._checks.kinds import CHECKS
from ..._explain.results import ColumnResult
from ..._report.text import quoted
from ..._table.schema import Schema
from ..._table.table import Table
from .batches import Feed
from .findings import blame, describe, has_other_columns, period_breaks, usual_range
from .reference import ReferencePeriods
from .steps import MOST_COLUMNS, Step, size_break, worth_mapping
from .summaries import Key
from .unlinked import matched_to

_ROUND_OFF = 1e-9
_FAR_MIX = 0.5  # beyond the reference's range, in widths of that range


class Standard(NamedTuple):
    """What a period is judged by."""

    reference: ReferencePeriods
    schema: Schema
    sample: Table  # the unlinked columns of some rows of the reference
    reach: float  # one false alarm in so many periods


def _unseen_mixes(reference: ReferencePeriods, summary: np.ndarray) -> dict[str, int]:
    """Return the given columns that lie far outside every reference period, with their farthest summary."""
    places = reference.scorer.of["given"]
    known = reference.summaries[:, places]
    low, high = np.fmin.reduce(known), np.fmax.reduce(known)
    outside = np.fmax(low - summary[places], summary[places] - high) - _FAR_MIX * (high - low)
    farthest_last = places[np.argsort(outside)][np.sort(outside) > 0]
    return {reference.summariser.keys[s].column: s for s in farthest_last.tolist()}


def _first_times(reference: ReferencePeriods, summary: np.ndarray) -> list[Key]:
    """Return the summaries that can show a break, never varied in the reference, and now differ from it.

    The first blanks in a column may be too few to outrank every other period, and yet be plainly a break.
    """
    places = reference.scorer.places(*{aspect for check in CHECKS for aspect in check.summaries})
    low, high = (extreme.reduce(reference.summaries[:, places]) for extreme in (np.fmin, np.fmax))
    return [reference.summariser.keys[s] for s in places[(low == high) & (np.abs(summary[places] - low) > 0)]]


def rank_period(
    standard: Standard, number: int, period: int, summary: np.ndarray, batch: Feed | None, rows: np.ndarray
) -> Step:
    """Judge the period that holds these `rows` of the batch, as if no other had come before it."""
    reference, schema, sample, reach = standard
    keys = reference.summariser.keys
    sizes = np.abs(reference.scores(summary, period))
    sizes[:, reference.scorer.of["given"]] = 0
    others, scores = np.sort(sizes[:-1].max(axis=1)) * (1 + _ROUND_OFF), sizes[-1]

    def pvalue(size: float) -> float:
        return float(1 + len(others) - others.searchsorted(size)) / (1 + len(others))

    limit = others[-int((len(others) + 1) / reach + _ROUND_OFF)]
    beyond = [key for key, size in zip(keys, scores, strict=True) if size > limit]
    blamed = blame(keys, scores, limit)
    breaks, columns, notes = [], [], []
    alike = reference.alike(summary, period) if beyond or not len(rows) else reference.summaries
    if any(not key.column for key in beyond):
        usual = " to ".join(dict.fromkeys(f"{n:,.0f}" for n in usual_range(alike[:, 0]))) or "none"
        breaks.append(size_break(len(rows), f"a {reference.every.noun} usually has {usual}"))
    elif not len(rows):
        share = alike[:, reference.scorer.of["empty"]].mean()
        notes.append(f"It has no rows, as {share:.0%} of such periods in the reference had none.")
    standing_out, broken = [*beyond, *_first_times(reference, summary)], False
    if batch and len(rows) and (standing_out or has_other_columns(batch.table)):
        table = batch.take(rows)
        found, broken = period_breaks(
            matched_to(sample, table), table, rows, standing_out, reference.summariser.given
        )
        breaks += found
    named = {source.coding.column.name: source.coding.column for source in (*schema.sources, *schema.others)}
    named |= {gap.name: gap for gap in reference.summariser.gaps}
    for name, s in _unseen_mixes(reference, summary).items() if beyond else ():
        words = describe(named[name], [keys[s]], summary[[s]], reference.summaries[:, [s]])
        columns.append(ColumnResult(name, pvalue(math.inf), True, words))
        notes.append(
            f"No period of the reference has such a mix of {quoted(name)}, so the adjustment for it is a "
            "guess. What stands out in other columns may only follow from it."
        )
    for name, places in blamed.items():
        if places := [s for s in places if scores[s] > limit]:
            words = describe(named[name], [keys[s] for s in places], summary[places], alike[:, places])
            columns.append(ColumnResult(name, pvalue(scores[places[0]]), True, words))

    alarm, when = bool(beyond or breaks), reference.every.name(period)
    return Step(
        number=number,
        when=when,
        n_rows=len(rows),
        alarm=alarm,
        pvalue=pvalue(math.inf if broken else scores.max()),
        since=when if alarm else None,
        columns=tuple(columns[:MOST_COLUMNS]),
        breaks=tuple(breaks),
        notes=tuple(notes),
        _column_pvalues=worth_mapping({name: pvalue(scores[places[0]]) for name, places in blamed.items()}),
    )
