"""The flags that say how to read files, for every command that reads one."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from .._errors import InputError
from .._report.text import without_secrets
from .options import option

if TYPE_CHECKING:
    from .._sources.frame import File

_CHOICES = "table", "query", "where"
_as_typed: ContextVar[dict[str, str]] = ContextVar("as_typed")


def withheld(words: list[str]) -> list[str]:
    """Take the secrets out of a command line, so that no message can repeat them. Only `files` gets them."""
    typed: dict[str, str] = {}

    def stand_in(word: str) -> str:
        flag, sign, value = word.partition("=") if word.startswith("--") else ("", "", word)
        shown = without_secrets(value)
        if shown != value:
            while shown in words or typed.setdefault(shown, value) != value:
                shown += " "
        return flag + sign + shown

    _as_typed.set(typed)
    return list(map(stand_in, words))


class ReadingFlags(NamedTuple):
    """A flag given once holds for every file. Given once for each file, it holds for each in turn."""

    table: Annotated[list[str] | None, option("--table", "NAME", "The table or view of a database.")] = None
    query: Annotated[list[str] | None, option("--query", "SQL", "Read a database with this query.")] = None
    where: Annotated[
        list[str] | None,
        option("--where", "CONDITION", "Read only such rows, as in \"day >= '2024-01-31'\"."),
    ] = None
    timeout: Annotated[
        float | None,
        option("--timeout", "SECONDS", "How long a server may be silent. [default: 300; a store 30]"),
    ] = None
    sheet: Annotated[
        list[str] | None, option("--sheet", "NAME", "The sheet of a workbook, or the array of an NPZ file.")
    ] = None
    separator: Annotated[
        list[str] | None, option("--separator", "CHAR", "What divides the fields, if it is not detected.")
    ] = None
    decimal: Annotated[
        list[str] | None, option("--decimal", "point|comma", "The decimal mark, where 1,234 is ambiguous.")
    ] = None
    dates: Annotated[
        list[str] | None, option("--dates", "dmy|mdy", "The order, where 03/04/2020 is ambiguous.")
    ] = None
    encoding: Annotated[
        list[str] | None, option("--encoding", "NAME", "The text encoding, if not Unicode or Windows-1252.")
    ] = None
    skip_lines: Annotated[
        list[int] | None, option("--skip-lines", "N", "Skip this many lines above the table.")
    ] = None
    header: Annotated[
        bool | None, option("--header/--no-header", "", "Whether the first row holds names, if not detected.")
    ] = None
    missing: Annotated[
        list[str] | None, option("--missing", "TEXT", "Also read this as a missing value. Repeatable.")
    ] = None
    category: Annotated[
        list[str] | None, option("--category", "COLUMN", "Read this column as categories. Repeatable.")
    ] = None

    @property
    def chooses_twice(self) -> bool:
        """Whether the flags take two samples from one source."""
        return any(len(getattr(self, name) or ()) == 2 for name in _CHOICES)

    def files(self, *paths: Any) -> list["File"]:
        from .._sources.addresses import engine_of, local_path
        from .._sources.options import read

        typed = _as_typed.get({})
        addresses = [typed.get(str(path), str(path)) for path in paths]
        if addresses.count("-") > 1:
            raise InputError('Standard input ("-") can be read only once. Give a path for the other file.')
        every = list(range(len(paths)))
        databases = [j for j in every if engine_of(local_path(addresses[j]))] or every
        settings: list[dict[str, Any]] = [{} for _ in paths]
        for name in (*_CHOICES, "sheet", "separator", "decimal", "dates", "encoding", "skip_lines"):
            values, places = getattr(self, name) or [], databases if name in ("table", "query") else every
            if len(values) > 1 and len(values) != len(places):
                kind = "file" if places is every else "database"
                raise InputError(f"Give --{name.replace('_', '-')} once, or once for each {kind}.")
            for j, value in zip(places, values * len(places), strict=False):
                settings[j][name] = typed.get(value, value)
        shared: dict[str, Any] = {n: getattr(self, n) for n in ("header", "missing", "category", "timeout")}
        return [read(address, **shared, **own) for address, own in zip(addresses, settings, strict=True)]
