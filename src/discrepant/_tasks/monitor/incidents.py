"""A change that raised an alarm, until it ends. Meanwhile its columns teach the forecasts nothing."""

import math
from dataclasses import dataclass, replace
from typing import Self

# Log-likelihood ratios in favour of the change having ended: no alarm from the first, over from the second.
_QUIET, _OVER = 2.0, 5.0
# A change is clear beyond so many sds of its own estimate, and of the forecast's drift.
_CLEAR_OF_NOISE, _CLEAR_OF_DRIFT = 2.0, 3.5
# So many periods after its first alarm, a change must be a step rather than a turn of the season, by so much
# in twice the log-likelihood. The bar rises, since a false alarm that passed it would last for good.
_REVIEWS = {3: 7.0, 7: 10.0, 14: 13.0, 28: 16.0}
_LEAST_GAIN = 0.2  # with which the season is followed under a gross change
_CLEAN = 4.0  # sds, within which a series has come back to where the season took it


@dataclass(frozen=True)
class Incident:
    """Follows the one series that showed the change most clearly, in its steady units.

    Attributes:
        since, raised: The periods in which it began, and in which it first raised an alarm.
        pvalue: That of its first alarm.
        is_gross: Whether it came as a jump that no amount of drift since then can excuse.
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

    def after(self, error: float) -> Self:
        """Weigh one more error of the forecast that stands still."""
        if math.isnan(error):
            return self
        if_lasting = error - self.offset
        if_ended = min(abs(error), abs(if_lasting + self.shift))
        doubt = max(self.doubt + (if_lasting**2 - if_ended**2) / (2 * self.sd**2), 0)
        if doubt > _OVER:
            return replace(self, doubt=doubt)
        # The first periods measure the change. Later ones show where the season has moved.
        season = max(self.gain, _LEAST_GAIN * self.is_gross)
        gain = max(1 / (self.count + 1), season)
        shift, offset = self.shift + (gain - season) * if_lasting, self.offset + gain * if_lasting
        return replace(self, shift=shift, offset=offset, count=self.count + 1, doubt=doubt)

    @property
    def alarms(self) -> bool:
        return self.doubt < _QUIET

    @property
    def has_ended(self) -> bool:
        return self.doubt > _OVER

    def evidence_needed(self, period: int) -> float:
        """Return how plainly it must be a step in this period, or 0 if that is not asked."""
        return 0 if self.is_gross else _REVIEWS.get(period - self.raised, 0)

    def seasonal_move(self, error: float) -> float:
        """Return by how many sds the season has moved the series, if this `error` bears that out."""
        move = self.offset - self.shift
        return abs(move) / self.sd if abs(error - move) < min(_CLEAN * self.sd, abs(error)) else 0

    def is_drift(self, drift: float) -> bool:
        """Whether the series could have come this far by itself, given the sd of the forecast's level."""
        drift = min(drift, self.sd) if self.is_gross else drift
        size = min(abs(self.shift), abs(self.offset))
        return size < math.hypot(_CLEAR_OF_NOISE * self.sd / math.sqrt(self.count), _CLEAR_OF_DRIFT * drift)
