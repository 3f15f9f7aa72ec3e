"""Each column's change that is still going on in the latest period, which is all that `accept` adopts."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ..._notes import Note
from ..._report.text import count, listed
from .calendar import Every
from .forgetting import Remnant
from .reference import UNMOVED, ReferencePeriods
from .steps import Step

_OF_A_DIFFERENCE = math.sqrt(2)  # two periods differ by this many times the sd of one


def changed_in(step: Step) -> set[str]:
    return {found.column for found in step.breaks} | {column.name for column in step.columns}


def _lasting_changes(
    reference: ReferencePeriods, recent: Mapping[int, np.ndarray], steps: Mapping[int, Step]
) -> dict[int, set[str]]:
    """Return the columns that changed in the latest period, grouped by the period in which that began.

    A change reaches back for as long as the column stood out, and was as it is in the latest period. The
    number of rows counts as a column with no name.
    """
    latest, *earlier = sorted(recent, reverse=True)
    going_on = changed_in(steps[latest])
    firsts = dict.fromkeys(going_on, latest)
    moved = reference.moved({latest: recent[latest]}, going_on)
    for period in earlier:
        sizes = np.abs(moved.scores(recent[period], period))
        sizes[:, moved.scorer.places(*UNMOVED)] = 0
        limit = _OF_A_DIFFERENCE * sizes[:-1].max()
        unlike = [key for key, size in zip(moved.scorer.keys, sizes[-1], strict=True) if size > limit]
        otherwise = {key.column for key in unlike} | {key.other for key in unlike if key.other}
        going_on = (going_on & changed_in(steps[period])) - otherwise
        firsts.update(dict.fromkeys(going_on, period))
    return {
        first: {name for name, start in firsts.items() if start == first}
        for first in sorted({*firsts.values()})
    }


def _moved_note(columns: set[str], first: int, n_periods: int, every: Every) -> Note:
    what = ["the number of rows"] if "" in columns else []
    if named := sorted(columns - {""}):
        what.append(listed(named))
    return Note(
        f"The reference was moved to fit {' and '.join(what)} from {every.name(first)} on, by "
        f"{count(n_periods, every.noun)}. The false-alarm rate is approximate until you accept a new "
        "reference."
    )


def lost_columns(step: Step) -> set[str]:
    """Return the columns that came, went or changed type, whose summaries cannot be moved."""
    return {b.column for b in step.breaks if b.kind in ("gone", "new") or (b.kind == "type" and b.share == 1)}


class Change(NamedTuple):
    """What `accept` adopts.

    Attributes:
        firsts: The columns that are still changed, by the period in which that began.
        recent: The summaries of the periods since the alarms began.
    """

    firsts: dict[int, set[str]]
    recent: Mapping[int, np.ndarray]
    lost: set[str]
    remnant: Remnant

    @classmethod
    def of(
        cls,
        reference: ReferencePeriods,
        recent: Mapping[int, np.ndarray],
        steps: Mapping[int, Step],
        remnant: Remnant,
    ) -> Self:
        return cls(
            _lasting_changes(reference, recent, steps), recent, lost_columns(steps[max(steps)]), remnant
        )

    def since(self, first: int) -> dict[int, np.ndarray]:
        return {period: summary for period, summary in self.recent.items() if period >= first}

    def taught(self, reference: ReferencePeriods) -> ReferencePeriods:
        """Make the new words, categories and units known."""
        return self.remnant.taught(reference, set().union(*self.firsts.values()))

    def adopted(self, reference: ReferencePeriods) -> tuple[ReferencePeriods, list[Note]]:
        """Move the reference by each lasting change, and drop the lost columns from it."""
        notes = []
        for first, changed in self.firsts.items():
            reference = reference.moved(self.since(first), changed)
            if changed - self.lost:
                notes.append(_moved_note(changed - self.lost, first, len(self.since(first)), reference.every))
        if self.lost:
            text = f"{listed(sorted(self.lost))} will not be watched until you accept a new reference."
            notes.append(Note(text, "left_out"))
        return self.taught(reference.without(self.lost)), notes
