"""`discrepant suggest-rules`."""

from typing import Annotated

from .._errors import InputError
from .._files import reserve
from .._report.text import safe
from .options import Ignore, Include, ItemFlags, Jobs, Weights, Zone, argument, option
from .reading import ReadingFlags
from .running import running, show


def suggest_rules(
    *,
    tables: Annotated[list[str], argument("TABLE...", "Batches that you trust, or one table to cut.")],
    path: Annotated[
        str | None,
        option("-o --output", "FILE.toml", "Save the rules, or else print them."),
    ] = None,
    time: Annotated[str | None, option("--time", "COLUMN", "The column that holds each row's date.")] = None,
    every: Annotated[
        str | None,
        option("--every", "PERIOD", "One batch: hour, day, week, month, or a multiple such as 6h."),
    ] = None,
    zone: Zone = None,
    ignore: Ignore = None,
    include: Include = None,
    items: ItemFlags,
    given: Annotated[
        list[str] | None, option("--given", "COLUMN", "Compare beyond the mix of this column. Repeatable.")
    ] = None,
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Rows that share this column's value are not independent.")
    ] = None,
    weights: Weights = None,
    alpha: Annotated[
        float, option("--alpha", None, "The share of good batches that the limits may stop.")
    ] = 0.05,
    jobs: Jobs = None,
    reading: ReadingFlags,
) -> None:
    """Write rules for --rules from batches that you trust, with the reason for each limit.

    \b
    Examples:
      discrepant suggest-rules march/*.csv -o rules.toml
      discrepant suggest-rules march.parquet --time pickup --every day -o rules.toml

    Exit status: 0 finished; 2 bad input.
    """
    with running():
        from .._tasks.suggest import suggest_rules as suggest

        if time is not None and len(tables) > 1:
            raise InputError("--time cuts one table into batches. Give one, or leave the flag out.")
        reserve(path)
        files = reading.files(*tables)
        rules = suggest(
            files if len(files) > 1 else files[0],
            time=time,
            every=every,
            zone=zone,
            ignore=ignore,
            include=include,
            given=given,
            groups=groups,
            weights=weights,
            **items._asdict(),
            alpha=alpha,
            n_jobs=jobs,
        )
        if path is not None:
            rules.save(path)
        show(str(rules).rstrip() if path is None else f"Wrote {safe(path)}")
