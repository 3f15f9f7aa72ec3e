"""`discrepant compare-networks`."""

from typing import Annotated

from .._errors import InputError
from .model_flags import FamilyFlags, RowFlags, build_model
from .network_files import FigurePath, reserve_figure, write_figure
from .options import Ignore, Include, ResamplingFlags, Transform, option
from .output import OutputFlags
from .reading import ReadingFlags
from .running import running
from .samples import By, Files, open_files, two_samples


def compare_networks(
    *,
    files: Files,
    by: By = None,
    family: Annotated[
        str, option("--family", "gaussian|mixed", "Numbers only, or categories too.")
    ] = "gaussian",
    transform: Transform = None,
    rows: RowFlags,
    paired: Annotated[
        bool, option("--paired", None, "The same groups, or rows, are in both samples.")
    ] = False,
    ignore: Ignore = None,
    include: Include = None,
    figure: FigurePath = None,
    output: OutputFlags,
    fail_if_different: Annotated[
        bool, option("--fail-if-different", None, "Exit with status 3 if the networks differ.")
    ] = False,
    resampling: ResamplingFlags,
    reading: ReadingFlags,
) -> None:
    """Test whether two tables have the same network, and name the edges that differ.

    \b
    Examples:
      discrepant compare-networks control.csv treated.csv --report networks.html
      discrepant compare-networks survey.csv --by gender --transform rank --incomplete model
      discrepant compare-networks visits.csv --by arm placebo drug --groups patient

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a difference under --fail-if-different.
    """
    with running(notes_repeat_warnings=True):
        from .._table.load import read_samples
        from .._tasks.gates.evidence import verdict_gate
        from ..models._differences.compare import compare_frames

        if family.lower() not in ("gaussian", "mixed"):
            raise InputError(f"Networks can be compared with --family gaussian or mixed, not {family!r}.")
        model = build_model(family, FamilyFlags(transform=transform), rows.incomplete, None)
        level = resampling.checked()
        samples = two_samples(open_files(files, by, reading, output), files, ignore)
        reserve_figure(figure)
        roles = rows.roles(ignore=samples.ignore, include=include, paired=paired)
        result = compare_frames(read_samples([samples.x, samples.y]), model, roles, level)
        # An edge is measured with every other column held fixed, and each of those costs a row.
        sizes = [n - len(result.columns) for n in result.effective_rows or (result.n_x, result.n_y)]
        gate = verdict_gate("difference", result, "The networks differ.", *sizes)
        if figure is not None:
            write_figure(figure, result, names=samples.names)
        remarks = [f"Wrote {figure}"] if figure else []
        output.deliver(result, result.report(samples.names), remarks, [gate] if fail_if_different else [])
