"""Each column's change that is still going on in the latest period, which is all that `accept` adopts."""

import math
from collections.abc import Mapping

import numpy as np

from .reference import UNMOVED, Reference
from .steps import Step

_OF_A_DIFFERENCE = math.sqrt(2)  # two periods differ by this many times the sd of one


def _changed(step: Step) -> set[str]:
    return {found.column for found in step.breaks} | {column.name for column in step.columns}


def lasting_changes(
    reference: Reference, recent: Mapping[int, np.ndarray], steps: Mapping[int, Step]
) -> dict[int, set[str]]:
    """The columns that changed in the latest period, by the first period of their change.

    A change reaches back for as long as the column stood out, and was as it is in the latest period. The
    number of rows counts as a column with no name.
    """
    latest, *earlier = sorted(recent, reverse=True)
    going_on = _changed(steps[latest])
    firsts = dict.fromkeys(going_on, latest)
    moved = reference.moved({latest: recent[latest]}, going_on)
    for period in earlier:
        sizes = np.abs(moved.scores(recent[period], period))
        sizes[:, moved.scorer.places(*UNMOVED)] = 0
        limit = _OF_A_DIFFERENCE * sizes[:-1].max()
        unlike = [key for key, size in zip(moved.scorer.keys, sizes[-1], strict=True) if size > limit]
        otherwise = {key.column for key in unlike} | {key.other for key in unlike if key.other}
        going_on = (going_on & _changed(steps[period])) - otherwise
        firsts.update(dict.fromkeys(going_on, period))
    return {
        first: {name for name, own in firsts.items() if own == first} for first in sorted({*firsts.values()})
    }
