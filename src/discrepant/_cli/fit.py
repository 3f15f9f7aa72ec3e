"""`discrepant fit`."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from .._errors import InputError
from .._files import reserve
from .._notes import Note
from .network_files import NetworkFiles
from .options import Counts, Ignore, Include, Independent, SeedOption, Weights, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running

if TYPE_CHECKING:
    import numpy as np

    from ..models._base import Model
    from ..models._summary import Edge, FitSummary

_GRAPH = ("--penalty", "--stability", "--impute")
# Each family's class, and the flags that apply to it.
_FAMILIES = {
    "gaussian": ("GaussianGraph", (*_GRAPH, "--transform")),
    "nonnegative": ("NonNegativeGraph", (*_GRAPH, "--kind")),
    "torus": ("TorusGraph", (*_GRAPH, "--degrees")),
    "mrf": ("PairwiseMRF", _GRAPH),
    "mixed": ("MixedGraph", _GRAPH),
    "counts": ("CountGraph", (*_GRAPH, "--exposure")),
    "simplex": ("SimplexGraph", ("--penalty", "--stability", "--powers", "--cap", "--reference")),
    "kernel": ("KernelExponentialFamily", ("--bandwidth", "--ridge")),
    "neural": ("NeuralEnergy", ()),
}


@dataclass(frozen=True)
class FamilyFlags:
    """The flags that only some families take. None stands for a flag that was not given."""

    penalty: Annotated[
        str | None, option("--penalty", "NUMBER|cv|ebic", "Keep fewer edges. [default: 0, which keeps all]")
    ] = None
    transform: Annotated[
        str | None,
        option(
            "--transform", "rank|log-ratio", "For gaussian: rank for skew and ratings, log-ratio for shares."
        ),
    ] = None
    kind: Annotated[
        str | None, option("--kind", "gaussian|sqrt|gamma", "For nonnegative. [default: gaussian]")
    ] = None
    degrees: Annotated[bool | None, option("--degrees", None, "For torus: the angles are not radians.")] = (
        None
    )
    exposure: Annotated[
        str | None, option("--exposure", "COLUMN", "For counts: each row's size, such as its library size.")
    ] = None
    reference: Annotated[
        str | None,
        option("--reference", "COLUMN", "For simplex: the part without edges. [default: the last]"),
    ] = None
    powers: Annotated[
        str | None, option("--powers", "NUMBER,...", "For simplex: hold the powers. [default: fitted]")
    ] = None
    cap: Annotated[float | None, option("--cap", "NUMBER", "For simplex: Scealy and Wood's weight.")] = None
    bandwidth: Annotated[
        float | None, option("--bandwidth", "NUMBER", "For kernel, in standard deviations. [default: chosen]")
    ] = None
    ridge: Annotated[float | None, option("--ridge", "NUMBER", "For kernel. [default: chosen]")] = None
    stability: Annotated[
        int | None,
        option("--stability", "N", "With a penalty: each edge's share of N resamples that keep it."),
    ] = None
    impute: Annotated[
        str | None,
        option("--impute", "FILE.csv", "Also write the columns, with their blanks drawn from the fit."),
    ] = None


@dataclass(frozen=True)
class RowFlags:
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Rows that share this column's value are not independent.")
    ] = None
    ordered: Annotated[bool, option("--ordered", None, "The rows are a time series.")] = False
    independent: Independent = False
    weights: Weights = None
    counts: Counts = None
    given: Annotated[
        list[str] | None, option("--given", "COLUMN", "Adjust for this covariate. Repeatable.")
    ] = None
    incomplete: Annotated[
        str,
        option(
            "--incomplete",
            "error|drop|model",
            "For rows with blanks; model needs a graph family. [default: error]",
        ),
    ] = "error"


def fit(
    *,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table. - is standard input.")],
    family: Annotated[
        str, typer.Option("--family", metavar="NAME", help="One of the families above.")
    ] = "gaussian",
    model_path: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="MODEL", help="Save the model, for check and sample."),
    ] = None,
    flags: FamilyFlags,
    files: NetworkFiles,
    rows: RowFlags,
    ignore: Ignore = None,
    include: Include = None,
    top: Annotated[
        int, typer.Option("--top", metavar="N", min=0, help="The most edges and columns to print.")
    ] = 10,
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
      mixed        a network for numbers, booleans and categories together
      counts       a network for counts, with an optional exposure
      simplex      a network for shares of a whole
      kernel       a smooth density of any shape, for a few columns
      neural       the same for many columns; needs the jax extra
      auto         the one that best predicts held-out rows, with a check of its fit

    \b
    Examples:
      discrepant fit wine.csv -o wine.model
      discrepant fit wine.csv --family auto
      discrepant fit proteins.csv --family nonnegative --edges edges.csv --figure network.pdf
      discrepant fit penguins.csv --family mixed --penalty ebic
      discrepant fit angles.csv --family torus --degrees --report angles.html
      discrepant fit survey.csv --transform rank --incomplete model --given age --groups school
    """
    with running():
        from .._arguments import resolve_seed, whole_number
        from .._sources.source import as_frame
        from .._sources.write import by_column, check_table_path, write_table
        from .._table.roles import Roles
        from ..models._base import fit_quietly
        from ..models._graphs.base import Graph
        from ..models._graphs.stability import check_stability

        auto, paths = family.lower() == "auto", files.paths
        if auto:
            _refuse_beside_auto(flags, rows)
        model = build_model("gaussian" if auto else family, flags, rows.incomplete, seed)
        (file,) = reading.files(data)
        source: Any = file
        if paths and not isinstance(model, Graph):
            raise InputError(f"{next(iter(paths))} does not apply to --family {family}, only to networks.")
        if "-" in (model_path, *paths.values(), flags.impute, output.report):
            raise InputError(
                "The model, the report, and each table or figure need a file of their own, not -."
            )
        output.reserve()
        reserve(model_path)
        files.reserve()
        if flags.impute is not None:
            check_table_path(flags.impute)
        if flags.stability is not None:
            check_stability(model.get_params()["penalty"], whole_number(flags.stability, "--stability", 1))
        if auto or flags.stability or flags.impute:
            source, seed = as_frame(source, "x"), resolve_seed(seed)

        # The summary's notes hold every reason for doubt, so none is raised as a warning too.
        roles = Roles.checked(
            ignore=ignore,
            include=include,
            given=rows.given,
            groups=rows.groups,
            ordered=rows.ordered,
            independent=rows.independent,
            weights=rows.weights,
            counts=rows.counts,
        )
        choice = None
        if auto:
            from .._choice.choose import choose

            choice = choose(
                source, roles, None, model.get_params()["penalty"], rows.incomplete, cast(int, seed)
            )
            model = choice.best
        else:
            fit_quietly(model, source, roles, validate=True)
        summary = model.summary()
        if summary.edges is None:
            notes = (
                Note(f"{summary.family} has no edges, so {path} was not written.") for path in paths.values()
            )
            summary, files = replace(summary, notes=(*summary.notes, *notes)), NetworkFiles()
        if flags.stability:
            shares = cast("Graph", model).stability(source, n_resamples=flags.stability, rng=seed)
            summary = replace(summary, edges=_with_stability(summary, shares), seed=seed)
        if flags.impute is not None:
            write_table(flags.impute, by_column(summary.columns, model.impute(source, seed)), private=True)
            summary = replace(summary, seed=seed)
        if model_path is not None:
            model.save(model_path)
        files.write(summary)
        remarks = [
            f"Wrote {path}" for path in (model_path, *files.paths.values(), flags.impute) if path is not None
        ]
        outcome = summary if choice is None else replace(choice, fit=summary)
        output.deliver(outcome, outcome.report(short_names([file])[0], top=top), remarks)


def _refuse_beside_auto(flags: FamilyFlags, rows: RowFlags) -> None:
    for flag, value in (asdict(flags) | {"weights": rows.weights, "counts": rows.counts}).items():
        if value is not None and flag != "penalty":
            raise InputError(f"--{flag} does not apply to --family auto. Leave it out, or name a family.")


def build_model(family: str, flags: FamilyFlags, incomplete: str, seed: int | None) -> "Model":
    from .. import models

    wanted = family.lower().replace("-", "").replace("_", "")
    short = next((short for short, (name, _) in _FAMILIES.items() if wanted in (short, name.lower())), None)
    if short is None:
        raise InputError(f"There is no family {family!r}. Choose one of {', '.join(_FAMILIES)}, auto.")
    name, allowed = _FAMILIES[short]
    settings = {flag: value for flag, value in asdict(flags).items() if value is not None}
    for flag in settings:
        if f"--{flag}" not in allowed:
            homes = [home for home, (_, takes) in _FAMILIES.items() if f"--{flag}" in takes]
            raise InputError(f"--{flag} does not apply to --family {short}, only to {', '.join(homes)}.")

    for output in ("stability", "impute"):
        settings.pop(output, None)
    if settings.pop("degrees", None):
        settings["units"] = "degrees"
    if flags.penalty is not None:
        try:
            settings["penalty"] = float(flags.penalty)
        except ValueError:
            settings["penalty"] = flags.penalty.lower()
    if flags.powers is not None:
        try:
            settings["powers"] = [float(power) for power in flags.powers.split(",")]
        except ValueError:
            raise InputError(f"--powers takes numbers with commas between, not {flags.powers!r}.") from None
    if short == "neural":
        settings |= {"rng": seed, "progress": False}
    return getattr(models, name)(**settings, incomplete=incomplete)


def _with_stability(summary: "FitSummary", shares: "np.ndarray") -> tuple["Edge", ...]:
    place = {name: j for j, name in enumerate(summary.columns)}
    edges = summary.edges or ()
    return tuple(replace(e, stability=float(shares[place[e.names[0]], place[e.names[1]]])) for e in edges)
