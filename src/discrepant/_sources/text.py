"""Bytes to text."""

from .._errors import InputError
from .._notes import Note
from .._report.text import quoted
from .frame import File, reading_note

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def decode(data: bytes, file: File) -> tuple[str, list[Note]]:
    """Return the text, and a note if its encoding is a guess."""
    text, notes = (_decode_as(file.encoding, data, file), []) if file.encoding else _detect(data, file)
    if "\0" in text:
        near = quoted(text[max(text.index("\0") - 30, 0) :], 32)
        raise InputError(
            f"{file} has a zero byte, at {near}, so it is a binary file, is damaged, or is UTF-16 with no "
            "byte-order mark. Save it as CSV or Parquet, or give --encoding utf-16-le or utf-16-be."
        )
    # DOS programs end a file with Ctrl-Z.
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
    if data.isascii():
        return data.decode(), []
    from charset_normalizer import from_bytes

    # Judging a sample by its likeness to prose misreads tables, so the sample is empty. The library then
    # follows a byte-order mark, or else takes UTF-8 if the bytes are valid as that.
    match = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(
            f"{file} is a binary file, or text in an encoding other than UTF-8 and Windows-1252. "
            "Save it as CSV, Parquet, Arrow, Excel or NPY, or give its --encoding."
        )
    note = reading_note(f"{file} was read as Windows-1252. If it is not, give --encoding.")
    return str(match), [note] if match.encoding == "cp1252" else []
