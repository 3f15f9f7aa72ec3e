"""Finding the column that says which rows of two tables belong together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._errors import InputError
from .._report.text import listed
from .._sources.frame import Frame
from .._sources.names import lookup, select
from .._sources.source import Source
from .cells import read_cells
from .groups import group_codes
from .identifiers import is_called_index, is_called_person, is_called_subject
from .roles import Roles

_HEAD_ROWS = 256  # that show which columns are worth reading whole
_NEARLY_ALL = 0.9  # of a key's values are distinct, since a row may have been entered twice
_FEWEST_KEYS = 6  # Fewer pairs could show nothing.


def with_key(roles: Roles, sources: Sequence[Source]) -> Roles:
    """Take the groups of `paired` samples from a key that they share, unless it pairs them by position."""
    if not roles.paired or roles.groups is not None or not all(source.head.named for source in sources):
        return roles
    heads = [source.take(np.arange(min(source.n_rows, _HEAD_ROWS))).frame() for source in sources]
    spoken_for = select([*roles.ignore, *roles.include, *roles.given, *roles.text], heads, "to use")[0]
    names = [
        name for j, name in enumerate(heads[0].names) if j not in spoken_for and _may_be_key(name, heads)
    ]
    for candidates in ([name for name in names if _is_called_key(name)], names):
        partners = {name: rows for name in candidates if (rows := _partners(name, sources)) is not None}
        if not partners:
            continue
        if any(_in_step(*np.split(rows, [sources[0].n_rows])) for rows in partners.values()):
            return roles
        name = next(iter(partners))
        if any(not np.array_equal(rows, partners[name]) for rows in partners.values()):
            raise InputError(
                f"The rows could be paired by any of {listed(list(partners))}, and these disagree. Name the "
                "column that identifies the subjects with groups= (--groups)."
            )
        return replace(roles, groups=name, key_found=True)
    return roles


def _in_step(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether each row of y that has a partner in x has it at its own position, and no key repeats."""
    return len(x) == len(y) and bool(((x == np.arange(len(x))) & ((x == y) | (y >= len(x)))).all())


def _is_called_key(name: str) -> bool:
    return is_called_subject(name) or is_called_person(name) or name.lower() in ("pair", "key")


def _may_be_key(name: str, heads: Sequence[Frame]) -> bool:
    """Whether the column holds labels. Numbers may be measurements, so they must be named as a key is."""
    called_key = _is_called_key(name)
    first = heads[0].columns[heads[0].names.index(name)] if heads[0].matrix is None else np.zeros(0)
    if not called_key and isinstance(first, np.ndarray) and first.dtype.kind != "M":
        return False
    places = [lookup(name, head.names) for head in heads]
    if is_called_index(name) or any(len(found) != 1 for found in places):
        return False
    if is_called_person(name):
        return True
    columns = [(head, j) for head, (j,) in zip(heads, places, strict=True)]
    if called_key:
        return not all(_counts_up(*column) for column in columns)
    cells = read_cells(*columns[0])
    if cells.vectors is not None or 2 * cells.holds("number").sum() > cells.present.sum():
        return False
    return cells.text is None or cells.text.n_unique() >= _NEARLY_ALL * len(cells.text)


def _counts_up(frame: Frame, index: int) -> bool:
    """Whether each row has the next number, which says no more than its position does."""
    numbers = read_cells(frame, index).numbers
    return numbers is not None and bool((np.diff(numbers) == 1).all())


def _partners(name: str, sources: Sequence[Source]) -> np.ndarray | None:
    """Return the first pooled row that has each row's key, or None if the column is not a shared key."""
    try:
        codes = group_codes(Roles(groups=name, key_found=True), sources)
    except InputError:  # Its cells cannot be read as labels.
        return None
    assert codes is not None
    sides = np.split(codes, [sources[0].n_rows])
    x, y = map(np.unique, sides)
    shared = len(np.intersect1d(x, y, assume_unique=True))
    repeats = len(x) + len(y) < _NEARLY_ALL * len(codes)
    if shared < max(_FEWEST_KEYS, min(len(x), len(y)) / 2) or (repeats and not is_called_person(name)):
        return None
    return np.unique(codes, return_index=True)[1][codes]
