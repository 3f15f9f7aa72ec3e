"""Rows written as JSON."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import InputError
from .arrays import from_array, from_mapping, from_records
from .frame import File, Frame
from .names import distinct_names

_BETWEEN_RECORDS = r"(?:\s|(?://|#|```).*)*+"  # space, comments and Markdown's fences
JSON_START = re.compile(_BETWEEN_RECORDS + r'(\{\s*["}]|\[\s*[{\[]|\[[-\d\s.,e]+\]\s*(\[|$))')


def read_json(text: str, file: File) -> Frame:
    """Read JSON Lines, or one array of rows. Each row is an object or an array."""
    decoder, space = json.JSONDecoder(), re.compile(_BETWEEN_RECORDS)
    rows, lines, line, start, position = [], [], 1, 0, 0
    while (position := space.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, position)
        start = position
        try:
            row, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too long or too deep")
            raise InputError(
                f"{file}, line {getattr(error, 'lineno', line)} is not valid JSON: {reason}."
            ) from None
        rows.append(row)
        lines.append(line)
    one_document = len(rows) == 1
    if one_document and isinstance(rows[0], dict) and (table := _table_in(rows[0], str(file))):
        return table
    if one_document and isinstance(rows[0], list):
        rows = rows[0]
    if all(isinstance(row, dict) for row in rows):
        frame = from_records(rows, str(file))
    elif any(isinstance(row, dict) for row in rows):
        number = next(i for i, row in enumerate(rows) if not isinstance(row, dict))
        place = f"row {number}" if one_document else f"line {lines[number]}"
        raise InputError(f"{file}, {place} is not an object like the rest. Correct or remove it.")
    else:
        frame = from_array(np.fromiter(rows, object, len(rows)), str(file))
    return frame if one_document else replace(frame, lines=np.array(lines), line_word="line")


def _table_in(document: dict[str, Any], label: str) -> Frame | None:
    """Return the table in one object, in any layout of pandas or under one key, or None if it is a row."""
    values = list(document.values())
    if document.keys() - {"index"} == {"columns", "data"} and all(isinstance(v, list) for v in values):
        frame = from_array(np.fromiter(document["data"], object, len(document["data"])), label)
        if len(frame.names) == len(document["columns"]):
            names, notes = distinct_names(list(map(str, document["columns"])), label)
            return replace(frame, names=names, named=names != frame.names, matrix=None, notes=tuple(notes))
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == 1 and lists[0] and all(isinstance(row, dict) for row in lists[0]):
        return from_records(lists[0], label)
    if values and len(lists) == len(values):
        return from_mapping(document, label)
    if not values or not all(isinstance(value, dict) for value in values):
        return None
    inner = dict.fromkeys(key for value in values for key in value)
    if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, inner)):
        return from_records(values, label)
    return from_records(
        [{name: column.get(row) for name, column in document.items()} for row in inner], label
    )
