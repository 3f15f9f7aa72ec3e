"""A change that raised an alarm, until it ends. Meanwhile its columns teach the forecasts nothing."""

import math
from dataclasses import dataclass, replace
from typing import Self

# Log-likelihood ratios in favour of the change having ended: no alarm from the first, over from the second.
_QUIET, _OVER = 2.0, 5.0
# A change is clear beyond so many sds of its own estimate, and of the forecast's drift.
_CLEAR_OF_NOISE, _CLEAR_OF_DRIFT = 2.0, 3.5
# So many periods after its first alarm, a change must still be a step rather than a turn of the season, by
# this much in twice the log-likelihood. The bar is high, since a false alarm would otherwise last for good.
_REVIEWS, STEP_EVIDENCE = (3, 8, 16, 32), 16.0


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
        # The first periods measure the change. Later ones show where the season has moved.
        gain = max(1 / (self.count + 1), self.gain)
        shift, offset = self.shift + (gain - self.gain) * if_lasting, self.offset + gain * if_lasting
        return replace(self, shift=shift, offset=offset, count=self.count + 1, doubt=doubt)

    @property
    def alarms(self) -> bool:
        return self.doubt < _QUIET

    @property
    def has_ended(self) -> bool:
        return self.doubt > _OVER

    def is_under_review(self, period: int) -> bool:
        return not self.is_gross and period - self.raised in _REVIEWS

    def is_drift(self, drift: float) -> bool:
        """Whether the series could have come this far by itself, given the sd of the forecast's level."""
        drift = min(drift, self.sd) if self.is_gross else drift
        size = min(abs(self.shift), abs(self.offset))
        return size < math.hypot(_CLEAR_OF_NOISE * self.sd / math.sqrt(self.count), _CLEAR_OF_DRIFT * drift)
