"""Forecasts each summary of a period from the periods before it, judges the errors, and learns from them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._table.show import DAY
from .appraisal import RECENT, Bands
from .calendar import Every
from .chance import Chance, largest_scores
from .effects import phases_of
from .forecasts import Forecaster, Observed, Prediction, combined, fit
from .incidents import Incident
from .levels import evidence_of_steps
from .reference import MOST_SUMMARIES, ReferencePeriods
from .series import Series

# The marks of a past value: far beyond the ordinary; part of an incident; in a broken column; a new level.
EXTREME, HELD, BROKEN, RESTART = 1, 2, 4, 8
_REMEMBERED = 400, 4000  # periods, at least and at most
_REMEMBERED_DAYS = 63
_REFIT = 8  # The forecasts are fitted afresh when one period in so many is new.
_EVENT_DAYS = 2  # An incident no longer than this, or than so many periods, may be one of a kind that recurs.
_SEASONAL_SLACK = 2.0  # times the move that one summary has shown
_MOVING_SHARE = 1 / 3  # of a table's series that move, which is more than chance gives
_SHORTEST_SUM = 6  # periods
_BAND = 2.0  # sds


class Past(NamedTuple):
    """The periods that are remembered. `summaries` and `marks` are [period, key].

    Attributes:
        largest: [period, 2], the largest ordinary scores that each had when judged, or NaN if it never was.
    """

    periods: np.ndarray
    summaries: np.ndarray
    marks: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, periods: np.ndarray, summaries: np.ndarray) -> "Past":
        return cls(periods, summaries, np.zeros(summaries.shape, np.int8), np.full((len(periods), 2), np.nan))

    @property
    def faulty(self) -> np.ndarray:
        return self.marks & (HELD | BROKEN) > 0

    @property
    def sound(self) -> np.ndarray:
        return np.where(self.faulty, np.nan, self.summaries)

    def take(self, rows: np.ndarray | slice) -> "Past":
        return Past(*(each[rows] for each in self))

    def of_keys(self, places: np.ndarray) -> "Past":
        return self._replace(summaries=self.summaries[:, places], marks=self.marks[:, places])

    def then(self, later: "Past") -> "Past":
        return Past(*(np.concatenate(pair) for pair in zip(self, later, strict=True)))

    def marked(self, since: int, places: np.ndarray, is_held: bool) -> "Past":
        """Hold these summaries from a period on, or release them."""
        marks, cells = self.marks.copy(), np.ix_(self.periods >= since, places)
        marks[cells] = marks[cells] | HELD if is_held else marks[cells] & ~HELD
        return self._replace(marks=marks)


class Judged(NamedTuple):
    """One period's p-values by series, when their changes began, and how to go on."""

    pvalues: np.ndarray
    since: dict[int, int]
    excused: np.ndarray  # by key, as moved by the calendar
    bands: Callable[[], Bands]
    learned: Callable[[Collection[str]], "Follower"]


def _periods_in(every: Every, days: int) -> int:
    return int(days * DAY // every.length) if every.unit == "second" else 0


def _observed(reference: ReferencePeriods, series: Series, past: Past) -> Observed:
    values, noise = series(reference.scorer, past.summaries)
    marks, phases = series.marked(past.marks), phases_of(reference.every, past.periods)
    values = np.where(marks & (HELD | BROKEN), np.nan, values)
    covariates = series.covariates(reference.scorer, past.summaries)
    return Observed(past.periods, phases, covariates, values, noise, marks & RESTART > 0, marks & EXTREME > 0)


@dataclass(frozen=True)
class Follower:
    """What has been learned up to the last period of `past`.

    Attributes:
        expected, sds: [period, series], the forecasts of the latest periods and the sds of their errors.
        n_new: The number of periods since the forecasts were fitted.
    """

    past: Past
    series: Series
    forecaster: Forecaster
    chance: Chance
    expected: np.ndarray
    sds: np.ndarray
    incidents: tuple[Incident, ...] = ()
    n_new: int = 0

    @classmethod
    def of(cls, reference: ReferencePeriods, past: Past) -> Self:
        """Learn from periods in which the calendar's moves are not yet marked."""
        moves = reference.dated.moves(reference.every, past.periods, past.summaries, past.faulty)
        return cls._fitted(reference, past._replace(marks=past.marks | RESTART * moves.astype(np.int8)))

    @classmethod
    def _fitted(cls, reference: ReferencePeriods, past: Past, series: Series | None = None) -> Self:
        scorer = reference.scorer
        most = np.clip(_periods_in(reference.every, _REMEMBERED_DAYS), *_REMEMBERED)
        past = past.take(slice(-min(int(most), max(MOST_SUMMARIES // len(scorer.keys), RECENT)), None))
        series = series or Series.of(scorer, past.sound)
        forecaster, (expected, sds, scores) = fit(_observed(reference, series, past), series.floors(scorer))
        central = series.central(scorer)
        varying = np.fmax.reduce(np.abs(scores[:, central])) > 1
        # Scores in hindsight flatter the forecasts, so they only stand in for those of the reference.
        largest = np.where(np.isnan(past.largest), largest_scores(scores, central), past.largest)
        chance = Chance.of(largest, int(np.count_nonzero(varying)))
        return cls(past, series, forecaster, chance, expected[-RECENT:], sds[-RECENT:])

    def _refitted(self, reference: ReferencePeriods, held: np.ndarray, keeps_series: bool) -> Self:
        """Fit afresh, except to the `held` summaries, whose sound periods may all have been forgotten."""
        fresh = self._fitted(reference, self.past, self.series if keeps_series else None)
        if not keeps_series:
            return fresh
        kept = self.series.marked(held)
        forecaster, expected, sds = (
            combined(lambda old, new: np.where(kept, old, new), getattr(self, name), getattr(fresh, name))
            for name in ("forecaster", "expected", "sds")
        )
        return replace(fresh, forecaster=forecaster, expected=expected, sds=sds, incidents=self.incidents)

    def forecasts(self, reference: ReferencePeriods, period: int, summary: np.ndarray) -> np.ndarray:
        """Return [2, key] for a recent period: the summaries that were expected, and the errors in sds."""
        series, rows = self.series, np.flatnonzero(self.past.periods[-RECENT:] == period)
        expected, n_keys = self.expected[rows], len(summary)
        errors = (series(reference.scorer, summary[None])[0] - expected) / self.sds[rows]
        return np.vstack([series.restored(reference.scorer, expected, summary[None]), errors])[:, :n_keys]

    def judge(self, reference: ReferencePeriods, reach: float, period: int, summary: np.ndarray) -> Judged:
        scorer, series = reference.scorer, self.series
        today = Past.of(np.array([period]), summary[None])
        past = self.past.then(today)
        (excused,) = reference.dated.moves(reference.every, past.periods, past.summaries, past.faulty, 1)
        past.marks[-1, excused] = RESTART
        new, prediction, errors = self._errors(reference, past)
        past, incidents, is_due = self._lasting(reference, past, errors, prediction)
        if len(incidents) < len(self.incidents):
            new, prediction, errors = self._errors(reference, past)
        scores, central = self.forecaster.scores(errors / prediction.sd), series.central(scorer)
        pvalues = self.chance.of_errors(scores, central)
        means, sizes = series.rescalings(scorer, summary, prediction.expected, errors / prediction.sd)
        pvalues[means] = np.minimum(pvalues[means], self.chance.of_rescalings(sizes))

        held = scorer.of_columns({name for incident in incidents for name in incident.columns})
        free = np.where(series.marked(held), np.nan, new.values[0])
        forecaster = self.forecaster.summed(prediction, free, new.restarts[0] | series.marked(held))
        since = self._shifted(reference, forecaster, errors, pvalues, 1 / reach, past.periods)
        for incident in incidents:
            if incident.alarms and not np.isnan(errors[incident.series]):
                pvalues[incident.series] = min(pvalues[incident.series], incident.pvalue)
                since[incident.series] = incident.since
        expected = np.vstack([self.expected, np.where(new.restarts[0], new.values[0], prediction.expected)])
        sds = np.vstack([self.sds, np.where(new.restarts[0], np.nan, prediction.sd)])
        moved = replace(self, past=past, expected=expected[-RECENT:], sds=sds[-RECENT:], incidents=incidents)
        gross = self.chance.are_gross(scores, central)
        plain = gross.copy()
        plain[means] |= sizes > 0

        def learned(broken: Collection[str]) -> Follower:
            causes = moved._causes(reference, pvalues, 1 / reach, np.abs(scores))
            marks = past.marks.copy()
            marks[-1, held] |= HELD
            marks[-1, scorer.of_columns(broken)] |= BROKEN
            extreme = series.widened(np.arange(len(summary)))[gross]
            marks[-1, extreme] |= EXTREME
            unusual = scorer.of_columns({*broken, *(scorer.keys[s].column for s in extreme)})
            largest = largest_scores(np.where(series.marked(held | unusual), np.nan, scores)[None], central)
            remembered = past._replace(marks=marks, largest=np.r_[past.largest[:-1], largest])
            for s, columns in causes.items():
                places = np.flatnonzero(scorer.of_columns(columns))
                remembered = remembered.marked(since.get(s, period), places, True)
            taught = _masked(new, series.marked(remembered.marks[-1:]))
            after = replace(
                moved,
                past=remembered,
                forecaster=forecaster.learned(prediction, taught),
                n_new=self.n_new + 1,
            )
            # A shift that began some periods ago has been partly learned, which only a new fit undoes.
            if is_due or since.keys() & causes.keys() or after.n_new * _REFIT >= len(past.periods):
                after = after._refitted(reference, held, bool(incidents or causes))
            opened = (
                after._opened(reference, s, columns, since.get(s, period), pvalues[s], plain[s], prediction)
                for s, columns in causes.items()
            )
            return replace(after, incidents=(*incidents, *opened))

        return Judged(pvalues, since, excused, lambda: moved._bands(reference), learned)

    def _errors(self, reference: ReferencePeriods, past: Past) -> tuple[Observed, Prediction, np.ndarray]:
        """Forecast the last period of `past`. A series that starts afresh has no error."""
        new, empty = (
            _observed(reference, self.series, past.take(slice(-1, None))),
            reference.scorer.of["empty"],
        )
        prediction = self.forecaster.predict(int(past.periods[-1] - self.past.periods[-1]), new)
        errors = np.where(new.restarts[0], np.nan, new.values[0] - prediction.expected)
        # Whether rows in a period that is often empty are news is for their number to say.
        errors[empty] = np.maximum(errors[empty], 0)
        return new, prediction, errors

    def _lasting(
        self, reference: ReferencePeriods, past: Past, errors: np.ndarray, prediction: Prediction
    ) -> tuple[Past, tuple[Incident, ...], bool]:
        """Return the past, the incidents that go on, and whether held periods are now to be learned."""
        lasting, is_due, turns = [], False, self._turns(reference, past)
        event = max(_periods_in(reference.every, _EVENT_DAYS), _EVENT_DAYS)
        level, central = prediction.level, self.series.central(reference.scorer)
        table_moves = bool(level.moves[central].sum() > _MOVING_SHARE * self.chance.n_sums)
        for incident in self.incidents:
            s = incident.series
            incident = incident.after(float(errors[s]), float(prediction.sd[s]), float(prediction.drift[s]))
            is_event = incident.count <= event
            is_drift = s in turns or incident.is_drift(float(prediction.drift[s]))
            is_drift |= incident.is_spent(int(past.periods[-1]), float(level.growth[s]), table_moves)
            if not incident.has_ended and not is_drift:
                lasting.append(incident)
            elif is_event or not incident.has_ended:
                places = np.flatnonzero(reference.scorer.of_columns(incident.columns))
                past, is_due = past.marked(incident.since, places, False), is_due or not is_event
            elif move := incident.seasonal_move(float(errors[s])):
                # The column's other summaries have stood still too, and may have moved about as far.
                near = np.abs(errors) < _SEASONAL_SLACK * move * prediction.sd
                places = reference.scorer.of_columns(incident.columns)
                past.marks[-1, places & near[: len(places)]] |= RESTART
        return past, tuple(lasting), is_due

    def _turns(self, reference: ReferencePeriods, past: Past) -> set[int]:
        """Return the series of incidents that, in hindsight, a smooth course explains nearly as well."""
        period = int(past.periods[-1])
        reviewed = [incident for incident in self.incidents if incident.evidence_needed(period)]
        if not reviewed:
            return set()
        places, since = np.array([(incident.series, incident.since) for incident in reviewed]).T
        seen, spread = _observed(reference, self.series, past), self.forecaster.spread
        held = self.series(reference.scorer, past.summaries)[0][:, places]
        values = np.where(past.periods[:, None] >= since, held, seen.values[:, places])
        values -= self.forecaster.effects(seen.phases, seen.covariates)[:, places]
        noise = (spread.trust * spread.noise)[places]
        evidence = evidence_of_steps(past.periods, values, seen.restarts[:, places], noise, since)
        return set(places[evidence < [incident.evidence_needed(period) for incident in reviewed]].tolist())

    def _shifted(
        self,
        reference: ReferencePeriods,
        forecaster: Forecaster,
        errors: np.ndarray,
        pvalues: np.ndarray,
        level: float,
        periods: np.ndarray,
    ) -> dict[int, int]:
        """Lower the `pvalues` that a sum of errors beats, and return when those shifts began."""
        places = np.flatnonzero(self.series.central(reference.scorer))
        shifts = forecaster.shifts()[: len(periods) - 1, places]
        # A shift counts only while the latest period still shows it.
        sizes = np.fmax(shifts * np.sign(errors[places]), 0)
        of_sums = self.chance.of_sums(sizes[_SHORTEST_SUM - 1 :].max(axis=0, initial=0))
        beats = (of_sums < pvalues[places]) & (pvalues[places] > level)
        pvalues[places[beats]] = of_sums[beats]
        beats &= of_sums <= level
        starts = periods[-1 - sizes.argmax(axis=0)[beats]]
        return dict(zip(places[beats].tolist(), starts.tolist(), strict=True))

    def _causes(
        self, reference: ReferencePeriods, pvalues: np.ndarray, level: float, sizes: np.ndarray
    ) -> dict[int, tuple[str, ...]]:
        """Return the strongest series of each column that newly alarms, with the columns to hold for it."""
        alarming = np.flatnonzero(pvalues <= level)
        if not len(alarming):
            return {}
        keys, causes = self.series.keys(reference.scorer), {}
        taken = {name for incident in self.incidents for name in incident.columns}
        alone = {keys[s].column for s in alarming.tolist() if not keys[s].other}
        for s in alarming[np.lexsort((-sizes[alarming], pvalues[alarming]))].tolist():
            columns = {keys[s].column, keys[s].other or keys[s].column}
            if not columns & taken:
                causes[s] = tuple(sorted(columns & alone or columns))
                taken.update(causes[s])
        return causes

    def _opened(
        self,
        reference: ReferencePeriods,
        s: int,
        columns: tuple[str, ...],
        since: int,
        pvalue: float,
        is_gross: bool,
        prediction: Prediction,
    ) -> Incident:
        n_periods = int(np.count_nonzero(self.past.periods >= since))
        values = self.series(reference.scorer, self.past.summaries[-n_periods:])[0][:, s]
        shift = float(np.nanmedian(values - self.expected[-n_periods:, s]))
        variance = float(prediction.level.variance[s])
        sd, gain = float(prediction.sd[s]), variance / (1 + variance)
        periods = since, int(self.past.periods[-1])
        # A quick forecast may have followed a brief spell, whose end is then a jump back to the usual level.
        from_usual = float(np.nanmedian(values) - np.nanmedian(self.expected[:, s]))
        is_gross = is_gross and from_usual * np.sign(shift) > abs(shift) / 2
        return Incident(
            s, columns, *periods, float(pvalue), bool(is_gross), sd, gain, shift, shift, n_periods
        )

    def _bands(self, reference: ReferencePeriods) -> Bands:
        periods, summaries, *_ = self.past.take(slice(-len(self.expected), None))
        below, above = _BAND * self.sds * self.forecaster.spread.tails[:, None]
        low, high = (
            self.series.restored(reference.scorer, end, summaries)
            for end in (self.expected - below, self.expected + above)
        )
        return Bands(periods, self.series.widened(summaries), low, high)


def _masked(new: Observed, marks: np.ndarray) -> Observed:
    return new._replace(values=np.where(marks & (EXTREME | HELD | BROKEN), np.nan, new.values))
