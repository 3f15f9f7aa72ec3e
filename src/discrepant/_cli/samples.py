"""Two samples on the command line: two files, or two groups of one file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

from .._errors import InputError
from .options import argument, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags

if TYPE_CHECKING:
    from .._sources.frame import File
    from .._sources.source import Source
    from .._table.split import Split

Files = Annotated[
    list[str],
    argument(
        "A B", "Two tables: files, globs, databases or addresses. One is enough with two --where. - is stdin."
    ),
]
By = Annotated[
    str | None,
    option("--by", "COLUMN [A B]", "Split one file by this column. Two of its values may be named."),
]


class NamedSamples(NamedTuple):
    """The two samples, what to call them, and the columns to leave out of them."""

    x: "File | Source"
    y: "File | Source"
    names: Sequence[str]
    ignore: tuple[str, ...]


def open_files(
    files: list[str], by: str | None, reading: ReadingFlags, output: OutputFlags
) -> "Sequence[File] | Split":
    """Two files, or with `by` one table that is ready to be split."""
    if by is None and len(files) == 1 and reading.chooses_twice:
        files = 2 * files
    if by is None and len(files) != 2:
        hint = " Put a glob in quotes, to read its files as one table." if len(files) > 2 else ""
        raise InputError(f"Give two files, or one file and --by COLUMN. This run has {len(files)}.{hint}")
    if by is not None and len(files) not in (1, 3):
        raise InputError("--by takes one file, and either no values or two: FILE --by COLUMN [A B].")
    paths = files if by is None else files[:1]
    output.reserve()
    sources = reading.files(*paths)
    if by is None:
        return sources

    from .._engine.workers import Threads
    from .._table.split import Split

    return Split.of(sources[0], by, Threads())


def two_samples(
    opened: "Sequence[File] | Split", files: list[str], ignore: Sequence[str] | None
) -> NamedSamples:
    if isinstance(opened, Sequence):
        return NamedSamples(opened[0], opened[1], short_names(opened), tuple(ignore or ()))
    x, y = opened.two(files[1:])
    return NamedSamples(x, y, [x.title, y.title], (*(ignore or ()), opened.name))
