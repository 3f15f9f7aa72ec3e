"""Samples that must be finite numbers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed
from .._sources.frame import Frame, flattened, positions
from .._sources.names import match_columns, match_names
from .._sources.source import as_frame
from .cells import read_cells
from .coding import encode
from .kinds import decide
from .load import build_table, read_samples
from .roles import Roles
from .schema import fill_columns
from .table import Table

FILL_OR_IGNORE = "Fill it in, remove the row, or leave the column out with --ignore"


def numeric_samples(**samples: Any) -> list[np.ndarray]:
    """Return each sample as a 2-d float array, all of one width. Errors call the samples by the keywords."""
    frames = [as_frame(sample, name) for name, sample in samples.items()]
    first = next((frame for frame in frames if frame.named), frames[0])
    arrays = []
    for frame in frames:
        order = range(len(frame.names)) if frame is first else _all_matched(first, frame)
        array = _as_numbers(frame, order)
        refuse_non_finite(
            array, frame, order, "Remove or fill such values, or use compare, which accepts them"
        )
        arrays.append(array)
    return arrays


def _all_matched(first: Frame, frame: Frame) -> list[int]:
    pairs = match_columns(first, frame)
    for side, matched in ((first, set(pairs)), (frame, set(pairs.values()))):
        if len(matched) < len(side.names):
            alone = [name for j, name in enumerate(side.names) if j not in matched]
            raise InputError(
                f"The samples have different columns: only {side.label} has {listed(alone)}. "
                "Give both the same, or use compare, which takes those that they share."
            )
    return list(pairs.values())


def _as_numbers(frame: Frame, order: Sequence[int]) -> np.ndarray:
    if frame.matrix is not None:
        rows = flattened(frame.matrix)
        return rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)
    columns = []
    for j in order:
        cells = read_cells(frame, j)
        strays = cells.present & ~cells.holds("number")
        if cells.stored == "category" or (cells.stored == "text" and not frame.file and not strays.any()):
            strays = cells.present
        boolean = cells.text is not None and cells.text.is_in(["true", "false", "True", "False"]).all()
        if strays.any() and not boolean:
            what = "a date" if cells.stored == "date" else "text"
            raise InputError(
                f"{cells.cite(int(strays.argmax()))}, which is {what}, "
                "not a number. Convert or remove the column, or use compare, which takes tables as they come."
            )
        columns.append(encode(decide(frame.names[j], [cells])[0], cells).values)
    return fill_columns(np.empty((frame.n_rows, len(columns))), columns)


def numeric_pair(x: Any, y: Any, *, ignore: Any, include: Any) -> tuple[np.ndarray, np.ndarray, Table]:
    """Two tables as finite numbers, with identifiers left out. Images keep their shape."""
    frames = read_samples([x, y])
    table, schema = build_table(frames, Roles.checked(ignore=ignore, include=include))
    if others := [column.name for column in table.columns if column.kind not in ("number", "boolean")]:
        raise InputError(
            f"One kernel takes only numbers, and there are categories or dates in {listed(others)}. "
            "Leave them out with --ignore, or run without --kernel."
        )
    arrays = []
    for side, (frame, rows) in enumerate(zip(frames, table.split(table.values), strict=True)):
        remedy = "Fill it in, or run without --kernel, which accepts such values"
        refuse_non_finite(rows, frame, [source.indices[side] for source in schema.sources], remedy)
        if frame.matrix is not None and frame.matrix.size == rows.size:
            rows = rows.reshape(frame.matrix.shape)
        arrays.append(rows)
    return arrays[0], arrays[1], table


def refuse_non_finite(values: np.ndarray, frame: Frame, indices: Sequence[int], remedy: str) -> None:
    """Name the first value that is missing or infinite. `indices` are the columns' places in `frame`."""
    finite = np.isfinite(values)
    if not finite.all():
        row, j = divmod(int(finite.argmin()), values.shape[1])
        missing = np.isnan(values[row, j])
        what = "a missing value (NaN, empty or masked)" if missing else "an infinite value (inf)"
        raise InputError(f"{frame.where(row, indices[j])} holds {what}. {remedy}.")


def _numeric_columns(frame: Frame, roles: Roles) -> tuple[np.ndarray, list[int], list[Note]]:
    """Return the frame's columns of numbers, their positions, and notes on the columns left out."""
    table, schema = build_table([frame], roles)
    usable = [column.kind in ("number", "boolean") for column in table.columns]
    places = [source.indices[0] for source in compress(schema.sources, usable)]
    if all(usable):
        return table.values, places, list(table.notes)
    names = listed([column.name for column, good in zip(table.columns, usable, strict=True) if not good], 30)
    if not any(usable) or roles.include:
        raise InputError(f"{frame.label} has text or dates in {names}, and only numbers can be used.")
    note = Note(f"Left out {names}: only numbers can be used.", "left_out")
    return table.values[:, usable], places, [*table.notes, note]


def numeric_table(
    source: Any, *, ignore: Any = (), columns: Sequence[str] | None = None
) -> tuple[np.ndarray, list[str], list[Note]]:
    """Return one sample as finite float64 numbers, with its column names and notes on what was left out.

    With `columns`, the result has exactly those, matched by name, or by position if either has no names.
    """
    frame, roles = as_frame(source, "x"), Roles.checked(ignore=ignore)
    if columns is not None:
        frame = _narrowed(frame, list(columns), roles)
        roles = Roles(include=tuple(frame.names))
    values, places, notes = _numeric_columns(frame, roles)
    refuse_non_finite(values, frame, places, FILL_OR_IGNORE)
    if columns is not None and len(places) < len(columns):
        empty = [name for j, name in enumerate(frame.names) if j not in places]
        raise InputError(f"{frame.label} has no values in {listed(empty)}. Fill them in.")
    return values, list(columns or (frame.names[j] for j in places)), notes


def _narrowed(frame: Frame, wanted: list[str], roles: Roles) -> Frame:
    """Return the frame with only the `wanted` columns, in their order."""
    if frame.named and wanted != positions(len(wanted)):
        pairs = match_names(wanted, frame.names)
        if absent := [name for i, name in enumerate(wanted) if i not in pairs]:
            raise InputError(
                f"{frame.label} lacks {listed(absent)}. Its columns are {listed(frame.names, 20)}."
            )
        order = list(pairs.values())
    elif len(frame.names) == len(wanted):
        order = list(range(len(wanted)))
    else:
        order = _numeric_columns(frame, roles)[1]
        if len(order) != len(wanted):
            raise InputError(
                f"{frame.label} has {len(order)} columns of numbers, and {len(wanted)} are needed. "
                "Give the same columns in the same order."
            )
    notes = frame.notes
    if unused := [frame.names[j] for j in sorted(set(range(len(frame.names))) - set(order))]:
        notes += (Note(f"Left out {listed(unused, 30)}: not among the columns needed.", "left_out"),)
    names, columns = [frame.names[j] for j in order], [frame.columns[j] for j in order]
    return replace(frame, names=names, columns=columns, matrix=None, notes=notes)
