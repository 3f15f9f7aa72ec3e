"""Bytes to text."""

import math
import re
from typing import Any

from .._errors import InputError
from .._notes import Note
from .._report.text import quoted
from .frame import File, reading_note

# Unrestricted, the detector takes most Windows-1252 for something else. Likeliest first.
_ENCODINGS = ["utf_8", "cp1252", "utf_32", "utf_16", "utf_16_le", "utf_16_be"]


def decode(data: bytes, file: File) -> tuple[str, list[Note]]:
    """The text, and a note if its encoding is a guess."""
    text, notes = (_decode_as(file.encoding, data, file), []) if file.encoding else _detect(data, file)
    if _is_binary(text[:4096]):
        raise _binary(file)
    if "\0" in text:
        near = quoted(text[max(text.index("\0") - 30, 0) :], 32)
        raise InputError(f"{file} has a zero byte, at {near}, so it is damaged or binary. Save it again.")
    return text.lstrip("\ufeff").removesuffix("\x1a"), notes


def _decode_as(encoding: str, data: bytes, file: File) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8, cp1252 or shift_jis.") from None
    except UnicodeError as error:
        start = getattr(error, "start", 0)
        raise InputError(f"{file} is not {encoding} at byte {start:,}. Give its --encoding.") from None


def _detect(data: bytes, file: File) -> tuple[str, list[Note]]:
    from charset_normalizer import from_bytes

    # The library ranks readings by their likeness to prose, which says little of a table.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(readings, key=_implausibility, default=None)
    if best is None and _is_binary(data[:4096].decode("latin-1")):
        raise _binary(file)
    if best is None:
        raise InputError(f"{file} is not Unicode or Windows-1252. Give its --encoding.")
    note = reading_note(f"{file} was read as Windows-1252. If it is not, give --encoding.")
    return str(best), [note] if best.encoding == "cp1252" else []


def _implausibility(reading: Any) -> tuple[bool, bool, int]:
    """Read in too wide an encoding, text has no line ends. In too narrow a one, each has a zero beside it."""
    text = str(reading)[: 2**20]
    lines = max(text.count("\n"), text.count("\r"))
    return lines == 0, 2 * text.count("\0") > lines, _ENCODINGS.index(reading.encoding)


def _is_binary(text: str) -> bool:
    return 50 * len(re.findall("[\0-\x08\x0e-\x19\x1c-\x1e]", text)) > len(text)


def _binary(file: File) -> InputError:
    return InputError(f"{file} is a binary file, not a table. Save it as CSV, Parquet, Arrow, Excel or NPY.")
