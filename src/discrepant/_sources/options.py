"""`read`, which checks the options that say how a file is to be read."""

import os
from numbers import Integral
from typing import Any

from .._errors import InputError
from .frame import NO_SEPARATOR, File
from .local import explaining
from .names import names_of

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_DECIMALS = {"point": "point", ".": "point", "comma": "comma", ",": "comma"}
_ORDERS = {"dmy": "dmy", "mdy": "mdy"}


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    skip_lines: int = 0,
    header: bool | None = None,
    missing: Any = (),
    category: Any = (),
) -> File:
    """Say how a file is to be read. Give the result to any function in place of the path.

    The options are the reading flags of the commands. The rows are read by the function that takes them,
    so a large file is still streamed.

    Args:
        path: A local file, or a folder of Parquet files or of images. "-" is standard input.
        sheet: The name or the number, from 1, of a workbook's sheet, or the name of an array in an NPZ file.
        separator: The character that divides the fields, or "tab" or "space". "none" reads one text a line.
        decimal: "point" or "comma", where 1,234 could be read in two ways.
        dates: "dmy" or "mdy", where 03/04/2020 could be read in two ways.
        encoding: The text's encoding, if it is not Unicode or Windows-1252.
        skip_lines: The number of lines above the table.
        header: Whether the first row holds names. By default this is detected.
        missing: One or several more spellings of a missing value, such as -999.
        category: One or several columns to read as categories, such as a postcode.

    Returns:
        The path and its options.

    Examples:
        >>> from pathlib import Path
        >>> import discrepant as dt
        >>> _ = Path("us.tsv").write_text("price\\tsize\\n" + "1,250\\t3\\n80\\t-999\\n" * 5)
        >>> us = dt.read("us.tsv", decimal="point", missing=-999)
        >>> dt.compare(us, {"price": [1250, 80] * 5, "size": [3, None] * 5}, rng=0).pvalue
        1.0
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read takes a path, not {type(path).__name__}. Pass data in memory as they are.")
    if isinstance(skip_lines, bool) or not isinstance(skip_lines, Integral) or skip_lines < 0:
        raise _refusal("skip_lines", "a number from 0 up", skip_lines)
    if header is not None and not isinstance(header, bool):
        raise _refusal("header", "True, False or None", header)
    file = File(
        os.fsdecode(path),
        sheet=None if sheet is None else str(sheet),
        separator=None if separator is None else _separator(separator),
        encoding=None if encoding is None else str(encoding),
        header=header,
        skip_lines=int(skip_lines),
        decimal=_choice("decimal", decimal, _DECIMALS),
        dates=_choice("dates", dates, _ORDERS),
        missing=tuple(names_of(missing)),
        categories=tuple(names_of(category)),
    )
    if file.path != "-":
        with explaining(file):
            os.stat(file.absolute)
    return file


def _refusal(name: str, expected: str, value: object) -> InputError:
    return InputError(f"{name}= or --{name.replace('_', '-')} takes {expected}, not {value!r}.")


def _separator(value: str) -> str:
    if str(value).lower() == "none":
        return NO_SEPARATOR
    character = _SEPARATOR_NAMES.get(str(value).lower(), str(value))
    if len(character) != 1 or character in '"\r\n':
        raise _refusal("separator", "one character, or tab, space or none", value)
    return character


def _choice(name: str, value: str | None, choices: dict[str, str]) -> str | None:
    if value is not None and str(value).lower() not in choices:
        raise _refusal(name, " or ".join(dict.fromkeys(choices.values())), value)
    return value and choices[value.lower()]
