"""The survey weight, or the count, of each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from .._report.text import quoted
from .._sources.frame import Frame
from .._sources.names import lookup, unknown_column
from .._sources.source import Source, as_frame, read_together
from .cells import read_cells
from .roles import is_column_name


def read_weights(given: Any, sources: Sequence[Source], word: str = "weight") -> list[np.ndarray]:
    """Return a checked number for each row of each source, with ones for a source that has none.

    `given` is the name of a column, or one array or None for each source. `word` is "weight" or "count".
    """
    frames = _named(str(given), sources, word) if is_column_name(given) else _arrays(given, sources, word)
    weights = []
    for frame, source in zip(frames, sources, strict=True):
        weights.append(np.ones(source.n_rows) if frame is None else _checked(frame, word))
        if np.count_nonzero(weights[-1]) < 2 and (word == "weight" or weights[-1].sum() < 2):
            raise InputError(f"The {word}s leave {source.title} fewer than two rows. Give it at least two.")
    return weights


def survey_weights(given: Any, sources: Sequence[Source]) -> list[np.ndarray]:
    """Return each source's weights, with a largest of 1. The list is empty if no source's weights vary."""
    weights = [] if given is None else read_weights(given, sources)
    if not any(map(np.ptp, weights)):
        return []
    largest = max(map(np.max, weights))
    return [weight / largest for weight in weights]


def as_effective_rows(weight: np.ndarray) -> np.ndarray:
    """Scale weights so that they add up to the effective number of rows."""
    shares = weight / (weight.sum() or 1)
    return shares / (shares @ shares or 1)


def _named(name: str, sources: Sequence[Source], word: str) -> list[Frame | None]:
    def places(source: Source) -> list[int]:
        return lookup(name, source.head.names)

    having = [source for source in sources if places(source)]
    if not having:
        raise unknown_column(name, sources[0].head.names, f"to take the {word}s from")
    if any(len(places(source)) > 1 for source in having):
        raise InputError(f"{quoted(name)} names several columns. Name the one that holds the {word}s.")
    # Counted once, the rows of a table whose counts have another name would give a wrong verdict.
    if word == "count" and (lacking := [source.title for source in sources if not places(source)]):
        raise InputError(
            f"{lacking[0]} has no column {quoted(name)} of counts. Give its counts that name. If each of its "
            "rows counts once, add a column of ones."
        )
    frames = iter(read_together(having, lambda source: source.frame([source.head.names[places(source)[0]]])))
    return [next(frames) if places(source) else None for source in sources]


def _arrays(given: Any, sources: Sequence[Source], word: str) -> list[Frame | None]:
    sizes = " and ".join(f"{source.n_rows:,}" for source in sources)
    wrong = InputError(
        f"{word}s needs a column's name, or one array for each sample, of {sizes} numbers. "
        f"Give None for a sample without {word}s."
    )
    if not isinstance(given, list | tuple) or len(given) != len(sources):
        raise wrong
    frames: list[Frame | None] = []
    for array, source in zip(given, sources, strict=True):
        if np.isscalar(array):
            raise wrong
        frame = None if array is None else as_frame(array, f"the {word}s of {source.title}")
        if frame is not None and (frame.n_rows != source.n_rows or len(frame.names) != 1):
            raise wrong
        frames.append(frame)
    return frames


def _checked(frame: Frame, word: str) -> np.ndarray:
    cells = read_cells(frame, 0)
    values = np.full(frame.n_rows, np.nan) if cells.numbers is None else cells.numbers
    faults = {
        "is missing": ~cells.present,
        "is not a number": np.isnan(values),
        "is infinite": np.isinf(values),
        "is negative": values < 0,
        "is not a whole number": (values != np.floor(values)) & (word == "count"),
    }
    for fault, rows in faults.items():
        if rows.any():
            remedy = "Correct it, or remove that row"
            if fault == "is not a whole number":
                remedy = "If these are survey weights, give weights= (--weights)"
            raise InputError(f"The {word} {fault} in {frame.where(int(rows.argmax()), 0)}. {remedy}.")
    return values
