"""The notes of a result: sentences for its reader, each with a kind for the code."""

import warnings
from collections.abc import Iterable
from typing import Literal, Self

from ._errors import DiscrepantWarning

NoteKind = Literal[
    "reading",  # how a file or a column was understood
    "left_out",  # a column that the result does not cover
    "method",  # what was done with the rows
    "decisive",  # a choice that decided the verdict, which a report sets beside its headline
    "unsettled",  # a difference that may be a break, which a gate on breaks must not let pass
    "doubt",  # a reason to distrust the result, which Python callers also get as a warning
]


class Note(str):
    """A string to users. Code asks for its `kind`, and never looks at its wording."""

    kind: NoteKind

    def __new__(cls, text: str, kind: NoteKind = "method") -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


def series_reason(column: str) -> str:
    """Say why rows were taken as a series. `column` is as it should be printed."""
    return f"Neighbouring rows are alike in {column}, as in a time series"


def subjects_reason(key: str) -> str:
    """Say why rows were taken as repeated measures. `key` is as it should be printed."""
    return f"Rows that share a value of {key} were taken as one subject"


def design_note(reason: str, pvalue: float, if_independent: float, alpha: float) -> Note:
    """Say why the rows were not taken as independent, and what the p-value would be if they were."""
    text = (
        f"{reason}, and the p-value allows for that. For independent rows it would be {if_independent:.3g}."
    )
    if (pvalue <= alpha) == (if_independent <= alpha):
        return Note(text)
    return Note(
        f"{text} If you know that they are independent, give independent=True (--independent).", "decisive"
    )


def refused_design_note(reason: str, error: Exception) -> Note:
    """Say why the rows look dependent, and which `error` kept that from being allowed for."""
    return Note(f"{reason}, but they had to be taken as independent. {error}", "doubt")


def warn_of_doubts(notes: Iterable[Note]) -> None:
    """Issue each doubt as a warning. Call this from a public function, so that it names the user's line."""
    for note in notes:
        if note.kind == "doubt":
            warnings.warn(str(note), DiscrepantWarning, stacklevel=3)
