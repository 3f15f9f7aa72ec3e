"""The latest 1, 2, 4 and 8 batches against all the rows before them, under one set of permutations.

The views are fitted to the pooled rows and summed once. Each window is then one more way to label the units.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._arguments import Resampling, ceil_div
from ..._engine.hardware import hardware
from ..._errors import TooFewRowsError
from ..._explain.columns import Naming, changed_columns, describer_of
from ..._explain.pairs import changed_pairs
from ..._explain.results import ColumnResult
from ..._inference.bins import Bins
from ..._inference.designs.base import Design
from ..._inference.pvalues import combine, log_mean_exp, step_down_pvalues
from ..._inference.units import Units, shuffled_labels
from ..._pipeline.contrast import Contrast, Verdict, weigh_two
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.judge import Tested, run_test
from ..._pipeline.run import Run
from ..._pipeline.sums import Sums
from ..._report.text import quoted
from ..._table.dataset import Dataset
from ..._table.items.known import item_columns
from ..._table.roles import Roles
from ..._table.table import Table
from ..._views.evidence import ByBlock
from .stacking import side_by_side

WINDOWS = 1, 2, 4, 8
# The units that move: in the reference, in one batch at most, and in the latest at least.
_REFERENCE_UNITS, _MOST_BATCH_UNITS, _FEWEST_LATEST_UNITS = 256, 64, 8
# A first look takes few resamples, and ends the step unless its p-value is small enough to lead to an alarm.
_FIRST_RESAMPLES, _PROMISING, _PROMISING_LEVELS = 59, 0.1, 3
_RESAMPLES_PER_STEP = 10  # for each step of `false_alarm_every`; fewer make the threshold noisy
_RESAMPLES = 199, 19_999  # at least, at most
_NAMING_LEVEL = 0.05  # once there is an alarm, a rare one, its columns are named at the customary level
_MOST_UNMATCHED = 0.5  # of the latest batch; a test of fewer of its rows would not speak for it


class WindowTest(NamedTuple):
    """`since` is the first batch of the strongest window. `columns` are described only if it rejects."""

    pvalue: float
    since: int
    column_pvalues: dict[str, float]
    unmatched: int  # rows of the latest batch whose given columns are like none in the reference
    columns: tuple[ColumnResult, ...] = ()


@dataclass(frozen=True)
class WindowsVerdict(Verdict):
    strongest: int  # the first sample of the strongest window


def resampling_for(level: float) -> Resampling:
    return Resampling(level, int(np.clip(math.ceil(_RESAMPLES_PER_STEP / level) - 1, *_RESAMPLES)), seed=0)


@dataclass(frozen=True)
class Windows(Contrast[WindowsVerdict]):
    """The first sample is the reference, and each other is a batch. The run's alpha is the alarm level."""

    n_samples: int
    linear_above = 2000  # fewer than for two samples, since each window sums over all pairs anew

    def design(self, dataset: Dataset, covariates: Covariates | None, run: Run) -> Design:
        """Make the bins small enough that the latest batch has several, however large the others are."""
        sizes = dataset.sizes
        size = min(ceil_div(sum(sizes), _REFERENCE_UNITS), max(sizes[-1] // _FEWEST_LATEST_UNITS, 1))
        most = np.array([_REFERENCE_UNITS, *[_MOST_BATCH_UNITS] * (len(sizes) - 1)])
        bins = Bins.draw(sizes, None, run.permuting)
        bins = replace(bins, size=size, counts=np.minimum(np.array(sizes) // size, most))
        return Design(bins.units(0, run.permuting), "bin")

    def require_enough(self, design: Design, covariates: Covariates | None, run: Run) -> None:
        unmatched = covariates and _unmatched_rows(covariates) > _MOST_UNMATCHED * covariates.sizes[-1]
        if unmatched or not _firsts(design.units, self.n_samples, run.resampling.alpha):
            raise TooFewRowsError("Too few rows can be compared to reach the level.")

    def weigh(self, sums: Sums, units: Units, run: Run) -> WindowsVerdict:
        level = run.resampling.alpha
        verdict = self._weigh(sums, units, _FIRST_RESAMPLES, run)
        if verdict.pvalue <= max(_PROMISING, _PROMISING_LEVELS * level):
            return self._weigh(sums, units, resampling_for(level).n_resamples, run)
        return verdict

    def _weigh(self, sums: Sums, units: Units, n_resamples: int, run: Run) -> WindowsVerdict:
        firsts = _firsts(units, self.n_samples, run.resampling.alpha)
        labels = shuffled_labels(units.labels[:, 0], units.free, units.strata, n_resamples, run.permuting)
        windows = [replace(units, labels=(labels >= first).astype(np.uint8)) for first in firsts]
        verdicts = [weigh_two(sums, window, run.machine) for window in windows]
        by_window = np.array([verdict.statistics for verdict in verdicts])
        strongest = int(by_window[:, 0].argmax())
        evidence = log_mean_exp(np.array([verdict.columns.evidence for verdict in verdicts]))
        columns = ByBlock(evidence, verdicts[strongest].columns.observed)
        return WindowsVerdict(sums.encoding, sums.views, columns, {}, *combine(by_window), firsts[strongest])


def _unmatched_rows(covariates: Covariates) -> int:
    """Count the rows of the latest batch that lie in strata which the reference lacks."""
    strata = covariates.split(covariates.strata.codes)
    return int(np.count_nonzero(~np.isin(strata[-1], strata[0])))


def _firsts(units: Units, n_samples: int, level: float) -> list[int]:
    """Return the first sample of each window. The list is empty unless some window can reach the `level`."""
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
    roles: Roles,
    level: float,
    rng: np.random.Generator,
) -> WindowTest | None:
    """Test the `batches`, which are by number, oldest first. None if too few rows can reach the `level`."""
    table, _ = side_by_side([reference, *([batch] for batch in batches.values())])
    with hardware(1) as machine:
        # The design draws no permutations, since the contrast decides how many it needs.
        run = Run.of(Resampling(level, n_resamples=0, seed=0), machine, rng)
        try:
            tested = run_test(Dataset.of(table, roles, rng), Windows(len(table.sizes)), run)
        except TooFewRowsError:
            return None
        verdict, covariates, evidence = tested.verdict, tested.covariates, tested.verdict.columns.evidence
        adjusted = step_down_pvalues(evidence, verdict.pvalue)
        pvalues = {column.name: float(pvalue) for column, pvalue in zip(table.columns, adjusted, strict=True)}
        unmatched = _unmatched_rows(covariates) if covariates else 0
        result = WindowTest(verdict.pvalue, list(batches)[verdict.strongest - 1], pvalues, unmatched)
        if verdict.pvalue > level:
            return result
        window, _ = side_by_side([reference, list(batches.values())[verdict.strongest - 1 :]])
        columns = tuple(column for column in _changed(window, tested, run) if column.name not in roles.given)
        return result._replace(columns=columns)


def _changed(window: Table, tested: Tested[WindowsVerdict], run: Run) -> tuple[ColumnResult, ...]:
    """Return the columns that changed by themselves or, if none did, those whose dependence changed."""
    verdict, threads, items = tested.verdict, run.machine.threads, item_columns(tested.dataset.columns)
    window = replace(window, columns=tuple(items.get(c, column) for c, column in enumerate(window.columns)))
    dataset = Dataset.of(window, tested.dataset.roles, run.explaining)
    if tested.covariates:
        dataset = tested.covariates.matched(dataset, run.explaining) or dataset
    naming = Naming(verdict.pvalue, max(run.resampling.alpha, _NAMING_LEVEL))
    describer = describer_of(dataset, verdict.columns)
    if columns := [c for c in changed_columns(describer, verdict.columns, naming, threads) if c.reject]:
        return tuple(columns)
    candidates = verdict.views.pairs.candidates
    pairs = changed_pairs(
        dataset, tested.design, verdict.encoding, candidates, 1.0, verdict.pvalue, naming.alpha, threads
    )
    found: dict[str, ColumnResult] = {}
    for pair in pairs:
        for name, other in (pair.names, pair.names[::-1]) if pair.reject else ():
            found.setdefault(
                name, ColumnResult(name, pair.pvalue, True, f"with {quoted(other)}: {pair.summary}")
            )
    return tuple(found.values())
