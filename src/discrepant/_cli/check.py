"""`discrepant check`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import InputError
from .._notes import Note
from .options import Ignore, Jobs, ResamplingFlags, option
from .output import OutputFlags, check_output, short_names
from .reading import ReadingFlags
from .running import GATE_FAILED, running

if TYPE_CHECKING:
    from .._arguments import Resampling
    from .._io.frame import File, Frame
    from .._stein.results import CheckResult, KSDResult


def check(
    *,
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
    output: OutputFlags,
    fail_if_different: Annotated[
        bool, option("--fail-if-different", None, "Exit with status 3 if the rows do not fit.")
    ] = False,
    resampling: ResamplingFlags,
    jobs: Jobs = None,
    reading: ReadingFlags,
) -> None:
    """Test whether a model fits a table, or whether a sampler's draws follow their target.

    \b
    Examples:
      discrepant check wine.model wine.csv --report check.html
      discrepant check --draws chain.csv --gradients gradients.csv

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a misfit under --fail-if-different.
    """
    with running(notes_repeat_warnings=True):
        from .._io.frame import File

        paths = _paths(files or [], draws, gradients, same_rows, ordered)
        level = resampling.checked()
        check_output(output.report, paths)
        result: CheckResult | KSDResult
        if files:
            result = _model(paths[0], reading.files(paths[1])[0], ignore or [], same_rows, level, jobs)
        else:
            result = _chain(reading.files(*paths), ignore or [], ordered is not False, level, jobs)
        output.deliver(result, result.report(short_names([File(path) for path in paths])))
    if fail_if_different and result.reject:
        raise typer.Exit(GATE_FAILED)


def _paths(
    files: list[str], draws: str | None, gradients: str | None, same_rows: bool | None, ordered: bool | None
) -> list[str]:
    if len(files) == 2 and draws is None and gradients is None:
        if ordered:
            raise InputError("--ordered applies only to --draws. A model is checked on independent rows.")
        return files
    if files or draws is None or gradients is None:
        raise InputError("Give MODEL DATA, or --draws FILE --gradients FILE.")
    if same_rows is not None:
        raise InputError("--same-rows and --other-rows apply only to MODEL DATA. Leave the flag out.")
    return [draws, gradients]


def _model(
    path: str,
    source: "File",
    ignore: list[str],
    same_rows: bool | None,
    level: "Resampling",
    jobs: int | None,
) -> "CheckResult":
    from .._io.numeric import numeric_table
    from .._stein.check import check
    from ..models._base import density_of
    from ..models._storage import load

    model = load(path)
    rows, _, notes = numeric_table(source, ignore=ignore, columns=density_of(model).names)
    result = check(
        model,
        rows,
        same_rows=same_rows,
        n_resamples=level.n_resamples,
        alpha=level.alpha,
        rng=level.seed,
        n_jobs=jobs,
    )
    return replace(result, notes=(*result.notes, *notes))


def _chain(
    sources: list["File"], ignore: list[str], ordered: bool, level: "Resampling", jobs: int | None
) -> "KSDResult":
    from .._io.numeric import numeric_table
    from .._io.read import as_frame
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
        notes.append(
            Note("The two files name their columns differently, so they were matched by position.", "reading")
        )
    result = ksd_test(
        draws,
        gradients,
        ordered=ordered,
        n_resamples=level.n_resamples,
        alpha=level.alpha,
        rng=level.seed,
        n_jobs=jobs,
    )
    return replace(result, notes=(*result.notes, *notes))


def _has(frame: "Frame", name: str) -> bool:
    return name.casefold() in map(str.casefold, frame.names)
