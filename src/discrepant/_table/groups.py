"""The labels of the groups of rows that are permuted as wholes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._errors import InputError
from .._report.text import quoted
from .._sources.frame import Frame, sample_labels
from .._sources.names import lookup
from .._sources.source import Source, as_frame, read_together
from .cells import read_cells
from .coding import encode
from .kinds import decide
from .roles import Roles


def group_codes(roles: Roles, samples: Sequence[Source]) -> np.ndarray | None:
    """Return a code from 0 for each pooled row's group, or None if the rows have no groups."""
    if roles.groups is None:
        return None
    if roles.grouping:
        frames = read_together(samples, partial(_named_column, roles.grouping[0]))
    else:
        frames = _label_frames(roles.groups, [sample.n_rows for sample in samples])
    raw = [frame.columns[0] for frame in frames]
    if all(isinstance(column, np.ndarray) and column.dtype.kind == "i" for column in raw):
        return np.unique(np.concatenate(raw), return_inverse=True)[1]
    labels = [read_cells(frame, 0) for frame in frames]
    # Labels that are numbers keep the order of numbers, so that their spelling does not change the codes.
    exact = all(
        c.numbers is not None and not c.doubts and (np.abs(c.numbers[c.present]) < 2**53).all()
        for c in labels
    )
    dated = all((c.holds("date") == c.present).all() and not c.doubts for c in labels)
    coding, _ = decide("groups", labels, category=not (exact or dated))
    values = [encode(coding, cells).values for cells in labels]
    for cells, some in zip(labels, values, strict=True):
        if np.isnan(some).any() and not roles.key_found:
            place = cells.frame.where(int(np.isnan(some).argmax()), cells.index)
            raise InputError(f"The group is missing in {place}. Give every row a group, or remove that row.")
    return np.unique(np.concatenate(values), return_inverse=True, equal_nan=False)[1]


def _named_column(name: str, sample: Source) -> Frame:
    found = lookup(name, sample.head.names)
    if len(found) != 1:
        raise InputError(f"Every sample needs one column {quoted(name)} to take the groups from.")
    return sample.frame([sample.head.names[found[0]]])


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
