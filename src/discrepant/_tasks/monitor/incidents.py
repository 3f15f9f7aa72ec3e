"""A change that raised an alarm, until it ends. Meanwhile its columns teach the forecasts nothing."""

import math
from dataclasses import dataclass, replace
from typing import Self

from .levels import CLIP

# Log-likelihood ratios in favour of the change having ended: no alarm from the first, over from the second.
# The longer it has lasted the more it takes, or one odd period would end it.
_QUIET, _OVER, _OVER_BY_AGE = 2.0, 7.0, 1.3
_FREEDOM = 5  # of the t distribution behind them
_FIRST_DOUBT = 6.0  # Most changes are brief, so the doubt before a period is at least this over the age.
_FADED = 0.25  # the share of a change that is left when it has died away
# So many periods after its first alarm, a change must be a step rather than a turn of the season, by so much
# in twice the log-likelihood. The bar rises, since a false alarm that passed it would last long.
_REVIEWS = {2: 8.0, 7: 10.0, 14: 12.0, 28: 13.0}
# A change is clear beyond so many sds of its own estimate, and of the forecast's drift.
_CLEAR_OF_NOISE, _CLEAR_OF_DRIFT = 2.0, 3.5
_SMALL_ALARMS, _TURN = 5, 1.75  # periods; the sds by which a turn of the season may outrun the forecast
_LEAST_GAIN = 0.2  # with which the season is followed under a gross change
_CLEAN = 4.0  # sds, within which a series has come back to where the season took it


@dataclass(frozen=True)
class Incident:
    """Follows the one series that showed the change most clearly, in its steady units.

    Attributes:
        since, raised: The periods in which it began, and in which it first raised an alarm.
        pvalue: That of its first alarm.
        is_gross: Whether it came as a jump, or a factor, that no amount of drift since then can excuse.
        sd, gain: The sd of the series' errors before the change, and how fast its level was followed.
        shift: The size of the change, as the mean of `count` periods.
        offset: How far the series now lies from its forecast, which has stood still while seasons moved on.
        doubt: A CUSUM of the evidence that the change has ended.
    """

    series: int
    columns: tuple[str, ...]
    since: int
    raised: int
    pvalue: float
    is_gross: bool
    sd: float
    gain: float
    shift: float
    offset: float
    count: int
    doubt: float = 0.0

    def after(self, error: float, sd: float, drift: float) -> Self:
        """Weigh one more error of the forecast that stands still. `drift` is the level's part of its `sd`."""
        if math.isnan(error):
            return self
        noise = math.sqrt((sd**2 - drift**2) / (1 - self.gain))
        if_lasting = error - self.offset
        # A return to the forecast says less the further that may have drifted.
        if_forecast = _misfit(error, noise) + math.log(max(sd / noise, 1))
        if_ended = min(_misfit(if_lasting + self.shift, noise), if_forecast)
        before = max(self.doubt, _FIRST_DOUBT / self.count)
        doubt = max(before + _misfit(if_lasting, noise) - if_ended, 0)
        if doubt > max(_QUIET, before):
            return replace(self, doubt=doubt)
        # The first periods measure the change. Later ones show where the season has moved.
        season = max(self.gain, _LEAST_GAIN * self.is_gross)
        gain = max(1 / (self.count + 1), season)
        move = if_lasting if gain > season else min(max(if_lasting, -CLIP * noise), CLIP * noise)
        shift, offset = self.shift + (gain - season) * move, self.offset + gain * move
        # Once the forecast may have drifted far, meeting it again says nothing.
        has_faded = max(abs(offset), drift) < min(_FADED * abs(shift), CLIP * noise)
        doubt = math.inf if has_faded else doubt
        return replace(self, shift=shift, offset=offset, count=self.count + 1, doubt=doubt)

    @property
    def alarms(self) -> bool:
        return self.doubt < _QUIET

    @property
    def has_ended(self) -> bool:
        return self.doubt > _OVER + _OVER_BY_AGE * math.log(self.count)

    def evidence_needed(self, period: int) -> float:
        """Return how plainly it must be a step in this period, or 0 if that is not asked."""
        return 0 if self.is_gross else _REVIEWS.get(period - self.raised, 0)

    def is_drift(self, drift: float) -> bool:
        """Whether the level may have moved as far by itself. A clear step is never put down to that."""
        noise, drift = self.sd / math.sqrt(self.count), min(drift, self.sd)
        clear = math.hypot(_CLEAR_OF_NOISE * noise, _CLEAR_OF_DRIFT * drift)
        return not self.is_gross and abs(self.shift) < clear

    def is_spent(self, period: int, growth: float, table_moves: bool) -> bool:
        """Whether it may be a spurt of growth or a turn of the season, and has been reported for long enough.

        Nothing tells those from a step that is too small for any one period to show.
        """
        is_natural = growth * self.shift > 0 or (table_moves and abs(self.shift) < _TURN * self.sd)
        return is_natural and not self.is_gross and self.since < self.raised <= period - _SMALL_ALARMS

    def seasonal_move(self, error: float) -> float:
        """Return by how many sds the season has moved the series, if this `error` bears that out."""
        move = self.offset - self.shift
        return abs(move) / self.sd if abs(error - move) < min(_CLEAN * self.sd, abs(error)) else 0


def _misfit(error: float, sd: float) -> float:
    """Return minus the log-likelihood of an error, up to a constant."""
    return (_FREEDOM + 1) / 2 * math.log1p((error / sd) ** 2 / _FREEDOM)
