"""The notes of a result: sentences for its reader, each with a kind for the code."""

import warnings
from collections.abc import Iterable
from typing import Literal, Self

from ._errors import DiscrepantWarning

NoteKind = Literal[
    "reading",  # how a file or a column was understood
    "left_out",  # a column that the result does not cover
    "method",  # what was done with the rows
    "doubt",  # a reason to distrust the result, which Python callers also get as a warning
]


class Note(str):
    """A string to users. Code asks for its `kind`, and never looks at its wording."""

    kind: NoteKind

    def __new__(cls, text: str, kind: NoteKind = "method") -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


def warn_of_doubts(notes: Iterable[Note]) -> None:
    """Issue each doubt as a warning. Call this from a public function, so that it names the user's line."""
    for note in notes:
        if note.kind == "doubt":
            warnings.warn(str(note), DiscrepantWarning, stacklevel=3)
