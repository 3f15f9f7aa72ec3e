"""`read`, which checks the options that say how a file is to be read."""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from .._errors import InputError
from .._ledger import note_input
from .addresses import engine_of, is_plain, local_path, scheme
from .frame import NO_SEPARATOR, File
from .local import explaining
from .names import names_of
from .source import fetched

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_DECIMALS = {"point": "point", ".": "point", "comma": "comma", ",": "comma"}
_ORDERS = {"dmy": "dmy", "mdy": "mdy"}


def read(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    table: str | None = None,
    query: str | None = None,
    where: str | None = None,
    timeout: float | None = None,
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
    """Say where a table is and how to read it. Give the result to any function in place of a path.

    The options are the reading flags of the commands. One local file or folder is read by the function that
    takes it. Anything else, and any source with `where`, is read now and once, into a private temporary
    file that lasts as long as the result. Either way, a large table is streamed.

    Args:
        path: A file, a folder, a glob, an address such as "s3://bucket/key" or "postgresql://host/db", or
            a list of those whose rows make one table. "-" is standard input.
        table: A table or a view of a database, as "name" or "schema.name".
        query: A SELECT statement, in the database's own SQL.
        where: Which rows to read, as in "day >= '2024-01-31' and price < 5". It is the same for all sources.
        timeout: The seconds for which a server may be silent: by default 300, or 30 for an object store.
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
        The source and its options, with no password.

    Examples:
        >>> from pathlib import Path
        >>> import discrepant as dt
        >>> _ = Path("us.tsv").write_text("price\\tsize\\n" + "1,250\\t3\\n80\\t-999\\n" * 5)
        >>> us = dt.read("us.tsv", decimal="point", missing=-999)
        >>> dt.compare(us, {"price": [1250, 80] * 5, "size": [3, None] * 5}, rng=0).pvalue
        1.0
    """
    paths: list[Any] = list(path) if isinstance(path, list | tuple) else [path]
    if not paths or not all(isinstance(one, str | os.PathLike) for one in paths):
        raise InputError(f"read takes a path, not {type(path).__name__}. Pass data in memory as they are.")
    addresses = [local_path(os.fsdecode(one)) for one in paths]
    selection = {"table": table, "query": query, "where": where}
    for name, text in selection.items():
        # An empty variable in a script must not select the whole table.
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise _refusal(name, "some text", text)
    if table and query:
        raise InputError("Give --table or --query, not both.")
    if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout <= 10**6):
        raise _refusal("timeout", "a number of seconds above 0, up to a million", timeout)
    if isinstance(skip_lines, bool) or not isinstance(skip_lines, Integral) or skip_lines < 0:
        raise _refusal("skip_lines", "a number from 0 up", skip_lines)
    if header is not None and not isinstance(header, bool):
        raise _refusal("header", "True, False or None", header)
    file = File(
        addresses[0],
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
    for address in (address for address in addresses if not scheme(address)):
        # A database keeps its latest rows in a file beside it.
        for ending in ("", "-wal", "-journal", ".wal") if engine_of(address) else ("",):
            note_input(address + ending)
        if address != "-" and is_plain(local := File(address)):
            with explaining(local):
                os.stat(local.absolute)
    if len(addresses) == 1 and is_plain(file) and not any(selection.values()):
        return file
    return fetched(file, addresses, **selection, timeout=timeout)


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
