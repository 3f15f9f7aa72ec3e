"""`discrepant unusual`."""

from typing import Annotated

import click

from .._errors import InputError
from .options import SeedOption, argument, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running


def unusual(
    *,
    model: Annotated[str, argument("MODEL", "A model that `discrepant fit` saved.")],
    data: Annotated[str, argument("DATA", "The rows to score. - is standard input.")],
    path: Annotated[
        str | None,
        option("-o --output", "FILE.csv", "Also write a line for every row, in order."),
    ] = None,
    alpha: Annotated[float, option("--alpha", None, "The share of ordinary rows to call unusual.")] = 0.01,
    top: Annotated[int, option("--top", "N", "The most rows to print.", click.IntRange(min=0))] = 10,
    output: OutputFlags,
    seed: SeedOption = None,
    reading: ReadingFlags,
) -> None:
    """Find the rows that a fitted model does not expect, and the columns that make them so.

    \b
    Example:
      discrepant unusual wine.model new_wine.csv -o scores.csv

    Exit status: 0 finished, whatever was found; 2 bad input.
    """
    with running(notes_repeat_warnings=True):
        from .._sources.write import check_table_path, write_table
        from .._unusual.unusual import unusual_rows
        from ..models._storage import load

        (file,) = reading.files(data)
        output.reserve()
        if path is not None:
            if path == "-" or path.lower().endswith(".npy"):
                raise InputError("The scores need a file that can hold names. Use -o FILE.csv.")
            check_table_path(path)
        result = unusual_rows(load(model), file, alpha=alpha, rng=seed)
        if path is not None:
            write_table(path, result.table())
        remarks = [] if path is None else [f"Wrote {path}"]
        output.deliver(result, result.report(short_names([file])[0], top=top), remarks)
