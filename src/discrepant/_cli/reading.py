"""The flags that say how to read files, for every command that reads one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from .._errors import InputError
from .options import option

if TYPE_CHECKING:
    from .._io.frame import File

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_CHOICES = {
    "decimal": {"point": "point", ".": "point", "comma": "comma", ",": "comma"},
    "dates": {"dmy": "dmy", "mdy": "mdy"},
}


@dataclass(frozen=True)
class ReadingFlags:
    """A flag given once holds for every file. Given once for each file, it holds for each in turn."""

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

    def files(self, *paths: Any) -> list["File"]:
        from .._io.frame import File

        if [str(path) for path in paths].count("-") > 1:
            raise InputError('Standard input ("-") can be read only once. Give a path for the other file.')
        settings: list[dict[str, Any]] = [{} for _ in paths]
        for name in ("sheet", "separator", "decimal", "dates", "encoding", "skip_lines"):
            values = [_checked(name, value) for value in getattr(self, name) or ()]
            if len(values) > 1 and len(values) != len(paths):
                raise InputError(f"Give --{name.replace('_', '-')} once, or once for each file.")
            for setting, value in zip(settings, values * len(paths), strict=False):
                setting[name] = value
        shared: dict[str, Any] = {
            "missing": tuple(self.missing or ()),
            "categories": tuple(self.category or ()),
        }
        return [File(str(p), header=self.header, **shared, **s) for p, s in zip(paths, settings, strict=True)]


def _checked(name: str, value: Any) -> Any:
    if name == "separator":
        value = _SEPARATOR_NAMES.get(value.lower(), value)
        if len(value) != 1 or value in '"\r\n':
            raise InputError(f"--separator takes one character, or tab or space, not {value!r}.")
    elif name in _CHOICES:
        if value.lower() not in _CHOICES[name]:
            choices = " or ".join(dict.fromkeys(_CHOICES[name].values()))
            raise InputError(f"--{name} takes {choices}, not {value!r}.")
        return _CHOICES[name][value.lower()]
    elif name == "skip_lines" and value < 0:
        raise InputError(f"--skip-lines takes a number from 0 up, not {value}.")
    return value
