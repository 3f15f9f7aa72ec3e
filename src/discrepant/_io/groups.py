"""Labels that divide rows: the groups that are permuted as wholes, and the two samples within one table."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from .._errors import InputError
from .._notes import Note
from .cells import read_cells
from .coding import encode
from .frame import Frame, listed, quoted, sample_labels
from .identifiers import numbers_rows
from .kinds import decide
from .names import lookup, unknown_column
from .read import as_frame


def is_column_name(groups: Any) -> bool:
    return isinstance(groups, str | Integral) and not isinstance(groups, bool)


def group_codes(groups: Any, frames: Sequence[Frame], matches: list[tuple[int, ...]]) -> np.ndarray:
    """A code from 0 for each pooled row. `matches` are the columns that `groups` names, if it is a name."""
    if is_column_name(groups):
        if len(matches) != 1:
            raise InputError(f"Every sample needs one column {quoted(groups)} to take the groups from.")
        columns = list(zip(frames, matches[0], strict=True))
    else:
        columns = [(frame, 0) for frame in _label_frames(groups, [frame.n_rows for frame in frames])]
    raw = [frame.columns[j] for frame, j in columns]
    if all(isinstance(column, np.ndarray) and column.dtype.kind == "i" for column in raw):
        return np.unique(np.concatenate(raw), return_inverse=True)[1]
    samples = [read_cells(frame, j) for frame, j in columns]
    # Labels that are numbers keep the order of numbers, so that their spelling does not change the codes.
    exact = all(
        c.numbers is not None and not c.doubts and (np.abs(c.numbers[c.present]) < 2**53).all()
        for c in samples
    )
    dated = all((c.holds("date") == c.present).all() and not c.doubts for c in samples)
    coding, _ = decide("groups", samples, category=not (exact or dated))
    values = [encode(coding, cells).values for cells in samples]
    for cells, some in zip(samples, values, strict=True):
        if np.isnan(some).any():
            place = cells.frame.where(int(np.isnan(some).argmax()), cells.index)
            raise InputError(f"The group is missing in {place}. Give every row a group, or remove that row.")
    return np.unique(np.concatenate(values), return_inverse=True)[1]


def _label_frames(groups: Any, sizes: list[int]) -> list[Frame]:
    if isinstance(groups, list | tuple) and len(groups) == len(sizes) and all(map(np.ndim, groups)):
        frames = list(map(as_frame, groups, (f"the groups of {name}" for name in sample_labels(len(sizes)))))
    else:
        frames = [as_frame(groups, "groups")]
    found = [frame.n_rows for frame in frames]
    if found not in (sizes, [sum(sizes)]) or any(len(frame.names) != 1 for frame in frames):
        raise InputError(
            f"groups needs one label for each row: a column's name, or arrays of "
            f"{' and '.join(map(str, sizes))} labels, or one array of them all. "
            f"It has {' and '.join(map(str, found))} rows."
        )
    return frames


def split_by(source: Any, name: str, wanted: Sequence[str] = ()) -> tuple[Frame, Frame, str]:
    """The rows of one table that have two values of a column, and that column's own name."""
    frame = as_frame(source, "the table")
    found = lookup(name, frame.names)
    if len(found) != 1:
        raise unknown_column(name, frame.names, "to split by")
    name, cells = frame.names[found[0]], read_cells(frame, found[0])
    coding, _ = decide(name, [cells], category=True)
    codes, levels = encode(coding, cells).values, coding.column.levels
    if not wanted and len(levels) != 2:
        remedy = f"Name two of them, as in --by {quoted(name)} A B" if levels[1:] else "Choose another column"
        raise InputError(
            f"Column {quoted(name)} must have two values, but has {listed(levels) or 'none'}. {remedy}."
        )
    chosen = [_level(value, levels, name) for value in wanted] or [0, 1]
    if chosen[0] == chosen[1]:
        raise InputError(f"Both samples would be the rows with {quoted(levels[chosen[0]])}. Name two values.")

    notes = frame.notes
    if others := int((~np.isin(codes, chosen)).sum()):
        note = f"Left out {others:,} of {frame.n_rows:,} rows, where {quoted(name)} is neither value."
        notes += (Note(note, "left_out"),)
    # Cutting rows out makes a row number skip, so it is recognised first.
    row_numbers = frozenset(other for j, other in enumerate(frame.names) if numbers_rows(frame, j))
    whole = replace(frame, notes=notes, row_numbers=row_numbers)
    x, y = (
        replace(whole.take(np.flatnonzero(codes == code)), title=f"{name} = {levels[code]}")
        for code in chosen
    )
    return x, y, name


def _level(value: str, levels: Sequence[str], name: str) -> int:
    found = lookup(value, levels) or lookup(value.removesuffix(".0"), levels)
    if len(found) != 1:
        raise InputError(
            f"No row has {quoted(value)} in column {quoted(name)}. Its values are {listed(levels, 20)}."
        )
    return found[0]
