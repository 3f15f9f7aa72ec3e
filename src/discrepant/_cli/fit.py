"""`discrepant fit`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import InputError
from .options import Ignore, Include, SeedOption, option
from .output import OutputFlags, check_output, short_names
from .reading import ReadingFlags
from .running import running

if TYPE_CHECKING:
    from ..models._base import Model
    from ..models._summary import Edge

# Each family's class, and the flags that apply to it.
_FAMILIES = {
    "gaussian": ("GaussianGraph", ("--penalty", "--edges")),
    "nonnegative": ("NonNegativeGraph", ("--penalty", "--edges", "--kind")),
    "torus": ("TorusGraph", ("--penalty", "--edges", "--degrees")),
    "mrf": ("PairwiseMRF", ("--penalty", "--edges")),
    "kernel": ("KernelExponentialFamily", ("--bandwidth", "--ridge")),
    "neural": ("NeuralEnergy", ()),
}


@dataclass(frozen=True)
class FamilyFlags:
    """The flags that only some families take. None stands for a flag that was not given."""

    penalty: Annotated[
        str | None, option("--penalty", "NUMBER|cv|ebic", "Keep fewer edges. [default: 0, which keeps all]")
    ] = None
    kind: Annotated[
        str | None, option("--kind", "gaussian|sqrt|gamma", "For nonnegative. [default: gaussian]")
    ] = None
    degrees: Annotated[bool | None, option("--degrees", None, "For torus: the angles are not radians.")] = (
        None
    )
    bandwidth: Annotated[
        float | None, option("--bandwidth", "NUMBER", "For kernel, in standard deviations. [default: chosen]")
    ] = None
    ridge: Annotated[float | None, option("--ridge", "NUMBER", "For kernel. [default: chosen]")] = None
    edges: Annotated[str | None, option("--edges", "FILE.csv", "Also write every edge.")] = None


def fit(
    *,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table of numbers. - is standard input.")],
    family: Annotated[
        str, typer.Option("--family", metavar="NAME", help="One of the families above.")
    ] = "gaussian",
    model_path: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="MODEL", help="Save the model, for check and sample."),
    ] = None,
    flags: FamilyFlags,
    ignore: Ignore = None,
    include: Include = None,
    top: Annotated[int, typer.Option("--top", metavar="N", min=0, help="The most edges to print.")] = 10,
    output: OutputFlags,
    seed: SeedOption = None,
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
        from ..models._base import fit_quietly

        model, edges = _model(family, flags, seed), flags.edges
        (source,) = reading.files(data)
        written = [path for path in (model_path, edges, output.report) if path is not None]
        if "-" in written or len(set(map(os.path.realpath, written))) < len(written):
            raise InputError("-o, --edges and --report each need a file of their own. Give different names.")
        for path in written:
            check_output(path, [data])
        if edges is not None:
            if edges.lower().endswith(".npy"):
                raise InputError("Edges have names, which NPY cannot hold. Use --edges FILE.csv.")
            check_table_path(edges)

        # The summary's notes hold every reason for doubt, so none is raised as a warning too.
        fit_quietly(model, source, validate=True, ignore=ignore or (), include=include or ())
        summary = model.summary()
        if model_path is not None:
            model.save(model_path)
        if edges is not None:
            _write_edges(edges, summary.edges or ())
        remarks = [f"Wrote {path}" for path in (model_path, edges) if path is not None]
        output.deliver(summary, summary.report(short_names([source])[0], top=top), remarks)


def _model(family: str, flags: FamilyFlags, seed: int | None) -> "Model":
    from .. import models

    wanted = family.lower().replace("-", "").replace("_", "")
    short = next((short for short, (name, _) in _FAMILIES.items() if wanted in (short, name.lower())), None)
    if short is None:
        raise InputError(f"There is no family {family!r}. Choose one of {', '.join(_FAMILIES)}.")
    name, allowed = _FAMILIES[short]
    settings = {flag: value for flag, value in asdict(flags).items() if value is not None}
    for flag in settings:
        if f"--{flag}" not in allowed:
            homes = [home for home, (_, takes) in _FAMILIES.items() if f"--{flag}" in takes]
            raise InputError(f"--{flag} does not apply to --family {short}, only to {', '.join(homes)}.")

    settings.pop("edges", None)
    if settings.pop("degrees", None):
        settings["units"] = "degrees"
    if flags.penalty is not None:
        try:
            settings["penalty"] = float(flags.penalty)
        except ValueError:
            settings["penalty"] = flags.penalty.lower()
    if short == "neural":
        settings |= {"rng": seed, "progress": False}
    return getattr(models, name)(**settings)


def _write_edges(path: str, edges: Sequence["Edge"]) -> None:
    from .._io.write import write_table

    columns = {"first": [edge.names[0] for edge in edges], "second": [edge.names[1] for edge in edges]}
    for field in ("weight", "standard_error", "pvalue"):
        columns[field] = [getattr(edge, field) for edge in edges]
    write_table(path, columns)
