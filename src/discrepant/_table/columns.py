"""One column of all the samples: its coding, its values, and whether it is compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed, quoted
from .._sources.frame import MAX_CATEGORIES, Frame, reading_note
from .._sources.prose import are_sentences, have_words
from .cells import Cells, read_samples_cells, vocabulary_of
from .coding import Coding, encode
from .identifiers import FREE_TEXT, ROW_NUMBER, Reason, looks_like_key, reason_to_leave_out
from .kinds import as_category, decide
from .schema import SchemaColumn
from .table import Column, ColumnType, Part

_EMPTY: Reason = ("empty", "it is empty")


@dataclass
class TypedColumn:
    type: ColumnType
    source: SchemaColumn
    parts: Sequence[Part | None]
    notes: list[Note] = field(default_factory=list)


def plain_numbers(name: str, frames: Sequence[Frame], indices: tuple[int, ...]) -> TypedColumn:
    """Type a column that is already known to be numeric measurements, without reading its cells."""
    source = SchemaColumn(Coding(Column(name, "number")), indices, ({},) * len(frames))
    parts = [Part(frame.columns[j]) for frame, j in zip(frames, indices, strict=True)]
    return TypedColumn(ColumnType(name, "number"), source, parts)


class Wishes(NamedTuple):
    """What the user has said of one column, and what the task and the samples' paths allow."""

    category: bool = False
    included: bool = False
    text: bool = False
    takes_text: bool = False  # The task compares free text, and reports words among numbers as a break.
    partition: bool = False  # One sample is a folder such as lake/dt=2024-01-08, and another is not.


def examine(name: str, frames: Sequence[Frame], indices: tuple[int, ...], wishes: Wishes) -> TypedColumn:
    """Read one column of all the samples, choose its kind, and decide whether it is compared."""
    category, included = wishes.category, wishes.included
    samples = read_samples_cells(frames, indices)
    held = next((cells for cells in samples if cells.vectors is not None), None)
    if held and held.vectors is not None:
        column = Column(name, "image" if held.stored == "image" else "vector")
        return _items(Coding(column, width=held.vectors.shape[1]), samples)
    if wishes.text:
        if not any(cells.text is not None for cells in samples):
            raise InputError(f"Column {quoted(name)} holds no text, so it cannot be compared as text.")
        return _items(Coding(Column(name, "text")), samples)
    coding, notes = decide(name, samples, category, lenient=wishes.takes_text)
    vocabularies = [cells for cells in map(vocabulary_of, samples) if cells]
    if vocabularies and coding.column.kind == "category":
        coding = as_category(name, [*samples, *vocabularies])
    parts = [encode(coding, cells) for cells in samples]
    column, values = coding.column, [part.values for part in parts]

    if wishes.takes_text and not category and _is_text(column, values, samples, bool(vocabularies), included):
        return _items(replace(coding, column=Column(name, "text"), keys=()), samples)
    reason = None
    if all(np.isnan(coded).all() for coded in values):
        reason = _EMPTY
    elif not included and all(c.frame.names[c.index] in c.frame.row_numbers for c in samples):
        reason = ROW_NUMBER
    elif not included:
        reason = reason_to_leave_out(column, values, bool(vocabularies), wishes.partition)
        if reason is None and looks_like_key(column, values):
            notes.append(f"{quoted(name)} rises with every row. If it is an identifier, ignore it.")
    elif len(column.levels) > MAX_CATEGORIES:
        raise InputError(
            f"Column {quoted(name)} has {len(column.levels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Ignore it, or merge its rare categories."
        )
    kind = "empty" if reason == _EMPTY else "text" if reason and column.kind == "category" else column.kind
    long_identifier = reason and reason[0] == "identifier" and any(c.remainder is not None for c in samples)
    if kind == "text" or long_identifier or (kind == "empty" and any(c.text is not None for c in samples)):
        coding = replace(coding, column=Column(name, "text"), keys=())
        parts = [encode(coding, cells) for cells in samples]
    role, left_out = reason or ("compared", None)
    # Nothing in the later rows of a column that is not compared may stop the run.
    coding = replace(coding, lenient=True) if reason else coding
    source = SchemaColumn(coding, indices, tuple(cells.conventions for cells in samples), role, left_out)
    notes += _missing_notes(name, samples, values)
    doubts = _encoding_doubts(name, samples, values) if kind == "category" else []
    return TypedColumn(ColumnType(name, kind, left_out), source, parts, [*doubts, *map(reading_note, notes)])


def _is_text(
    column: Column, codes: Sequence[np.ndarray], samples: Sequence[Cells], recurs: bool, included: bool
) -> bool:
    if column.kind != "category":
        return False
    if any(cells.frame.origin == "lines" for cells in samples) or are_sentences(column.levels):
        return True
    reason = reason_to_leave_out(column, codes, recurs)
    # Names or queries that never recur would show nothing as categories.
    return reason == FREE_TEXT or bool(reason and included and have_words(column.levels))


def _items(coding: Coding, samples: Sequence[Cells]) -> TypedColumn:
    """Encode a column of texts, vectors or images."""
    name, kind = coding.column.name, coding.column.kind
    parts = [encode(coding, cells) for cells in samples]
    values = [part.values for part in parts]
    source = SchemaColumn(
        coding, tuple(cells.index for cells in samples), tuple(c.conventions for c in samples)
    )
    if all(np.isnan(coded).all() for coded in values):
        source = replace(source, coding=replace(coding, lenient=True), role=_EMPTY[0], left_out=_EMPTY[1])
        return TypedColumn(ColumnType(name, "empty", source.left_out), source, parts)
    notes = list(map(reading_note, _missing_notes(name, samples, values))) if kind == "text" else []
    return TypedColumn(
        ColumnType(name, kind), source, parts, [*_encoding_doubts(name, samples, values), *notes]
    )


def _missing_notes(name: str, samples: Sequence[Cells], values: Sequence[np.ndarray]) -> list[str]:
    words: set[str] = set()
    for cells, coded in zip(samples, values, strict=True):
        if cells.text is not None and not cells.present.all():
            from .._sources.spelling import PLAIN_MISSING

            unremarkable = ("",) if cells.frame.typed else PLAIN_MISSING
            missing = cells.text.filter(np.isnan(coded) & ~cells.present).drop_nulls().unique()
            words.update(word for word in missing if word.lower() not in unremarkable)
    return [f"In {quoted(name)}, {listed(sorted(words))} is read as missing."] if words else []


def _encoding_doubts(name: str, samples: Sequence[Cells], codes: Sequence[np.ndarray]) -> list[Note]:
    """Return a doubt for each file whose guessed encoding gives words that the other samples mostly lack."""
    doubts = []
    for sample, cells in enumerate(samples):
        if not cells.frame.guessed_encoding or cells.text is None or len(samples) < 2:
            continue
        foreign = cells.text.str.contains("[^[:ascii:]]").fill_null(False).to_numpy() & cells.present
        others = np.concatenate([coded for other, coded in enumerate(codes) if other != sample])
        alone = foreign & ~np.isin(codes[sample], others)
        if 2 * alone.sum() > foreign.sum():
            text = (
                f"A difference in {quoted(name)} may be only garbled text, since an encoding was guessed: "
                f"{cells.cite(alone.argmax())}. If that looks wrong, give the file's --encoding."
            )
            doubts.append(Note(text, "doubt"))
    return doubts
