"""`discrepant fit`."""

import os
from typing import Annotated, Any

import typer

from .._errors import InputError
from .common import (
    Ignore,
    Include,
    Json,
    Report,
    SeedOption,
    check_output,
    command_line,
    option,
    print_json,
    running,
    show,
)
from .reading import ReadingFlags, with_reading_flags

# Each family's class, and the flags that apply to it.
_FAMILIES = {
    "gaussian": ("GaussianGraph", ("--penalty", "--edges")),
    "nonnegative": ("NonNegativeGraph", ("--penalty", "--edges", "--kind")),
    "torus": ("TorusGraph", ("--penalty", "--edges", "--degrees")),
    "mrf": ("PairwiseMRF", ("--penalty", "--edges")),
    "kernel": ("KernelExponentialFamily", ("--bandwidth", "--ridge")),
    "neural": ("NeuralEnergy", ()),
}


@with_reading_flags
def fit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table of numbers. - is standard input.")],
    family: Annotated[
        str, typer.Option("--family", metavar="NAME", help="One of the families above.")
    ] = "gaussian",
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="MODEL", help="Save the model, for check and sample."),
    ] = None,
    penalty: Annotated[
        str | None, option("--penalty", "NUMBER|cv|ebic", "Keep fewer edges. [default: 0, which keeps all]")
    ] = None,
    kind: Annotated[
        str | None, option("--kind", "gaussian|sqrt|gamma", "For nonnegative. [default: gaussian]")
    ] = None,
    degrees: Annotated[bool, option("--degrees", None, "For torus: the angles are not radians.")] = False,
    bandwidth: Annotated[
        float | None,
        option("--bandwidth", "NUMBER", "For kernel, in standard deviations. [default: chosen]"),
    ] = None,
    ridge: Annotated[float | None, option("--ridge", "NUMBER", "For kernel. [default: chosen]")] = None,
    ignore: Ignore = None,
    include: Include = None,
    top: Annotated[int, typer.Option("--top", metavar="N", min=0, help="The most edges to print.")] = 10,
    edges: Annotated[str | None, option("--edges", "FILE.csv", "Also write every edge.")] = None,
    report: Report = None,
    as_json: Json = False,
    seed: SeedOption = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Fit a density by score matching, and show which columns depend on which.

    \b
    Families:
      gaussian     a network of partial correlations
      nonnegative  a network for columns that cannot be negative
      torus        a network for angles
      mrf          a network whose edges may be curved
      kernel       a smooth density of any shape, for a few columns
      neural       the same for many columns; needs the jax extra

    \b
    Examples:
      discrepant fit wine.csv -o wine.model
      discrepant fit proteins.csv --family nonnegative --penalty ebic --edges edges.csv
      discrepant fit angles.csv --family torus --degrees --report angles.html
    """
    with running():
        from .._io.write import check_table_path

        flags = {"--penalty": penalty, "--kind": kind, "--degrees": degrees or None, "--edges": edges}
        model = _model(family, flags | {"--bandwidth": bandwidth, "--ridge": ridge}, seed)
        (source,) = reading.files(data)
        written = [path for path in (output, edges, report) if path is not None]
        if "-" in written or len(set(map(os.path.realpath, written))) < len(written):
            raise InputError("-o, --edges and --report each need a file of their own. Give different names.")
        for path in written:
            check_output(path, source)
        if edges is not None:
            if edges.lower().endswith(".npy"):
                raise InputError("Edges have names, which NPY cannot hold. Use --edges FILE.csv.")
            check_table_path(edges)

        # The summary's notes hold every reason for doubt, so none is raised as a warning too.
        model._fit_source(source, validate=True, ignore=ignore or (), include=include or ())
        summary = model._summary()
        if output is not None:
            model.save(output)
        if edges is not None:
            _write_edges(edges, summary.edges)
        if report is not None:
            from .._report.html import write_report

            write_report(report, summary, inputs=[str(source)], command=command_line(summary.seed))
        if as_json:
            print_json(summary.to_dict())
        else:
            from .._report.fit_terminal import render

            show(render(summary, str(source), top, written))


def _model(family: str, flags: dict[str, Any], seed: int | None) -> Any:
    from .. import models

    wanted = family.lower().replace("-", "").replace("_", "")
    short = next((short for short, (name, _) in _FAMILIES.items() if wanted in (short, name.lower())), None)
    if short is None:
        raise InputError(f"There is no family {family!r}. Choose one of {', '.join(_FAMILIES)}.")
    name, allowed = _FAMILIES[short]
    given = {flag: value for flag, value in flags.items() if value is not None}
    if stray := [flag for flag in given if flag not in allowed]:
        homes = [short for short, (_, takes) in _FAMILIES.items() if stray[0] in takes]
        raise InputError(f"{stray[0]} does not apply to --family {short}, only to {', '.join(homes)}.")

    settings = {flag[2:]: value for flag, value in given.items() if flag not in ("--edges", "--degrees")}
    if "--degrees" in given:
        settings["units"] = "degrees"
    if "penalty" in settings:
        try:
            settings["penalty"] = float(settings["penalty"])
        except ValueError:
            settings["penalty"] = settings["penalty"].lower()
    if short == "neural":
        settings |= {"rng": seed, "progress": False}
    return getattr(models, name)(**settings)


def _write_edges(path: str, edges: Any) -> None:
    from .._io.write import write_table

    columns = {"first": [edge.names[0] for edge in edges], "second": [edge.names[1] for edge in edges]}
    for field in ("weight", "standard_error", "pvalue"):
        columns[field] = [getattr(edge, field) for edge in edges]
    write_table(path, columns)
