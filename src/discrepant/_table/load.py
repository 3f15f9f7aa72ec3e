"""From samples as they were stored to one `Table` of matched, typed columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arguments import require_two_rows
from .._errors import InputError
from .._notes import Note
from .._report.text import listed, quoted
from .._sources.frame import Frame, flattened, reading_note, sample_labels
from .._sources.names import align_columns, by_name, select
from .._sources.parquet import path_columns
from .._sources.prose import recur_by_sample
from .._sources.source import Source, as_frame
from .cells import has_long_integers
from .columns import TypedColumn, Wishes, examine, plain_numbers
from .groups import group_codes
from .identifiers import Reason
from .roles import Roles
from .round_off import RoundOff
from .schema import ABSENT, Schema, fill_columns, lone_source, sharing_values
from .subjects import find_subject
from .table import Column, ColumnType, Table

_NO_ROLES = Roles()
_IGNORED, _GROUPS = "it was ignored", "it names the groups"
_PARTITIONS = "it names the partitions"
_SUBJECTS = "it names each row's subject"
_RECURS = "its texts recur within each sample and not between them, as when rows share a customer"
_CAN_BE_INCLUDED = ("row_number", "identifier", "text", "period")


def read_samples(samples: Sequence[Any]) -> list[Frame]:
    frames = list(map(as_frame, samples, sample_labels(len(samples))))
    for frame in frames:
        require_two_rows(frame.title or frame.label, frame.n_rows)
    return frames


def build_table(frames: Sequence[Frame], roles: Roles = _NO_ROLES) -> tuple[Table, Schema]:
    """Return the table of samples that are held in memory, and the schema that codes other rows alike."""
    table, schema, _ = type_columns(roles.prepared(frames), roles)
    groups = group_codes(roles, [Source.of(frame, frame.label) for frame in frames])
    return replace(table, groups=groups), schema


def type_columns(frames: Sequence[Frame], roles: Roles) -> tuple[Table, Schema, RoundOff]:
    """Match the samples' columns, give each a type, and leave out those that only identify rows.

    The frames must have been `prepared` by the roles. The round-off is what was merged between the samples.
    """
    namer = next((frame for frame in frames if frame.named), frames[0])
    places = align_columns(namer, frames, ABSENT)
    ignored, given = select(roles.ignore, frames, "to ignore"), select(roles.given, frames, "to adjust for")
    included = list(map(set.union, select(roles.include, frames, "to include"), given))
    grouping = select(roles.grouping, frames, "to take the groups from")
    weighting = select(roles.weighting, frames, "to take the weights from")
    not_read = {
        _GROUPS: grouping,
        f"it holds the {'weights' if roles.counts is None else 'counts'}": weighting,
        _IGNORED: ignored,
    }
    declared = [name for frame in frames if frame.file for name in frame.file.categories]
    categories = select(declared, frames, "to read as categories")
    texts = select(roles.text, frames, "to compare as text")
    pooled = None if declared or any(texts) else _pooled_matrix(frames)
    measured = set() if pooled is None else _plainly_measured(frames[0], pooled)
    keys = [set(path_columns(frame.file)) for frame in frames]
    partition = any(key in places for key in set.union(*keys) - set.intersection(*keys))

    columns: dict[str, TypedColumn] = {}
    unread = {}
    for name, match in places.items():
        if _among(match, ignored) and (_among(match, included) or _among(match, texts)):
            raise InputError(f"Column {quoted(name)} is both ignored and included. Choose one.")
        if why := [why for why, chosen in not_read.items() if _among(match, chosen)]:
            unread[name] = ColumnType(name, "unread", why[0])
        elif ABSENT in match:
            lone = _lone(name, frames, match, _among(match, included))
            if all(j != ABSENT or name in in_path for j, in_path in zip(match, keys, strict=True)):
                unread[name] = ColumnType(name, "unread", _PARTITIONS)
            else:
                columns[name] = lone
        elif match[0] in measured:
            columns[name] = plain_numbers(name, frames, match)
        else:
            said = (_among(match, chosen) for chosen in (categories, included, texts))
            wishes = Wishes(*said)._replace(takes_text=roles.items, partition=partition)
            columns[name] = examine(name, frames, match, wishes)
    for name, reason in roles.left_out.items():
        chosen = select([name], frames, "to leave out")
        for column in columns.values():
            if all(column.parts) and _among(column.source.indices, chosen):
                _leave_out(column, frames, reason)
    subject = _mind_subject(list(columns.values()), frames, included) if roles.infers_design else None
    if roles.items and roles.groups is None and subject is None:
        compared = [column for column in columns.values() if column.source.role == "compared"]
        recurring = _mind_recurring(compared, [included, texts])
        subject = recurring if roles.infers_design else None
    kept = _keep(list(columns.values()), list(unread.values()))
    for column in kept if roles.items else ():
        # Rows that have not been read yet may hold words, which the checks will report.
        if column.type.kind in ("number", "date", "boolean"):
            column.source = replace(column.source, coding=replace(column.source.coding, lenient=True))
    if roles.embedder and not any(column.type.kind in ("text", "image") for column in kept):
        raise InputError(
            "No compared column holds text or images, so there is nothing to embed. "
            "Name a column of text with text= (--text), or leave out embed= (--embed)."
        )
    others = [column for column in columns.values() if column.source.role != "compared"]

    notes = [note for frame in frames for note in frame.notes]
    if (
        namer.named
        and len(places) > 1
        and not all(by_name(namer.names, True, f.names, f.named) for f in frames)
    ):
        notes.append(reading_note(f"Only {namer.label} names its columns, so they are matched by position."))
    notes += _left_out_notes(others, any(frame.file for frame in frames))
    notes += [note for column in kept for note in column.notes]
    notes = sorted(dict.fromkeys(notes), key=lambda note: note.kind != "doubt")
    in_order = sorted(places, key=lambda name: ABSENT in places[name])
    types = tuple(unread.get(name) or columns[name].type for name in in_order)
    schema = Schema(tuple(c.source for c in kept), tuple(c.source for c in others), types, namer.named)
    sizes = tuple(frame.n_rows for frame in frames)
    fields = tuple(column.source.field(column.parts) for column in (*kept, *others))
    table = Table(
        schema.columns, _values(sizes, kept, pooled), sizes, None, types, tuple(notes), fields, subject
    )
    round_off = RoundOff.find(table.values, table.columns) if len(frames) > 1 else RoundOff()
    round_off.merge(table.values)
    return sharing_values(table), schema, round_off


def _among(match: Sequence[int], chosen: list[set[int]]) -> bool:
    return any(map(set.__contains__, chosen, match))


def _pooled_matrix(frames: Sequence[Frame]) -> np.ndarray | None:
    """Return all the values at once, if the samples are plain arrays of one type that float64 holds."""
    matrices = [flattened(frame.matrix) for frame in frames if frame.matrix is not None]
    if len(matrices) < len(frames) or len({matrix.dtype for matrix in matrices}) > 1:
        return None
    if matrices[0].dtype == bool or any(frame.missing for frame in frames):
        return None
    if matrices[0].dtype.kind in "iu" and any(map(has_long_integers, matrices)):
        return None
    return np.concatenate(matrices, dtype=np.float64)


def _plainly_measured(first: Frame, pooled: np.ndarray) -> set[int]:
    """Return the columns whose first rows already rule out an identifier, by a fraction or a repeat."""
    head = np.sort(pooled[: min(first.n_rows, 64)], axis=0)
    measured = (head > np.floor(head)).any(axis=0) | (head[1:] == head[:-1]).any(axis=0)
    return {j for j in np.flatnonzero(measured).tolist() if first.names[j] not in first.row_numbers}


def _lone(name: str, frames: Sequence[Frame], match: tuple[int, ...], included: bool) -> TypedColumn:
    owners = [frame.label for frame, j in zip(frames, match, strict=True) if j != ABSENT]
    who_has = f"{' and '.join(owners)} {'has' if len(owners) == 1 else 'have'}"
    if included:
        raise InputError(f"Only {who_has} {quoted(name)}, so it cannot be included or given.")
    source = lone_source(name, frames, match, f"only {who_has} it")
    parts = [None if j == ABSENT else source.read(frame, j) for frame, j in zip(frames, match, strict=True)]
    return TypedColumn(ColumnType(name, "unread", source.left_out), source, parts)


def _mind_subject(
    columns: list[TypedColumn], frames: Sequence[Frame], included: list[set[int]]
) -> str | None:
    """Leave out the column that plainly names each row's subject, if there is one, and return its name."""
    candidates = [column for column in columns if not _among(column.source.indices, included)]
    subject = find_subject(candidates, [column for column in columns if column.source.role == "compared"])
    if subject is None:
        return None
    _leave_out(subject, frames, ("identifier", _SUBJECTS))
    return subject.type.name


def _leave_out(column: TypedColumn, frames: Sequence[Frame], reason: Reason) -> None:
    (role, left_out), coding = reason, replace(column.source.coding, lenient=True)
    if coding.column.kind == "category":  # As text, a key needs no list of all its values.
        coding = replace(coding, column=Column(column.type.name, "text"), keys=())
    column.source = replace(column.source, coding=coding, role=role, left_out=left_out)
    column.type = replace(column.type, left_out=left_out)
    places = zip(frames, column.source.indices, strict=True)
    column.parts = [column.source.read(frame, j, sample) for sample, (frame, j) in enumerate(places)]


def _mind_recurring(compared: list[TypedColumn], wanted: list[list[set[int]]]) -> str | None:
    """Leave out text that belongs to a customer and not to a row, since it would raise false alarms.

    Return the name of the first such column, which can stand for the customers.
    """
    subject = None
    for column in compared:
        values = [part.values for part in column.parts if part]
        if column.type.kind != "text" or not recur_by_sample(values):
            continue
        others = any(other.source.role == "compared" and other is not column for other in compared)
        if others and not any(_among(column.source.indices, chosen) for chosen in wanted):
            column.source = replace(column.source, role="text", left_out=_RECURS)
            column.type = replace(column.type, left_out=_RECURS)
            subject = subject or column.type.name
        else:
            doubt = f"The p-value may be too small, because of {quoted(column.type.name)}: {_RECURS}."
            column.notes.append(Note(f"{doubt} Name the customers with groups= (--groups).", "doubt"))
    return subject


def _can_be_included(column: TypedColumn) -> bool:
    return column.source.role in _CAN_BE_INCLUDED and ABSENT not in column.source.indices


def _keep(columns: list[TypedColumn], unread: list[ColumnType]) -> list[TypedColumn]:
    shared = [column for column in columns if ABSENT not in column.source.indices]
    # Where there is nothing else, numbers or dates must be what the user means.
    if not unread and all(_can_be_included(c) and c.source.coding.column.kind != "text" for c in shared):
        for column in shared:
            coding = replace(column.source.coding, lenient=False)
            column.source = replace(column.source, coding=coding, role="compared", left_out=None)
            column.type = replace(column.type, left_out=None)
    kept = [column for column in shared if column.source.role == "compared"]
    if not kept:
        types = [*(column.type for column in shared), *unread]
        reasons = "; ".join(f"{quoted(column.name)}: {column.left_out}" for column in types[:6])
        remedy = "Include one with --include or include=" if any(map(_can_be_included, shared)) else "Add one"
        raise InputError(f"No column is left to use ({reasons}). {remedy}.")
    return kept


def _left_out_notes(columns: list[TypedColumn], files: bool) -> list[Note]:
    by_reason = defaultdict(list)
    for column in columns:
        by_reason[column.source.left_out].append(column)
    notes = []
    for reason, some in by_reason.items():
        names = [column.type.name for column in some]
        note = f"Left out {listed(names, 30)}: {'for each, ' if len(names) > 1 else ''}{reason}."
        if _can_be_included(some[0]):
            name = quoted(names[0])
            note += f" To use it, give --include {name}." if files else f" To use it, pass include=[{name}]."
        notes.append(Note(note, "left_out"))
    return notes


def _values(sizes: Sequence[int], kept: list[TypedColumn], pooled: np.ndarray | None) -> np.ndarray:
    if pooled is not None:
        indices = [column.source.indices[0] for column in kept]
        return pooled if len(kept) == pooled.shape[1] else pooled.take(indices, axis=1)
    values = np.empty((sum(sizes), len(kept)))
    by_sample = zip(*(column.parts for column in kept), strict=True)
    for rows, parts in zip(np.split(values, np.cumsum(sizes)[:-1]), by_sample, strict=True):
        fill_columns(rows, [part.values for part in parts])
    return values
