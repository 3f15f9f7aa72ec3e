"""The periods that a new one is ranked among: which to use, what to warn of, and how to move them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..._report.text import listed, quoted
from ..._table.items.embedder import Embedder
from ..._table.stream import spaced_rows
from ..._table.table import Table
from .batches import Feed
from .breaks import breaks_since
from .calendar import Every, held_periods
from .coarse import FILL_VALUES
from .contents import FEWEST_ROWS
from .dated import DatedColumns
from .drift import Binning, Drift
from .scores import LOCATIONS, Scorer, nan_median
from .settings import RAREST_ALARM
from .stretches import Stretches, rows_of
from .summaries import CORRELATIONS, Cut, Key, Summariser
from .timing import Clock, Placed

FEWEST_PERIODS = 4
MOST_SUMMARIES = 2**22  # in all periods together
_MOST_EMPTY = 0.9
_SLACK = 0.1  # of a period: one whose rows end this much earlier than nearly all others' is unfinished
# A period is a fault in the reference if its score is above this, and several times that of all but a tenth.
_GROSS, _GROSS_RATIO = 10, 2.5
_MOST_GROSS = 0.05
_OF_ONE_ROW = "least", "greatest", "mean", "sd"  # the summaries that one row of a long tail can make gross
_PATTERN = 0.5  # the share of a summary's variance that makes a cycle or a trend worth a note
_MOVED = 2  # the score from which a summary is part of an accepted change
UNMOVED = "empty", "given", "unseen", "new words"  # the aspects that have no centre to move
_MEDIAN_VARIANCE = math.pi / 2  # as a multiple of the mean's
_LIKE = 0.1  # the share of periods that count as having like covariates


@dataclass(frozen=True)
class ReferencePeriods:
    """`summaries` is [period, key]. A period whose rows stop before `usual_end` is unfinished."""

    summariser: Summariser
    summaries: np.ndarray
    periods: np.ndarray
    every: Every
    cycles: tuple[str, ...]
    usual_end: float

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.summariser.keys)

    @cached_property
    def dated(self) -> DatedColumns:
        return DatedColumns(self.scorer)

    def phases(self, periods: np.ndarray) -> np.ndarray:
        return np.hstack([np.empty((len(periods), 0)), *(self.every.phase(c, periods) for c in self.cycles)])

    def scores(self, summary: np.ndarray, period: int) -> np.ndarray:
        """Return the scores [period, key] of the reference's periods, followed by those of a new one."""
        return self.scorer(np.vstack([self.summaries, summary]), self.phases(np.r_[self.periods, period]))

    def alike(self, summary: np.ndarray, period: int) -> np.ndarray:
        """Return the summaries of the periods whose covariates are nearest to this one's."""
        phases = self.phases(np.r_[self.periods, period])
        covariates = self.scorer.covariates(np.vstack([self.summaries, summary]), phases)
        distances = np.square(covariates[:-1] - covariates[-1]).sum(axis=1).round(9)
        return self.summaries[distances <= np.quantile(distances, _LIKE, method="higher")]

    def moved(self, recent: Mapping[int, np.ndarray], columns: set[str]) -> Self:
        """Centre the summaries of these columns where `recent` has them, and keep their variation."""
        scores = np.median([self.scores(summary, period)[-1] for period, summary in recent.items()], axis=0)
        old = nan_median(np.array([nan_median(self.alike(s, period)) for period, s in recent.items()]))
        return self.shifted(recent, columns, old, scores)

    def shifted(
        self, recent: Mapping[int, np.ndarray], columns: set[str], old: np.ndarray, scores: np.ndarray
    ) -> Self:
        """Move these columns by how far `recent` lies from `old`, in the summaries whose `scores` show it."""
        scorer, summaries = self.scorer, self.summaries.copy()
        new = nan_median(np.array(list(recent.values())))
        moves = (np.abs(scores) >= _MOVED) & ~np.isnan(new + old)
        ratios = np.divide(new, old, out=np.ones(len(new)), where=moves & (old > 0))
        for s, key in enumerate(scorer.keys):
            values = summaries[:, s]
            if key.aspect in UNMOVED or not {key.column, key.other or key.column} & columns:
                continue
            if key.aspect in ("word", "axis") and not np.isnan(new[s] + old[s]):
                values[:] = _recentred(key, values, old[s], new[s], len(recent))
            elif key.aspect in LOCATIONS:
                stretch = ratios[scorer.place[Key("sd", key.column)]]
                if (moves[s] or stretch != 1) and not np.isnan(new[s]):
                    values[:] = new[s] + (values - old[s]) * stretch
            elif moves[s] and key.aspect in ("rows", "sd") and old[s] > 0:
                values *= ratios[s]
            elif moves[s] and key.aspect in ("sd", *CORRELATIONS):
                values += new[s] - old[s]
            elif moves[s]:
                shift = math.asin(new[s] ** 0.5) - math.asin(old[s] ** 0.5)
                values[:] = np.sin((np.arcsin(values**0.5) + shift).clip(0, np.pi / 2)) ** 2
        return replace(self, summaries=summaries)

    def without(self, columns: set[str]) -> Self:
        keys, gaps = self.summariser.keys, self.summariser.gaps
        columns = columns | {gap.name for gap in gaps if {gap.start, gap.end} & columns}
        gaps = tuple(gap for gap in gaps if gap.name not in columns)
        reference = self.keeping([key for key in keys if not {key.column, key.other} & columns])
        seen = {name: forms for name, forms in self.summariser.seen.items() if name not in columns}
        return replace(reference, summariser=replace(reference.summariser, gaps=gaps, seen=seen))

    def keeping(self, keys: Sequence[Key]) -> Self:
        summaries = self.summaries[:, [self.scorer.place[key] for key in keys]]
        return replace(self, summariser=replace(self.summariser, keys=tuple(keys)), summaries=summaries)


def _recentred(key: Key, values: np.ndarray, old: float, new: float, n_periods: int) -> np.ndarray:
    """Move a word's or an axis's summaries to a `new` centre, and widen them for the noise in that centre."""
    widening = math.sqrt(1 + _MEDIAN_VARIANCE / n_periods)
    if key.aspect == "axis":
        if np.count_nonzero(np.isclose(values, old, rtol=0, atol=1e-4)) > len(values) / 2:
            # The reference never varied this way, so only the move itself gives a scale.
            return new + (new - old) * np.linspace(-1, 1, len(values))
        return new + (values - old) * widening
    angles = math.asin(new**0.5) + (np.arcsin(values**0.5) - math.asin(old**0.5)) * widening
    return np.sin(angles.clip(-np.pi / 2, np.pi / 2)) ** 2


def whole_periods(placed: Placed, clock: Clock) -> tuple[int, int, float, list[Note]]:
    """Return the first and last periods that the reference covers fully, and where rows usually end."""
    every, periods = clock.every, placed.period[~placed.strays]
    held = held_periods(periods)[0]
    first, last = int(held[0]), int(held[-1])
    if len(held) < (1 - _MOST_EMPTY) * (last - first + 1):
        raise InputError(
            f"Only {len(held):,} of the reference's {last - first + 1:,} periods have rows, from "
            f"{every.name(first)} to {every.name(last)}. Choose a longer period than {every}."
        )
    starts, ends = np.ones(last - first + 1), np.zeros(last - first + 1)
    place, progress = periods - first, placed.progress[~placed.strays]
    np.minimum.at(starts, place, progress)
    np.maximum.at(ends, place, progress)
    starts, ends = starts[held - first], ends[held - first]
    usual_end = float(np.quantile(ends[:-1], _SLACK)) - _SLACK if len(held) > 1 else 0.0
    late = len(held) > 1 and starts[0] > np.quantile(starts[1:], 1 - _SLACK) + _SLACK
    partial = [period for period, is_cut in ((first, late), (last, ends[-1] < usual_end)) if is_cut]
    first, last = first + (first in partial), last - (last in partial)
    if last - first + 1 < FEWEST_PERIODS:
        raise InputError(
            f"The reference covers {max(last - first + 1, 0)} whole periods, and at least "
            f"{FEWEST_PERIODS} are needed. Give a longer reference or a shorter period than {every}, or "
            "leave out the time column to compare rows."
        )
    names = " and ".join(map(every.name, partial))
    notes = [Note(f"The reference covers only part of {names}, which it leaves out.")] if partial else []
    return max(first, last - RAREST_ALARM + 1), last, usual_end, notes


def measured(
    summariser: Summariser, binning: Binning, table: Table, rows: np.ndarray, cut: Cut
) -> tuple[np.ndarray, np.ndarray]:
    """Return each period's summaries, and its counts by bin."""
    table = rows_of(table, rows)
    return summariser(table, cut), binning(table, cut)


def learn(
    feed: Feed,
    placed: Placed,
    clock: Clock,
    given: list[str],
    cycles: tuple[str, ...],
    embedder: Embedder | None,
) -> tuple[ReferencePeriods, Drift, list[Note]]:
    first, last, usual_end, notes = whole_periods(placed, clock)
    rows, cut = placed.take(spaced_rows(feed.source)).cut(first, last, clock.every)
    sample = rows_of(feed.table, rows)
    summariser = Summariser.fit(sample, cut, clock.name, given, embedder)
    wanted = range(first, last + 1)
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for counts in feed.with_forms_only().map(summariser.count_forms, np.flatnonzero(placed.within(wanted))):
        for name, more in counts.items():
            forms[name].update(more)
    seen = {
        name: sorted(form for form, n in counts.items() if n >= FEWEST_ROWS) for name, counts in forms.items()
    }
    binning = Binning.fit(sample, given, seen)
    # A period of the reference is measured against the others, as a new one is against them all.
    measure = partial(measured, replace(summariser, totals=forms), binning)
    parts = Stretches(feed, placed, wanted, clock.every).map(measure)
    summaries, binned = map(np.concatenate, zip(*parts, strict=True))
    summariser = replace(summariser, seen=seen)
    kept = slice(-max(MOST_SUMMARIES // len(summariser.keys), FEWEST_PERIODS), None)
    summaries, periods = summaries[kept], np.arange(first, last + 1)[kept]
    if periods[0] > placed.period.min() + 1:
        notes.append(Note(f"The reference is cut to its last {len(periods):,} periods, to bound the state."))
    if placed.strays.any():
        count = f"{placed.strays.sum():,} of the reference's rows"
        notes.append(
            Note(f"{count} have no usable {quoted(clock.name)}. Each joins the period of the row above.")
        )
    drift = Drift.start(binning, binned[kept], clock.every, last)
    return ReferencePeriods(summariser, summaries, periods, clock.every, cycles, usual_end), drift, notes


def _broken_columns(feed: Feed, placed: Placed, periods: np.ndarray, given: list[str]) -> list[set[str]]:
    """Return the columns in which each of these periods has a break, beside a sample of all the others."""
    others = np.flatnonzero(~np.isin(placed.period, periods))
    sample = feed.take(others[feed.drawn(len(others), np.random.default_rng(0), reference=True)])
    tables = (feed.take(np.flatnonzero(placed.period == period)) for period in periods)
    breaks = (breaks_since([sample], table, given, alpha=1).by_sample[1] for table in tables)
    return [{found.column for found in each if found.sample == "y"} for each in breaks]


def without_faults(
    reference: ReferencePeriods, feed: Feed, placed: Placed
) -> tuple[ReferencePeriods, list[Note]]:
    """Drop broken periods. Left in, one would outrank, and so hide, every milder fault to come.

    The highest of some ordinary periods must stay, or later ones would pass its rank more often than stated.
    So a gross summary counts only if many rows make it so, if it is a fill value such as -999, or if the
    checks find a break in its column.
    """
    sizes = np.abs(reference.scorer(reference.summaries, reference.phases(reference.periods)))
    worst = sizes.max(axis=1)
    limit = max(_GROSS, _GROSS_RATIO * np.quantile(worst, 0.9, method="lower"))
    gross = np.flatnonzero(worst > limit)
    if not len(gross) or len(worst) < 1 / _MOST_GROSS:
        return reference, []
    of_one_row = reference.scorer.places(*_OF_ONE_ROW)
    is_doubtful = np.zeros(sizes.shape, bool)
    is_doubtful[:, of_one_row] = ~np.isin(reference.summaries[:, of_one_row], FILL_VALUES)
    doubtful = gross[(sizes * ~is_doubtful)[gross].max(axis=1) <= limit]
    if len(doubtful):
        broken = _broken_columns(feed, placed, reference.periods[doubtful], reference.summariser.given)
        names = [reference.summariser.keys[s].column for s in of_one_row]
        for period, columns in zip(doubtful, broken, strict=True):
            sizes[period, of_one_row] *= [name in columns for name in names]
    faults = np.argsort(-sizes.max(axis=1), kind="stable")[: math.ceil(_MOST_GROSS * len(worst))]
    faults = np.sort(faults[sizes[faults].max(axis=1) > limit])
    if not len(faults):
        return reference, []
    keys = (reference.summariser.keys[s] for s in sizes[faults].argmax(axis=1))
    found = [
        f"{reference.every.name(period)} ({quoted(key.column) if key.column else 'its number of rows'})"
        for period, key in zip(reference.periods[faults], keys, strict=True)
    ]
    note = (
        f"Set aside {len(found):,} of the reference's {len(worst):,} periods as far unlike the rest: "
        f"{listed(found, 5, quote=False)}. They do not widen what counts as ordinary."
    )
    summaries, periods = np.delete(reference.summaries, faults, axis=0), np.delete(reference.periods, faults)
    return replace(reference, summaries=summaries, periods=periods), [Note(note)]


def _explained(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the share of each summary's variance that `design` accounts for, beyond chance."""
    values = values - values.mean(axis=0)
    design = design - design.mean(axis=0)
    fit, _, rank, _ = np.linalg.lstsq(design, values)
    total = np.square(values).sum(axis=0) / (len(values) - 1)
    left = np.square(values - design @ fit).sum(axis=0) / max(len(values) - 1 - rank, 1)
    return np.divide(total - left, total, out=np.zeros(len(total)), where=total > 0)


def patterns(reference: ReferencePeriods, given: list[str]) -> list[Note]:
    """Return notes on cycles that cost power, and on trends that will end in alarms."""
    keys, periods = reference.summariser.keys, reference.periods
    if len(periods) < 1 / _MOST_GROSS:
        return []
    places = reference.scorer.places("rows", "empty", "mean")
    scores = reference.scorer(reference.summaries, reference.phases(periods))[:, places]

    def following(design: np.ndarray) -> str:
        found = [keys[s].column for s in places[_explained(scores, design) > _PATTERN]]
        columns = [listed([name for name in found if name], 4)] if any(found) else []
        return " and ".join(["the number of rows", *columns] if "" in found else columns)

    notes = []
    for cycle in ("weekday", "hour"):
        if cycle in reference.every.cycles() and cycle not in (*reference.cycles, *given):
            phases = reference.every.phase(cycle, periods)
            if len(periods) >= 3 * phases.shape[1] and (what := following(phases)):
                remedy = f'To compare like with like, give given="{cycle}" (--given {cycle}).'
                notes.append(
                    Note(f"There is a pattern by {cycle} in {what}, which can hide a fault. {remedy}")
                )
    if what := following(periods[:, None] * 1.0):
        notes.append(
            Note(f"There is a trend through the reference in {what}. If it goes on, alarms will follow.")
        )
    return notes
