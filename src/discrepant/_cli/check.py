"""`discrepant check`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from .._errors import InputError
from .._notes import Note
from .options import Ignore, Jobs, ResamplingFlags, argument, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running

if TYPE_CHECKING:
    from .._arguments import Resampling
    from .._sources.frame import File
    from .._stein.results import CheckResult, KSDResult


@dataclass(frozen=True)
class ModelFlags:
    same_rows: Annotated[
        bool | None,
        option("--same-rows/--other-rows", None, "Whether MODEL was fitted to DATA. [default: detected]"),
    ] = None
    groups: Annotated[
        str | None,
        option("--groups", "COLUMN", "Test one row for each value of this column. [default: as in the fit]"),
    ] = None


@dataclass(frozen=True)
class DrawsFlags:
    draws: Annotated[
        list[str] | None,
        option("--draws", "FILE...", "A sampler's output, one draw a row. Give one file for each chain."),
    ] = None
    gradients: Annotated[
        list[str] | None,
        option(
            "--gradients",
            "FILE",
            "The gradient of the target's log density at each draw, once for each --draws. "
            "CmdStan's diagnostic files need none.",
        ),
    ] = None
    ordered: Annotated[
        bool | None,
        option(
            "--ordered/--independent",
            None,
            "Whether the rows depend on each other. [default: ordered for --draws, detected for DATA]",
        ),
    ] = None
    chains: Annotated[
        bool | None,
        option(
            "--chains/--no-chains", None, "Whether an array is (chain, draw, column). [default: detected]"
        ),
    ] = None

    def paths(self, files: list[str], fitted: ModelFlags) -> tuple[list[str], list[str]]:
        """The files of draws and of gradients; none if a model is to be checked."""
        draws, gradients = self.draws or [], self.gradients or []
        if len(files) == 2 and not draws and not gradients:
            if self.chains is not None:
                raise InputError("--chains applies only to --draws. Leave the flag out.")
            return [], []
        if not draws:
            raise InputError("Give MODEL DATA, or --draws FILE --gradients FILE.")
        if fitted != ModelFlags():
            raise InputError(
                "--same-rows, --other-rows and --groups apply only to MODEL DATA. Leave them out."
            )
        if gradients and (files or len(gradients) != len(draws)):
            raise InputError("Give MODEL DATA, or --draws FILE --gradients FILE once for each chain.")
        return [*draws, *files], gradients  # A shell's wildcard puts further chains among the arguments.


def check(
    *,
    files: Annotated[
        list[str] | None,
        argument(
            "[MODEL DATA]", "A model that `discrepant fit` saved, and its training table or a fresh one."
        ),
    ] = None,
    fitted: ModelFlags,
    sampler: DrawsFlags,
    ignore: Ignore = None,
    output: OutputFlags,
    fail_if_different: Annotated[
        bool,
        option(
            "--fail-if-different", None, "Exit with status 3 on a misfit, or if too few rows are independent."
        ),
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
      discrepant check --draws diagnostic_*.csv

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 --fail-if-different failed.
    """
    with running(notes_repeat_warnings=True):
        from .._sources.frame import File
        from .._tasks.gates.evidence import verdict_gate

        files = files or []
        draws, gradients = sampler.paths(files, fitted)
        paths = [*draws, *gradients] or files
        level = resampling.checked()
        output.reserve()
        result: CheckResult | KSDResult
        if draws:
            sources = reading.files(*paths)
            result = _chains(sources[: len(draws)], sources[len(draws) :], sampler, ignore or [], level, jobs)
            names = [
                ", ".join(short_names([File(path) for path in part])) for part in (draws, gradients) if part
            ]
        else:
            result = _model(paths[0], reading.files(paths[1])[0], fitted, sampler, ignore or [], level, jobs)
            names = short_names([File(path) for path in paths])
        gate = verdict_gate(
            "difference", result, "The rows do not fit.", result.n if result.conclusive else 0
        )
        output.deliver(result, result.report(names), gates=[gate] if fail_if_different else [])


def _model(
    path: str,
    source: "File",
    flags: ModelFlags,
    sampler: DrawsFlags,
    ignore: list[str],
    level: "Resampling",
    jobs: int | None,
) -> "CheckResult":
    from .._sources.frame import positions
    from .._sources.source import as_frame
    from .._stein.check import check
    from .._stein.inputs import needs_table
    from .._table.numeric import numeric_table
    from ..models._base import density_of
    from ..models._storage import load

    model = load(path)
    density = density_of(model)
    if sampler.ordered and not density.preparation.ordered:
        raise InputError("--ordered applies only to --draws. A model that was fitted with it is checked so.")
    rows: Any = as_frame(source, "x")
    notes: list[Note] = []
    if not needs_table(density, flags.groups, ordered=False):
        values, _, notes = numeric_table(rows, ignore=ignore, columns=density.names)
        # Where columns are matched by name, the others may show how the rows depend on each other.
        by_name = rows.named and list(density.names) != positions(len(density.names))
        rows = rows if by_name else values
    result = check(
        model,
        rows,
        same_rows=flags.same_rows,
        groups=flags.groups,
        independent=sampler.ordered is False,
        **level.keywords(),
        n_jobs=jobs,
    )
    return replace(result, notes=(*result.notes, *notes))


def _chains(
    draws: list["File"],
    gradients: list["File"],
    flags: DrawsFlags,
    ignore: list[str],
    level: "Resampling",
    jobs: int | None,
) -> "KSDResult":
    from .._engine.workers import Threads
    from .._stein.draws import read_draws
    from .._stein.ksd import stein_test

    chains = read_draws(draws, gradients or None, flags.chains, ignore)
    return stein_test(chains, flags.ordered is not False, None, level, Threads(jobs))
