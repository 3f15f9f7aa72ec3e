"""How far one period's summaries lie from what was expected, by a fixed reference or by a forecast."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from .lasting import Change
from .reference import ReferencePeriods
from .summaries import Key

RECENT = 28  # periods whose summaries are kept, to accept a change from and to plot
_USUAL = 0.025, 0.975


def usual_ranges(summaries: np.ndarray) -> np.ndarray:
    """Return [2, key], between which most periods lie."""
    ordered, last = np.sort(summaries, axis=0), np.count_nonzero(~np.isnan(summaries), axis=0) - 1
    return np.take_along_axis(ordered, np.round(np.outer(_USUAL, last.clip(0))).astype(np.int64), axis=0)


class Bands(NamedTuple):
    """[period, key], in the summaries' own units. The period that was appraised comes last."""

    periods: np.ndarray
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Appraisal(NamedTuple):
    """One period's summaries as sizes, which raise an alarm beyond `limit`.

    Attributes:
        pvalue: That of a size, adjusted for the number of summaries.
        bands: The latest periods, and where each summary was expected to lie.
        empty_share: The share of such periods that have no rows.
        ordinary: [period, key], the summaries of periods that count as ordinary.
        telling: The summaries that can bear out a break, since they stand out or never varied before.
        since: For the places of summaries whose change is older than this period, when it began.
        learned: Returns what to expect next, given the columns in which this period had breaks.
    """

    keys: Sequence[Key]
    sizes: np.ndarray
    limit: float
    pvalue: Callable[[float], float]
    bands: Callable[[], Bands]
    empty_share: Callable[[], float]
    ordinary: Callable[[], np.ndarray]
    telling: list[Key]
    since: Mapping[int, int]
    learned: Callable[[Collection[str]], "Expectation"]


class Expectation(Protocol):
    """What a monitor expects of the next period. It is never changed in place."""

    @property
    def recent(self) -> Mapping[int, np.ndarray]:
        """The summaries of the latest periods that were judged."""

    def appraise(
        self, reference: ReferencePeriods, reach: float, period: int, summary: np.ndarray
    ) -> Appraisal:
        """Appraise a new period, or other rows for one that was appraised before."""

    def dated(self, reference: ReferencePeriods) -> set[str]:
        """Return the columns that are allowed to move with the calendar, and have."""

    def accepted(self, old: ReferencePeriods, new: ReferencePeriods, change: Change) -> Self:
        """Take a change as the new normal. It has made the `old` reference the `new` one."""
