"""Samples as they come -> one `Table` of matched, typed columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arguments import require_two_rows
from .._errors import InputError
from .._notes import Note
from .cells import Cells, read_cells
from .coding import Coding, decide, encode
from .frame import MAX_CATEGORIES, Frame, flattened, listed, quoted, reading_note, sample_labels
from .groups import group_codes, is_column_name
from .identifiers import ROW_NUMBER, looks_like_key, reason_to_leave_out
from .names import align_columns, select
from .read import as_frame
from .schema import Schema, Source, fill_columns
from .table import Column, ColumnType, Table

_IGNORED, _GROUPS, _EMPTY = "it was ignored", "it names the groups", "it is empty"
_MERGE_ROWS = 1_000_000


@dataclass
class _Candidate:
    type: ColumnType
    source: Source | None = None
    values: Sequence[np.ndarray] = ()
    notes: list[str] = field(default_factory=list)
    identifier: bool = False


def load_table(*samples: Any, ignore: Any = (), include: Any = (), groups: Any = None) -> Table:
    """Match the samples' columns, give each a type, and leave out those that only identify rows.

    `groups` is a column's name, an array of labels for each sample, or one array over the pooled rows.
    """
    return build_table(read_samples(samples), ignore, include, groups)[0]


def read_samples(samples: Sequence[Any]) -> list[Frame]:
    frames = list(map(as_frame, samples, sample_labels(len(samples))))
    for frame in frames:
        require_two_rows(frame.title or frame.label, frame.n_rows)
    return frames


def build_table(
    frames: Sequence[Frame], ignore: Any = (), include: Any = (), groups: Any = None
) -> tuple[Table, Schema]:
    """The table of any number of samples, and the schema that codes other rows the same way."""
    notes = list(dict.fromkeys(note for frame in frames for note in frame.notes))
    namer = next((frame for frame in frames if frame.named), frames[0])
    shared, unshared = align_columns(namer, frames)
    if any(frame.named != namer.named for frame in frames) and len(shared) > 1:
        notes.append(reading_note(f"Only {namer.label} names its columns, so they are matched by position."))

    ignored, included = select(ignore, frames, "to ignore"), select(include, frames, "to include")
    grouping = select([groups] if is_column_name(groups) else (), frames, "to take the groups from")
    declared = [name for frame in frames if frame.file for name in frame.file.categories]
    categories = select(declared, frames, "to read as categories")
    group_columns = [match for match in shared.values() if _among(match, grouping)]
    codes = None if groups is None else group_codes(groups, frames, group_columns)
    pooled = _pooled_matrix(frames)
    settled = np.zeros(len(shared), bool) if pooled is None else _plainly_measured(frames, pooled)

    candidates = []
    for (name, match), is_settled in zip(shared.items(), settled.tolist(), strict=True):
        if _among(match, ignored) and _among(match, included):
            raise InputError(f"Column {quoted(name)} is both ignored and included. Choose one.")
        if _among(match, ignored) or _among(match, grouping):
            reason = _GROUPS if _among(match, grouping) else _IGNORED
            candidate = _Candidate(ColumnType(name, "unread", reason))
        elif is_settled and not declared and name not in frames[0].row_numbers:
            source = Source(Coding(Column(name, "number")), match, ({},) * len(frames))
            candidate = _Candidate(ColumnType(name, "number"), source)
        else:
            candidate = _examine(name, frames, match, _among(match, categories), _among(match, included))
        candidates.append(candidate)
    kept = _keep(candidates)

    types = [candidate.type for candidate in candidates]
    for name, places in unshared.items():
        owners = [frame.label for frame, j in zip(frames, places, strict=True) if j is not None]
        reason = f"only {' and '.join(owners)} {'has' if len(owners) == 1 else 'have'}"
        if _among(places, included):
            raise InputError(f"O{reason[1:]} {quoted(name)}, so it cannot be included.")
        types.append(ColumnType(name, "unread", _IGNORED if _among(places, ignored) else f"{reason} it"))
    identifiers = {candidate.type.left_out for candidate in candidates if candidate.identifier}
    notes += _left_out_notes(types, identifiers, any(frame.file for frame in frames))
    notes += [reading_note(note) for candidate in kept for note in candidate.notes]
    schema = Schema(tuple(c.source for c in kept if c.source), tuple(types), namer.named)
    sizes = tuple(frame.n_rows for frame in frames)
    values = _values(sizes, kept, pooled)
    return Table(schema.columns, values, sizes, codes, schema.types, tuple(notes)), schema


def _among(match: Sequence[int | None], chosen: list[set[int]]) -> bool:
    return any(map(set.__contains__, chosen, match))


def _pooled_matrix(frames: Sequence[Frame]) -> np.ndarray | None:
    """All the values at once, where the samples are plain arrays of one type."""
    matrices = [flattened(frame.matrix) for frame in frames if frame.matrix is not None]
    if len(matrices) < len(frames) or len({matrix.dtype for matrix in matrices}) > 1:
        return None
    if matrices[0].dtype == bool or any(frame.missing for frame in frames):
        return None
    return np.concatenate(matrices, dtype=np.float64)


def _plainly_measured(frames: Sequence[Frame], pooled: np.ndarray) -> np.ndarray:
    """The columns whose first rows already rule out an identifier, by a fraction or by a repeat."""
    head = np.sort(pooled[: min(frames[0].n_rows, 64)], axis=0)
    return (head > np.floor(head)).any(axis=0) | (head[1:] == head[:-1]).any(axis=0)


def _examine(
    name: str, frames: Sequence[Frame], match: tuple[int, ...], category: bool, included: bool
) -> _Candidate:
    samples = [read_cells(frame, j) for frame, j in zip(frames, match, strict=True)]
    coding, notes = decide(name, samples, category)
    column = coding.column
    values = [encode(coding, cells) for cells in samples]
    if all(np.isnan(some).all() for some in values):
        return _Candidate(ColumnType(name, "empty", _EMPTY))
    if column.kind == "number" and len({frame.origin for frame in frames}) > 1:
        values = _merge_round_off(values)
    reason = None
    if not included:
        counter = all(frame.names[j] in frame.row_numbers for frame, j in zip(frames, match, strict=True))
        reason = ROW_NUMBER if counter else reason_to_leave_out(column, values)
        if reason is None and looks_like_key(column, values):
            notes.append(f"{quoted(name)} rises with every row. If it is an identifier, ignore it.")
    if reason is None and len(column.levels) > MAX_CATEGORIES:
        raise InputError(
            f"Column {quoted(name)} has {len(column.levels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Ignore it, or merge its rare categories."
        )
    notes += _missing_notes(name, samples, values)
    kind = "text" if reason and column.kind == "category" else column.kind
    source = Source(coding, match, tuple(cells.conventions for cells in samples))
    return _Candidate(ColumnType(name, kind, reason), source, values, notes, identifier=reason is not None)


def _missing_notes(name: str, samples: Sequence[Cells], values: Sequence[np.ndarray]) -> list[str]:
    words: set[str] = set()
    for cells, some in zip(samples, values, strict=True):
        if cells.text is not None and not cells.present.all():
            from .spelling import PLAIN_MISSING

            found = cells.text.filter(np.isnan(some)).drop_nulls().unique()
            words.update(word for word in found if word.lower() not in PLAIN_MISSING)
    return [f"In {quoted(name)}, {listed(sorted(words))} is read as missing."] if words else []


def _merge_round_off(samples: list[np.ndarray]) -> list[np.ndarray]:
    """Give one value to fractions that agree to 15 digits, which is all that some programs write."""
    if sum(map(len, samples)) > _MERGE_ROWS:
        return samples
    distinct, inverse = np.unique(np.concatenate(samples), return_inverse=True)
    with np.errstate(invalid="ignore"):
        steps = np.diff(distinct)
        close = (steps <= 1e-14 * np.abs(distinct[1:])) & (steps < 1e-7)
    # A run of close values is a fine measurement, not round-off.
    close &= ~np.r_[False, close[:-1]] & ~np.r_[close[1:], False]
    distinct[1:][close] = distinct[:-1][close]
    return np.split(distinct[inverse], np.cumsum([len(values) for values in samples[:-1]]))


def _keep(candidates: list[_Candidate]) -> list[_Candidate]:
    # Where there is nothing else, numbers or dates must be what the user means.
    if all(candidate.identifier and candidate.type.kind != "text" for candidate in candidates):
        for candidate in candidates:
            candidate.type, candidate.identifier = replace(candidate.type, left_out=None), False
    kept = [candidate for candidate in candidates if not candidate.type.left_out]
    if not kept:
        reasons = "; ".join(f"{quoted(c.type.name)}: {c.type.left_out}" for c in candidates[:6])
        remedy = (
            "Include one with --include or include=" if any(c.identifier for c in candidates) else "Add one"
        )
        raise InputError(f"No column is left to use ({reasons}). {remedy}.")
    return kept


def _left_out_notes(types: list[ColumnType], identifiers: set[str | None], files: bool) -> list[Note]:
    by_reason = defaultdict(list)
    for column in types:
        if column.left_out not in (None, _IGNORED, _GROUPS):
            by_reason[column.left_out].append(column.name)
    notes = []
    for reason, names in by_reason.items():
        note = f"Left out {listed(names, 30)}: {'for each, ' if len(names) > 1 else ''}{reason}."
        if reason in identifiers:
            name = quoted(names[0])
            note += f" To use it, give --include {name}." if files else f" To use it, pass include=[{name}]."
        notes.append(Note(note, "left_out"))
    return notes


def _values(sizes: Sequence[int], kept: list[_Candidate], pooled: np.ndarray | None) -> np.ndarray:
    indices = [candidate.source.indices[0] for candidate in kept if candidate.source]
    if pooled is not None and all(candidate.type.kind == "number" for candidate in kept):
        return pooled if len(kept) == pooled.shape[1] else pooled.take(indices, axis=1)
    values = np.empty((sum(sizes), len(kept)))
    for sample, rows in enumerate(np.split(values, np.cumsum(sizes)[:-1])):
        fill_columns(rows, [candidate.values[sample] for candidate in kept])
    return values
