"""Matching columns by name, whatever their order, case and spacing."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._errors import InputError
from .._notes import Note
from .._report.text import listed, quoted
from .frame import File, Frame, reading_note


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _squeezed(name: str) -> str:
    # Spaces and marks go, except beside digits, where they may be decimal points or signs.
    return re.sub(r"(?<!\d)[ _]|[ _](?!\d)|[.-](?!\d)", "", _folded(name))


_LOOSER_AND_LOOSER: tuple[Callable[[str], str], ...] = (str, _folded, _squeezed)


def distinct_names(names: Sequence[str], label: str) -> tuple[list[str], list[Note]]:
    """Number the repeats of a name. Returns the names and a note about them."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if not repeated:
        return list(names), []
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    note = f"{label} has several columns called {listed(repeated)}. They are numbered in order."
    return result, [reading_note(note)]


def match_names(first: Sequence[str], second: Sequence[str]) -> dict[int, int]:
    """Pair the positions of names that mean the same, in the order of `first`."""
    pairs: dict[int, int] = {}
    for key in _LOOSER_AND_LOOSER:
        used = set(pairs.values())
        in_first = _unambiguous({i: key(name) for i, name in enumerate(first) if i not in pairs})
        in_second = _unambiguous({j: key(name) for j, name in enumerate(second) if j not in used})
        pairs.update({i: in_second[name] for name, i in in_first.items() if name in in_second})
    return dict(sorted(pairs.items()))


def _unambiguous(keys: dict[int, str]) -> dict[str, int]:
    counts = Counter(keys.values())
    return {key: position for position, key in keys.items() if counts[key] == 1}


def by_name(first: Sequence[str], first_named: bool, second: Sequence[str], second_named: bool) -> bool:
    """Whether to match columns by name, rather than by position.

    The default names 0, 1, 2 count as names if the other sample has some of them, reordered or with gaps.
    """
    if first_named == second_named:
        return first_named
    return set(first) <= set(second) if first_named else set(second) <= set(first)


def match_columns(x: Frame, y: Frame) -> dict[int, int]:
    """Pair the columns of two samples: by name if both have names, otherwise by position."""
    if by_name(x.names, x.named, y.names, y.named):
        pairs = match_names(x.names, y.names)
        if not pairs:
            raise InputError(
                f"{x.label} and {y.label} have no column in common. The first has {listed(x.names, 5)}, "
                f"and the second has {listed(y.names, 5)}. Give matching columns the same name."
            )
        return pairs
    if len(x.names) != len(y.names):
        raise InputError(
            f"The samples have different numbers of columns: {len(x.names):,} in {x.label} and "
            f"{len(y.names):,} in {y.label}. Give both the same columns, or names to match them by."
        )
    check_row_shapes(x.label, x.matrix, y.label, y.matrix)
    return {j: j for j in range(len(x.names))}


def align_columns(first: Frame, frames: Sequence[Frame], absent: int) -> dict[str, tuple[int, ...]]:
    """Map each column to its position in every frame, or to `absent`. Names are spelt as in `first`."""
    places: dict[str, list[int]] = defaultdict(lambda: [absent] * len(frames))
    for sample, frame in enumerate(frames):
        pairs = {} if frame is first else match_columns(first, frame)
        names = {j: first.names[i] for i, j in pairs.items()}
        for j, name in enumerate(frame.names):
            places[names.get(j, name)][sample] = j
    return {name: tuple(where) for name, where in places.items()}


def check_row_shapes(x_label: str, x: Any, y_label: str, y: Any) -> None:
    """Refuse images that flatten to one width but whose pixels do not correspond."""
    if x is not None and y is not None:
        first, second = ([length for length in array.shape[1:] if length > 1] for array in (x, y))
        if len(first) > 1 and len(second) > 1 and first != second:
            raise InputError(
                f"The rows of {x_label} have shape {x.shape[1:]} and those of {y_label} {y.shape[1:]}. "
                "Put their axes in the same order."
            )


def lookup(name: Any, names: Sequence[str]) -> list[int]:
    """Return the positions that a user may mean by `name`. A column of lists stands for all its parts."""
    name = str(name)
    for key in _LOOSER_AND_LOOSER:
        wanted = key(name)
        if matches := [j for j, other in enumerate(names) if key(other) == wanted]:
            return matches
    return [j for j, other in enumerate(names) if other.startswith(f"{name}[")]


def named_sheet(names: list[str], file: File) -> str:
    """Return the sheet of a workbook, or the array of an NPZ file, that the user has asked for."""
    wanted = str(file.sheet)
    matches = lookup(wanted, names)
    if not matches and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        matches = [int(wanted) - 1]
    if not matches:
        raise InputError(f"{file.path} has no sheet or array {quoted(wanted)}. It has {listed(names, 20)}.")
    return names[matches[0]]


def unknown_column(name: Any, names: Sequence[str], purpose: str) -> InputError:
    close = difflib.get_close_matches(str(name), names[:5000], 1)
    hint = f"Did you mean {quoted(close[0])}?" if close else f"The columns are {listed(names, 20)}."
    return InputError(f"There is no column {quoted(name)} {purpose}. {hint}")


def one_column(name: Any, frame: Frame, purpose: str) -> str:
    """Return the frame's spelling of a name that must mean exactly one column."""
    places = lookup(name, frame.names)
    if not places:
        raise unknown_column(name, frame.names, purpose)
    if len(places) > 1:
        raise InputError(f"{quoted(name)} names {len(places)} columns of {frame.label}. Name just one.")
    return frame.names[places[0]]


def names_of(wanted: Any) -> list[str]:
    """Return one name, several or None as a list."""
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        return [] if wanted is None else [str(wanted)]
    return list(map(str, wanted))


def select(wanted: Any, frames: Sequence[Frame], purpose: str) -> list[set[int]]:
    """Return the positions in each frame of the `wanted` columns: one name or several, or "a,b"."""
    chosen: list[set[int]] = [set() for _ in frames]
    for entry in names_of(wanted):
        whole = any(lookup(entry, frame.names) for frame in frames)
        for name in [entry] if whole else entry.split(","):
            matches = [lookup(name, frame.names) for frame in frames]
            if not any(matches):
                known = list(dict.fromkeys(other for frame in frames for other in frame.names))
                raise unknown_column(name, known, purpose)
            for positions, more in zip(chosen, matches, strict=True):
                positions.update(more)
    return chosen
