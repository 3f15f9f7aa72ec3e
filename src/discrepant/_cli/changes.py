"""`discrepant changes`."""

from typing import Annotated

from .options import Ignore, Include, Independent, ItemFlags, Jobs, ResamplingFlags, Zone, argument, option
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running


def changes(
    *,
    source: Annotated[str, argument("TABLE", "The rows to search.")],
    time: Annotated[
        str | None, option("--time", "COLUMN", "The column of dates or numbers that orders the rows.")
    ] = None,
    every: Annotated[
        str | None, option("--every", "PERIOD", "Search by hour, day, week, month, or a multiple such as 6h.")
    ] = None,
    zone: Zone = None,
    ignore: Ignore = None,
    include: Include = None,
    items: ItemFlags,
    independent: Independent = False,
    output: OutputFlags,
    fail_if_changed: Annotated[
        bool, option("--fail-if-changed", None, "Exit with status 3 if a change is found.")
    ] = False,
    resampling: ResamplingFlags,
    jobs: Jobs = None,
    reading: ReadingFlags,
) -> None:
    """Find when one table changed, and say in what.

    Trends, cycles and outliers are no changes, and there is no penalty to choose.

    \b
    Examples:
      discrepant changes readings.csv
      discrepant changes orders.parquet --time ordered_at --every day --report changes.html

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a change, under --fail-if-changed.
    """
    with running(notes_repeat_warnings=True):
        from .._tasks.changes.changes import changes as find_changes
        from .._tasks.gates.evidence import verdict_gate

        level = resampling.checked()
        output.reserve()
        (file,) = reading.files(source)
        result = find_changes(
            file,
            time=time,
            every=every,
            zone=zone,
            ignore=ignore,
            include=include,
            independent=independent,
            text=items.text,
            embed=items.embed,
            **level.keywords(),
            n_jobs=jobs,
        )
        half = result.n_rows / 2  # A change shows best in the middle.
        gates = [verdict_gate("change", result, "The table changed.", half, half)] if fail_if_changed else []
        output.deliver(result, result.report(short_names([file])), gates=gates)
