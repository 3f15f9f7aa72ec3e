"""Which periods a batch may close, and what is said of the one that `until` closes."""

from dataclasses import replace

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..._report.text import count
from .calendar import Every, held_periods
from .reference import ReferencePeriods
from .steps import Step
from .timing import Placed

# Empty periods that a batch may skip, beyond the reference's longest run of them: a week of a daily job.
_LONGEST_SKIP = 7


def require_near(label: str, placed: Placed, last: int, reference: ReferencePeriods) -> None:
    """Refuse rows far beyond the `last` period judged, which would fill the history with the future.

    A table that brings more periods than it skips has an outage in it, and is judged.
    """
    marks = np.r_[last, held_periods(placed.period[placed.period > last])[0]]
    if len(marks) == 1:
        return
    filled = reference.periods[reference.summaries[:, reference.scorer.of["empty"][0]] == 0]
    usual = np.diff(filled).max(initial=1) - 1
    skipped = np.diff(marks) - 1
    widest, every = int(skipped.argmax()), reference.every
    if skipped[widest] > max(usual + _LONGEST_SKIP, len(skipped)):
        raise InputError(
            f"The rows of {label} skip {count(int(skipped[widest]), every.noun)}, from "
            f"{every.name(marks[widest])} to {every.name(marks[widest + 1])}, so nothing was judged. Correct "
            f"the times or, if they are right, give until={every.name(marks[-1] + 1)!r} (--until)."
        )


def early_rows(placed: Placed, due: int, every: Every) -> list[Note]:
    """Return a note on the rows that lie after the period that `until` closes."""
    later = placed.period[placed.period > due]
    if not len(later):
        return []
    span = " to ".join(dict.fromkeys(map(every.name, (later.min(), later.max()))))
    text = (
        f"Not judged: {count(len(later), 'row')} dated {span}, after {every.name(due)}, the last "
        f"{every.noun} that is over by until."
    )
    return [Note(text)]


def require_no_pass(label: str, step: Step) -> None:
    """Refuse a batch with no rows of the period that is due, which would pass on an earlier batch's rows."""
    if step.n_rows and not step.alarm:
        raise InputError(
            f"There are no rows for {step.when}, the last period that is over by until, in {label}. The "
            f"history has {count(step.n_rows, 'row')} for it from an earlier batch. Check that the feed is "
            "not stale, and that until is the present."
        )


def noted(steps: list[Step], notes: list[Note]) -> list[Step]:
    """Add these notes to the last of the steps."""
    return [*steps[:-1], replace(steps[-1], notes=tuple(dict.fromkeys([*steps[-1].notes, *notes])))]
