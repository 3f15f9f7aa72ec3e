"""The labels of the groups of rows that are permuted as wholes."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._errors import InputError
from .._report.text import quoted
from .._sources.frame import Frame, sample_labels
from .._sources.source import as_frame
from .cells import read_cells
from .coding import encode
from .kinds import decide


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
