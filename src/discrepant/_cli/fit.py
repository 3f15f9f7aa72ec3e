"""`discrepant fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, cast

import click

from .._errors import InputError
from .._files import reserve
from .._notes import Note
from .model_flags import FamilyFlags, RowFlags, build_model, refuse_beside_auto
from .network_files import NetworkFiles
from .options import Ignore, Include, SeedOption, argument, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running

if TYPE_CHECKING:
    import numpy as np

    from ..models._summary import Edge, FitSummary


def fit(
    *,
    data: Annotated[str, argument("DATA", "A table. - is standard input.")],
    family: Annotated[str, option("--family", "NAME", "One of the families above.")] = "gaussian",
    model_path: Annotated[
        str | None,
        option("-o --output", "MODEL", "Save the model, for check and sample."),
    ] = None,
    flags: FamilyFlags,
    files: NetworkFiles,
    rows: RowFlags,
    ignore: Ignore = None,
    include: Include = None,
    top: Annotated[
        int, option("--top", "N", "The most edges and columns to print.", click.IntRange(min=0))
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
        from ..models._base import fit_quietly
        from ..models._graphs.base import Graph
        from ..models._graphs.stability import check_stability

        model, paths = None, files.paths
        if family.lower() == "auto":
            refuse_beside_auto(flags, rows)
        else:
            model = build_model(family, flags, rows.incomplete, seed)
        (file,) = reading.files(data)
        source: Any = file
        if paths and model is not None and not isinstance(model, Graph):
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
            check_stability(flags.parsed_penalty(), whole_number(flags.stability, "--stability", 1))
        if model is None or flags.stability or flags.impute:
            source, seed = as_frame(source, "x"), resolve_seed(seed)

        # The summary's notes hold every reason for doubt, so none is raised as a warning too.
        roles, choice = rows.roles(ignore=ignore, include=include), None
        if model is None:
            from .._choice.choose import choose

            choice = choose(source, roles, None, flags.parsed_penalty(), rows.incomplete, cast(int, seed))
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


def _with_stability(summary: "FitSummary", shares: "np.ndarray") -> tuple["Edge", ...]:
    place = {name: j for j, name in enumerate(summary.columns)}
    edges = summary.edges or ()
    return tuple(replace(e, stability=float(shares[place[e.names[0]], place[e.names[1]]])) for e in edges)
