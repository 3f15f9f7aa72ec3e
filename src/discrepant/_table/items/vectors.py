"""Gathering the columns name[0], name[1], ... that readers give, or lists written as text, into vectors."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._sources.forks import usable_polars
from ..._sources.frame import IMAGE, IMAGE_FILE, Frame

# Shorter lists are positions, colours or boxes, whose parts each have a meaning and a unit.
SHORTEST = 5
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|-?inf)"
_WRITTEN = re.compile(rf"\s*\[\s*(?:(?:{_NUMBER})[\s,]+){{{SHORTEST - 1},}}(?:{_NUMBER})\s*\]\s*")
# Of the first cells that are not empty, this share must be lists of one length.
_HEAD_ROWS, _SEARCHED_ROWS, _ONE_LENGTH = 20, 10_000, 0.75


def vector_names(frames: Sequence[Frame]) -> set[str]:
    """Return the columns that some sample with named columns holds as long lists."""
    listed = {name for frame in frames if frame.named for name in frame.lists}
    return {name for name in listed if any(f"{name}[{SHORTEST - 1}]" in frame.names for frame in frames)}


def written_vector_names(frames: Sequence[Frame]) -> set[str]:
    """Return the columns of text such as "[0.1, 0.2, ...]", which is how a list is saved to CSV."""
    names = set()
    for frame in frames:
        for name, column in zip(frame.names, frame.columns, strict=True) if frame.matrix is None else ():
            if not isinstance(column, np.ndarray) and not column.dtype.is_nested():
                cells = column.head(_SEARCHED_ROWS).cast(str)
                if _are_written(cells.filter(cells != "").head(_HEAD_ROWS).to_list()):
                    names.add(name)
    return names


def _are_written(cells: list[str]) -> bool:
    """Whether most cells are lists of one length. Lists of many lengths, as of tokens, are not vectors."""
    lengths = Counter(len(re.findall(_NUMBER, cell)) for cell in cells if _WRITTEN.fullmatch(cell))
    return max(lengths.values(), default=0) > _ONE_LENGTH * len(cells)


def gathered(frame: Frame, vectors: Collection[str]) -> Frame:
    """Return the frame with these columns as Polars arrays. Images become a struct of file and array."""
    if not vectors:
        return frame
    pl = usable_polars()
    places = {name: j for j, name in enumerate(frame.names)}
    columns = dict(enumerate(zip(frame.names, frame.columns, strict=True)))
    for name in vectors:
        parts: list[int] = []
        while (j := places.get(f"{name}[{len(parts)}]")) is not None:
            parts.append(j)
        if name in places:
            columns[places[name]] = name, _parsed(frame.columns[places[name]])
        elif parts:
            whole = pl.DataFrame([pl.Series(str(j), columns.pop(j)[1]) for j in parts])
            short = all(dtype in (pl.Float16, pl.Float32) for dtype in whole.dtypes)
            whole = whole.cast(pl.Float32 if short else pl.Float64, strict=False)
            series = pl.Series(whole.to_numpy(order="c"))
            if frame.origin == "images" and name == IMAGE:
                series = pl.DataFrame(
                    {"file": columns.pop(places[IMAGE_FILE])[1], "vector": series}
                ).to_struct()
            columns[parts[0]] = name, series
    names, kept = zip(*(columns[j] for j in sorted(columns)), strict=True)
    return replace(frame, names=list(names), columns=list(kept), matrix=None, lists=frozenset())


def _parsed(column: Any) -> Any:
    """Parse lists written as text. Those that lack the commonest length become missing."""
    if isinstance(column, np.ndarray) or column.dtype.is_nested():
        return column
    pl = usable_polars()
    lists = column.cast(str).str.extract_all(_NUMBER).cast(pl.List(pl.Float64), strict=False)
    lengths = lists.list.len().fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths >= SHORTEST], minlength=1).argmax())
    if not width:
        return column
    vectors = np.full((len(lists), width), np.nan)
    vectors[lengths == width] = lists.filter(lengths == width).list.to_array(width).to_numpy()
    return pl.Series(vectors)


def unpacked(column: Any) -> tuple[np.ndarray, Any]:
    """Return a gathered column's vectors [row, dimension], and their files if they are images."""
    if column.dtype == usable_polars().Struct:
        return column.struct.field("vector").to_numpy(), column.struct.field("file")
    return column.to_numpy(), None
