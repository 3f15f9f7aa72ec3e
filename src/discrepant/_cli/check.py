"""`discrepant check`."""

import os
import warnings
from dataclasses import replace
from typing import Annotated, Any

import typer

from .._errors import DiscrepantWarning, InputError
from .common import (
    DIFFERENT,
    Alpha,
    Ignore,
    Jobs,
    Json,
    Report,
    Resamples,
    SeedOption,
    check_output,
    command_line,
    option,
    print_json,
    running,
    show,
)
from .reading import ReadingFlags, with_reading_flags

_USAGE = "Give MODEL DATA, or --draws FILE --gradients FILE."


@with_reading_flags
def check(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL DATA]",
            help="A model that `discrepant fit` saved, and its training table or a fresh one.",
            show_default=False,
        ),
    ] = None,
    same_rows: Annotated[
        bool | None,
        option("--same-rows/--other-rows", None, "Whether MODEL was fitted to DATA. [default: detected]"),
    ] = None,
    draws: Annotated[str | None, option("--draws", "FILE", "A sampler's output, one draw a row.")] = None,
    gradients: Annotated[
        str | None, option("--gradients", "FILE", "The gradient of the target's log density at each draw.")
    ] = None,
    ordered: Annotated[
        bool | None,
        option("--ordered/--independent", None, "Whether the draws form a chain. [default: ordered]"),
    ] = None,
    ignore: Ignore = None,
    report: Report = None,
    as_json: Json = False,
    fail_if_different: Annotated[
        bool, option("--fail-if-different", None, "Exit with status 3 if the rows do not fit.")
    ] = False,
    alpha: Alpha = 0.05,
    resamples: Resamples = 999,
    seed: SeedOption = None,
    jobs: Jobs = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Test whether a model fits a table, or whether a sampler's draws follow their target.

    \b
    Examples:
      discrepant check wine.model wine.csv --report check.html
      discrepant check --draws chain.csv --gradients gradients.csv

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a misfit under --fail-if-different.
    """
    with running():
        paths = _paths(files or [], draws, gradients, same_rows, ordered)
        check_output(report, *paths)
        settings = {"n_resamples": resamples, "alpha": alpha, "rng": seed, "n_jobs": jobs}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DiscrepantWarning)  # The notes say the same.
            if files:
                result = _model(paths[0], reading.files(paths[1])[0], ignore or [], same_rows, settings)
            else:
                result = _chain(reading.files(*paths), ignore or [], ordered is not False, settings)
        if report is not None:
            from .._report.html import write_report

            names = [os.path.basename(os.path.normpath(path)) for path in paths]
            write_report(report, result, inputs=names, command=command_line(result.seed))
        if as_json:
            print_json(result.to_dict())
        else:
            from .._report.check_terminal import render
            from .._report.text import safe

            show(render(result) + ("" if report is None else f"\n\nWrote {safe(report)}"))
    if fail_if_different and result.reject:
        raise typer.Exit(DIFFERENT)


def _paths(
    files: list[str], draws: str | None, gradients: str | None, same_rows: bool | None, ordered: bool | None
) -> list[str]:
    if len(files) == 2 and draws is None and gradients is None:
        if ordered:
            raise InputError("--ordered applies only to --draws. A model is checked on independent rows.")
        return files
    if files or draws is None or gradients is None:
        raise InputError(_USAGE)
    if same_rows is not None:
        raise InputError("--same-rows and --other-rows apply only to MODEL DATA. Leave the flag out.")
    return [draws, gradients]


def _model(
    path: str, source: Any, ignore: list[str], same_rows: bool | None, settings: dict[str, Any]
) -> Any:
    from .._io.numeric import numeric_table
    from .._stein.check import check
    from ..models._storage import load

    model = load(path)
    rows, _, notes = numeric_table(source, ignore=ignore, columns=model._names)
    result = check(model, rows, same_rows=same_rows, **settings)
    return replace(result, notes=(*result.notes, *notes))


def _chain(sources: list[Any], ignore: list[str], ordered: bool, settings: dict[str, Any]) -> Any:
    from .._io.memory import as_frame
    from .._io.numeric import numeric_table
    from .._stein.ksd import ksd_test

    frames = [as_frame(source, "x") for source in sources]
    # A sampler's own columns, such as its log density, are usually in one of the two files only.
    known = {name.casefold() for frame in frames for name in frame.names}
    (draws, names, notes), (gradients, their_names, _) = (
        numeric_table(frame, ignore=[n for n in ignore if _has(frame, n) or n.casefold() not in known])
        for frame in frames
    )
    if draws.shape != gradients.shape:
        raise InputError(
            f"{sources[0]} has {len(draws):,} rows of {len(names)} numbers, and {sources[1]} has "
            f"{len(gradients):,} of {len(their_names)}. Give one gradient for each draw and column. Leave "
            f"other columns out with --ignore."
        )
    if sorted(names) == sorted(their_names):
        gradients = gradients[:, [their_names.index(name) for name in names]]
    else:
        notes.append("The two files name their columns differently, so they were matched by position.")
    result = ksd_test(draws, gradients, ordered=ordered, **settings)
    return replace(result, notes=(*result.notes, *notes))


def _has(frame: Any, name: str) -> bool:
    return name.casefold() in map(str.casefold, frame.names)
