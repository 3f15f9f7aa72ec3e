"""Which of many groups are typical in one column, and so fit to check a group against.

Pooled with the rest, two groups that share a fault would each make it look usual in the other.
"""

from collections.abc import Sequence

import numpy as np

from .._engine.median import median
from .._table.table import Field
from .._table.tally import Tally
from .kinds.absurd import Absurd, sound_range
from .profile import Profile

_ODD = 4.5  # standard deviations from the median group. Chance seldom reaches it, so alike groups all stay.
_MAD_TO_SD = 1.4826
_QUANTILES, _COMMONEST = 16, 16
_TAIL_ROWS = 2 ** np.arange(2, 40)


def rows_up_to(tallies: Sequence[Tally], limits: np.ndarray) -> np.ndarray:
    """Count the rows [tally, limit] at or below each limit."""
    counts = np.zeros((len(tallies), len(limits)))
    for row, tally in zip(counts, tallies, strict=True):
        ends = tally.values.searchsorted(limits, "right")
        if len(tally.values):
            row[:] = np.where(ends > 0, tally.counts.cumsum()[ends - 1], 0)
    return counts


def _landmark_counts(tallies: Sequence[Tally], total: Tally) -> np.ndarray:
    """Count the rows [group, count] below and at the pooled quantiles, tail values and commonest values."""
    if not len(total.values):
        return np.zeros((len(tallies), 0))
    below = total.counts.cumsum()
    last = below[-1] - 1
    tails = _TAIL_ROWS[last > _TAIL_ROWS * _QUANTILES]
    ranks = np.concatenate([np.arange(_QUANTILES + 1) * last // _QUANTILES, tails, last - tails])
    repeated = np.flatnonzero(total.counts > 1)
    commonest = repeated[np.argsort(-total.counts[repeated], kind="stable")[:_COMMONEST]]
    places = np.union1d(below.searchsorted(ranks, "right"), commonest)
    # Counting up to the previous value is exact in a thinned tally too.
    previous = np.where(places > 0, total.values[places - 1], -np.inf)
    before, through = np.split(rows_up_to(tallies, np.r_[previous, total.values[places]]), 2, axis=1)
    return np.hstack([through, through - before])


def _have_strays(field: Field, profiles: Sequence[Profile], total: Profile) -> np.ndarray:
    """Say whether each group has words or absurd values: breaks in too few rows to move a share."""
    strays = np.array([profile.unreadable > 0 for profile in profiles])
    if Absurd().applies(field.column, field.role) and len(total.values.values) > 1:
        low, high = sound_range(total.values)
        values = (profile.values.values for profile in profiles)
        strays |= [len(some) > 0 and (some[0] < low or some[-1] > high) for some in values]
    return strays


def typical_groups(field: Field, profiles: Sequence[Profile], total: Profile, thinned: bool) -> np.ndarray:
    """Say whether each group is like the median one, in every share that a fault would move.

    Where the groups differ, a share is judged by their spread. More than half of them are always typical.
    """
    sizes = np.array([[p.values.counts.sum() + p.values.missing] for p in profiles])
    counts = np.hstack(
        [
            _landmark_counts([p.values for p in profiles], total.values),
            _landmark_counts([p.spellings for p in profiles], total.spellings),
            [(p.values.missing, p.unreadable, (p.keys if thinned else p.values).twins()) for p in profiles],
        ]
    )

    def angle(rows: np.ndarray) -> np.ndarray:
        # Anscombe's transform, whose variance is 1 / (4 n) for rare rows and common ones alike.
        return np.arcsin(np.sqrt((rows + 3 / 8) / (sizes + 3 / 4)))

    gaps = np.abs(angle(counts) - angle(sizes * median(counts / sizes)))
    # The median of small groups is too coarse to show that a large one is odd.
    noise = 0.5 / np.sqrt(np.minimum(sizes, median(sizes)))
    oddness = (gaps / np.maximum(noise, _MAD_TO_SD * median(gaps))).max(axis=1)
    strays = _have_strays(field, profiles, total)
    if 2 * strays.sum() < len(profiles):
        oddness[strays] = np.inf
    return oddness <= max(_ODD, np.sort(oddness)[len(profiles) // 2])
