"""The flags that say how to read files, for every command that reads one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from .._errors import InputError
from .._ledger import note_input
from .options import option

if TYPE_CHECKING:
    from .._sources.frame import File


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
        from .._sources.options import read

        if [str(path) for path in paths].count("-") > 1:
            raise InputError('Standard input ("-") can be read only once. Give a path for the other file.')
        for path in paths:
            note_input(path)
        settings: list[dict[str, Any]] = [{} for _ in paths]
        for name in ("sheet", "separator", "decimal", "dates", "encoding", "skip_lines"):
            values = getattr(self, name) or []
            if len(values) > 1 and len(values) != len(paths):
                raise InputError(f"Give --{name.replace('_', '-')} once, or once for each file.")
            for setting, value in zip(settings, values * len(paths), strict=False):
                setting[name] = value
        return [
            read(str(path), header=self.header, missing=self.missing, category=self.category, **setting)
            for path, setting in zip(paths, settings, strict=True)
        ]
