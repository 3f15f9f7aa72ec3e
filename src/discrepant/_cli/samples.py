"""Two samples on the command line: two files, or two groups of one file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import InputError
from .options import option
from .output import OutputFlags, check_output, short_names
from .reading import ReadingFlags

if TYPE_CHECKING:
    from .._io.frame import File, Frame

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="A B",
        help="Two tables: CSV, TSV, Parquet, Arrow, JSON Lines, Excel, NPY or NPZ. - is standard input.",
    ),
]
By = Annotated[
    str | None, option("--by", "COLUMN [A B]", "Compare two groups of one file. Name them if there are more.")
]


@dataclass(frozen=True)
class TwoSamples:
    """The two samples, what to call them, and which of their columns to use."""

    x: "File | Frame"
    y: "File | Frame"
    names: Sequence[str]
    ignore: Sequence[str]
    include: Sequence[str]


def two_samples(
    files: list[str],
    by: str | None,
    ignore: Sequence[str],
    include: Sequence[str],
    reading: ReadingFlags,
    output: OutputFlags,
) -> TwoSamples:
    if by is None and len(files) != 2:
        raise InputError(f"Give two files, or one file and --by COLUMN. This run has {len(files)}.")
    if by is not None and len(files) not in (1, 3):
        raise InputError("--by takes one file, and either no values or two: FILE --by COLUMN [A B].")
    paths = files if by is None else files[:1]
    sources = reading.files(*paths)
    check_output(output.report, paths)
    if by is None:
        return TwoSamples(sources[0], sources[1], short_names(sources), ignore, include)

    from .._io.groups import split_by

    x, y, column = split_by(sources[0], by, files[1:])
    return TwoSamples(x, y, [str(x.title), str(y.title)], [*ignore, column], include)
