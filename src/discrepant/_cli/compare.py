"""`discrepant compare`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import typer

from .._errors import DiscrepantWarning, InputError
from .common import (
    DIFFERENT,
    Alpha,
    Ignore,
    Include,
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

_KERNELS = ("Gaussian", "Laplace", "IMQ", "Matern", "Energy", "Polynomial")
_KERNEL_NAMES = f"{', '.join(_KERNELS).lower()} or deep"


@with_reading_flags
def compare(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="A B",
            help="Two tables: CSV, TSV, Parquet, Arrow, JSON Lines, Excel, NPY or NPZ. - is standard input.",
        ),
    ],
    by: Annotated[
        str | None,
        option("--by", "COLUMN [A B]", "Compare two groups of one file. Name them if there are more."),
    ] = None,
    ignore: Ignore = None,
    include: Include = None,
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Rows that share this column's value are not independent.")
    ] = None,
    paired: Annotated[
        bool, option("--paired", None, "The same groups, or rows, are in both samples.")
    ] = False,
    ordered: Annotated[bool, option("--ordered", None, "The rows are a time series.")] = False,
    report: Report = None,
    as_json: Json = False,
    fail_if_different: Annotated[
        bool, option("--fail-if-different", None, "Exit with status 3 if the samples differ.")
    ] = False,
    min_auc: Annotated[
        float | None, option("--min-auc", "AUC", "Fail only if the difference is also at least this large.")
    ] = None,
    alpha: Alpha = 0.05,
    resamples: Resamples = 999,
    seed: SeedOption = None,
    kernel: Annotated[
        str | None,
        option("--kernel", "NAME", f"Test the numbers as given, with one kernel: {_KERNEL_NAMES}."),
    ] = None,
    bandwidth: Annotated[
        float | None, option("--bandwidth", "NUMBER", "For --kernel. [default: the median distance]")
    ] = None,
    method: Annotated[
        str, typer.Option("--method", metavar="auto|quadratic|linear", help="All pairs, or linear time.")
    ] = "auto",
    device: Annotated[
        str, typer.Option("--device", metavar="cpu|gpu", help="Where to sum the pairs.")
    ] = "cpu",
    scheduler: Annotated[str | None, option("--scheduler", "ADDRESS", "Run on this Dask cluster.")] = None,
    jobs: Jobs = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Test whether two tables differ, and say where and by how much.

    \b
    Examples:
      discrepant compare last_month.csv this_month.csv --report drift.html
      discrepant compare penguins.csv --by species Adelie Gentoo
      discrepant compare train.parquet live.parquet --fail-if-different --min-auc 0.6

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a difference under --fail-if-different.
    """
    with running():
        _check_flags(files, by, kernel, bandwidth, fail_if_different, min_auc)
        sources = reading.files(*(files if by is None else files[:1]))
        check_output(report, *sources)
        settings: dict[str, Any] = {"n_resamples": resamples, "alpha": alpha, "rng": seed, "n_jobs": jobs}
        machine: dict[str, Any] = {"method": method, "device": device, "client": scheduler}
        if kernel is not None:
            unused = {"--groups": groups, "--paired": paired, "--ordered": ordered, "--min-auc": min_auc}
            if kernel.lower() == "deep":
                unused |= {
                    "--method": method != "auto",
                    "--device": device != "cpu",
                    "--scheduler": scheduler,
                }
            if flag := next((flag for flag, value in unused.items() if value), None):
                raise InputError(f"{flag} does not apply to --kernel {kernel}. Leave one of them out.")

        samples, names, ignore = _samples(sources, by, files[1:], ignore or [])
        warnings.simplefilter("ignore", DiscrepantWarning)  # The notes say the same.
        if kernel is None:
            from .._twosample.compare import compare as all_views

            design: dict[str, Any] = {"groups": groups, "paired": paired, "ordered": ordered}
            result = all_views(
                samples[0], samples[1], ignore=ignore, include=include or (), **design, **machine, **settings
            )
            types: Sequence[Any] = result.types
        else:
            result, types = _one_kernel(samples, ignore, include or (), kernel, bandwidth, machine, settings)

        if report is not None:
            from .._report.html import write_report

            write_report(report, result, inputs=names, command=command_line(result.seed))
        # An AUC that could not be measured must not let a difference through.
        excused = result.reject and min_auc is not None and result.effect.auc < min_auc
        if as_json:
            print_json(result.to_dict())
        else:
            from .._report.compare_terminal import render
            from .._report.text import safe

            lines = [render(result, names, types)]
            if excused:
                lines.append(f"The AUC is below --min-auc {min_auc:g}, so this run does not fail.")
            if report is not None:
                lines.append(f"Wrote {safe(report)}")
            show("\n\n".join(lines))
    if fail_if_different and result.reject and not excused:
        raise typer.Exit(DIFFERENT)


def _check_flags(
    files: list[str],
    by: str | None,
    kernel: str | None,
    bandwidth: float | None,
    fail: bool,
    min_auc: float | None,
) -> None:
    if by is None and len(files) != 2:
        raise InputError(f"Give two files, or one file and --by COLUMN. This run has {len(files)}.")
    if by is not None and len(files) not in (1, 3):
        raise InputError("--by takes one file, and either no values or two: FILE --by COLUMN [A B].")
    if kernel is not None and kernel.lower() not in (*map(str.lower, _KERNELS), "deep"):
        raise InputError(f"There is no kernel {kernel!r}. Choose {_KERNEL_NAMES}.")
    if bandwidth is not None and (kernel or "").lower() not in map(str.lower, _KERNELS[:4]):
        raise InputError("--bandwidth needs --kernel gaussian, laplace, imq or matern.")
    if min_auc is not None and not fail:
        raise InputError("--min-auc sets when --fail-if-different fails. Give that flag too.")
    if min_auc is not None and not 0.5 <= min_auc <= 1:
        raise InputError(f"--min-auc must lie between 0.5 and 1, such as 0.6, not {min_auc:g}.")


def _samples(
    sources: Sequence[Any], by: str | None, values: list[str], ignore: list[str]
) -> tuple[Sequence[Any], list[str], list[str]]:
    """The two samples, what to call them, and the columns to ignore."""
    if by is not None:
        from .._io.groups import split_by

        x, y, column = split_by(sources[0], by, values)
        return (x, y), [str(x.title), str(y.title)], [*ignore, column]
    names = [str(replace(source, path=os.path.basename(os.path.normpath(source.path)))) for source in sources]
    return sources, names if names[0] != names[1] else list(map(str, sources)), ignore


def _one_kernel(
    samples: Sequence[Any],
    ignore: Sequence[str],
    include: Sequence[str],
    name: str,
    bandwidth: float | None,
    machine: dict[str, Any],
    settings: dict[str, Any],
) -> tuple[Any, Sequence[Any]]:
    from .._io.numeric import numeric_pair

    x, y, table = numeric_pair(*samples, ignore=ignore, include=include)
    result: Any
    if name.lower() == "deep":
        from .._twosample.deep.mmd import deep_mmd_test

        result = deep_mmd_test(x, y, **settings)
    else:
        from .. import kernels
        from .._twosample.mmd import mmd_test

        family = next(getattr(kernels, known) for known in _KERNELS if known.lower() == name.lower())
        if machine["method"] == "auto":
            machine = {**machine, "method": "quadratic"}
        result = mmd_test(
            x, y, kernel=family() if bandwidth is None else family(bandwidth), **machine, **settings
        )
    return replace(result, notes=(*table.notes, *result.notes)), table.types
