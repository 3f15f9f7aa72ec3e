"""The latest 1, 2, 4 and 8 batches against all the rows before them, under one set of permutations.

The views are fitted to the pooled rows and summed once. Each window is then one more way to label the units.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arguments import Resampling, ceil_div
from ..._engine.hardware import Hardware, hardware
from ..._explain.columns import changed_columns, describe_columns
from ..._explain.pairs import changed_pairs
from ..._explain.results import ColumnResult
from ..._inference.bins import Bins
from ..._inference.designs.base import Design
from ..._inference.designs.independent import independent
from ..._inference.pvalues import combine, log_mean_exp, step_down
from ..._inference.units import Units, shuffled_labels
from ..._notes import Note
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.verdict import Summed, summarise, weigh
from ..._report.text import quoted
from ..._table.dataset import from_table
from ..._table.items.embedder import Embedder
from ..._table.items.known import item_columns
from ..._table.table import Table
from ..._views.evidence import ByBlock
from .alike import matched, unmatched_rows
from .batches import side_by_side

WINDOWS = 1, 2, 4, 8
# The units that move: in the reference, in one batch at most, and in the latest at least.
_REFERENCE_UNITS, _MOST_BATCH_UNITS, _FEWEST_LATEST_UNITS = 256, 64, 8
# Pooled rows above which the kernels are not summed over all pairs, since each window sums them anew.
_LINEAR_ABOVE = 2000
# A first look takes few resamples, and ends the step unless its p-value is small enough to lead to an alarm.
_FIRST_RESAMPLES, _PROMISING, _PROMISING_LEVELS = 59, 0.1, 3
_RESAMPLES_PER_STEP = 10  # for each step of `false_alarm_every`; fewer make the threshold noisy
_RESAMPLES = 199, 19_999  # at least, at most
_NAMING_LEVEL = 0.05  # once there is an alarm, a rare one, its columns are named at the customary level
_MOST_UNMATCHED = 0.5  # of the latest batch; a test of fewer of its rows would not speak for it


class Tested(NamedTuple):
    """`since` is the first batch of the strongest window. `columns` are described only if it rejects."""

    pvalue: float
    since: int
    shades: dict[str, float]
    unmatched: int  # rows of the latest batch whose given columns are like none in the reference
    columns: tuple[ColumnResult, ...] = ()
    doubts: tuple[Note, ...] = ()


class _Weighed(NamedTuple):
    pvalue: float
    strongest: int  # the first sample of that window
    columns: ByBlock


def resampling_for(level: float) -> Resampling:
    return Resampling(level, int(np.clip(math.ceil(_RESAMPLES_PER_STEP / level) - 1, *_RESAMPLES)), seed=0)


def _bins(sizes: Sequence[int], rng: np.random.Generator) -> Bins:
    """Small enough that the latest batch has several, however large the others are."""
    size = min(ceil_div(sum(sizes), _REFERENCE_UNITS), max(sizes[-1] // _FEWEST_LATEST_UNITS, 1))
    most = np.array([_REFERENCE_UNITS, *[_MOST_BATCH_UNITS] * (len(sizes) - 1)])
    return replace(Bins.draw(sizes, None, rng), size=size, counts=np.minimum(np.array(sizes) // size, most))


def _weigh_windows(
    summed: Summed,
    units: Units,
    firsts: list[int],
    n_resamples: int,
    machine: Hardware,
    rng: np.random.Generator,
) -> _Weighed:
    """Each window holds the samples from one of `firsts` on."""
    labels = shuffled_labels(units.labels[:, 0], units.free, units.strata, n_resamples, rng)
    verdicts = [
        weigh(summed, replace(units, labels=(labels >= first).astype(np.uint8)), machine) for first in firsts
    ]
    statistics = np.array([verdict.statistics for verdict in verdicts])
    strongest = int(statistics[:, 0].argmax())
    by_column = log_mean_exp(np.array([verdict.columns.evidence for verdict in verdicts]))
    return _Weighed(
        combine(statistics)[1], firsts[strongest], ByBlock(by_column, verdicts[strongest].columns.observed)
    )


def _firsts(units: Units, n_samples: int, level: float) -> list[int]:
    """The first sample of each window. The list is empty unless some window can reach the `level`."""
    sample = units.labels[:, 0]
    firsts = sorted({max(n_samples - length, 1) for length in WINDOWS})
    firsts = [f for f in firsts if min(units.sizes[sample >= f].sum(), units.sizes[sample < f].sum()) >= 2]
    moving = np.bincount(units.strata, units.free).astype(int)

    def arrangements(first: int) -> int:
        inside = np.bincount(units.strata, units.free & (sample >= first)).astype(int)
        return math.prod(map(math.comb, moving.tolist(), inside.tolist()))

    # A window and the rest may be of one size, and then each arrangement has a twin.
    return firsts if any(arrangements(first) >= 2 / level for first in firsts) else []


def compare_windows(
    reference: Sequence[Table],
    batches: Mapping[int, Table],
    given: Sequence[str],
    level: float,
    rng: np.random.Generator,
    embedder: Embedder | None = None,
) -> Tested | None:
    """`batches` are by number, oldest first. None if too few rows can be compared to reach the `level`."""
    table = side_by_side([reference, *([batch] for batch in batches.values())])
    samples, design = from_table(table, rng, embedder), Design(_bins(table.sizes, rng).units(0, rng), "bin")
    covariates, unmatched = Covariates(samples, list(given), rng) if given else None, 0
    if covariates:
        unmatched = unmatched_rows(covariates)
        if unmatched > _MOST_UNMATCHED * table.sizes[-1]:
            return None
        design = covariates.design(design, 0, rng)
    units = design.units
    firsts = _firsts(units, len(table.sizes), level)
    if not firsts:
        return None
    with hardware(1) as machine:
        summed = summarise(samples, units, bool(given) or len(table.values) > _LINEAR_ABOVE, machine, rng)
        summed = covariates.adjusted(summed, design) if covariates else summed
        weighed = _weigh_windows(summed, units, firsts, _FIRST_RESAMPLES, machine, rng)
        if weighed.pvalue <= max(_PROMISING, _PROMISING_LEVELS * level):
            weighed = _weigh_windows(summed, units, firsts, resampling_for(level).n_resamples, machine, rng)
        evidence = weighed.columns.evidence
        adjusted = np.maximum((1 + step_down(evidence)) / evidence.shape[1], weighed.pvalue)
        shades = {column.name: float(pvalue) for column, pvalue in zip(table.columns, adjusted, strict=True)}
        tested = Tested(weighed.pvalue, list(batches)[weighed.strongest - 1], shades, unmatched)
        if weighed.pvalue > level:
            return tested
        window = side_by_side([reference, list(batches.values())[weighed.strongest - 1 :]])
        window = window.take(*matched(window, given, rng)) if given else window
        columns = _changed(window, summed, weighed, max(level, _NAMING_LEVEL), machine, rng)
        columns = tuple(column for column in columns if column.name not in given)
        return tested._replace(columns=columns, doubts=covariates.doubts() if covariates else ())


def _changed(
    window: Table,
    summed: Summed,
    weighed: _Weighed,
    level: float,
    machine: Hardware,
    rng: np.random.Generator,
) -> tuple[ColumnResult, ...]:
    """The columns that changed by themselves or, if none did, those whose dependence on another did."""
    items = item_columns(summed.encoding.columns)
    window = replace(window, columns=tuple(items.get(c, own) for c, own in enumerate(window.columns)))
    described = describe_columns(window, weighed.columns, machine.threads)
    columns = tuple(
        column for column in changed_columns(described, 1.0, weighed.pvalue, level) if column.reject
    )
    if columns:
        return columns
    samples, design = from_table(window, rng), independent(window.sizes, 1, rng)
    pairs = changed_pairs(
        samples,
        design,
        summed.encoding,
        summed.views.pairs.candidates,
        1.0,
        weighed.pvalue,
        level,
        machine.threads,
    )
    found: dict[str, ColumnResult] = {}
    for pair in pairs:
        for name, other in (pair.names, pair.names[::-1]) if pair.reject else ():
            found.setdefault(
                name, ColumnResult(name, pair.pvalue, True, f"with {quoted(other)}: {pair.summary}")
            )
    return tuple(found.values())
