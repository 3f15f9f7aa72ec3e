"""A reference that follows the table, and that can take back what a corrected period taught it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._checks.kinds import CHECKS
from .appraisal import RECENT, Appraisal
from .effects import phases_of
from .follower import BROKEN, EXTREME, RESTART, Follower, Judged, Past
from .lasting import Change
from .reference import FEWEST_PERIODS, UNMOVED, ReferencePeriods
from .scores import LOCATIONS, nan_median
from .summaries import Key

# A share that was always zero may bear out a break. A location may not, since it moves on with the seasons.
_SHARES_OF_BREAKS = sorted({aspect for check in CHECKS for aspect in check.summaries} - {*LOCATIONS})


def _past_of(reference: ReferencePeriods, set_aside: Collection[int] = ()) -> Past:
    past = Past.of(reference.periods, reference.summaries)
    past.marks[np.isin(reference.periods, list(set_aside))] = EXTREME
    return past


def _telling(reference: ReferencePeriods, judged: Judged, reach: float) -> list[Key]:
    """Return the alarming summaries, less those that are far from the first reference mainly by drift.

    The checks for breaks know only that reference, and would take a year's growth for a change of unit.
    """
    keys = reference.scorer.keys
    places = np.flatnonzero(judged.pvalues[: len(keys)] <= 1 / reach)
    if len(places):
        value, low, high = (each[-1, places] for each in judged.bands()[1:])
        expected, first = (low + high) / 2, nan_median(reference.summaries[:, places])
        has_drifted = np.abs(value - expected) < np.abs(expected - first)
        places = places[~(has_drifted & np.isin(places, reference.scorer.places(*LOCATIONS)))]
    return [keys[s] for s in places.tolist()]


@dataclass(frozen=True)
class Following:
    """The `latest` follower is always what the `settled` one becomes by learning the `recent` periods.

    Attributes:
        midway: The follower on that way which is to be the next settled one.
        broken: The columns in which each recent period had breaks.
    """

    settled: Follower
    midway: Follower
    latest: Follower
    recent: Mapping[int, np.ndarray] = field(default_factory=dict)
    broken: Mapping[int, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def start(cls, reference: ReferencePeriods, set_aside: Collection[int]) -> Self:
        return cls.at(Follower.of(reference, _past_of(reference, set_aside)))

    @classmethod
    def at(cls, follower: Follower) -> Self:
        return cls(follower, follower, follower)

    def _then(self, period: int, summary: np.ndarray, judged: Judged, broken: Collection[str]) -> Self:
        latest, settled, midway = judged.learned(broken), self.settled, self.midway
        if period % RECENT == 0:
            settled, midway = midway, latest
        kept = [each for each in self.recent if each > settled.past.periods[-1]]
        recent = {each: self.recent[each] for each in kept} | {period: summary.copy()}
        breaks = {each: self.broken[each] for each in kept} | {period: tuple(sorted(broken))}
        return type(self)(settled, midway, latest, recent, breaks)

    def dated(self, reference: ReferencePeriods) -> set[str]:
        past, places = self.latest.past, reference.scorer.places("least", "share")
        moves = reference.dated.moves(reference.every, past.periods, past.summaries, past.faulty)
        return {reference.scorer.keys[s].column for s in places[moves[:, places].any(axis=0)].tolist()}

    def taught(
        self,
        reference: ReferencePeriods,
        reach: float,
        summaries: Mapping[int, np.ndarray],
        broken: Mapping[int, Collection[str]],
    ) -> Self:
        """Learn these periods again, in order."""
        for period, summary in summaries.items():
            judged = self.latest.judge(reference, reach, period, summary)
            self = self._then(period, summary, judged, broken[period])
        return self

    def _before(self, reference: ReferencePeriods, reach: float, period: int) -> Self:
        """Return things as they stood before this period."""
        if period > self.latest.past.periods[-1]:
            return self
        if period > self.settled.past.periods[-1]:
            earlier = {each: summary for each, summary in self.recent.items() if each < period}
            return self.at(self.settled).taught(reference, reach, earlier, self.broken)
        past = self.settled.past.take(self.settled.past.periods < period)
        return self.at(
            Follower.of(reference, past if len(past.periods) >= FEWEST_PERIODS else _past_of(reference))
        )

    def appraise(
        self, reference: ReferencePeriods, reach: float, period: int, summary: np.ndarray
    ) -> Appraisal:
        before, scorer = self._before(reference, reach, period), reference.scorer
        follower = before.latest
        past, judged = follower.past, follower.judge(reference, reach, period, summary)

        def learned(broken: Collection[str]) -> Following:
            after, later = before._then(period, summary, judged, broken), self.recent
            if period <= self.settled.past.periods[-1]:
                # It is too old to learn everything again from, so only its own values are replaced.
                known = self.settled.past
                summaries, marks, row = known.summaries.copy(), known.marks.copy(), known.periods == period
                summaries[row], marks[row] = summary, after.latest.past.marks[-1]
                after = self.at(replace(self.settled, past=known._replace(summaries=summaries, marks=marks)))
            later = {each: summary for each, summary in later.items() if each > period}
            return after.taught(reference, reach, later, self.broken)

        def empty_share() -> float:
            slots = phases_of(reference.every, np.r_[past.periods, period]).slots[:-1]
            alike = (slots[:, :-1] == slots[:, -1:]).all(axis=0)
            return float(past.summaries[alike if alike.any() else slice(None), scorer.of["empty"][0]].mean())

        places = scorer.places(*_SHARES_OF_BREAKS)
        places = places[~judged.excused[places]]
        ordinary = past.of_keys(places).sound
        return Appraisal(
            keys=follower.series.keys(scorer),
            sizes=-np.log(judged.pvalues),
            limit=float(np.nextafter(-np.log(1 / reach), 0)),
            pvalue=lambda size: (
                math.exp(-size) if math.isfinite(size) else min(float(judged.pvalues.min()), 1 / reach)
            ),
            bands=judged.bands,
            empty_share=empty_share,
            ordinary=lambda: past.summaries,
            telling=_telling(reference, judged, reach) + scorer.first_times(ordinary, summary, places),
            since=judged.since,
            learned=learned,
        )

    def accepted(self, old: ReferencePeriods, new: ReferencePeriods, change: Change) -> Self:
        """Move the past of each changed column to where it now lies, and let its level start afresh."""
        follower, scorer = self.latest, old.scorer
        periods, summaries, marks, largest = follower.past
        moved, marks = replace(old, periods=periods, summaries=summaries), marks.copy()
        adopted = np.zeros(marks.shape, bool)
        for first, columns in change.firsts.items():
            recent = change.since(first)
            forecasts = np.array([follower.forecasts(old, *each) for each in recent.items()])
            scores = np.nan_to_num(nan_median(forecasts[:, 1])) * math.sqrt(len(recent))
            moved = moved.shifted(recent, columns, nan_median(forecasts[:, 0]), scores)
            places = scorer.of_columns(columns)
            marks[np.ix_(periods >= first, places)] = BROKEN
            places[scorer.places(*UNMOVED)] = False
            adopted[np.ix_(np.isin(periods, list(recent)), places)] = True
        marks[adopted] = 0
        marks[adopted & (adopted.cumsum(axis=0) == 1)] = RESTART
        moved = change.taught(replace(moved, summaries=np.where(adopted, summaries, moved.summaries)))
        kept = [scorer.place[key] for key in new.summariser.keys]
        return self.at(Follower.of(new, Past(periods, moved.summaries[:, kept], marks[:, kept], largest)))
